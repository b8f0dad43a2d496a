package page

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// maxCell keeps one long name from pushing every other column off the screen.
const maxCell = 72

var ansi = map[Tone]string{Good: "32", Bad: "1;31", Warn: "33", Faint: "2"}

type terminal struct {
	strings.Builder
	color bool
}

// Terminal starts a page of aligned text, coloured or not.
func Terminal(color bool) Page { return &terminal{color: color} }

func (t *terminal) Title(verdict Cell, subject string) {
	t.gap()
	t.line(t.paint(verdict.Tone, strings.ToUpper(Line(verdict.Text))) + "  " + Line(subject))
}

func (t *terminal) Heading(text string) { t.Paragraph(text) }

func (t *terminal) Paragraph(text string) {
	t.gap()
	t.line(Line(text))
}

func (t *terminal) Verbatim(text string) {
	t.gap()
	for line := range strings.SplitSeq(Lines(text), "\n") {
		t.line(line)
	}
}

func (t *terminal) List(label Cell, items []string) {
	if len(items) == 0 {
		return
	}
	t.gap()
	t.line(t.paint(label.Tone, Line(label.Text)+":"))
	for _, item := range items {
		t.line("  - " + Line(item))
	}
}

func (t *terminal) Folded(label string, table Table) {
	if len(table.Rows) > 0 {
		t.Paragraph(label + ":")
		t.Table(table)
	}
}

func (t *terminal) Table(table Table) {
	if len(table.Rows) == 0 {
		return
	}
	table = table.Compact()
	header := make([]Cell, len(table.Columns))
	for c, column := range table.Columns {
		header[c] = Cell{strings.ToUpper(column.Name), Faint}
	}
	rows := append([][]Cell{header}, table.Rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for c := range row {
			row[c].Text = Line(row[c].Text)
			if c < len(row)-1 {
				row[c].Text = Shorten(row[c].Text, maxCell)
			}
			widths[c] = max(widths[c], displayWidth(row[c].Text))
		}
	}
	t.gap()
	for _, row := range rows {
		texts := make([]string, len(row))
		for c, cell := range row {
			text, padding := t.paint(cell.Tone, cell.Text), strings.Repeat(" ", widths[c]-displayWidth(cell.Text))
			if table.Columns[c].Numeric {
				texts[c] = padding + text
			} else {
				texts[c] = text + padding
			}
		}
		t.line(strings.TrimRight(strings.Join(texts, "  "), " "))
	}
}

func (t *terminal) gap() {
	if t.Len() > 0 {
		t.WriteByte('\n')
	}
}

// line defuses the two forms that CI runners obey when they find them in a log.
func (t *terminal) line(text string) {
	if strings.HasPrefix(strings.TrimSpace(text), "::") {
		text = strings.Replace(text, "::", `\::`, 1)
	}
	t.WriteString(strings.ReplaceAll(text, "##[", `##\[`) + "\n")
}

func (t *terminal) paint(tone Tone, text string) string {
	if !t.color || tone == Plain || text == "" {
		return text
	}
	return "\x1b[" + ansi[tone] + "m" + text + "\x1b[0m"
}

func displayWidth(text string) int {
	cells := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			cells += 2
		default:
			cells++
		}
	}
	return cells
}
