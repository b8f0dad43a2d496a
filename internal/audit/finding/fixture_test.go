package finding

import (
	"fmt"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	manager = "manager"
	mi      = 1 << 20
	// files is the part of resident memory that no limit counts.
	files = 30 * mi
)

// audited builds the results of an audit.
type audited struct{ Runs }

// draft builds those of one run.
type draft struct {
	run
	objects int
}

func newDraft(limit uint64) *draft {
	d := &draft{run: run{&result.Result{Verdict: result.Passed, Processes: []result.Process{{Name: manager, MemoryLimitBytes: limit}}}}}
	d.grow(stepSample, 1)
	return d
}

func (d *draft) append(name, verb string, seconds float64) *result.Step {
	step := result.Step{
		Name: name, Verb: verb, Verdict: result.Passed, Seconds: seconds, Start: float64(len(d.Steps)),
		API: []result.ClientCost{{Client: manager}}, Components: []result.Usage{{Name: manager, CPUSeconds: 0.01}},
	}
	hold(&step, 20)
	d.Steps = append(d.Steps, step)
	return &d.Steps[len(d.Steps)-1]
}

func hold(step *result.Step, mebibytes float64) {
	usage := &step.Components[0]
	usage.HeldMemoryBytes = uint64(mebibytes * mi)
	usage.MemoryBytes, usage.PeakMemoryBytes = usage.HeldMemoryBytes+files, usage.HeldMemoryBytes+files
}

func (d *draft) settle(name string) *result.Step {
	step := d.append(name, "settle", 1)
	step.Settled = &result.Settled{Quiet: true, AtGoal: d.objects, Inventory: &result.Inventory{Kinds: map[string]int{"Service": 2 + d.objects}, Finalizers: map[string]int{}}}
	return step
}

// grow adds copies, each of which gets a Service and a status.
func (d *draft) grow(name string, copies int) {
	d.objects += copies
	d.append(name, "steps", 3)
	d.append(name+"/apply", "apply", 0.01).Objects = copies
	d.settle(name + "/settle").Start = d.step(name).Start
	d.request(name, result.Call{Verb: "create", Resource: "services", Count: copies})
	d.request(name, result.Call{Verb: "update", Resource: "widgets.example.com/status", Count: copies})
}

func (d *draft) request(step string, call result.Call) {
	cost := &d.step(step).API[0]
	cost.Requests += call.Count
	cost.Calls = append(slices.DeleteFunc(cost.Calls, func(c result.Call) bool { return request(c) == request(call) }), call)
}

// cycles has the memory in MiB after each.
func (d *draft) cycles(each int, memory ...float64) {
	d.append(stepCycles, "repeat", 10)
	d.request(stepCycles, result.Call{Verb: "create", Resource: "services", Count: each * len(memory)})
	for i, held := range memory {
		d.append(fmt.Sprint(stepCycles, "/", i, "/apply"), "apply", 0.01).Objects = each
		d.settle(fmt.Sprint(stepCycles, "/", i, "/settle"))
		hold(d.settle(fmt.Sprint(stepCycles, "/", i, "/settle-deleted")), held)
	}
}

func (d *draft) unrelated(resource string, each int, memory ...float64) {
	d.append(resource, "repeat", 1)
	for i, held := range memory {
		d.append(fmt.Sprint(resource, "/", i, "/add"), "apply", 0.01).Objects = each
		hold(d.settle(fmt.Sprint(resource, "/", i, "/settle")), held)
	}
}

func (d *draft) coldStart(peak float64) {
	d.append(stepColdStart, "steps", 4)
	d.append(stepColdStart+"/restart", "restart", 1).Startup = &result.Startup{Process: manager, PeakMemoryBytes: uint64(peak*mi) + files}
	d.settle(stepColdStart + "/settle")
}

// end fails the run in a step.
func (d *draft) end(name, reason string) {
	d.Verdict, d.Reason = result.Failed, reason
	d.step(name).Verdict = result.Failed
	last := 0
	for i, step := range d.Steps {
		if strings.HasPrefix(step.Name+"/", name+"/") {
			last = i
		}
	}
	d.Steps[last].Verdict = result.Failed
	for i := last + 1; i < len(d.Steps); i++ {
		d.Steps[i] = result.Step{Name: d.Steps[i].Name, Verb: d.Steps[i].Verb, Verdict: result.Skipped}
	}
}

