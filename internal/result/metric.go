package result

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Unit says how a metric is written and parsed.
type Unit string

// The units.
const (
	Seconds   Unit = "seconds"
	Bytes     Unit = "bytes"
	Count     Unit = "count"
	PerSecond Unit = "perSecond"
	Percent   Unit = "percent"
)

// HigherIsBetter tells throughput and availability from costs.
func (u Unit) HigherIsBetter() bool { return u == PerSecond || u == Percent }

// Format writes a value for people.
func (u Unit) Format(v float64) string {
	switch u {
	case Seconds:
		if math.Abs(v) < 1 {
			return fmt.Sprintf("%.0fms", v*1000)
		}
		return fmt.Sprintf("%.2fs", v)
	case Bytes:
		return fmt.Sprintf("%.0fMi", v/(1<<20))
	case PerSecond:
		return fmt.Sprintf("%.1f/s", v)
	case Percent:
		return fmt.Sprintf("%.1f%%", v)
	default:
		return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64)
	}
}

// Metric is one number of a step, under the name that limits and comparisons use.
type Metric struct {
	Name  string
	Unit  Unit
	Value float64
}

// AllClients is the client name under which a step's API costs are summed.
const AllClients = "total"

var (
	spanNames       = []string{"podCreated", "podBound", "podStarted", "podReady", "podDeleted"}
	percentileNames = []string{"p50", "p90", "p99", "max"}
	apiNames        = []string{"requests", "writes", "conflicts", "errors", "writesPerPod"}
	plainUnits      = map[string]Unit{
		"duration": Seconds, "podsPerSecond": PerSecond,
		"detection": Seconds, "recovery": Seconds, "availability": Percent,
	}
)

// MetricNames lists the names a limit can have. CLIENT, PROCESS and NAME stand
// for the user's own words.
func MetricNames() []string {
	var names []string
	for name := range plainUnits {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, span := range spanNames {
		for _, p := range percentileNames {
			names = append(names, span+"."+p)
		}
	}
	for _, name := range apiNames {
		names = append(names, "api.CLIENT."+name)
	}
	return append(names, "cpu.PROCESS", "memory.PROCESS", "metric.PROCESS.NAME")
}

// UnitOf returns the unit of a metric, or false if no step can have that name.
func UnitOf(name string) (Unit, bool) {
	if unit, ok := plainUnits[name]; ok {
		return unit, true
	}
	first, rest, _ := strings.Cut(name, ".")
	lastDot := strings.LastIndex(rest, ".")
	switch {
	case rest == "":
		return "", false
	case slices.Contains(spanNames, first):
		return Seconds, slices.Contains(percentileNames, rest)
	case first == "api":
		return Count, lastDot > 0 && slices.Contains(apiNames, rest[lastDot+1:])
	case first == "cpu":
		return Seconds, true
	case first == "memory":
		return Bytes, true
	case first == "metric":
		return Count, lastDot > 0 && lastDot < len(rest)-1
	}
	return "", false
}

// NamedSpan is a latency span with its name.
type NamedSpan struct {
	Name string
	*Distribution
}

// Spans lists the spans that have samples, in the order of a pod's life.
func (l Latency) Spans() []NamedSpan {
	var spans []NamedSpan
	for i, d := range []*Distribution{l.PodCreated, l.PodBound, l.PodStarted, l.PodReady, l.PodDeleted} {
		if d != nil && d.Count > 0 {
			spans = append(spans, NamedSpan{spanNames[i], d})
		}
	}
	return spans
}

// Metrics lists what the step measured. What it did not measure is absent,
// never zero.
func (s *Step) Metrics() []Metric {
	var metrics []Metric
	add := func(name string, value float64) {
		unit, _ := UnitOf(name)
		metrics = append(metrics, Metric{name, unit, value})
	}
	addOptional := func(name string, value *float64) {
		if value != nil {
			add(name, *value)
		}
	}
	add("duration", s.Seconds)
	if s.PodsPerSecond > 0 {
		add("podsPerSecond", s.PodsPerSecond)
	}
	for _, span := range s.Latency.Spans() {
		for i, value := range []float64{span.P50, span.P90, span.P99, span.Max} {
			add(span.Name+"."+percentileNames[i], value)
		}
	}
	if s.Fault != nil {
		addOptional("detection", s.Fault.Detection)
		addOptional("recovery", s.Fault.Recovery)
		addOptional("availability", s.Fault.Availability)
	}
	for _, cost := range s.APIWithTotal() {
		prefix := "api." + cost.Client + "."
		for i, n := range []int{cost.Requests, cost.Writes, cost.Conflicts, cost.Errors} {
			add(prefix+apiNames[i], float64(n))
		}
		if pods := s.PodsTouched(); pods > 0 {
			add(prefix+"writesPerPod", float64(cost.Writes)/float64(pods))
		}
	}
	for _, usage := range s.Components {
		add("cpu."+usage.Name, usage.CPUSeconds)
		add("memory."+usage.Name, float64(usage.PeakMemoryBytes))
	}
	for _, scraped := range s.Scraped {
		add("metric."+scraped.Process+"."+scraped.Name, scraped.Value)
	}
	return metrics
}

// APIWithTotal is the step's API costs followed by their sum, if there are any.
func (s *Step) APIWithTotal() []ClientCost {
	if len(s.API) == 0 {
		return nil
	}
	total := ClientCost{Client: AllClients}
	for _, cost := range s.API {
		total.Requests += cost.Requests
		total.Writes += cost.Writes
		total.Conflicts += cost.Conflicts
		total.Errors += cost.Errors
	}
	return append(slices.Clone(s.API), total)
}

// PodsTouched is how many pods the step started or, if none, deleted.
func (s *Step) PodsTouched() int {
	for _, d := range []*Distribution{s.Latency.PodReady, s.Latency.PodDeleted} {
		if d != nil && d.Count > 0 {
			return d.Count
		}
	}
	return 0
}
