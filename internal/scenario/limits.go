package scenario

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/metric"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/words"
)

var (
	// components are the processes that an embedded run has besides the user's.
	components = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kwok", "scalesim"}
	// disruptions are the verbs that measure detection, recovery and availability.
	disruptions = []string{"failNodes", "healNodes", "deleteNodes", "drain", "killPods", "evictPods", "crashPods", "churn"}
	// timesNoPods are the verbs that neither start nor delete pods themselves.
	timesNoPods = []string{"hold", "cordon", "exec", "restart"}
)

func (b *builder) limits(step *Step, spec *stepSpec, subject *contents) []Limit {
	node := spec.node.Get("limits")
	var limits []Limit
	for _, measured := range keysInOrder(node, spec.Limits) {
		at := node.KeyAt(measured)
		entry, _ := metric.Lookup(measured)
		if entry == nil {
			b.problem(at, "no measurement is named %.70q%s", measured, b.suggestMetric(measured))
			continue
		}
		b.checkMeasuredProcess(measured, at)
		if reason := notMeasured(step, measured, subject); reason != "" {
			b.problem(at, "%s is not measured here: %s", measured, reason)
		}
		b.apiCost = b.apiCost || strings.HasPrefix(measured, "api.")
		if len(spec.Limits[measured]) == 0 {
			b.problem(at, "%s needs a bound", measured)
		}
		var bounds []Limit
		for _, text := range spec.Limits[measured] {
			limit, err := parseLimit(measured, entry, text.text)
			if err != nil {
				b.problem(text.at, "%s %v", measured, err)
				continue
			}
			if reason := unsatisfiable(limit, bounds, step); reason != "" {
				b.problem(text.at, "%s can never be %s: %s", measured, text.text, reason)
			}
			bounds = append(bounds, limit)
		}
		limits = append(limits, bounds...)
	}
	return limits
}

// keysInOrder lists a decoded map's keys as the file has them. Those that a
// template produced come first.
func keysInOrder[V any](node *input.Node, decoded map[string]V) []string {
	var names []string
	for name := range decoded {
		names = append(names, name)
	}
	slices.Sort(names)
	order := map[string]int{}
	if node != nil {
		for i, field := range node.Fields {
			order[field.Key] = i + 1
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return order[a] - order[b] })
	return names
}

func (b *builder) suggestMetric(measured string) string {
	owners := slices.Concat(components, b.processNames())
	if parts := strings.Split(measured, "."); len(parts) > 2 {
		owners = append(owners, parts[1])
	}
	var names []string
	for _, entry := range metric.Catalogue() {
		for _, owner := range append(owners, result.AllClients) {
			names = appendNew(names, entry.NameFor(owner, "NAME"))
		}
	}
	if slices.Contains(names, measured+".p99") {
		return fmt.Sprintf("; add a percentile, such as %s.p99", measured)
	}
	if span, _, _ := strings.Cut(measured, "."); slices.Contains(names, span+".p99") {
		return "; the percentiles are p50, p90, p99 and max"
	}
	if hint := input.Suggest(measured, names); hint != "" {
		return hint
	}
	return "; examples are duration, podReady.p99, podsPerSecond, recovery, memory.PROCESS and api.CLIENT.writes"
}

func (b *builder) checkMeasuredProcess(measured string, at input.Position) {
	family, rest, _ := strings.Cut(measured, ".")
	known := slices.Concat(components, b.processNames())
	switch family {
	case "cpu", "memory":
		if !slices.Contains(known, rest) && !strings.HasPrefix(rest, "kwok-") {
			b.problem(at, "no process or component is named %q; it must be %s", rest, words.Or(known))
		}
	case "api":
		// Any client may appear in a run, so only a slip is refused.
		client := rest[:strings.LastIndex(rest, ".")]
		known = append(known, result.AllClients)
		if hint := input.Suggest(client, known); hint != "" && !slices.Contains(known, client) {
			b.problem(at, "no client is named %q%s", client, hint)
		}
	case "metric":
		name, scraped, _ := strings.Cut(rest, ".")
		if i := slices.Index(b.processNames(), name); i < 0 {
			b.problem(at, "no process is named %q%s", name, input.Suggest(name, b.processNames()))
		} else if listed := b.processes[i].Metrics; !slices.Contains(listed, scraped) {
			b.problem(at, "%s is not among the metrics.names of process %s%s", scraped, name, input.Suggest(scraped, listed))
		}
	}
}

