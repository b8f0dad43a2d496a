package input

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxTableSpan = 366 * 24 * time.Hour
	// maxSeconds is far beyond Unix time in seconds, and far below it in milliseconds.
	maxSeconds = 1e10
	// A spreadsheet that has lost a column's format shows the years 2000 to 2050 as these numbers of days.
	firstSerialDay, lastSerialDay = 36526, 54789
	// No record of jobs covers more days than this, so numbers further apart are seconds.
	maxSerialDays = 5 * 366
)

// layout is one way to write a timestamp.
type layout struct {
	text  string
	zoned bool
}

func layoutsOf(dates ...string) (layouts []layout) {
	for _, date := range append(dates, "2006-1-2", "2006/1/2", "2.1.2006", "2-Jan-2006", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006") {
		layouts = append(layouts, layout{text: date})
		for _, clock := range []string{" 15:04:05", " 15:04", " 3:04:05 PM", " 3:04 PM"} {
			// Go would take any other zone's abbreviation for UTC.
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 UTC"} {
				layouts = append(layouts, layout{date + clock + zone, zone != ""})
			}
		}
	}
	return layouts
}

var (
	monthFirst = layoutsOf("1/2/2006", "1-2-2006")
	dayFirst   = layoutsOf("2/1/2006", "2-1-2006")

	dateThenClock = regexp.MustCompile(`(\d)T(\d)|, `)
	clockSyntax   = regexp.MustCompile(`^(\d{1,4}):([0-5]\d):([0-5]\d(\.\d+)?)$`)
)

// parseStamp tries the likely layout first, and returns the one that fits.
func parseStamp(cell string, likely layout, layouts []layout) (at time.Time, fitting layout, ok bool) {
	cell = dateThenClock.ReplaceAllString(strings.ToUpper(strings.Join(strings.Fields(cell), " ")), "$1 $2")
	for _, candidates := range [][]layout{{likely}, layouts} {
		for _, candidate := range candidates {
			if at, err := time.Parse(candidate.text, cell); err == nil && cell != "" {
				return at, candidate, true
			}
		}
	}
	return at, likely, false
}

func isTime(cell string) bool {
	_, isNumber := decimalPoint.read(cell)
	_, _, isStamp := parseStamp(cell, layout{}, slices.Concat(monthFirst, dayFirst))
	return isNumber || isStamp || clockSyntax.MatchString(cell)
}

// readTimes gives each row its time. All must be of one kind.
func (c *Column) readTimes() error {
	rows := c.table.written
	read := c.timestamps
	if _, _, isPoint, isComma := c.readings(rows[0].cells[c.index]); isPoint || isComma {
		read = c.seconds
	} else if clockSyntax.MatchString(rows[0].cells[c.index]) {
		read = c.clockTimes
	}
	times, err := read()
	if err != nil {
		return err
	}
	earliest := slices.MinFunc(times, time.Time.Compare)
	for i, row := range rows {
		row.At = times[i].Sub(earliest)
		if row.At > maxTableSpan {
			first := rows[slices.IndexFunc(times, earliest.Equal)]
			return c.problem(row, "%.60q is more than the limit of a year after %.60q in row %d", row.cells[c.index], first.cells[c.index], first.Line)
		}
	}
	return nil
}

// instant rounds to microseconds, beyond which Unix time in a float is noise.
func instant(seconds float64) time.Time { return time.UnixMicro(int64(math.Round(seconds * 1e6))) }

func (c *Column) seconds() (times []time.Time, err error) {
	least, most := math.Inf(1), 0.0
	for _, row := range c.table.written {
		value, err := c.number(row)
		switch {
		case err != nil:
			return nil, err
		case value < 0:
			return nil, c.problem(row, "%.60q is negative", row.cells[c.index])
		case value > maxSeconds:
			return nil, c.problem(row, "%.60q is too large for seconds; if it is in a smaller unit, divide the column", row.cells[c.index])
		}
		least, most = min(least, value), max(most, value)
		times = append(times, instant(value))
	}
	if first := c.table.written[0]; least >= firstSerialDay && most <= lastSerialDay && most-least <= maxSerialDays {
		return nil, c.problem(first, "%.60q could be seconds or a spreadsheet's number for a date; format the column as dates, or count its seconds from 0", first.cells[c.index])
	}
	return times, nil
}

func (c *Column) clockTimes() (times []time.Time, err error) {
	for i, row := range c.table.written {
		parts := clockSyntax.FindStringSubmatch(row.cells[c.index])
		if parts == nil {
			return nil, c.problem(row, "%.60q is not hours, minutes and seconds, as the first row's time is", row.cells[c.index])
		}
		var seconds float64
		for _, part := range parts[1:4] {
			value, _ := strconv.ParseFloat(part, 64)
			seconds = seconds*60 + value
		}
		times = append(times, instant(seconds))
		if i > 0 && times[i-1].Sub(times[i]) > 12*time.Hour {
			return nil, c.problem(row, "%.60q could be on the same day as the row above or on the next; add the dates", row.cells[c.index])
		}
	}
	return times, nil
}

// timestamps lets a day above 12 anywhere in the column say whether days or months come first.
func (c *Column) timestamps() ([]time.Time, error) {
	american, americanErr := c.timestampsIn(monthFirst)
	european, europeanErr := c.timestampsIn(dayFirst)
	if len(european) > len(american) {
		return european, europeanErr
	}
	if americanErr != nil || europeanErr != nil {
		return american, americanErr
	}
	for i, row := range c.table.written {
		if !american[i].Equal(european[i]) {
			return nil, c.problem(row, "%.60q could be in %s or in %s; write dates as 2024-01-31", row.cells[c.index], american[i].Month(), european[i].Month())
		}
	}
	return american, nil
}

// timestampsIn returns as many as it could read.
func (c *Column) timestampsIn(layouts []layout) (times []time.Time, err error) {
	var previous layout
	for i, row := range c.table.written {
		cell := row.cells[c.index]
		at, fitting, ok := parseStamp(cell, previous, layouts)
		switch {
		case !ok && i == 0:
			return times, c.problem(row, "%.60q is neither seconds nor a timestamp such as 2024-01-31 09:30:00", cell)
		case !ok:
			return times, c.problem(row, "%.60q is not a timestamp like those above it", cell)
		case i > 0 && fitting.zoned != previous.zoned:
			return times, c.problem(row, "only one of %.60q and the timestamp above it has a time zone; give all of them one, or none", cell)
		}
		times, previous = append(times, at), fitting
	}
	return times, nil
}
