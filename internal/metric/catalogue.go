// Package metric is the catalogue of everything that a step measures. Limits,
// reports and comparisons all follow from its entries. It does no I/O.
package metric

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/result"
)

// Entry is one metric, or one family of them.
type Entry struct {
	// Name may hold CLIENT, PROCESS and NAME, which stand for the user's own words.
	Name           string
	Unit           Unit
	HigherIsBetter bool
	// Floor is the largest change that is never a regression.
	Floor float64
	Gate  Gate
	Needs Need

	read    func(*result.Step) []reading
	pattern *regexp.Regexp
}

// Gate says for whom a change in a metric decides a comparison.
type Gate int

// The gates. Each gated metric makes a comparison less sensitive, so few are.
const (
	Ungated Gate = iota
	Gated
	// GatedUnderTest is for the processes under test, and the sum of all clients.
	GatedUnderTest
)

// Need is what a step has to do to have a value for a metric.
type Need uint

// The needs.
const (
	// Starts, Deletions and Pods are samples of pods that started, went, or did either.
	Starts Need = 1 << iota
	Deletions
	Pods
	// Fault is a disruption, and Detection one that the cluster notices at one moment.
	Fault
	Detection
	// Requests are counted by the embedded API server alone.
	Requests
	// Usage and Scrape are of a local process.
	Usage
	Scrape
)

// Value is one measurement of a step.
type Value struct {
	*Entry
	// Name is the entry's, with the user's words filled in. Owner is its client or process.
	Name, Owner string
	Value       float64
	// Saw counts what the value rests on, such as the pods behind a percentile.
	Saw int
}

// reading is a value, with the words that fill in its entry's name.
type reading struct {
	words []string
	value float64
	saw   int
}

// The names that a step also watches while it runs.
const (
	Duration = "duration"
	Recovery = "recovery"
)

const (
	timeFloor  = 0.25
	countFloor = 10
)

var catalogue = compile(slices.Concat(
	[]Entry{
		{Name: Duration, Unit: Seconds, Floor: timeFloor, Gate: Gated, read: duration},
		{Name: "podsPerSecond", Unit: PerSecond, HigherIsBetter: true, Floor: 1, Needs: Pods, read: throughput},
	},
	span("podCreated", Starts),
	span("podBound", Starts),
	span("podStarted", Starts),
	span("podReady", Starts, "p50", "p99"),
	span("podDeleted", Deletions),
	[]Entry{
		{Name: "detection", Unit: Seconds, Floor: timeFloor, Needs: Fault | Detection,
			read: ofFault(func(f *result.Fault) *float64 { return f.Detection })},
		{Name: Recovery, Unit: Seconds, Floor: timeFloor, Gate: Gated, Needs: Fault,
			read: ofFault(func(f *result.Fault) *float64 { return f.Recovery })},
		{Name: "availability", Unit: Percent, HigherIsBetter: true, Floor: 1, Gate: Gated, Needs: Fault,
			read: ofFault(func(f *result.Fault) *float64 { return f.Availability })},
		{Name: "api.CLIENT.requests", Unit: Count, Floor: countFloor, Needs: Requests,
			read: ofClients(func(c result.ClientCost) int { return c.Requests })},
		{Name: "api.CLIENT.writes", Unit: Count, Floor: countFloor, Gate: GatedUnderTest, Needs: Requests, read: writes},
		{Name: "api.CLIENT.conflicts", Unit: Count, Floor: countFloor, Needs: Requests,
			read: ofClients(func(c result.ClientCost) int { return c.Conflicts })},
		{Name: "api.CLIENT.errors", Unit: Count, Floor: countFloor, Needs: Requests,
			read: ofClients(func(c result.ClientCost) int { return c.Errors })},
		{Name: "api.CLIENT.writesPerPod", Unit: Count, Floor: countFloor, Needs: Requests | Pods, read: writesPerPod},
		{Name: "cpu.PROCESS", Unit: Seconds, Floor: timeFloor, Gate: GatedUnderTest, Needs: Usage,
			read: ofProcesses(func(u result.Usage) float64 { return u.CPUSeconds })},
		{Name: "memory.PROCESS", Unit: Bytes, Floor: 16 << 20, Gate: GatedUnderTest, Needs: Usage,
			read: ofProcesses(func(u result.Usage) float64 { return float64(u.PeakMemoryBytes) })},
		{Name: "metric.PROCESS.NAME", Unit: Count, Floor: countFloor, Needs: Scrape, read: scraped},
	},
))

var placeholder = regexp.MustCompile(`CLIENT|PROCESS|NAME`)

func compile(entries []Entry) []*Entry {
	compiled := make([]*Entry, len(entries))
	for i, entry := range entries {
		entry.pattern = regexp.MustCompile("(?s)^" + placeholder.ReplaceAllString(regexp.QuoteMeta(entry.Name), "(.+)") + "$")
		compiled[i] = &entry
	}
	return compiled
}

// Catalogue lists every entry, in the order of a report.
func Catalogue() []*Entry { return slices.Clone(catalogue) }

// Lookup finds the entry that a name belongs to, or nil, and the user's words in the name.
func Lookup(name string) (entry *Entry, words []string) {
	for _, entry := range catalogue {
		if match := entry.pattern.FindStringSubmatch(name); match != nil {
			return entry, match[1:]
		}
	}
	return nil, nil
}

// NameFor fills the user's words into the entry's name.
func (e *Entry) NameFor(words ...string) string {
	var name strings.Builder
	for i, part := range placeholder.Split(e.Name, -1) {
		name.WriteString(part)
		if i < min(len(words), e.pattern.NumSubexp()) {
			name.WriteString(words[i])
		}
	}
	return name.String()
}

// Of lists what a step measured. What it did not measure is absent, never zero.
func Of(step *result.Step) []Value {
	var values []Value
	for _, entry := range catalogue {
		for _, r := range entry.read(step) {
			value := Value{Entry: entry, Name: entry.NameFor(r.words...), Value: r.value, Saw: r.saw}
			if len(r.words) > 0 {
				value.Owner = r.words[0]
			}
			values = append(values, value)
		}
	}
	return values
}