// notMeasured says why the step can have no value for the metric, if it cannot.
func notMeasured(step *Step, measured string, subject *contents) string {
	family, _, _ := strings.Cut(measured, ".")
	perPod := strings.HasPrefix(family, "pod") || family == "api" && strings.HasSuffix(measured, ".writesPerPod")
	starts := slices.Contains([]string{"podCreated", "podBound", "podStarted", "podReady"}, family)
	switch {
	case step.Action == nil:
	case family == "detection" || family == "recovery" || family == "availability":
		if !slices.Contains(disruptions, step.Verb) {
			return "only " + words.Or(disruptions) + " has it"
		}
		if family == "detection" && (step.Verb == "drain" || step.Verb == "churn") {
			return step.Verb + " is gradual, so there is no one moment to detect"
		}
		if pending := step.Expect.PodsPending; family == "recovery" && pending != nil && *pending > 0 {
			return "the step expects pods to stay Pending"
		}
	case perPod && step.Verb == "repeat" && plannedDuration(step.Action) > 0:
		return "a repeat with a duration keeps no samples; put the limit on a step inside it"
	case perPod && slices.Contains(timesNoPods, step.Verb):
		return step.Verb + " itself starts and deletes no pods"
	case perPod && subject.podless, starts:
		return noPodsAfter(step, subject)
	case family == "podDeleted" && step.Verb == "apply":
		return "apply deletes no pods"
	}
	return ""
}

// unsatisfiable says why no value can meet a limit and the earlier ones, if none can.
func unsatisfiable(limit Limit, earlier []Limit, step *Step) string {
	for _, other := range earlier {
		lower, upper := limit, other
		if other.Lower {
			lower, upper = other, limit
		}
		if limit.Lower != other.Lower && (lower.Value > upper.Value || lower.Value == upper.Value && (lower.Strict || upper.Strict)) {
			return "that contradicts its other bound"
		}
	}
	lasts := plannedDuration(step.Action)
	switch {
	case !limit.Lower && limit.Strict && limit.Value == 0:
		return "nothing is below zero"
	case limit.Metric == "availability" && limit.Lower && (limit.Value > 100 || limit.Value == 100 && limit.Strict):
		return "it is at most 100%"
	// Churn ends with its last deletion, which can come a little early.
	case limit.Metric == "duration" && !limit.Lower && limit.Value <= lasts.Seconds() && step.Verb != "churn":
		return fmt.Sprintf("the step takes longer than %s", lasts)
	}
	return ""
}

// parseLimit reads a bound such as "5s", "<= 512Mi" or ">= 99%".
func parseLimit(measured string, entry *metric.Entry, text string) (Limit, error) {
	limit := Limit{Metric: measured}
	operator := ""
	for _, candidate := range []string{"<=", ">=", "<", ">"} {
		if rest, found := strings.CutPrefix(strings.TrimSpace(text), candidate); found {
			operator, text = candidate, rest
			break
		}
	}
	limit.Lower, limit.Strict = strings.HasPrefix(operator, ">"), len(operator) == 1
	text = strings.TrimSpace(text)
	var err error
	if limit.Value, err = parseAmount(entry.Unit, computed(text, input.Position{})); err != nil {
		return limit, err
	}
	if operator == "" && entry.HigherIsBetter {
		return limit, fmt.Errorf(`is better when higher, but a bare value is an upper bound; write ">= %s", or "<= %[1]s" if you mean that`, text)
	}
	return limit, nil
}

func parseAmount(unit metric.Unit, node *input.Node) (float64, error) {
	switch {
	case unit == metric.Seconds:
		var value duration
		err := value.parse(node)
		return time.Duration(value).Seconds(), err
	case unit == metric.Percent:
		var value percent
		err := value.parse(node)
		return float64(value), err
	case unit == metric.Bytes:
		// 512m would be half a byte.
		if value, err := input.Quantity(node.Text); err == nil && value.Sign() >= 0 && !strings.HasSuffix(node.Text, "m") {
			return value.AsApproximateFloat64(), nil
		}
		return 0, mustBe("a size such as 512Mi", node)
	case unit == metric.PerSecond && strings.Contains(node.Text, "/"):
		var value rate
		err := value.parse(node)
		return float64(value), err
	}
	mantissa, _, _ := strings.Cut(node.Text, "e")
	if value, err := strconv.ParseFloat(node.Text, 64); err == nil && numberSyntax.MatchString(mantissa) {
		return value, nil
	}
	return 0, mustBe("a number", node)
}
