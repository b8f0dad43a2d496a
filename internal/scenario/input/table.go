package input

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/scalesim/scalesim/internal/text"
)

// Limits on a table.
const (
	maxRows  = 1_000_000
	maxCells = 10_000_000
	// maxTitleRows is how far down the header is looked for.
	maxTitleRows = 50
)

// Table is a CSV file of things that happened, one to a row.
type Table struct {
	File    string
	Columns []*Column
	// Rows are in order of time, and else in that of the file.
	Rows []*Row

	separator rune
	// written is Rows in the file's order.
	written []*Row
	// orders are those of day, month and year that the column of times can be in.
	orders []dateOrder
	// decimalCommas says that the file may be from a country where 1.234 is a thousand and more.
	decimalCommas func() bool
}

// Row is one below the header that is not empty.
type Row struct {
	Line int
	// At counts from the earliest row.
	At time.Duration

	cells []string
}

// Column is one that has a name.
type Column struct {
	Name string

	table  *Table
	index  int
	folded string
	// style is worked out on first use, so that a column that nobody reads may hold anything.
	style func() numberStyle
}

// ParseTable reads CSV data whose header names timeColumn. Errors are Problems.
func ParseTable(name string, data []byte, timeColumn string) (*Table, error) {
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	t := &Table{File: name, orders: dateOrders}
	t.decimalCommas = sync.OnceValue(t.findDecimalCommas)
	head, err := t.findHeader(text, timeColumn)
	if err != nil {
		return nil, err
	}
	for i, title := range head.cells {
		if title != "" {
			column := &Column{Name: title, table: t, index: i, folded: foldName(title)}
			column.style = sync.OnceValue(column.findStyle)
			t.Columns = append(t.Columns, column)
		}
	}
	times, err := t.Column(timeColumn)
	if err != nil {
		return nil, err
	}
	for _, row := range head.above {
		if len(row.cells) >= t.width() && !slices.Contains(row.cells[:t.width()], "") && isTime(row.cells[times.index]) {
			return nil, times.problem(row, "this looks like data, but is above the header on line %d; move or remove it", head.Line)
		}
	}
	if err := t.readRows(text, head.end); err != nil {
		return nil, err
	}
	if len(t.written) == 0 {
		return nil, ProblemAt(Position{name, head.Line, 1}, "there are no rows below the header")
	}
	if err := t.checkRows(len(head.cells)); err != nil {
		return nil, err
	}
	if err := times.readTimes(); err != nil {
		return nil, err
	}
	t.Rows = slices.SortedStableFunc(slices.Values(t.written), func(a, b *Row) int { return cmp.Compare(a.At, b.At) })
	return t, nil
}

// Column finds a column by its name or, failing that, in spite of letter case
// and of what stands between its words. It is nil if there is none.
func (t *Table) Column(name string) (*Column, error) {
	matching := func(is func(*Column) bool) (first, second *Column) {
		for _, column := range t.Columns {
			if !is(column) {
				continue
			}
			if first != nil {
				return first, column
			}
			first = column
		}
		return first, nil
	}
	first, second := matching(func(c *Column) bool { return c.Name == name })
	if first == nil {
		folded := foldName(name)
		first, second = matching(func(c *Column) bool { return c.folded == folded })
	}
	if second != nil {
		return nil, ProblemAt(Position{File: t.File}, "%.60q could be column %d or column %d; rename one", name, first.index+1, second.index+1)
	}
	return first, nil
}

// foldName makes "GPU count", "gpu_count" and "gpuCount" the same.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (t *Table) width() int { return t.Columns[len(t.Columns)-1].index + 1 }

func (c *Column) problem(row *Row, format string, args ...any) error {
	return ProblemAt(Position{c.table.File, row.Line, c.index + 1}, "row %d, column %.60q: %s", row.Line, c.Name, fmt.Sprintf(format, args...))
}

// header is the row that names the columns.
type header struct {
	*Row
	// end is the offset of what follows it.
	end   int64
	above []*Row
}

// findHeader takes the first row that names the column, and the separator that makes it do so.
func (t *Table) findHeader(line []byte, column string) (found header, err error) {
	var widest []string
	for _, separator := range []rune{',', ';', '\t', '|'} {
		if bytes.Count(line, []byte{byte(separator)}) > maxCells {
			return found, ProblemAt(Position{File: t.File}, "the file has more than the limit of %s cells", text.Number(maxCells))
		}
		reader := newCSVReader(line, separator)
		reader.LazyQuotes = true // a title may hold anything
		var above []*Row
		for len(above) < maxTitleRows {
			row, err := nextRow(reader)
			if err != nil {
				break
			}
			if slices.ContainsFunc(row.cells, func(cell string) bool { return cell != "" && foldName(cell) == foldName(column) }) {
				if found.Row == nil || row.Line < found.Line || row.Line == found.Line && len(row.cells) > len(found.cells) {
					found, t.separator = header{row, reader.InputOffset(), above}, separator
				}
				break
			}
			if len(row.cells) > len(widest) {
				widest = row.cells
			}
			above = append(above, row)
		}
	}
	switch {
	case found.Row != nil:
		return found, nil
	case widest == nil:
		return found, ProblemAt(Position{File: t.File}, "the file is empty")
	}
	return found, ProblemAt(Position{File: t.File}, "no header names the column %.60q%s", column,
		cmp.Or(Suggest(column, widest), fmt.Sprintf("; the likeliest has %.200s", strings.Join(widest, ", "))))
}

func newCSVReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	// Trimming would take tabs too, and with them the empty cells.
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// nextRow trims the cells, and skips rows that have nothing in them.
func nextRow(reader *csv.Reader) (*Row, error) {
	for {
		cells, err := reader.Read()
		if err != nil {
			return nil, err
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if slices.ContainsFunc(cells, isFilled) {
			line, _ := reader.FieldPos(0)
			return &Row{Line: line, cells: cells}, nil
		}
	}
}

func isFilled(cell string) bool { return cell != "" }

func (t *Table) readRows(line []byte, from int64) error {
	reader, before := newCSVReader(line[from:], t.separator), bytes.Count(line[:from], []byte("\n"))
	for {
		row, err := nextRow(reader)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return ProblemAt(Position{t.File, before + syntax.StartLine, 1}, `row %d: %v; put the whole cell in quotes, and write "" for a quote inside it`, before+syntax.StartLine, syntax.Err)
		} else if err != nil {
			return err
		}
		row.Line += before
		// A separator too many or too few would put values into their neighbours' columns.
		if width := t.width(); len(row.cells) < width || slices.ContainsFunc(row.cells[width:], isFilled) {
			return ProblemAt(Position{t.File, row.Line, min(len(row.cells), width) + 1}, "row %d, which starts with %.40q, has %s, and the header names %s",
				row.Line, row.cells[0], text.Plural(len(row.cells), "cell"), text.Plural(width, "column"))
		}
		if len(t.written) == maxRows {
			return ProblemAt(Position{t.File, row.Line, 1}, "the file has more than the limit of %s rows", text.Number(maxRows))
		}
		t.written = append(t.written, row)
	}
}
