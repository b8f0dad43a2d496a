package input

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/scalesim/scalesim/internal/text"
)

// checkRows refuses rows that would be read without an error, and are not what they seem.
func (t *Table) checkRows(headerCells int) error {
	if err := t.findRagged(headerCells); err != nil {
		return err
	}
	if err := t.findSummary(); err != nil {
		return err
	}
	if err := t.findShifted(); err != nil {
		return err
	}
	return t.findJobStep()
}

// findRagged finds a separator too many in a row whose last cell is empty. All rows may end in one.
func (t *Table) findRagged(headerCells int) error {
	usual := len(t.written[0].cells)
	if slices.ContainsFunc(t.written, func(row *Row) bool { return len(row.cells) == headerCells }) {
		usual = headerCells
	}
	for _, row := range t.written {
		if len(row.cells) != usual {
			return ProblemAt(Position{t.File, row.Line, min(len(row.cells), usual) + 1}, "row %d, which starts with %.40q, has %s, and other rows have %d",
				row.Line, row.cells[0], text.Plural(len(row.cells), "cell"), usual)
		}
	}
	return nil
}

// summaryLabel matches what spreadsheets call their own rows. Its groups are in the order of the statistics.
var summaryLabel = regexp.MustCompile(`(?i)(?:^| )(?:((?:sub-?)?total[se]?(?: \pL+)?|sum|summe|gesamt|(?:gesamt)?ergebnis|somme|suma|summa|totaal|razem|итого|合计|合計|总计)|` +
	`(average|avg\.?|mean|mittelwert|durchschnitt|moyenne|promedio|平均)|(count|anzahl)|(median)|(min(?:imum)?)|(max(?:imum)?))(?::| \(.*\)| general)?$`)

// The statistics.
const (
	sum = iota
	mean
	count
	median
	lowest
	highest
	statistics
)

// summand is what a spreadsheet can add up: a number, or the seconds of a length of time.
func (c *Column) summand(row *Row) (float64, error) {
	if cell := row.cells[c.index]; strings.Contains(cell, ":") {
		if length, _, ok := parseElapsed(cell); ok {
			return length.Seconds(), nil
		}
	}
	return c.number(row)
}

// summarise gives each statistic of each column that has numbers in the rows.
func (t *Table) summarise(rows []*Row) map[*Column][statistics]float64 {
	all := map[*Column][statistics]float64{}
	for _, column := range t.Columns {
		var values []float64
		total := 0.0
		for _, row := range rows {
			if shapeOf(row.cells[column.index]) != digits {
				continue
			}
			if value, err := column.summand(row); err == nil {
				values, total = append(values, value), total+value
			}
		}
		if n := len(values); n > 1 {
			slices.Sort(values)
			all[column] = [...]float64{total, total / float64(n), float64(n), (values[n/2] + values[(n-1)/2]) / 2, values[0], values[n-1]}
		}
	}
	return all
}

// matches counts the row's numbers that are a statistic of other rows, and those that are not. Columns of one value show only a sum.
func matches(row *Row, of map[*Column][statistics]float64, statistic int) (same, other int) {
	for column, all := range of {
		value, err := column.summand(row)
		if err != nil || all[lowest] == all[highest] && (statistic != sum && statistic != count || value == 0) {
			continue
		}
		tolerance := 1e-6 * math.Abs(value)
		if statistic == mean || statistic == median { // which a spreadsheet rounds
			_, decimals, _ := strings.Cut(strconv.FormatFloat(value, 'f', -1, 64), ".")
			tolerance += math.Pow10(-len(decimals)) / 2
		}
		if math.Abs(value-all[statistic]) <= tolerance {
			same++
		} else {
			other++
		}
	}
	return same, other
}

// hasGap reports whether a row has an empty cell in a column that the others all fill.
func hasGap(row *Row, filled []*Column) bool {
	return slices.ContainsFunc(filled, func(c *Column) bool { return row.cells[c.index] == "" })
}

func (t *Table) filledIn(rows []*Row) []*Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c *Column) bool {
		return slices.ContainsFunc(rows, func(row *Row) bool { return row.cells[c.index] == "" })
	})
}

const summaryHint = "this looks like a row of totals or averages; remove it"

// labelled is a row with a cell such as Total.
type labelled struct {
	*Row
	column    *Column
	statistic int
	// above is the rows without such a cell, back to the previous one with.
	above []*Row
}

func (t *Table) label(row *Row) (found labelled, ok bool) {
	for _, column := range t.Columns {
		cell := row.cells[column.index]
		if len(cell) > 100 || shapeOf(cell) != words && !strings.Contains(cell, " ") {
			continue
		}
		if groups := summaryLabel.FindStringSubmatch(cell); groups != nil {
			return labelled{Row: row, column: column, statistic: slices.IndexFunc(groups[1:], isFilled)}, true
		}
	}
	return found, false
}

