package page

import (
	"html"
	"io"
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
	backticks  = regexp.MustCompile("`+")
	icons      = map[Tone]string{Good: "✅ ", Bad: "❌ ", Warn: "⚠️ "}
)

type markdown struct{ strings.Builder }

// WriteMarkdown writes pages in GitHub's dialect.
func WriteMarkdown(w io.Writer, pages ...Page) error {
	var m markdown
	for _, p := range pages {
		m.block("## " + icons[p.Verdict.Tone] + inline(p.Verdict.Text+": "+p.Subject))
		for _, s := range p.Sections {
			if s.Figures = nil; !s.Empty() {
				m.section(s)
			}
		}
	}
	_, err := io.WriteString(w, m.String())
	return err
}

func inline(text string) string { return markup.Replace(strings.TrimSpace(Line(text))) }

func leading(text string) string { return blockStart.ReplaceAllString(inline(text), `$1\$2`) }

// block ends with an empty line, so that pages can be appended to one another.
func (m *markdown) block(lines ...string) { m.WriteString(strings.Join(lines, "\n") + "\n\n") }

func (m *markdown) section(s Section) {
	switch {
	case s.Folded:
		m.block("<details><summary>" + html.EscapeString(Line(s.Title)) + "</summary>")
		defer m.block("</details>")
	case s.Title != "":
		m.block("### " + icons[s.Tone] + inline(s.Title))
	}
	if s.Verbatim != "" {
		length := 3
		for _, run := range backticks.FindAllString(s.Verbatim, -1) {
			length = max(length, len(run)+1)
		}
		fence := strings.Repeat("`", length)
		m.block(fence+"text", Lines(s.Verbatim), fence)
	}
	if len(s.Items) > 0 {
		for _, item := range s.Items {
			m.WriteString("- " + leading(item) + "\n")
		}
		m.WriteByte('\n')
	}
	if len(s.Table) > 0 {
		m.table(s.Table.Compact())
	}
	if s.Note != "" {
		m.block(leading(s.Note))
	}
}

func (m *markdown) table(t Table) {
	line := func(row Row, write func(Cell) string) string {
		text := "|"
		for _, cell := range row {
			text += " " + write(cell) + " |"
		}
		return text
	}
	rules := map[bool]string{false: "---", true: "--:"}
	lines := []string{line(t[0], func(c Cell) string { return inline(c.Column) }), line(t[0], func(c Cell) string { return rules[c.Numeric] })}
	for _, row := range t {
		lines = append(lines, line(row, func(c Cell) string { return icons[c.Tone] + inline(c.Text) }))
	}
	m.block(lines...)
}
