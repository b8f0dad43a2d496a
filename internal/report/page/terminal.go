package page

import (
	"io"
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

// WriteText writes pages as aligned text, coloured or not.
func WriteText(w io.Writer, color bool, pages ...Page) error {
	t := terminal{color: color}
	for _, p := range pages {
		t.gap()
		t.line(t.paint(p.Verdict.Tone, strings.ToUpper(Line(p.Verdict.Text))) + "  " + Line(p.Subject))
		for _, s := range p.Sections {
			if s.Figures = nil; !s.Empty() {
				t.section(s)
			}
		}
	}
	_, err := io.WriteString(w, t.String())
	return err
}

func (t *terminal) section(s Section) {
	if s.Title != "" {
		t.gap()
		t.line(t.paint(s.Tone, Line(s.Title)+":"))
	}
	if s.Verbatim != "" {
		t.gap()
		for line := range strings.SplitSeq(Lines(s.Verbatim), "\n") {
			t.line(line)
		}
	}
	for _, item := range s.Items {
		t.line("  - " + Line(item))
	}
	if len(s.Table) > 0 {
		t.table(s.Table.Compact())
	}
	if s.Note != "" {
		t.gap()
		t.line(Line(s.Note))
	}
}

func (t *terminal) table(table Table) {
	var header Row
	for _, cell := range table[0] {
		header = append(header, Cell{Text: strings.ToUpper(cell.Column), Tone: Faint, Numeric: cell.Numeric})
	}
	rows := append(Table{header}, table...)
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
			if cell.Numeric {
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
