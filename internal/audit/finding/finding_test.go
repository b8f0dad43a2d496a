package finding

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

const status = "widgets.example.com/status"

func loses(n int) func(*result.Settled) {
	return func(s *result.Settled) { s.AtGoal, s.Short = s.AtGoal-n, s.Short+n }
}

func children(n int) func(*result.Settled) {
	return func(s *result.Settled) { s.Inventory.Kinds["Service"] += n }
}

func restless(s *result.Settled) { s.Quiet = false }

type example struct {
	change func(audited)
	// want has the severity, ID and subject of every finding, and says a part of their text.
	want, says string
	// notShown is the start of one entry. If it is empty, there must be none.
	notShown string
}

var examples = map[string]example{
	"sound": {change: func(audited) {}},

	"denied/in a step": {want: "error denied create secrets", says: "refused 3 such requests", notShown: "leftovers", change: func(a audited) {
		a.main().request(stepSample, result.Call{Verb: "create", Resource: "secrets", Count: 3, Errors: 3, Forbidden: 3})
		a.main().end(stepSample, "process manager is denied")
	}},
	"denied/after the last reading": {want: "error denied create secrets", notShown: "leftovers", change: func(a audited) {
		a.Main.Processes[0].Denied = map[string]int{"create secrets": 1}
		a.main().end(stepSample, "process manager is denied")
	}},
	"denied/so that it never gets ready": {want: "error denied list nodes", notShown: "idle-writes", change: func(a audited) {
		a.Main.Steps, a.Main.Verdict = nil, result.Error
		a.Main.Processes[0].Startup = &result.Startup{API: &result.ClientCost{Calls: []result.Call{{Verb: "list", Resource: "nodes", Count: 1, Forbidden: 1}}}}
	}},
	"denied/only under the failing API": {want: "error denied get pods", notShown: "unsafe-retry", change: func(a audited) {
		a.main().request(stepBadAPI, result.Call{Verb: "get", Resource: "pods", Count: 1, Forbidden: 1})
		a.main().end(stepBadAPI, "process manager is denied")
	}},

	"memory-limit/while growing": {want: "error memory-limit", says: "128Mi in step grow, with 41 copies", notShown: "superlinear", change: func(a audited) { a.main().kill(stepGrow) }},
	"memory-limit/in a restart":  {want: "error memory-limit", notShown: "unsafe-restart", change: func(a audited) { a.main().kill(stepKill) }},
	"memory-limit/while starting": {want: "error memory-limit", says: "while it starts", notShown: "denied", change: func(a audited) {
		a.main().kill(stepSample)
		a.Main.Steps, a.Main.Verdict = nil, result.Error
	}},
	"memory-limit/none": {notShown: "memory-limit: manager has no memory limit", change: func(a audited) { a.Main.Processes[0].MemoryLimitBytes = 0 }},

	"unfiltered-cache/killed": {want: "error unfiltered-cache secrets", says: "killed at its limit of 64Mi, with between 600 and 750 such Secrets", change: func(a audited) {
		a.watchesSecrets(64*mi, 0, 30, 40, 50, 60, 70).kill("secrets")
	}},
	"unfiltered-cache/killed at once": {want: "error unfiltered-cache secrets", says: "between 0 and 150", change: func(a audited) { a.watchesSecrets(24*mi, 0, 30).kill("secrets") }},
	"unfiltered-cache/killed in the cold start": {want: "error unfiltered-cache secrets", says: "in a cold start with 600", change: func(a audited) {
		a.watchesSecrets(64*mi, 0, 30, 40, 50, 60).kill(stepColdStart)
	}},
	"unfiltered-cache/projected": {want: "error unfiltered-cache secrets", says: "projected: its limit of 256Mi is reached at about 3,500", change: func(a audited) {
		a.watchesSecrets(256*mi, 55, 30, 40, 50, 60)
	}},
	"unfiltered-cache/sooner in a cold start": {want: "error unfiltered-cache secrets", says: "at about 3,700", change: func(a audited) { a.watchesSecrets(512*mi, 100, 30, 40, 50, 60) }},
	"unfiltered-cache/with room to spare":     {want: "note unfiltered-cache secrets", says: "70 kB for each of 40 kB", change: func(a audited) { a.watchesSecrets(4096*mi, 60, 30, 40, 50, 60) }},
	"unfiltered-cache/with no limit": {want: "note unfiltered-cache secrets", says: "watch secrets, all namespaces, no selector", notShown: "memory-limit", change: func(a audited) {
		a.watchesSecrets(0, 60, 30, 40, 50, 60)
	}},
	"unfiltered-cache/garbage levels off":  {change: func(a audited) { a.watchesSecrets(128*mi, 22, 30, 41, 42, 42) }},
	"unfiltered-cache/dropped as it comes": {change: func(a audited) { a.watchesSecrets(128*mi, 22, 21, 21, 22, 22) }},
	"unfiltered-cache/too little to tell":  {notShown: "unfiltered-cache: manager reads every Secret and grew", change: func(a audited) { a.watchesSecrets(128*mi, 22, 24, 28, 32, 36) }},
	"unfiltered-cache/metadata only": {change: func(a audited) {
		a.main().request("secrets", readOfSecrets("watch", 0, 50, result.Query{MetadataOnly: true}))
	}},
	"unfiltered-cache/its business": {change: func(a audited) {
		a.watchesSecrets(128*mi, 60, 30, 40, 50, 60).request("secrets", result.Call{Verb: "patch", Resource: "secrets", Count: 600})
	}},
	"unfiltered-cache/listed at the start": {want: "error unfiltered-cache secrets", says: "loads every Secret in the cluster when it starts", change: func(a audited) {
		a.main().request(stepColdStart, readOfSecrets("list", 1, 50, result.Query{}))
		a.withSecrets(128*mi, 80, 20, 20, 20, 20).request(stepColdStart, readOfSecrets("list", 1, 600, result.Query{}))
	}},
	"unfiltered-cache/listed in pages": {change: func(a audited) {
		a.main().request(stepColdStart, readOfSecrets("list", 1, 50, result.Query{}))
		a.withSecrets(128*mi, 80, 20, 20, 20, 20).request(stepColdStart, readOfSecrets("list", 2, 600, result.Query{}))
	}},
	"unfiltered-cache/with no further run": {notShown: "unfiltered-cache: manager reads every Secret", change: func(a audited) {
		a.main().request("secrets", readOfSecrets("watch", 0, 50, result.Query{}))
	}},

	"idle-writes/a loop": {want: "error idle-writes writes", says: "500 update widgets/status in 5s", notShown: "throttled", change: func(a audited) {
		a.main().request(stepAlone, result.Call{Verb: "update", Resource: status, Count: 500})
		a.main().end(stepAlone, "limit")
	}},
	"idle-writes/a timer for each copy": {want: "error idle-writes writes", says: "projected: 99 writes a second", change: func(a audited) {
		a.inRests(result.Call{Verb: "update", Resource: status, Count: 150})
		a.main().request(stepColdStart, result.Call{Verb: "update", Resource: status, Count: 60})
	}},
	"idle-writes/a heartbeat": {want: "note idle-writes writes", change: func(a audited) { a.inRests(result.Call{Verb: "patch", Resource: "configmaps", Count: 2}) }},
	"idle-writes/a lease": {change: func(a audited) {
		a.inRests(result.Call{Verb: "update", Resource: "leases.coordination.k8s.io", Count: 50})
	}},
	"idle-writes/late work": {change: func(a audited) {
		a.main().request(stepRest, result.Call{Verb: "delete", Resource: "services", Count: 30})
	}},
	"idle-writes/polling":      {want: "error idle-writes reconciles", says: "2,000 get services", change: func(a audited) { a.inRests(result.Call{Verb: "get", Resource: "services", Count: 2000}) }},
	"idle-writes/slow polling": {change: func(a audited) { a.inRests(result.Call{Verb: "get", Resource: "services", Count: 150}) }},
	"idle-writes/requeues": {want: "error idle-writes reconciles", says: "of controller widget", change: func(a audited) {
		for _, rest := range []string{stepRest, stepRestAgain} {
			a.main().step(rest).Controllers = []result.Controller{{Process: manager, Name: "widget", Reconciles: new(9000.0)}}
		}
	}},

	"needless-writes/after a restart": {want: "note needless-writes", says: "181 update widgets/status, of which 181 changed nothing", change: func(a audited) {
		a.main().request(stepColdStart, result.Call{Verb: "update", Resource: status, Count: 181, Unchanged: 181})
	}},
	"needless-writes/many": {want: "error needless-writes", change: func(a audited) {
		a.main().request(stepGrowMore, result.Call{Verb: "patch", Resource: "services", Count: 1000, Unchanged: 910})
	}},
	"needless-writes/a stale cache": {change: func(a audited) {
		a.main().request(stepGrowMore, result.Call{Verb: "update", Resource: status, Count: 400, Conflicts: 200, Unchanged: 90})
	}},
	"needless-writes/events after a restart": {change: func(a audited) {
		a.main().request(stepColdStart, result.Call{Verb: "patch", Resource: "events", Count: 181})
	}},

	"superlinear/lists": {want: "error superlinear list services", says: "11 kB at 11 copies, 51 kB at 51, 150 kB at 151", change: func(a audited) {
		a.inProbes(func(size int) result.Call {
			return result.Call{Verb: "list", Resource: "services", Count: 10, Bytes: int64(size) * 10_000}
		})
	}},
	"superlinear/lists of its own": {change: func(a audited) {
		a.inProbes(func(int) result.Call {
			return result.Call{Verb: "list", Resource: "services", Count: 10, Bytes: 900_000}
		})
	}},
	"superlinear/requests": {want: "error superlinear get services", change: func(a audited) {
		a.inProbes(func(size int) result.Call { return result.Call{Verb: "get", Resource: "services", Count: 10 * size} })
	}},
	"superlinear/one burst": {change: func(a audited) {
		a.main().request(stepLarge, result.Call{Verb: "get", Resource: "services", Count: 900})
	}},
	"superlinear/a timer for each copy": {change: func(a audited) {
		a.inProbes(func(size int) result.Call { return result.Call{Verb: "get", Resource: "services", Count: size} })
		a.inRests(result.Call{Verb: "get", Resource: "services", Count: 500})
	}},
	"superlinear/a backlog": {notShown: "superlinear: the operator never came to rest", change: func(a audited) {
		a.inProbes(func(size int) result.Call { return result.Call{Verb: "get", Resource: "services", Count: 10 * size} })
		restless(a.main().settledAfter(stepGrowMore))
	}},
	"superlinear/CPU": {want: "note superlinear cpu", change: func(a audited) {
		for _, name := range probes {
			a.main().step(name).Components[0].CPUSeconds = float64(a.main().size(name)) / 100
		}
	}},

	"throttled/mildly":        {want: "note throttled", says: "5 copies a second", change: func(a audited) { a.takes(4, 16) }},
	"throttled/badly":         {want: "error throttled", says: "projected: 17 minutes for 1,000", change: func(a audited) { a.takes(28, 88) }},
	"throttled/a fixed delay": {change: func(a audited) { a.takes(10, 11) }},
	"throttled/by its CPU": {change: func(a audited) {
		a.takes(4, 16)
		a.main().step(stepGrowMore).Components[0].CPUSeconds = 15
	}},
	"throttled/on a busy machine": {want: "note throttled", change: func(a audited) { a.takesOnABusyMachine(0.004) }},
	"throttled/by slow answers":   {notShown: "throttled: the machine was too busy", change: func(a audited) { a.takesOnABusyMachine(0.04) }},
	"throttled/by the machine": {notShown: "throttled: the machine was too busy", change: func(a audited) {
		a.takes(4, 16)
		a.main().step(stepGrowMore).Components[0].CPUSeconds = 2
		a.main().step(stepGrowMore + "/apply").Seconds = 0.08
	}},

	"leftovers/children":       {want: "error leftovers Service", says: "300 remain", change: func(a audited) { a.main().change(stepDelete, "", children(300)) }},
	"leftovers/a shared child": {change: func(a audited) { a.main().change(stepDelete, "", children(3)) }},
	"leftovers/a finalizer": {want: "error leftovers example.com/hold", notShown: "leftovers", change: func(a audited) {
		a.main().change(stepDelete, "", func(s *result.Settled) {
			s.Inventory.Finalizers["example.com/hold"], s.Inventory.Kinds["Service"] = 300, 300
		})
	}},
	"leftovers/memory":               {want: "error leftovers memory", says: "210 kB of memory for each copy", change: func(a audited) { a.growsInCycles(20, 30, 40, 50) }},
	"leftovers/memory, to the limit": {want: "error leftovers memory", says: "killed at its limit", change: func(a audited) { a.growsInCycles(70, 90, 110, 130).kill(stepCycles) }},
	"leftovers/garbage levels off":   {change: func(a audited) { a.growsInCycles(20, 40, 41, 41) }},
	"leftovers/a large heap":         {notShown: "leftovers: manager grew from 80Mi to 110Mi", change: func(a audited) { a.growsInCycles(80, 90, 100, 110) }},

	"unsafe-restart/lost":    {want: "error unsafe-restart lost", says: "4 of 10 objects never reached", change: func(a audited) { a.main().change(stepKill, stepDelete, loses(4)) }},
	"unsafe-restart/doubled": {want: "error unsafe-restart doubled", says: "10 copies led to 11 objects of kind Service", change: func(a audited) { a.main().change(stepKill, stepDelete, children(1)) }},
	"unsafe-restart/late":    {change: func(a audited) { a.main().change(stepKill, stepBadAPI, loses(4)) }},
	"unsafe-restart/still at work": {notShown: "unsafe-restart: some work was missing", change: func(a audited) {
		a.main().change(stepKill, stepDelete, loses(4))
		restless(a.main().settledAfter(stepBeforeCold))
	}},
	"unsafe-restart/an exit": {want: "error unsafe-restart failure", notShown: "unsafe-retry", change: func(a audited) { a.main().end(stepKill, "process manager exited with status 1") }},
	"unsafe-restart/with no goal to go by": {want: "error unsafe-restart doubled", notShown: "unsafe-restart: no status says", change: func(a audited) {
		a.main().change(stepSample, "", func(s *result.Settled) { s.AtGoal, s.Short = 0, s.AtGoal })
		a.main().step(stepCycles + "/0/settle").Settled.Short += 30
		a.main().change(stepKill, stepDelete, children(1))
	}},
	"unsafe-restart/a quota": {notShown: "unsafe-restart: the copies led to no steady number", change: func(a audited) {
		a.main().step(stepCycles + "/0/settle").Settled.Short += 25
		a.main().change(stepKill, stepDelete, loses(5))
	}},
	"unsafe-restart/no steady number": {notShown: "unsafe-restart: the copies led to no steady number", change: func(a audited) {
		a.main().change(stepMedium, "", loses(1))
		a.main().change(stepMedium, stepDelete, children(1))
		a.main().change(stepKill, stepDelete, children(3))
	}},

	"unsafe-retry/lost":           {want: "error unsafe-retry lost", change: func(a audited) { a.main().change(stepBadAPI, stepDelete, children(-2)) }},
	"unsafe-retry/doubled":        {want: "error unsafe-retry doubled", change: func(a audited) { a.main().change(stepBadAPI, stepDelete, children(2)) }},
	"unsafe-retry/a long backoff": {change: func(a audited) { a.main().change(stepBadAPI, stepBeforeCold, loses(5)) }},
	"unsafe-retry/cleaned up":     {change: func(a audited) { a.main().change(stepBadAPI, stepBeforeCold, children(2)) }},
	"unsafe-retry/beside a restart's": {want: "error unsafe-restart lost, error unsafe-retry lost", says: "3 of 20 objects", change: func(a audited) {
		a.main().change(stepKill, stepDelete, loses(4))
		a.main().change(stepBadAPI, stepDelete, loses(3))
	}},
	"unsafe-retry/nothing failed": {notShown: "unsafe-retry: no request could be made to fail", change: func(a audited) { a.main().step(stepBadAPI + "/fail").Degraded.Errors = 0 }},
}

