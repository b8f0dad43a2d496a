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

// dateOrder is the layouts of dates in digits alone, with the day, month and year in one order.
type dateOrder []string

var (
	dateOrders = []dateOrder{
		{"1/2/2006", "1/2/06", "1-2-2006", "1-2-06"},
		{"2/1/2006", "2/1/06", "2-1-2006", "2-1-06", "2.1.06"},
		{"06/01/02", "06-01-02", "06.01.02"},
	}
	// plainDates can be read in one way only.
	plainDates = []string{
		"2006-1-2", "2006/1/2", "2.1.2006", "2006.1.2", "20060102", "2-Jan-2006", "2-Jan-06", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006",
	}
	clocks = []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"}
	// Go would take any other zone's abbreviation for UTC.
	zones = []string{"", "Z07:00", "Z0700", "Z07", "UTC", "GMT", "Z0700UTC"}

	weekday      = regexp.MustCompile(`^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]* `)
	yearLast     = regexp.MustCompile(`^([A-Z]{3} \d+) (\d+:.*) (\d{4})$`)
	compactStamp = regexp.MustCompile(`^((?:19|20)\d{6})[T _-]?(\d\d)(\d\d)(\d\d)?(Z|[+-]\d{4})?$`)
	dateAndClock = regexp.MustCompile(`^(.*?\d)[T ](\d{1,2}:\d\d.*)$`)
)

// stamp is a timestamp. It is ordered if another order of day, month and year might have read it otherwise.
type stamp struct {
	at             time.Time
	zoned, ordered bool
}

func parseStamp(cell string, order dateOrder) (s stamp, ok bool) {
	date := strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(cell, ", ", " ")), " "))
	if date != "" && date[0] >= 'A' {
		date = yearLast.ReplaceAllString(weekday.ReplaceAllString(date, ""), "$1 $3 $2")
	}
	clock := "0:00"
	if parts := dateAndClock.FindStringSubmatch(date); parts != nil {
		date, clock = parts[1], parts[2]
	} else if parts := compactStamp.FindStringSubmatch(date); parts != nil {
		date, clock = parts[1], strings.TrimSuffix(strings.Join(parts[2:5], ":"), ":")+parts[5]
	}
	for i, layout := range slices.Concat(plainDates, order) {
		if day, err := time.Parse(layout, date); err == nil {
			since, zoned, ok := parseClock(clock)
			return stamp{day.Add(since), zoned, i >= len(plainDates)}, ok
		}
	}
	return s, false
}

// parseClock reads a time of day, as the time since midnight in UTC.
func parseClock(text string) (since time.Duration, zoned, ok bool) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), ""))
	for _, zone := range zones {
		for _, clock := range clocks {
			if at, err := time.Parse(clock+zone, text); err == nil {
				return at.Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)), zone != "", true
			}
		}
	}
	return 0, false, false
}

var (
	// elapsedSyntax has days as Slurm, HTCondor and Python write them.
	elapsedSyntax = regexp.MustCompile(`^(?:(\d{1,4})(?:[-+]| days?,? ))?(\d{1,5}):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?$`)
	halfDay       = regexp.MustCompile(`(?i)^[\d:.]+\pZ*[AP]M$`)
)

const twoPartsHint = "%.60q could be hours and minutes, or minutes and seconds; write it as H:MM:SS"

// parseElapsed reads H:MM:SS and its like. Two parts alone are ambiguous.
func parseElapsed(cell string) (length time.Duration, ambiguous, ok bool) {
	parts := elapsedSyntax.FindStringSubmatch(cell)
	if parts == nil {
		return 0, false, false
	}
	days, hours, minutes, seconds, fraction := parts[1], parts[2], parts[3], parts[4], strings.Replace(parts[5], ",", ".", 1)
	if seconds == "" && fraction != "" {
		hours, minutes, seconds = "", hours, minutes
	}
	for unit, part := range map[time.Duration]string{24 * time.Hour: days, time.Hour: hours, time.Minute: minutes, time.Second: seconds + fraction} {
		value, _ := strconv.ParseFloat(part, 64) // an empty part is 0
		length += time.Duration(math.Round(value * float64(unit)))
	}
	return length, days == "" && seconds == "" && length > 0, true
}

func isTime(cell string) bool {
	_, isNumber := decimalPoint.read(cell)
	return isNumber || elapsedSyntax.MatchString(cell) || halfDay.MatchString(cell) || slices.ContainsFunc(dateOrders, func(order dateOrder) bool {
		_, isStamp := parseStamp(cell, order)
		return isStamp
	})
}

