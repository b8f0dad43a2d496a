package finding

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// A cost for each copy must rise by this much from the first probe to the last.
const (
	minRequestRise = 5
	minByteRise    = 20_000
	minCPURise     = 0.03
	minTimeRise    = 0.2
)

// costs is one cost for each copy, in each of the probes.
type costs [3]float64

// perCopy measures an amount in the probes.
func (r run) perCopy(amount func(step string) float64) (c costs) {
	for i, name := range probes {
		c[i] = amount(name) / float64(max(1, r.copies(name)))
	}
	return c
}

// beyondRest is perCopy without what the larger probes would have cost anyway. The first keeps
// that, so that a timer which fires more often at size cannot look like growth.
func (r run) beyondRest(amount func(step string) float64) costs {
	return r.perCopy(func(name string) float64 {
		if name == stepSmall {
			return amount(name)
		}
		return amount(name) - r.anyway(name, amount)*float64(r.size(name))/float64(r.size(stepLarge))
	})
}

// rise reports whether the cost went up at both steps, and threefold in all. One burst does not do that.
func (c costs) rise(least float64) bool {
	return c[2] >= 3*c[0] && c[2]-c[0] >= least && c[1] >= 1.3*c[0] && c[1]-c[0] >= least/8 && c[2] >= 1.5*c[1]
}

func (r run) describe(c costs, write func(float64) string) []string {
	slope := (c[2] - c[0]) / float64(max(1, r.size(stepLarge)-r.size(stepSmall)))
	return []string{
		fmt.Sprintf("for each new copy: %s at %s, %s at %s, %s at %s", write(c[0]), copiesOf(r.size(stepSmall)),
			write(c[1]), text.Number(r.size(stepMedium)), write(c[2]), text.Number(r.size(stepLarge))),
		fmt.Sprintf("projected: %s for each at %s", write(c[2]+slope*9*float64(r.size(stepLarge))), copiesOf(10*r.size(stepLarge))),
	}
}

func milliseconds(seconds float64) string { return about(1000*seconds) + " ms" }

// superlinear finds a cost for each copy that grows with the number of copies.
func superlinear(runs Runs) (out report) {
	r := run{runs.Main}
	if missing := r.missing(stepLarge, stepRest); missing != "" {
		return endedBefore(missing)
	}
	// Work that is left from the step before would count as the probe's.
	apart := r.settled(stepGrow).Quiet && r.settled(stepGrowMore).Quiet
	for _, process := range r.Processes {
		name, before := process.Name, len(out.findings)
		for _, call := range r.calls(stepLarge, name) {
			if finding, found := r.growingRequest(name, call, apart); found {
				out.add(finding)
			}
		}
		if len(out.findings) > before || !apart {
			continue
		}
		cpu := func(step string) float64 { return usageOf(r.step(step), name).CPUSeconds }
		note := result.Finding{Severity: result.SeverityNote, Process: name, Remedy: "look objects up by an index, and not by going through all of them"}
		if r.beyondRest(cpu).rise(minCPURise) {
			note.Subject, note.Message, note.Evidence = "cpu", name+" needs more CPU for each copy, the more there are", r.describe(r.perCopy(cpu), milliseconds)
			out.add(note)
		} else if times := r.perCopy(r.workTime); name == r.busiest(stepLarge) && times.rise(minTimeRise) && r.waitsForItself(stepLarge) {
			note.Subject, note.Message, note.Evidence = "time", name+" takes longer for each copy, the more there are", r.describe(times, milliseconds)
			out.add(note)
		}
	}
	if !apart && len(out.findings) == 0 {
		out.skip("the operator never came to rest between the sizes, so only the size of its answers was compared")
	}
	return out
}

func (r run) growingRequest(process string, call result.Call, apart bool) (finding result.Finding, found bool) {
	in := func(step string) result.Call { return r.call(step, process, call) }
	count := func(step string) float64 { return float64(in(step).Count) }
	bytes := func(step string) float64 { return float64(in(step).Bytes) }
	var answers costs
	for i, name := range probes {
		answers[i] = bytes(name) / max(1, count(name))
		if call.Verb == "watch" {
			answers[i] = bytes(name) / float64(max(1, in(name).Objects))
		}
	}
	finding = result.Finding{Severity: result.SeverityError, Process: process, Subject: request(call)}
	switch {
	case answers.rise(0) && r.beyondRest(bytes).rise(minByteRise):
		finding.Message = fmt.Sprintf("%s reads more for each copy, the more there are: %s", process, short(call))
		finding.Evidence, finding.Remedy = r.describe(r.perCopy(bytes), kilobytes), "do not keep one object that grows with every copy: split it"
		if call.Verb == "list" {
			finding.Remedy = "read from a cache with an index, or list with a selector for the one object's own"
		}
	case apart && r.beyondRest(count).rise(minRequestRise):
		finding.Message = fmt.Sprintf("%s makes more requests for each copy, the more there are: %s", process, short(call))
		finding.Evidence, finding.Remedy = r.describe(r.perCopy(count), about), "reconcile only the objects that an event is about, and read them from the cache"
	default:
		return finding, false
	}
	return finding, true
}