// findSummary needs two signs of such a row, since any one alone is common in real rows: a label,
// a gap in a column that has no other, and numbers that sum up all the rows, or those just above.
func (t *Table) findSummary() error {
	var plain []*Row
	var marked []labelled
	start, ended := 0, 0
	for _, row := range t.written {
		found, ok := t.label(row)
		if !ok {
			plain = append(plain, row)
			continue
		}
		if len(plain) > ended {
			start, ended = ended, len(plain)
		}
		found.above = plain[start:ended]
		marked = append(marked, found)
	}
	if row := t.findLabelledSummary(marked, plain); row != nil {
		return row.column.problem(row.Row, summaryHint)
	}
	if len(plain) < 3 {
		return nil
	}
	for _, i := range []int{len(plain) - 1, 0} {
		others := slices.Delete(slices.Clone(plain), i, i+1)
		sums, _ := matches(plain[i], t.summarise(others), sum)
		// In a few rows, two columns that count upwards add up by chance.
		if sums > 0 && hasGap(plain[i], t.filledIn(others)) || sums > 1 && len(others) > 3 {
			return t.Columns[0].problem(plain[i], summaryHint)
		}
	}
	return nil
}

func (t *Table) findLabelledSummary(marked []labelled, plain []*Row) *labelled {
	if len(marked) == 0 || len(plain) < 2 {
		return nil
	}
	all, filled := t.summarise(plain), t.filledIn(plain)
	// A total includes a real row that has a label, such as that of a user called Max.
	withLabelled := slices.Clone(plain)
	for _, row := range marked {
		if row.statistic != sum {
			withLabelled = append(withLabelled, row.Row)
		}
	}
	wider := all
	if len(withLabelled) > len(plain) {
		wider = t.summarise(withLabelled)
	}
	sumsUp := func(row labelled, of map[*Column][statistics]float64) bool {
		same, other := matches(row.Row, of, row.statistic)
		// A median or an extreme is some real row's value too.
		return same > 0 && (row.statistic <= count || other == 0)
	}
	// A user called Max has other rows, which show no sign.
	shown, ordinary := map[string]bool{}, map[string]bool{}
	for _, row := range marked {
		switch label := row.cells[row.column.index]; {
		case ordinary[label]:
		case hasGap(row.Row, filled), sumsUp(row, all), row.statistic == sum && sumsUp(row, wider), len(marked) <= maxSubtotals && sumsUp(row, t.summarise(row.above)):
			shown[label] = true
		case len(row.above) != 1 || row.statistic > count:
			ordinary[label] = true
		}
	}
	for i, row := range marked {
		if label := row.cells[row.column.index]; shown[label] && !ordinary[label] {
			return &marked[i]
		}
	}
	return nil
}

// maxSubtotals bounds the work on a file in which every row has another label.
const maxSubtotals = 1000

// shape is how a cell looks at a glance.
type shape int

const (
	blank shape = iota
	digits
	words
	shapes
)

func shapeOf(cell string) shape {
	switch first, size := utf8.DecodeRuneInString(strings.TrimLeft(cell, "+-.,")); {
	case size == 0:
		return blank
	case unicode.IsDigit(first):
		return digits
	}
	return words
}

// findShifted finds a row that has as many cells as the others, because a spreadsheet has padded it, but in
// the wrong columns: it alone has a number in a column of words, and it alone is unlike the rest in a second column.
func (t *Table) findShifted() error {
	if len(t.written) < 4 {
		return nil
	}
	odd, misplaced := map[*Row]int{}, map[*Row]*Column{}
	for _, column := range t.Columns {
		var counts [shapes]int
		var last [shapes]*Row
		for _, row := range t.written {
			s := shapeOf(row.cells[column.index])
			counts[s], last[s] = counts[s]+1, row
		}
		usual, single := shape(slices.Index(counts[:], len(t.written)-1)), shape(slices.Index(counts[:], 1))
		if usual < 0 {
			continue
		}
		row := last[single]
		if odd[row]++; single == digits && usual == words || single == words && usual == digits && misplaced[row] == nil && shiftsRight(row, column) {
			misplaced[row] = column
		}
		if odd[row] > 1 && misplaced[row] != nil {
			return misplaced[row].problem(row, "%.60q is unlike the rest of its column, as is another cell of this row; is the row shifted by a cell too many or too few?",
				row.cells[misplaced[row].index])
		}
	}
	return nil
}

// shiftsRight reports whether the number that a cell lacks stands in the next one.
func shiftsRight(row *Row, column *Column) bool {
	other := column.table.written[0]
	if other == row {
		other = column.table.written[1]
	}
	next := column.index + 1
	return next < len(row.cells) && shapeOf(row.cells[next]) == digits && shapeOf(other.cells[next]) != digits
}

// findJobStep finds the rows that Slurm lists below each job.
func (t *Table) findJobStep() error {
	for _, column := range t.Columns {
		if !strings.HasPrefix(column.folded, "jobid") {
			continue
		}
		for _, row := range t.written {
			if id := row.cells[column.index]; strings.HasSuffix(id, ".batch") || strings.HasSuffix(id, ".extern") {
				return column.problem(row, "%.60q is a step of a job, which would be replayed as one more job; export with sacct -X", id)
			}
		}
	}
	return nil
}