func TestFindings(t *testing.T) {
	found := map[string]bool{}
	for name, test := range examples {
		t.Run(name, func(t *testing.T) {
			a := sound()
			test.change(a)
			Conclude(a.Runs)
			var got, notShown []string
			for _, finding := range a.Main.Findings {
				got, found[finding.ID] = append(got, strings.TrimSpace(fmt.Sprint(finding.Severity, " ", finding.ID, " ", finding.Subject))), true
				if finding.Process != manager || finding.Message == "" || len(finding.Evidence) == 0 || finding.Remedy == "" {
					t.Errorf("incomplete: %+v", finding)
				}
			}
			if strings.Join(got, ", ") != test.want || !strings.Contains(fmt.Sprint(a.Main.Findings), test.says) {
				t.Errorf("got %s\nwant %q, with %q", a.Main.Findings, test.want, test.says)
			}
			for _, gap := range a.Main.Audit.NotShown {
				notShown = append(notShown, gap.ID+": "+gap.Reason)
			}
			if slices.ContainsFunc(notShown, func(gap string) bool { return strings.HasPrefix(gap, test.notShown) }) != (test.notShown != "") {
				t.Errorf("not shown: got %q, want %q", notShown, test.notShown)
			}
			if failed := a.Main.Verdict == result.Failed; failed != strings.Contains(test.want, "error") || !failed && a.Main.Verdict != result.Passed {
				t.Errorf("got the verdict %s: %s", a.Main.Verdict, a.Main.Reason)
			}
		})
	}
	for _, check := range checks {
		if !found[check.id] {
			t.Errorf("no example finds %s", check.id)
		}
	}
}