func (d *draft) kill(step string) {
	d.Processes[0].Killed = &result.Kill{Reason: result.KilledForMemory, MemoryBytes: d.Processes[0].MemoryLimitBytes + mi}
	d.end(step, "process manager was killed, as its pod would be")
}

// change alters how the cluster stood after each step from one to another, or to the end.
func (d *draft) change(from, to string, change func(*result.Settled)) {
	within := false
	for _, step := range d.Steps {
		if within = (within || step.Name == from) && step.Name != to; within && step.Settled != nil {
			change(step.Settled)
		}
	}
}

func (d *draft) settledAfter(name string) *result.Settled {
	settles := d.inside(name, "settle")
	return settles[len(settles)-1].Settled
}

// sound is the audit of an operator with no flaw, whose copies grow to 11, 41, 51, 141 and 151.
func sound() audited {
	d := newDraft(128 * mi)
	d.append(stepAlone, "sleep", 5)
	for i, copies := range []int{10, 30, 10, 90, 10} {
		d.grow(growth[i], copies)
	}
	d.cycles(30, 24, 25, 25)
	d.append(stepRest, "sleep", 10)
	d.settle(stepBeforeKill)
	d.grow(stepKill, 10)
	d.settle(stepAfterKill)
	d.grow(stepBadAPI, 20)
	d.append(stepBadAPI+"/fail", "degradeAPI", 7).Degraded = &result.Degraded{Errors: 9}
	for _, kind := range UnrelatedKinds {
		d.unrelated(kind.Resource, kind.Few, 20)
	}
	d.append(stepRestAgain, "sleep", 10)
	d.settle(stepBeforeCold)
	d.coldStart(22)
	d.objects = 1
	d.append(stepDelete, "steps", 8)
	d.settle(stepDelete + "/settle")
	return audited{Runs{Main: d.Result, Further: map[string]*result.Result{}}}
}

func (a audited) main() *draft { return &draft{run: run{a.Main}} }

func readOfSecrets(verb string, count, objects int, query result.Query) result.Call {
	bytes := int64(objects) * 40_300
	if query.Scope = result.ScopeCluster; query.MetadataOnly {
		bytes = int64(objects) * 300
	}
	return result.Call{Verb: verb, Resource: "secrets", Count: count, Objects: objects, Bytes: bytes, Reads: []result.Read{{Query: query, Count: count, Objects: objects, Bytes: bytes}}}
}

// withSecrets adds a further run with batches of 150 Secrets, and the memory after each.
func (a audited) withSecrets(limit uint64, coldPeak float64, memory ...float64) *draft {
	d := newDraft(limit)
	d.unrelated("secrets", 150, memory...)
	d.coldStart(coldPeak)
	a.Main.Processes[0].MemoryLimitBytes, a.Further["secrets"] = limit, d.Result
	return d
}

// watchesSecrets is withSecrets for a process that is sent each one as it comes.
func (a audited) watchesSecrets(limit uint64, coldPeak float64, memory ...float64) *draft {
	a.main().request("secrets", readOfSecrets("watch", 0, 50, result.Query{}))
	return a.withSecrets(limit, coldPeak, memory...)
}

// growsInCycles makes the main run suspect a leak, and adds the further run.
func (a audited) growsInCycles(memory ...float64) *draft {
	hold(a.main().step(stepCycles+"/2/settle-deleted"), 35)
	d := newDraft(128 * mi)
	d.cycles(50, memory...)
	a.Further[stepCycles] = d.Result
	return d
}

// inProbes makes a request in each probe, given the size that the probe meets.
func (a audited) inProbes(call func(size int) result.Call) {
	for _, name := range probes {
		a.main().request(name, call(a.main().size(name)))
	}
}

func (a audited) inRests(call result.Call) {
	a.main().request(stepRest, call)
	a.main().request(stepRestAgain, call)
}

// takes sets how long the operator worked on the two large batches.
func (a audited) takes(fewer, more float64) {
	a.main().settledAfter(stepGrow).LastWrite, a.main().settledAfter(stepGrowMore).LastWrite = fewer, more
}

// takesOnABusyMachine makes the work twice as slow as the machine explains, with some seconds for each answer.
func (a audited) takesOnABusyMachine(latency float64) {
	a.takes(4, 16)
	step := a.main().step(stepGrowMore)
	step.Components = append(step.Components, result.Usage{Name: "kube-apiserver", CPUSeconds: 2})
	step.ControlPlane.Calls = []result.CallLatency{{Verb: "create", Resource: "services", P50: latency}}
	a.main().step(stepGrowMore + "/apply").Seconds = 0.04
}
