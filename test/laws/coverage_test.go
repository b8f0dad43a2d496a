//go:build laws

package laws

import (
	"slices"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestEveryVerbAndLawIsGenerated(t *testing.T) {
	seen := map[string]bool{}
	for seed := range 600 {
		s := generate(seed)
		if seed < 10 && s.String() != generate(seed).String() {
			t.Errorf("seed %d gives two different scenarios", seed)
		}
		for _, name := range s.verbs() {
			seen[name] = true
		}
		for _, step := range s.steps {
			for name := range step.limits {
				seen[name] = true
			}
			seen["nodesStableFor"] = seen["nodesStableFor"] || step.keys["nodesStableFor"] != nil
		}
		for i, law := range laws {
			seen[law.name] = seen[law.name] || slices.ContainsFunc(variantsOf(s, i), func(v variant) bool { return v.valid() == nil })
		}
	}
	for _, v := range verbs {
		// Some verbs need a process under test, which no law is about. The law of copies has restore.
		if !seen[v.Name] && !slices.Contains(v.required, "process") && v.Name != "settle" && v.Name != "restore" {
			t.Errorf("no scenario has the verb %s: add values for its keys %v to generator.value", v.Name, v.keys)
		}
	}
	for _, measure := range measures {
		if !seen[measure.name] {
			t.Errorf("no scenario limits %s", measure.name)
		}
	}
	if !seen["nodesStableFor"] {
		t.Error("no scenario waits for stable nodes")
	}
	for _, law := range laws {
		if !seen[law.name] {
			t.Errorf("the law %q applies to no scenario", law.name)
		}
	}
}

func TestCompareFindsEachKindOfDifference(t *testing.T) {
	web := step{name: "web", verb: verbNamed("apply"), workloads: []workload{{name: "web", group: "web", kind: "Deployment", replicas: 2}}}
	s := sample{nodes: 1, cpu: 2, steps: []step{web, {name: "kill", verb: verbNamed("killPods"), keys: mapping{"count": 1}}}}
	ended := func(change func(*ending)) ending {
		e := ending{listings: map[string]listing{lastProbe: {pods: map[string]counts{"": {Ready: 2}}, usable: 1}}}
		e.Verdict = result.Passed
		for _, name := range []string{"web", "kill", lastProbe} {
			e.Steps = append(e.Steps, result.Step{Name: name, Verdict: result.Passed, Pods: result.Pods{Ready: 2}})
		}
		e.Steps[1].Fault = &result.Fault{Victims: 1, Availability: new(50.0)}
		change(&e)
		return e
	}
	for kind, change := range map[string]func(*ending){
		"":                   func(*ending) {},
		"passed and failed":  func(e *ending) { e.Verdict = result.Failed },
		"failing step":       func(e *ending) { e.Steps[1].Verdict = result.Skipped },
		"counts":             func(e *ending) { e.Steps[0].Pods.Ready = 1 },
		"fault":              func(e *ending) { e.Steps[1].Fault.Availability = new(90.0) },
		"nodes":              func(e *ending) { e.listings[lastProbe] = listing{} },
		"untrue counts":      func(e *ending) { e.listings[lastProbe].pods[""] = counts{Ready: 1} },
		"passed while short": func(e *ending) { e.listings[lastProbe] = listing{usable: 1, lacking: []string{"web"}} },
	} {
		got := compare(s, variant{sample: s}, ended(func(*ending) {}), ended(change))
		if (got == nil) != (kind == "") || got != nil && got.kind != kind {
			t.Errorf("got the difference %v, want %q", got, kind)
		}
	}
}