func TestWhatDoesNotPassWithNoFinding(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(audited)
		verdict result.Verdict
		says    string
	}{
		"it never acts": {verdict: result.Failed, says: neverActed, change: func(a audited) {
			for i := range a.Main.Steps {
				a.Main.Steps[i].API[0].Calls = []result.Call{{Verb: "update", Resource: "leases.coordination.k8s.io", Count: 2}}
			}
			a.main().change(stepSample, "", func(s *result.Settled) { s.AtGoal, s.Inventory = 0, nil })
		}},
		"it crashes":           {func(a audited) { a.main().end(stepGrow, "process manager exited") }, result.Failed, "exited"},
		"a copy is refused":    {func(a audited) { a.main().end(stepBadAPI, "a webhook denied it") }, result.Failed, "webhook"},
		"a further run breaks": {func(a audited) { a.Further["secrets"] = &result.Result{Verdict: result.Error, Reason: "etcd is full"} }, result.Error, "etcd is full"},
		"the cluster breaks": {verdict: result.Error, says: "etcd", change: func(a audited) {
			a.main().end(stepKill, "etcd died")
			a.Main.Verdict = result.Error
		}},
	} {
		a := sound()
		test.change(a)
		if Conclude(a.Runs); a.Main.Verdict != test.verdict || !strings.Contains(a.Main.Reason, test.says) || len(a.Main.Findings) > 0 {
			t.Errorf("%s: got %s, %q and %s", name, a.Main.Verdict, a.Main.Reason, a.Main.Findings)
		}
	}
}

