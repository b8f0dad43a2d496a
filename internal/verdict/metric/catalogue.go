// Package metric is the catalogue of everything that a step measures. Limits,
// reports and comparisons all follow from its entries. It does no I/O.
package metric

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Entry is one metric, or one family of them.
type Entry struct {
	// Name may hold CLIENT, PROCESS, NAME, VALUE and RESOURCE, which stand for the user's own words.
	Name           string
	Unit           Unit
	HigherIsBetter bool
	// A regression is worse by more than Threshold, a share of the earlier value,
	// and by more than Floor. A percentage has no threshold: its floor is in points.
	Threshold, Floor float64
	Gate             Gate
	// Exempt lists the verbs whose steps the metric is not gated in.
	Exempt []string
	// Harms names a metric that must have moved the same way for a change in this one to count.
	Harms string
	Range Range
	Needs Need
	// Table and Column say where the reports show the metric. With neither, every
	// report lists it by name. With only a table, it is left to limits and comparisons.
	Table  Table
	Column string
	// Headline labels a metric that is shown at the top of a run's report.
	Headline string

	// row is the metric's row in its table, if the user's words do not name one.
	row     string
	read    func(*result.Step) []reading
	pattern *regexp.Regexp
	// parts is the name without its placeholders.
	parts []string
}

// Table is a table of the reports.
type Table int

// The tables.
const (
	OtherTable Table = iota
	StepTable
	LatencyTable
	NodeTable
	FaultTable
	APITable
	UsageTable
	ScrapedTable
	ControllerTable
	WorkloadTable
	CapacityTable
	ObjectTable
	ControlPlaneTable
	HistogramTable
	PoolTable
)

// Columns lists the table's columns, in order.
func (t Table) Columns() (columns []string) {
	for _, entry := range catalogue {
		if entry.Table == t && entry.Column != "" && !slices.Contains(columns, entry.Column) {
			columns = append(columns, entry.Column)
		}
	}
	return columns
}

// Gate says for whom a change in a metric decides a comparison.
type Gate int

// The gates. Each gated metric makes a comparison less sensitive, so few are.
const (
	Ungated Gate = iota
	Gated
	// GatedUnderTest is for the processes under test, and the sum of all clients.
	GatedUnderTest
	// GatedInQueues is for the steps that are about queues.
	GatedInQueues
)

// Range says which values a measurement can have.
type Range int

// The ranges. A Positive metric that reads zero was not recorded.
const (
	NotNegative Range = iota
	Positive
	Signed
)

// Possible reports whether a measurement could have given the value.
func (e *Entry) Possible(value float64) bool {
	finite := !math.IsNaN(value) && !math.IsInf(value, 0)
	return e.Range == Signed || finite && value >= 0 && (e.Unit != Percent || value <= 100)
}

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
	// Whole is a fault from which every workload recovers.
	Whole
	// Requests are counted by the embedded API server alone.
	Requests
	// Usage and Scrape are of a local process.
	Usage
	Scrape
	// Workloads are whole ones. Waits, Completions and Disruptions say what of them is measured.
	Workloads
	Waits
	Completions
	Disruptions
	// Groups need a groupBy, and Capacity a usable node with the resource.
	Groups
	Capacity
	// Controllers are those of a local process that is built on controller-runtime.
	Controllers
	// Nodes are any that the run has had, usable or not.
	Nodes
	// Objects are samples of objects that reached their goal.
	Objects
	// Bucketed is the percentile of a histogram, which must have grown.
	Bucketed
	// ControlPlane is the embedded one, and Webhooks are its calls of a process under test.
	ControlPlane
	Webhooks
	// Pools is of one pool's nodes.
	Pools

	// Sampled is any need for samples of pods.
	Sampled = Starts | Deletions | Pods
	// Queues is any need of the measures of queues.
	Queues = Workloads | Capacity
)

// Value is one measurement of a step.
type Value struct {
	*Entry
	// Name is the entry's, with the user's words filled in. Owner is its client or process.
	Name, Owner string
	// Row is its row in the entry's table: the user's words, joined by dots.
	Row   string
	Value float64
	// Saw counts what the value rests on, such as the pods behind a percentile.
	Saw int
	// Estimate is set for a histogram's percentile.
	Estimate *result.Estimate
}

// GatedIn reports whether the value decides a comparison of steps with that verb.
func (v Value) GatedIn(verb string, underTest []string) bool {
	owned := v.Owner == result.AllClients || slices.Contains(underTest, v.Owner)
	return (v.Gate == Gated || v.Gate == GatedUnderTest && owned) && !slices.Contains(v.Exempt, verb)
}

// reading is a value, with the words that fill in its entry's name.
type reading struct {
	words    []string
	value    float64
	saw      int
	estimate *result.Estimate
}

// The names that a step also watches while it runs.
const (
	Duration     = "duration"
	Recovery     = "recovery"
	Availability = "availability"
)

const (
	// usual is the threshold that ordinary differences between machines and runs stay under.
	usual      = 0.2
	timeFloor  = 0.25
	countFloor = 10
)

var (
	// The scenario sets the length of these.
	fixedLength = []string{"hold", "sleep", "degradeAPI"}
	// A repeat bounded by time does more work when it gets faster, so its totals
	// mislead. Its steps are judged instead.
	openEnded = []string{"repeat"}
)

