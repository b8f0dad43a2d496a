package page

import (
	"html"
	"regexp"
	"strings"
)

var (
	markup = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;",
		`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "~", `\~`, "[", `\[`, "]", `\]`,
		"|", `\|`, "#", `\#`, "$", `\$`, "@", `\@`, "://", `\://`, "www.", `www\.`,
	)
	// blockStart is what would open a list or a rule at the start of a line.
	blockStart = regexp.MustCompile(`^(\d*)([-+=.)])`)
	icons      = map[Tone]string{Good: "✅ ", Bad: "❌ ", Warn: "⚠️ "}
)

type markdown struct{ strings.Builder }

// Markdown starts a page in GitHub's dialect.
func Markdown() Page { return &markdown{} }

func inline(text string) string { return markup.Replace(strings.TrimSpace(Line(text))) }

func leading(text string) string { return blockStart.ReplaceAllString(inline(text), `$1\$2`) }

// block ends with an empty line, so that pages can be appended to one another.
func (m *markdown) block(lines ...string) { m.WriteString(strings.Join(lines, "\n") + "\n\n") }

func (m *markdown) Title(verdict Cell, subject string) {
	m.block("## " + icons[verdict.Tone] + inline(verdict.Text+": "+subject))
}

func (m *markdown) Heading(text string) { m.block("### " + inline(text)) }

func (m *markdown) Paragraph(text string) { m.block(leading(text)) }

func (m *markdown) Verbatim(text string) {
	longest, run := 2, 0
	for _, r := range text {
		run++
		if r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	m.block(fence+"text", Lines(text), fence)
}

func (m *markdown) List(label Cell, items []string) {
	if len(items) == 0 {
		return
	}
	m.block(icons[label.Tone] + "**" + inline(label.Text) + "**")
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = "- " + leading(item)
	}
	m.block(lines...)
}

func (m *markdown) Folded(label string, t Table) {
	if len(t.Rows) == 0 {
		return
	}
	m.block("<details><summary>" + html.EscapeString(Line(label)) + "</summary>")
	m.Table(t)
	m.block("</details>")
}

func (m *markdown) Table(t Table) {
	if len(t.Rows) == 0 {
		return
	}
	t = t.Compact()
	join := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }
	var names, rules []string
	for _, column := range t.Columns {
		rule := "---"
		if column.Numeric {
			rule = "--:"
		}
		names, rules = append(names, inline(column.Name)), append(rules, rule)
	}
	lines := []string{join(names), join(rules)}
	for _, row := range t.Rows {
		cells := make([]string, len(row))
		for c, cell := range row {
			cells[c] = inline(cell.Text)
			if cells[c] != "" {
				cells[c] = icons[cell.Tone] + cells[c]
			}
		}
		lines = append(lines, join(cells))
	}
	m.block(lines...)
}