// workTime runs from a step's start to the operator's last write in it.
func (r run) workTime(name string) float64 {
	settles := r.inside(name, "settle")
	if len(settles) == 0 {
		return 0
	}
	return settles[0].Start - r.step(name).Start + r.settled(name).LastWrite
}

func cpuOfAll(step *result.Step) (seconds float64) {
	for _, usage := range step.Components {
		seconds += usage.CPUSeconds
	}
	return seconds
}

// stretch is how many times longer a step's work took than the CPU time that anybody spent on it.
func (r run) stretch(name string) float64 {
	return r.workTime(name) / max(cpuOfAll(r.step(name)), 0.01)
}

// waitsForItself reports whether a step took far longer than this machine explains. Applying the
// copies waits for nothing but CPU, so it shows how much the machine stretches such work.
func (r run) waitsForItself(name string) bool {
	machine := 0.0
	for _, apply := range slices.Concat(r.inside(stepGrow, "apply"), r.inside(stepGrowMore, "apply")) {
		machine = max(machine, apply.Seconds/max(cpuOfAll(apply), 0.01))
	}
	// On a very busy machine no throttle reaches the first bound. The time that the operator's requests took then tells.
	own := r.ownTime(name, r.busiest(name))
	return r.stretch(name) >= max(2, 3*machine) || r.stretch(name) >= max(2, 1.5*machine) && own > 0 && r.workTime(name) >= 4*own
}

// ownTime is how long a process would need for a step if it made one request after the other and never paused. It is 0 if unknown.
func (r run) ownTime(name, process string) float64 {
	slowest := r.step(name).ControlPlane.Calls
	if len(slowest) == 0 {
		return 0
	}
	seconds := usageOf(r.step(name), process).CPUSeconds
	unlisted := slices.MinFunc(slowest, func(a, b result.CallLatency) int { return cmp.Compare(a.P50, b.P50) })
	for _, call := range r.calls(name, process) {
		latency := unlisted
		if i := slices.IndexFunc(slowest, func(l result.CallLatency) bool { return l.Verb == call.Verb && l.Resource == call.Resource }); i >= 0 {
			latency = slowest[i]
		}
		seconds += float64(call.Count) * latency.P50
	}
	return seconds
}

const (
	// minThrottledSeconds is how long the larger batch must take for its pace to matter.
	minThrottledSeconds = 4
	// Below this many copies a second, 1,000 take over ten minutes.
	slowPace = 1000.0 / 600
)

// throttled finds a process whose pace is set by its own client limit or number of workers.
func throttled(runs Runs) (out report) {
	r := run{runs.Main}
	if !r.passed(stepGrowMore) {
		return endedBefore(stepGrowMore)
	}
	process, settled := r.busiest(stepGrowMore), r.settled(stepGrowMore)
	fewer, more := r.workTime(stepGrow), r.workTime(stepGrowMore)
	switch {
	// A fixed delay takes as long for few copies as for many.
	case more < minThrottledSeconds || more < 2*fewer || r.stretch(stepGrowMore) < 2:
		return out
	case !settled.Quiet && (settled.AtGoal == 0 || settled.Short > 0) || r.writes(stepRest, process) > MaxWritesAlone:
		out.skip("%s did not stop writing, so its pace is not known", process)
		return out
	case !r.waitsForItself(stepGrowMore):
		out.skip("the machine was too busy to tell the pace of %s from its own", process)
		return out
	}
	// The difference leaves out a limiter's burst, and any fixed delay.
	pace := float64(r.copies(stepGrowMore)-r.copies(stepGrow)) / (more - fewer)
	out.add(result.Finding{
		Severity: errorIf(pace < slowPace), Process: process, Projected: true,
		Message: fmt.Sprintf("%s handles %s copies a second, and mostly waits for itself", process, about(pace)),
		Evidence: []string{
			fmt.Sprintf("%s took %.1fs, with %.1fs of its CPU and %s requests a second", copiesOf(r.copies(stepGrowMore)), more,
				usageOf(r.step(stepGrowMore), process).CPUSeconds, about(float64(costOf(r.step(stepGrowMore), process).Requests)/more)),
			fmt.Sprintf("projected: %s minutes for 1,000 copies", about(1000/pace/60)),
		},
		Remedy: "raise its client's QPS and burst (client-go's default is 5 a second), or its number of workers",
	})
	return out
}