var catalogue = compile(slices.Concat(
	[]Entry{
		{Name: Duration, Unit: Seconds, Threshold: usual, Floor: timeFloor, Gate: Gated, Exempt: fixedLength, Range: Positive,
			Table: StepTable, Column: "Time", read: duration},
		{Name: "podsPerSecond", Unit: PerSecond, HigherIsBetter: true, Threshold: usual, Floor: 1, Needs: Pods,
			Table: StepTable, Column: "Rate", Headline: "pod rate, best step", read: throughput},
	},
	span("podCreated", Starts),
	span("podBound", Starts),
	span("podStarted", Starts),
	span("podReady", Starts, "p50", "p99"),
	span("podDeleted", Deletions),
	objectEntries(),
	nodeEntries,
	[]Entry{
		{Name: "detection", Unit: Seconds, Threshold: usual, Floor: timeFloor, Needs: Fault | Detection,
			Table: FaultTable, Column: "Detection", read: ofFault(func(f *result.Fault) *float64 { return f.Detection })},
		{Name: Recovery, Unit: Seconds, Threshold: usual, Floor: timeFloor, Gate: Gated, Exempt: openEnded, Needs: Fault | Whole,
			Table: FaultTable, Column: "Recovery", read: ofFault(func(f *result.Fault) *float64 { return f.Recovery })},
		{Name: Availability, Unit: Percent, HigherIsBetter: true, Floor: 1, Gate: Gated, Exempt: openEnded, Needs: Fault,
			Table: FaultTable, Column: "Lowest availability", read: ofFault(func(f *result.Fault) *float64 { return f.Availability })},
		{Name: "api.CLIENT.requests", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Requests,
			Table: APITable, Column: "Requests", read: ofClients(func(c result.ClientCost) int { return c.Requests })},
		{Name: "api.CLIENT.writes", Unit: Count, Threshold: usual, Floor: countFloor, Gate: GatedUnderTest, Exempt: openEnded, Needs: Requests,
			Table: APITable, Column: "Writes", read: writes},
		{Name: "api.CLIENT.conflicts", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Requests,
			Table: APITable, Column: "Conflicts", read: ofClients(func(c result.ClientCost) int { return c.Conflicts })},
		{Name: "api.CLIENT.errors", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Requests,
			Table: APITable, Column: "Errors", read: ofClients(func(c result.ClientCost) int { return c.Errors })},
		{Name: "api.CLIENT.writesPerPod", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Requests | Pods,
			Table: APITable, Column: "Writes per pod", read: writesPerPod},
		{Name: "api.CLIENT.writesPerObject", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Requests | Objects, Table: APITable, read: writesPerObject},
	},
	usageEntries,
	[]Entry{
		{Name: "controller.PROCESS.NAME.reconciles", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Controllers,
			Table: ControllerTable, Column: "Reconciles", read: ofControllers(func(c result.Controller) *float64 { return c.Reconciles })},
		{Name: "controller.PROCESS.NAME.errors", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Controllers,
			Table: ControllerTable, Column: "Errors", read: ofControllers(func(c result.Controller) *float64 { return c.Errors })},
		{Name: "controller.PROCESS.NAME.time", Unit: Seconds, Threshold: usual, Floor: timeFloor, Needs: Controllers,
			Table: ControllerTable, Column: "Time", read: ofControllers(func(c result.Controller) *float64 { return c.Seconds })},
		{Name: "controller.PROCESS.NAME.queueDepth", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Controllers,
			Table: ControllerTable, Column: "Deepest queue", read: ofControllers(func(c result.Controller) *float64 { return c.QueueDepth })},
	},
	histogramEntries(),
	[]Entry{
		{Name: "metric.PROCESS.NAME", Unit: Count, Threshold: usual, Floor: countFloor, Range: Signed, Needs: Scrape,
			Table: ScrapedTable, Column: "Value", read: scraped},
	},
	queueEntries(),
	[]Entry{poolEntry},
))

var placeholder = regexp.MustCompile(`CLIENT|PROCESS|NAME|VALUE|RESOURCE`)

func compile(entries []Entry) []*Entry {
	compiled := make([]*Entry, len(entries))
	for i, entry := range entries {
		// A process's name has no dot, and what follows it may.
		pattern := strings.Replace(regexp.QuoteMeta(entry.Name), `PROCESS\.`, `([^.]+)\.`, 1)
		entry.pattern = regexp.MustCompile("(?s)^" + placeholder.ReplaceAllString(pattern, "(.+)") + "$")
		entry.parts = placeholder.Split(entry.Name, -1)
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
	for i, part := range e.parts {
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
			value := Value{Entry: entry.inStep(step, r), Name: entry.NameFor(r.words...), Value: r.value, Saw: r.saw, Estimate: r.estimate}
			value.Row = entry.row
			if len(r.words) > 0 {
				value.Owner, value.Row = r.words[0], strings.Join(r.words, ".")
			}
			values = append(values, value)
		}
	}
	return values
}

// OfRun lists what was measured over the whole run.
func OfRun(r *result.Result) []Value {
	values := Of(&result.Step{NodeUse: r.NodeUse, Components: r.Components})
	return slices.DeleteFunc(values, func(v Value) bool { return v.Needs&(Nodes|Usage) == 0 })
}
