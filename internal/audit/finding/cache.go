package finding

import (
	"fmt"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// UnrelatedKind is a kind of which clusters have many objects that are none of an operator's business.
type UnrelatedKind struct {
	Kind, Resource string
	// Pad is how many bytes larger than an empty one each is made.
	Pad int
	// Ordinary is how many an ordinary large cluster has.
	Ordinary int
	// Few go into the main run. A run of the kind's own has from least, which is more than a list's usual page, to most.
	Few, least, most int
}

// UnrelatedKinds are in the order in which the audit adds them.
var UnrelatedKinds = []UnrelatedKind{
	{Kind: "Node", Resource: "nodes", Pad: 15_000, Ordinary: 1000, Few: 20, least: 600, most: 1600},
	{Kind: "Pod", Resource: "pods", Pad: 10_000, Ordinary: 10_000, Few: 50, least: 800, most: 3000},
	{Kind: "ConfigMap", Resource: "configmaps", Pad: 20_000, Ordinary: 5000, Few: 50, least: 800, most: 4000},
	{Kind: "Secret", Resource: "secrets", Pad: 40_000, Ordinary: 5000, Few: 50, least: 600, most: 4000},
}

// countFor is enough to pass a process's limit, if that is near and cheap, and otherwise to double its memory.
func (k UnrelatedKind) countFor(held, limit uint64) int {
	if filling := int(limit/uint64(k.Pad)) + 1; limit > 0 && filling <= min(k.most, k.Ordinary) {
		return max(filling, k.least)
	}
	return min(k.most, max(k.least, int(held/uint64(k.Pad))))
}

// added counts the unrelated objects of each batch that has begun.
func (r run) added(kind UnrelatedKind) (batches []int) {
	for _, step := range slices.Concat(r.inside(kind.Resource, "apply"), r.inside(kind.Resource, "addNodes")) {
		batches = append(batches, step.Objects)
	}
	return batches
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

// reads reports whether a process was sent the unrelated objects whole, as they came or at
// its cold start. If the run did not get that far, it reports whether it asked for all.
func (r run) reads(process result.Process, kind UnrelatedKind) bool {
	if !r.passed(kind.Resource) {
		return slices.ContainsFunc(r.readsOf(process, kind), func(read result.Read) bool {
			return read.Scope == result.ScopeCluster && read.LabelSelector+read.FieldSelector == "" && !read.MetadataOnly
		}) || r.killedIn(kind.Resource) && r.bytesRead(kind.Resource, process.Name, kind) > int64(kind.Pad)
	}
	atStart := r.call(stepColdStart, process.Name, result.Call{Verb: "list", Resource: kind.Resource})
	bulk := int64(sum(r.added(kind)) * kind.Pad)
	return r.bytesRead(kind.Resource, process.Name, kind) >= bulk/2 ||
		slices.ContainsFunc(atStart.Reads, func(read result.Read) bool {
			return read.Scope == result.ScopeCluster && read.LabelSelector == "" && !read.MetadataOnly && read.Bytes >= bulk
		})
}

func (r run) bytesRead(step, process string, kind UnrelatedKind) (bytes int64) {
	for _, call := range r.calls(step, process) {
		if call.Resource == kind.Resource && !call.IsWrite() {
			bytes += call.Bytes
		}
	}
	return bytes
}

func (r run) readsOf(process result.Process, kind UnrelatedKind) (reads []result.Read) {
	for _, call := range r.allCalls(process) {
		if call.Resource == kind.Resource {
			reads = append(reads, call.Reads...)
		}
	}
	return reads
}

// worksOn reports whether a process wrote something for the objects, which are its business then.
func (r run) worksOn(process string, kind UnrelatedKind) bool {
	// A process that writes without pause does so whatever is added.
	if !r.settled(stepSample).Quiet {
		return false
	}
	return float64(r.writes(kind.Resource, process)) >= float64(sum(r.added(kind)))/2+
		r.anyway(kind.Resource, func(rest string) float64 { return float64(r.writes(rest, process)) })
}

// memoryAgainst has a process's memory before the unrelated objects, and after each batch.
func (r run) memoryAgainst(process string, kind UnrelatedKind) (points []result.CurvePoint) {
	var before *result.Step
	for i := 0; i < len(r.Steps) && r.Steps[i].Name != kind.Resource; i++ {
		if step := &r.Steps[i]; step.Verdict == result.Passed && !strings.Contains(step.Name, "/") {
			before = step
		}
	}
	if r.step(kind.Resource) == nil || before == nil {
		return nil
	}
	points = append(points, result.CurvePoint{Value: float64(usageOf(before, process).HeldMemoryBytes)})
	batches := r.added(kind)
	for i, step := range r.inside(kind.Resource, "settle") {
		if memory := usageOf(step, process).HeldMemoryBytes; step.Verdict == result.Passed && memory > 0 && i < len(batches) {
			points = append(points, result.CurvePoint{Objects: sum(batches[:i+1]), Value: float64(memory)})
		}
	}
	return points
}

// coldPeak is the most memory that a process held during its cold start, or 0 if there was none.
func (r run) coldPeak(process string) (peak float64) {
	settles := r.inside(stepColdStart, "settle")
	if len(settles) == 0 || settles[0].Verdict != result.Passed {
		return 0
	}
	usage := usageOf(settles[0], process)
	resident := usage.PeakMemoryBytes
	for _, restart := range r.inside(stepColdStart, "restart") {
		if restart.Startup != nil && restart.Startup.Process == process {
			resident = max(resident, restart.Startup.PeakMemoryBytes)
		}
	}
	files := float64(usage.MemoryBytes) - float64(usage.HeldMemoryBytes)
	return float64(resident) - files
}

// unfilteredCache finds memory that grows with objects that are none of the process's business.
func unfilteredCache(runs Runs) (out report) {
	main := run{runs.Main}
	if !main.passed(stepSample) {
		return endedBefore(stepSample)
	}
	for _, kind := range UnrelatedKinds {
		own, hasOwn := runs.Further[kind.Resource]
		for _, process := range main.Processes {
			switch r := (run{own}); {
			case !slices.ContainsFunc(main.step(stepSample).API, func(c result.ClientCost) bool { return c.Client == process.Name }):
				out.skip("%s shares its ServiceAccount, so its requests cannot be told apart", process.Name)
			case !main.reads(process, kind):
				if !main.passed(kind.Resource) {
					out.skip("the audit ended before it had added all unrelated objects")
				}
			case !hasOwn || !r.passed(kind.Resource) && !r.killedIn(kind.Resource):
				out.skip("%s reads every %s, and the run that measures its memory did not finish", process.Name, kind.Kind)
			case !r.worksOn(process.Name, kind):
				r.judgeCache(&out, r.process(process.Name), kind)
			}
		}
	}
	return out
}

// judgeCache reads a run that added many unrelated objects of a kind, and then started the process cold.
func (r run) judgeCache(out *report, process result.Process, kind UnrelatedKind) {
	name, points, added := process.Name, r.memoryAgainst(process.Name, kind), sum(r.added(kind))
	if len(points) == 0 || points[0].Value == 0 {
		out.skip("the memory of %s could not be read", name)
		return
	}
	first, last, limit, pad := points[0], points[len(points)-1], float64(process.MemoryLimitBytes), float64(kind.Pad)
	kept, killed := steadySlope(points), outOfMemory(process)
	// A process that pages through a list and drops each page holds no more in a larger cluster.
	list := r.call(stepColdStart, name, result.Call{Verb: "list", Resource: kind.Resource})
	atOnce, peak := list.Count > 0 && list.Objects >= added*list.Count, r.coldPeak(name)
	loaded := (peak - first.Value) / float64(max(1, added))

	finding := result.Finding{
		Process: name, Subject: kind.Resource, Projected: !killed, Severity: result.SeverityNote,
		Message: fmt.Sprintf("%s keeps every %s in the cluster", name, kind.Kind),
		Remedy:  r.describeRead(name, kind) + ": give the cache a label selector, or read metadata only",
	}
	each := 0.0
	switch {
	case kept >= pad/2 && (killed || beyondGarbage(first.Value, max(last.Value, peak))):
		each = max(kept, loaded)
		finding.Message += fmt.Sprintf(": %s for each of %s", kilobytes(kept), kilobytes(pad))
		finding.Evidence = []string{fmt.Sprintf("it grew from %s to %s with %s unrelated %ss", mebibytes(first.Value), mebibytes(last.Value), text.Number(last.Objects), kind.Kind)}
		if peak > 0 {
			finding.Evidence[0] += fmt.Sprintf(", and a cold start then took %s", mebibytes(peak))
		}
	case killed && r.killedIn(kind.Resource): // an early kill leaves no slope, but nothing else was going on
	case killed || atOnce && loaded >= pad/2 && beyondGarbage(first.Value, peak):
		finding.Message = fmt.Sprintf("%s loads every %s in the cluster when it starts", name, kind.Kind)
		if each = loaded; !killed {
			finding.Message += fmt.Sprintf(": %s for each of %s", kilobytes(loaded), kilobytes(pad))
			finding.Evidence = []string{fmt.Sprintf("a cold start took %s with %s unrelated %ss, and it held %s with none", mebibytes(peak), text.Number(added), kind.Kind, mebibytes(first.Value))}
		}
	case kept >= pad/2:
		out.skip("%s reads every %s and grew from %s to %s with %s of them, which garbage could explain", name, kind.Kind, mebibytes(first.Value), mebibytes(last.Value), text.Number(last.Objects))
		return
	case !r.passed(stepColdStart):
		out.skip("%s reads every %s, and the run that measures its memory ended early", name, kind.Kind)
		return
	default:
		return
	}

	var atSize string
	switch ordinary := "an ordinary large cluster has " + text.Number(kind.Ordinary); {
	case killed && r.killedIn(kind.Resource):
		finding.Severity = errorIf(added <= kind.Ordinary)
		atSize = fmt.Sprintf("it was killed at its limit of %s, with between %s and %s such %ss; %s", mebibytes(limit), text.Number(last.Objects), text.Number(added), kind.Kind, ordinary)
	case killed:
		finding.Severity = errorIf(added <= kind.Ordinary)
		atSize = fmt.Sprintf("it was killed at its limit of %s, in a cold start with %s such %ss; %s", mebibytes(limit), text.Number(added), kind.Kind, ordinary)
	case limit == 0:
		atSize = fmt.Sprintf("projected: it takes %s with %s such %ss, as an ordinary large cluster has; it has no limit",
			mebibytes(first.Value+each*float64(kind.Ordinary)), text.Number(kind.Ordinary), kind.Kind)
	default:
		reached := max(float64(added), (limit-first.Value)/each)
		finding.Severity = errorIf(reached <= float64(kind.Ordinary))
		atSize = fmt.Sprintf("projected: its limit of %s is reached at about %s such %ss; %s", mebibytes(limit), about(reached), kind.Kind, ordinary)
	}
	finding.Evidence = append(finding.Evidence, atSize)
	out.add(finding)
}

// describeRead names the request that brought the most of the unrelated objects.
func (r run) describeRead(process string, kind UnrelatedKind) string {
	verb, most := "watch", result.Read{Query: result.Query{Scope: result.ScopeCluster}}
	for _, call := range slices.Concat(r.calls(kind.Resource, process), r.calls(stepColdStart, process)) {
		if call.Resource == kind.Resource && len(call.Reads) > 0 && call.Reads[0].Bytes > most.Bytes {
			verb, most = call.Verb, call.Reads[0]
		}
	}
	words := []string{verb + " " + kind.Resource}
	if most.Scope == result.ScopeCluster && kind.Kind != "Node" {
		words = append(words, "all namespaces")
	}
	if selectors := strings.Trim(most.LabelSelector+","+most.FieldSelector, ","); selectors != "" {
		return strings.Join(append(words, "selector "+selectors), ", ")
	}
	return strings.Join(append(words, "no selector"), ", ")
}
