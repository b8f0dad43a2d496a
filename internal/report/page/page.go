// Package page lays out headings, lists and tables for a terminal or as
// Markdown. Every string given to it is treated as a user's text: it is never
// read as markup, a terminal escape or a CI command.
package page

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Page is a document being written in one format.
type Page interface {
	// Title opens the page with a verdict and what it is about.
	Title(verdict Cell, subject string)
	Heading(text string)
	Paragraph(text string)
	// Verbatim keeps the text's lines and indentation.
	Verbatim(text string)
	// List writes nothing when there are no items.
	List(label Cell, items []string)
	// Table writes nothing when there are no rows.
	Table(t Table)
	// Folded is a table of lesser interest, closed at first where the format can.
	Folded(label string, t Table)
	// String is the page so far.
	String() string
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
	Text string
	Tone Tone
}

// Cells makes plain cells.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// Column is a table's column. Numeric columns are aligned right.
type Column struct {
	Name    string
	Numeric bool
}

// Columns makes columns of text.
func Columns(names ...string) []Column { return columns(names, false) }

// Numbers makes numeric columns.
func Numbers(names ...string) []Column { return columns(names, true) }

func columns(names []string, numeric bool) []Column {
	list := make([]Column, len(names))
	for i, name := range names {
		list[i] = Column{name, numeric}
	}
	return list
}

// Table has a cell for each column in each row.
type Table struct {
	Columns []Column
	Rows    [][]Cell
}

// Add appends a row made of the given runs of cells.
func (t *Table) Add(cells ...[]Cell) {
	var row []Cell
	for _, run := range cells {
		row = append(row, run...)
	}
	t.Rows = append(t.Rows, row)
}

// Compact drops the columns that are empty in every row.
func (t Table) Compact() Table {
	compact := Table{Rows: make([][]Cell, len(t.Rows))}
	for c, column := range t.Columns {
		used := false
		for _, row := range t.Rows {
			used = used || row[c].Text != ""
		}
		if !used {
			continue
		}
		compact.Columns = append(compact.Columns, column)
		for r, row := range t.Rows {
			compact.Rows[r] = append(compact.Rows[r], row[c])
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
