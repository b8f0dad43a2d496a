// Package page writes a document of sections for a terminal, as Markdown or as
// HTML. Every string given to it is treated as a user's text: it is never
// read as markup, a terminal escape or a CI command.
package page

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Page is a verdict, what it is about, and the sections that explain it.
type Page struct {
	Verdict  Cell
	Subject  string
	Sections []Section
}

// Section shows its parts in the order of its fields. One with only a title is left out.
type Section struct {
	Title string
	Tone  Tone
	// Folded is closed at first, where the format can do that.
	Folded bool
	// Verbatim keeps its lines and indentation.
	Verbatim string
	Items    []string
	// Figures appear only in HTML.
	Figures []Figure
	Table   Table
	Note    string
}

// Figure is a drawing. It escapes its own text.
type Figure interface {
	HTML() (template.HTML, error)
}

// Empty reports whether the section has nothing to show.
func (s Section) Empty() bool {
	return len(s.Verbatim)+len(s.Items)+len(s.Figures)+len(s.Table)+len(s.Note) == 0
}

// Tone is the colour of a cell. Its values are the HTML report's class names.
type Tone string

// The tones.
const (
	Plain Tone = ""
	Good  Tone = "good"
	Bad   Tone = "bad"
	Warn  Tone = "warn"
	Faint Tone = "faint"
)

// Cell is one line of text.
type Cell struct {
	Column, Text string
	Tone         Tone
	// Numeric cells are aligned right.
	Numeric bool
	// Link is followed only in HTML: Markdown is mostly read in a CI job's summary, away from the files.
	Link string
}

// Text makes a cell of words.
func Text(column, text string) Cell { return Cell{Column: column, Text: text} }

// Number makes a numeric cell.
func Number(column, text string) Cell { return Cell{Column: column, Text: text, Numeric: true} }

// In gives the cell a tone.
func (c Cell) In(tone Tone) Cell {
	c.Tone = tone
	return c
}

// Row is a row of a table.
type Row []Cell

// Table has the same columns in each row.
type Table []Row

// Compact drops the columns that are empty in every row.
func (t Table) Compact() Table {
	compact := make(Table, len(t))
	for c := 0; len(t) > 0 && c < len(t[0]); c++ {
		if slices.ContainsFunc(t, func(row Row) bool { return row[c].Text != "" }) {
			for r, row := range t {
				compact[r] = append(compact[r], row[c])
			}
		}
	}
	return compact
}

// Line makes text safe to show on one line. Control characters, those that
// reorder text and invalid bytes are written as Go escapes, since dropping
// them would hide why a name is odd.
func Line(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control, unicode.Noncharacter_Code_Point):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
		text = text[size:]
	}
	return b.String()
}

// Lines is Line for text whose line breaks and tabs are meant.
func Lines(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(text)
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// Shorten cuts the middle out of text longer than limit characters. Generated
// names tend to differ at their ends.
func Shorten(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	tail := (limit - 1) / 2
	return string(runes[:limit-1-tail]) + "…" + string(runes[len(runes)-tail:])
}

//go:embed page.html style.css
var files embed.FS

// layout is parsed on first use, since every control-plane child is this binary too.
var layout = sync.OnceValue(func() *template.Template {
	// A table names a step once for all of its rows.
	repeated := func(t Table, row int) bool {
		return row > 0 && len(t[row]) > 0 && t[row][0].Column == "Step" && t[row][0] == t[row-1][0]
	}
	return template.Must(template.New("page.html").Funcs(template.FuncMap{"line": Line, "lines": Lines, "repeated": repeated}).ParseFS(files, "*"))
})

// WriteHTML writes at least one page as a self-contained file, with no script and nothing remote.
func WriteHTML(w io.Writer, pages ...Page) error {
	var whole bytes.Buffer
	if err := layout().Execute(&whole, pages); err != nil {
		return err
	}
	_, err := whole.WriteTo(w)
	return err
}
