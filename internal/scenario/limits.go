package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// components are the processes that an embedded run can have besides the user's.
var components = []string{"etcd", "kube-apiserver", "kube-control-plane", "kube-controller-manager", "kube-scheduler", "kwok", "scalesim"}

func (d *Draft) limits(spec *stepSpec) []plan.Limit {
	b, node := d.builder, spec.Node.Get("limits")
	var limits []plan.Limit
	for _, measured := range keysInOrder(node, spec.Limits) {
		at := node.KeyAt(measured)
		entry, given := metric.Lookup(measured)
		if entry == nil {
			b.Problem(at, "no measurement is named %.70q%s", measured, b.suggestMetric(measured))
			continue
		}
		b.checkMeasuredProcess(entry, given, at)
		if entry.Needs&metric.Pools != 0 {
			d.checkPool(given[0], at)
		}
		if reason := d.notMeasured(entry.Needs); reason != "" {
			b.Problem(at, "%s is not measured here: %s", measured, reason)
		}
		b.apiCost = b.apiCost || entry.Needs&metric.Requests != 0
		if len(spec.Limits[measured]) == 0 {
			b.Problem(at, "%s needs a bound", measured)
		}
		var bounds []plan.Limit
		for _, text := range spec.Limits[measured] {
			limit, err := parseLimit(measured, entry, text.text)
			if err != nil {
				b.Problem(text.at, "%s %v", measured, err)
				continue
			}
			if reason := d.unsatisfiable(entry, limit, bounds); reason != "" {
				b.Problem(text.at, "%s can never be %s: %s", measured, text.text, reason)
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
	names := slices.Sorted(maps.Keys(decoded))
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
	owners := slices.Concat(components, b.Processes())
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
	if entry, _ := metric.Lookup(measured[:max(0, strings.LastIndex(measured, "."))] + ".p99"); entry != nil && entry.Needs&metric.Bucketed != 0 {
		return "; the percentiles of a histogram are p50, p90 and p99"
	}
	if hint := input.Suggest(measured, names); hint != "" {
		return hint
	}
	return "; examples are duration, podReady.p99, podsPerSecond, recovery, memory.PROCESS and api.CLIENT.writes"
}

// checkMeasuredProcess checks the user's own words in a metric's name.
func (b *builder) checkMeasuredProcess(entry *metric.Entry, given []string, at input.Position) {
	known := slices.Concat(components, b.Processes())
	switch {
	case entry.Needs&metric.Usage != 0:
		if !slices.Contains(known, given[0]) && !strings.HasPrefix(given[0], "kwok-") {
			b.Problem(at, "no process or component is named %q; it must be %s", given[0], text.Or(known))
		}
	case entry.Needs&metric.Requests != 0:
		// Any client may appear in a run, so only a slip is refused.
		known = append(known, result.AllClients)
		if hint := input.Suggest(given[0], known); hint != "" && !slices.Contains(known, given[0]) {
			b.Problem(at, "no client is named %q%s", given[0], hint)
		}
	case entry.Needs&(metric.Scrape|metric.Controllers|metric.Webhooks) != 0:
		name := given[0]
		if i := slices.Index(b.Processes(), name); i < 0 {
			b.Problem(at, "no process is named %q%s", name, input.Suggest(name, b.Processes()))
		} else if entry.Needs&metric.Scrape != 0 {
			b.checkScraped(b.processes[i], given[1], at)
		}
	}
}

// notMeasured says why the step can have no value for a metric with some needs, if it cannot.
func (d *Draft) notMeasured(needs metric.Need) string {
	step, perPod := d.Step, needs&metric.Sampled != 0
	switch {
	case step.Action == nil:
	case needs&metric.Workloads != 0:
		return d.noWorkloads(needs)
	case needs&metric.Objects != 0:
		return d.noObjects(needs)
	case needs&metric.Fault != 0 && !step.Traits.Has(plan.Fault):
		return "only " + text.Or(d.verbs.names(plan.Fault)) + " has it"
	case needs&metric.Detection != 0 && step.Traits.Has(plan.Gradual):
		return step.Verb + " is gradual, so there is no one moment to detect"
	case needs&metric.Whole != 0 && step.Expect.PodsPending != nil && *step.Expect.PodsPending > 0:
		return "the step expects pods to stay Pending"
	case perPod && step.Traits.Has(plan.Nests) && d.Lasts > 0:
		return "a " + step.Verb + " with a duration keeps no samples; put the limit on a step inside it"
	case perPod && !step.Traits.Has(plan.TimesPods|plan.Nests):
		return step.Verb + " itself starts and deletes no pods"
	case perPod && d.Subject.Podless, needs&metric.Starts != 0:
		return d.noPodsAfter()
	case needs&metric.Deletions != 0 && step.Traits.Has(plan.Creates):
		return step.Verb + " deletes no pods"
	}
	return ""
}

// noObjects says why the step can have no samples of objects, if it cannot.
func (d *Draft) noObjects(needs metric.Need) string {
	switch step := d.Step; {
	case needs&metric.Groups != 0 && step.GroupBy == "":
		return "the step needs a groupBy"
	case step.Traits.Has(plan.Nests) && d.Lasts > 0:
		return "a " + step.Verb + " with a duration keeps no samples; put the limit on a step inside it"
	case !step.Traits.Has(plan.TimesPods|plan.Nests) || step.Traits.Has(plan.Fault|plan.Removes):
		return step.Verb + " creates and changes no objects, and waits for none that another step has"
	}
	return ""
}

// checkPool allows the name that stands for the nodes of no pool.
func (d *Draft) checkPool(name string, at input.Position) {
	if _, known := d.Pools()[name]; !known && d.Pools() != nil && name != result.Ungrouped {
		d.Problem(at, "no pool is named %.70q%s", name, input.Suggest(name, slices.Sorted(maps.Keys(d.Pools()))))
	}
}

// unsatisfiable says why no value can meet a limit and the earlier ones, if none can.
func (d *Draft) unsatisfiable(entry *metric.Entry, limit plan.Limit, earlier []plan.Limit) string {
	for _, other := range earlier {
		lower, upper := limit, other
		if other.Lower {
			lower, upper = other, limit
		}
		if limit.Lower != other.Lower && (lower.Value > upper.Value || lower.Value == upper.Value && (lower.Strict || upper.Strict)) {
			return "that contradicts its other bound"
		}
	}
	switch {
	case !limit.Lower && limit.Strict && limit.Value == 0:
		return "nothing is below zero"
	case entry.Unit == metric.Percent && limit.Lower && (limit.Value > 100 || limit.Value == 100 && limit.Strict):
		return "it is at most 100%"
	// A gradual fault ends with its last request, which can come a little early.
	case entry.Name == metric.Duration && !limit.Lower && limit.Value <= d.Lasts.Seconds() && !d.Step.Traits.Has(plan.Gradual):
		return fmt.Sprintf("the step takes longer than %s", d.Lasts)
	}
	return ""
}

// parseLimit reads a bound such as "5s", "<= 512Mi" or ">= 99%".
func parseLimit(measured string, entry *metric.Entry, text string) (plan.Limit, error) {
	limit := plan.Limit{Metric: measured}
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
	unit := entry.Unit
	// By Prometheus' convention, such a histogram is of times.
	if _, given := metric.Lookup(measured); entry.Needs&metric.Scrape != 0 && entry.Needs&metric.Bucketed != 0 &&
		strings.HasSuffix(metric.BaseName(given[1]), "_seconds") && durationSyntax.MatchString(text) {
		unit = metric.Seconds
	}
	if limit.Value, err = parseAmount(unit, computed(text, input.Position{})); err != nil {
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
		var value Percent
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

// checkScraped checks the selector in a limit's name. Its metric must be listed, with whatever labels.
func (b *builder) checkScraped(process Process, text string, at input.Position) {
	var listed []string
	for _, selector := range process.Metrics {
		listed = append(listed, metric.BaseName(selector))
	}
	if selector, err := metric.ParseSelector(text); err != nil {
		b.Problem(at, "%v", err)
	} else if !slices.Contains(listed, selector.Name) {
		b.Problem(at, "%s is not among the metrics.names of process %s%s", selector.Name, process.Name, input.Suggest(selector.Name, listed))
	}
}

// creator is an action that has Copies.
type creator interface{ copies() Copies }

func (c Copies) copies() Copies { return c }

func (d *Draft) replays() bool {
	action, creates := d.Step.Action.(creator)
	return creates && action.copies().arrivals != nil
}

// groupBy checks the label that a step's workloads are split by.
func (d *Draft) groupBy(spec *stepSpec) string {
	label, at := spec.GroupBy, spec.At("groupBy")
	if !spec.Has("groupBy") || d.Unread(at) {
		return ""
	}
	before := len(d.problems)
	d.CheckLabelKey("groupBy", label, at)
	action, creates := d.Step.Action.(creator)
	switch reason := d.noWorkloads(metric.Workloads); {
	case len(d.problems) > before:
	case d.Step.NoWait:
		d.Problem(at, "groupBy has nothing to split with wait: false; move it to a later wait step")
	case reason != "" && d.noObjects(0) != "":
		d.Problem(at, "groupBy has nothing to split: %s", reason)
	case creates && len(d.Subject.Kinds) > 0 && !action.copies().mayHaveLabel(label):
		d.Problem(at, "none of the step's objects has the label %q; groupBy reads their own metadata.labels, not those of their pods", label)
	}
	return label
}

// copiesSearchedForLabel bounds the search, which is spread over all the copies.
const copiesSearchedForLabel = 1000

func (c Copies) mayHaveLabel(label string) bool {
	if strings.HasPrefix(label, "scalesim/") {
		return true // those are added later
	}
	for index := 0; index < c.Count; index += 1 + (c.Count-1)/copiesSearchedForLabel {
		objects, err := c.Objects(index)
		if err != nil || slices.ContainsFunc(objects, func(object input.Object) bool { return object.GetLabels()[label] != "" }) {
			return true
		}
	}
	return false
}

// noWorkloads says why the step can have no value for a metric of workloads, if it cannot.
func (d *Draft) noWorkloads(needs metric.Need) string {
	switch step := d.Step; {
	case needs&metric.Groups != 0 && step.GroupBy == "":
		return "the step needs a groupBy"
	case step.Traits.Has(plan.Nests) && d.Lasts > 0:
		return "a " + step.Verb + " with a duration keeps no workloads; put it on a step inside"
	case !step.Traits.Has(plan.Creates):
	case d.Subject.Podless:
		return "the step's objects have no pods"
	case needs&metric.Completions != 0 && d.Subject.Endless:
		return "the step's workloads never complete"
	}
	return ""
}
