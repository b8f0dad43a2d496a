package input

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// notation is one way to write decimals and thousands.
type notation struct {
	syntax *regexp.Regexp
	plain  *strings.Replacer
}

func newNotation(decimal, thousands string) *notation {
	const spaces = " \u00a0\u202f'’"
	replacements := []string{decimal, "."}
	for _, r := range thousands + spaces {
		replacements = append(replacements, string(r), "")
	}
	whole, point := `(\d+|[1-9]\d{0,2}([`+thousands+spaces+`]\d{3})+)`, regexp.QuoteMeta(decimal)
	return &notation{
		regexp.MustCompile(`^[-+]?(` + whole + `(` + point + `\d*)?|` + point + `\d+)([eE][-+]?\d+)?$`),
		strings.NewReplacer(replacements...),
	}
}

var decimalPoint, decimalComma = newNotation(".", ","), newNotation(",", ".")

func (n *notation) read(cell string) (value float64, ok bool) {
	if !n.syntax.MatchString(cell) {
		return 0, false
	}
	value, err := strconv.ParseFloat(n.plain.Replace(cell), 64)
	return value, err == nil
}

func (t *Table) findDecimalCommas() bool {
	return t.separator == ';' || slices.ContainsFunc(t.written, func(row *Row) bool {
		return slices.ContainsFunc(row.cells, func(cell string) bool {
			// Where commas separate the cells, 1,250 in quotes is how thousands are written.
			return strings.Contains(cell, ",") && decimalComma.syntax.MatchString(cell) && (t.separator != ',' || !decimalPoint.syntax.MatchString(cell))
		})
	})
}

// readings gives a cell's value in each notation that it may be in.
func (c *Column) readings(cell string) (point, comma float64, isPoint, isComma bool) {
	point, isPoint = decimalPoint.read(cell)
	if !strings.ContainsAny(cell, ".,") {
		return point, point, isPoint, isPoint
	}
	if !isPoint || strings.Contains(cell, ",") || c.table.decimalCommas() {
		comma, isComma = decimalComma.read(cell)
	}
	return point, comma, isPoint, isComma
}

// numberStyle is what all of a column's cells show about each one.
type numberStyle struct {
	// numeric says that the column holds numbers, and whole that none has a fraction.
	numeric, whole bool
	// points and commas count the cells that can be read in only that notation.
	points, commas int
}

// code matches what would not be the same as a number: 007, or more digits than a float holds.
var code = regexp.MustCompile(`^(0\d+|\d{16,})$`)

func (c *Column) findStyle() numberStyle {
	var style numberStyle
	var numbers, quantities, texts int
	var hasCodes, pointFractions, commaFractions bool
	for _, row := range c.table.written {
		cell := row.cells[c.index]
		point, comma, isPoint, isComma := c.readings(cell)
		if !isPoint && !isComma {
			if _, err := Quantity(cell); err == nil && strings.ContainsAny(cell, "0123456789") {
				quantities++
			} else if shapeOf(cell) != blank {
				texts++
			}
			continue
		}
		numbers++
		if !isComma {
			style.points++
		} else if !isPoint {
			style.commas++
		}
		hasCodes = hasCodes || code.MatchString(cell)
		pointFractions, commaFractions = pointFractions || !isWhole(point), commaFractions || !isWhole(comma)
	}
	// Among numbers a word is a mistake, but a CPU request of 500m is not.
	style.numeric = numbers > 0 && numbers >= texts+quantities && !hasCodes && (quantities == 0 || texts > 0)
	style.whole = style.commas > style.points && !commaFractions || style.commas <= style.points && !pointFractions
	return style
}

func isWhole(value float64) bool {
	_, whole := Number(value).(int64)
	return whole
}

func (c *Column) number(row *Row) (float64, error) {
	cell, style := row.cells[c.index], c.style()
	point, comma, isPoint, isComma := c.readings(cell)
	switch {
	case cell == "":
		return 0, c.problem(row, "the cell is empty")
	case !isPoint && !isComma:
		return 0, c.problem(row, "%.60q is not a number", cell)
	case isPoint && isComma && point != comma && (style.points > 0) == (style.commas > 0):
		return 0, c.problem(row, "%.60q could be %v or %v; write it without a thousands separator, or with a fourth decimal", cell, min(point, comma), max(point, comma))
	case style.commas > style.points && isComma:
		return comma, nil
	case style.commas <= style.points && isPoint:
		return point, nil
	}
	return 0, c.problem(row, "%.60q has another decimal separator than the rest of the column", cell)
}