// readTimes gives each row its time. All must be of one kind.
func (c *Column) readTimes() error {
	rows := c.table.written
	read, first := c.timestamps, rows[0].cells[c.index]
	if _, _, isPoint, isComma := c.readings(first); (isPoint || isComma) && !compactStamp.MatchString(first) {
		read = c.seconds
	} else if elapsedSyntax.MatchString(first) || halfDay.MatchString(first) {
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

var (
	// digitDate matches YYYYMMDD, perhaps with an hour, YYMMDD and YYYYMM.
	digitDate  = regexp.MustCompile(`^(((19|20)\d\d|\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])|(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])([01]\d|2[0-3]))?)$`)
	digitClock = regexp.MustCompile(`^([01]\d|2[0-3])([0-5]\d){1,2}$`)
)

func (c *Column) seconds() (times []time.Time, err error) {
	least, most := math.Inf(1), 0.0
	dates, ofDay, padded := true, true, false
	for _, row := range c.table.written {
		cell := row.cells[c.index]
		value, err := c.number(row)
		switch {
		case err != nil:
			return nil, err
		case value < 0:
			return nil, c.problem(row, "%.60q is negative", cell)
		case value > maxSeconds:
			return nil, c.problem(row, "%.60q is too large for seconds; if it is in a smaller unit, divide the column", cell)
		}
		least, most = min(least, value), max(most, value)
		dates, ofDay, padded = dates && digitDate.MatchString(cell), ofDay && digitClock.MatchString(cell), padded || cell[0] == '0'
		times = append(times, instant(value))
	}
	var other string
	switch {
	case least >= firstSerialDay && most <= lastSerialDay && most-least <= maxSerialDays:
		other = "a spreadsheet's number for a date; format the column as dates"
	case dates && least < most:
		other = "a date; write dates as 2024-01-31"
	case ofDay && padded && least < most && most >= 100:
		other = "a time of day; write those as 09:30:00"
	default:
		return times, nil
	}
	first := c.table.written[0]
	return nil, c.problem(first, "%.60q could be seconds or %s, or count its seconds from 0", first.cells[c.index], other)
}

func (c *Column) clockTimes() (times []time.Time, err error) {
	rows := c.table.written
	ofDay := halfDay.MatchString(rows[0].cells[c.index])
	// Only a column that counts no days can have passed midnight without showing it.
	countsDays := slices.ContainsFunc(rows, func(row *Row) bool { return strings.ContainsAny(row.cells[c.index], "-+d") })
	for i, row := range rows {
		cell := row.cells[c.index]
		since, ambiguous, ok := parseElapsed(cell)
		if ofDay {
			since, _, ok = parseClock(cell)
			ambiguous, ok = false, ok && halfDay.MatchString(cell)
		}
		switch {
		case !ok:
			return nil, c.problem(row, "%.60q is not a time such as 9:30:00 or 9:30 AM, in the form that the first row has", cell)
		case ambiguous:
			return nil, c.problem(row, twoPartsHint, cell)
		}
		times = append(times, time.Time{}.Add(since))
		if i > 0 && !countsDays && times[i-1].Sub(times[i]) > 12*time.Hour {
			return nil, c.problem(row, "%.60q could be on the same day as the row above or on the next; add the dates", cell)
		}
	}
	return times, nil
}

// reading is a column's timestamps, as far as one order of day, month and year can read them.
type reading struct {
	order   dateOrder
	times   []time.Time
	ordered bool
	err     error
}

func (r reading) spansAYear() bool {
	return slices.MaxFunc(r.times, time.Time.Compare).Sub(slices.MinFunc(r.times, time.Time.Compare)) > 360*24*time.Hour
}

// timestamps tries each order of day, month and year. Those that can read all rows must agree on how far apart they are.
func (c *Column) timestamps() ([]time.Time, error) {
	var furthest reading
	var whole []reading
	for _, order := range dateOrders {
		read := c.timestampsIn(order)
		switch {
		case read.err == nil && !read.ordered:
			return read.times, nil
		case read.err == nil:
			whole = append(whole, read)
		case furthest.err == nil || len(read.times) > len(furthest.times):
			furthest = read
		}
	}
	if len(whole) == 0 {
		return nil, furthest.err
	}
	// With a year of two digits at either end, 13/03/26 and 14/03/26 are a day or a year apart.
	if yearFirst := whole[len(whole)-1].order[0] == dateOrders[len(dateOrders)-1][0]; yearFirst {
		if shorter := slices.DeleteFunc(slices.Clone(whole), reading.spansAYear); len(shorter) > 0 {
			whole = shorter
		}
	}
	c.table.orders = nil
	times := whole[0].times
	for _, other := range whole {
		for i, row := range c.table.written {
			if times[i].Sub(times[0]) == other.times[i].Sub(other.times[0]) {
				continue
			}
			if times[i].Equal(other.times[i]) { // such as 3/3/26, so the doubt is about the first row
				i, row = 0, c.table.written[0]
			}
			return nil, c.twoDates(row, times[i], other.times[i])
		}
		c.table.orders = append(c.table.orders, other.order)
	}
	return times, nil
}

func (c *Column) twoDates(row *Row, one, other time.Time) error {
	const day = "2 January 2006"
	return c.problem(row, "%.60q could be on %s or on %s; write dates as 2024-01-31", row.cells[c.index], one.Format(day), other.Format(day))
}

func (c *Column) timestampsIn(order dateOrder) reading {
	read, zoned := reading{order: order}, false
	for i, row := range c.table.written {
		cell := row.cells[c.index]
		s, ok := parseStamp(cell, order)
		switch {
		case !ok && i == 0:
			read.err = c.problem(row, "%.60q is neither seconds nor a timestamp such as 2024-01-31 09:30:00", cell)
		case !ok:
			read.err = c.problem(row, "%.60q is not a timestamp like those above it", cell)
		case i > 0 && s.zoned != zoned:
			read.err = c.problem(row, "only one of %.60q and the timestamp above it has a time zone; give all of them one, or none", cell)
		}
		if read.err != nil {
			break
		}
		read.times, read.ordered, zoned = append(read.times, s.at), read.ordered || s.ordered, s.zoned
	}
	return read
}