func TestSuspects(t *testing.T) {
	for want, change := range map[string]func(audited){
		"":             func(audited) {},
		"secrets 1678": func(a audited) { a.watchesSecrets(64*mi, 0) },
		"secrets 600":  func(a audited) { a.watchesSecrets(1024*mi, 0) },
		"secrets 2622": func(a audited) { a.watchesSecrets(100*mi, 0) },
		"cycles 400":   func(a audited) { a.growsInCycles() },
	} {
		a, got := sound(), ""
		change(a)
		for _, suspect := range Suspects(a.Main) {
			got += fmt.Sprint(suspect.Step(), " ", suspect.Count)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// However flaws combine and wherever the run breaks off, the result can be stored, and nothing unseen counts as ruled out.
func TestAnAuditThatBreaksOffNeverPasses(t *testing.T) {
	var names, steps []string
	for name := range examples {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, step := range sound().Main.Steps {
		if !strings.Contains(step.Name, "/") {
			steps = append(steps, step.Name)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		a := sound()
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 0, 3).Draw(t, "examples") {
			if a.Main.Verdict == result.Passed {
				examples[name].change(a)
			}
		}
		if a.Main.Verdict == result.Passed {
			a.main().end(rapid.SampledFrom(steps).Draw(t, "step"), "it broke")
		}
		Conclude(a.Runs)
		if _, err := json.Marshal(a.Main); err != nil || a.Main.Verdict == result.Passed || len(a.Main.Audit.NotShown) == 0 {
			t.Fatalf("got %v, %s and %+v", err, a.Main.Verdict, a.Main.Audit.NotShown)
		}
	})
}
