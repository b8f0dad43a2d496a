//go:build laws

package laws

import (
	"fmt"
	"maps"
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

// variant is a scenario that must end as the one that it was made from.
type variant struct {
	sample
	law string
	// form says how the law was applied, and at to which step. They find the same variant of a shrunk scenario.
	form, at string
	// reshaped says that the step no longer does the same in one go, and recounted that it counts other pods.
	reshaped, recounted bool
	// onlyFails is for a variant of which nothing is known but that it fails if the original does.
	onlyFails bool
}

// laws lists the ways to say the same thing.
var laws = []struct {
	name  string
	apply func(sample, *world) []variant
}{
	{"Later waiting", atEachStep(laterWaiting)},
	{"Wrapping", atEachStep(wrapping)},
	{"Splitting", atEachStep(splitting)},
	{"Bystanders", bystanders},
	{"Naming", atEachStep(naming)},
	{"Packaging", atEachStep(packaging)},
	{"Profiles", profiles},
	{"Time scale", timeScale},
	{"Less is never better", lessIsNeverBetter},
	{"Truth", truth},
}

// variantsOf applies the i'th law in every way that it can be. Some of the results may not be valid.
func variantsOf(s sample, i int) []variant {
	variants := laws[i].apply(s, foresee(s))
	for j := range variants {
		variants[j].law = laws[i].name
	}
	return variants
}

func atEachStep(apply func(s sample, i int, w *world) []variant) func(sample, *world) []variant {
	return func(s sample, w *world) (all []variant) {
		for i, step := range s.steps {
			for _, v := range apply(s, i, w) {
				v.at = step.name
				all = append(all, v)
			}
		}
		return all
	}
}

func laterWaiting(s sample, i int, w *world) (variants []variant) {
	original := s.steps[i]
	if original.wait != nil || original.has(plan.RunsToEnd|plan.OnlyWaits) {
		return nil
	}
	// Requests belong to the step during which they were made.
	for name := range original.limits {
		if entry, _ := metric.Lookup(name); entry.Needs&(metric.ControlPlane|metric.Requests) != 0 {
			return nil
		}
	}
	first := original.unchecked()
	first.wait = false
	if original.verb.patchesNodes() {
		later := step{name: "later", verb: verbNamed("wait"), keys: mapping{"target": original.name}, expect: original.expect, limits: original.limits}
		return []variant{{sample: s.replace(i, first, later), form: "wait for the nodes"}}
	}
	upToIt := s
	upToIt.steps = append(slices.Clone(s.steps[:i]), first)
	then := foresee(upToIt)
	if then == nil {
		return nil
	}
	later := step{name: "later", verb: verbNamed("wait"), keys: mapping{"target": then.awaits}, expect: original.expect, limits: original.limits}
	variants = append(variants, variant{sample: s.replace(i, first, later), form: "wait for the goal"})
	if services := then.services(then.awaits, ""); original.verb.hitsPods() && len(services) == 1 && !w.facts[original.name].short {
		whole := later.with("condition", fmt.Sprintf("self.count('status.readyReplicas') == %d", services[0].replicas))
		variants = append(variants, variant{sample: s.replace(i, first, whole), form: "wait for a condition"})
	}
	return variants
}

func wrapping(s sample, i int, w *world) (variants []variant) {
	original, f := s.steps[i], w.facts[s.steps[i].name]
	if original.wait != nil {
		return nil
	}
	for _, v := range verbs {
		if !v.Traits.Has(plan.Nests) {
			continue
		}
		around := step{name: "around", verb: v, keys: mapping{}, inner: []step{original}}
		if v.takes("times") {
			around.keys["times"] = 1
		}
		variants = append(variants, variant{sample: s.replace(i, around), form: v.Name + ", checks inside"})
		// The step around it counts all pods, and only at its end.
		if original.hasChecks() && (original.expect["podsReady"] == nil || f.alone || f.scope == "") && !original.has(plan.Throughout) {
			around.inner, around.expect, around.limits = []step{original.unchecked()}, original.expect, original.limits
			variants = append(variants, variant{sample: s.replace(i, around), form: v.Name + ", checks outside"})
		}
	}
	return variants
}

func splitting(s sample, i int, w *world) (variants []variant) {
	original := s.steps[i]
	if original.wait != nil || s.anyStep(func(other step) bool { return other.text("target") == original.name }) {
		return nil
	}
	first, second := original, original
	first.name, first.expect = "half", nil
	switch {
	case len(original.workloads) == 2 && len(original.expect) == 0 && !s.anyStep(func(s step) bool { return s.expect["mayFallShort"] != nil }):
		first.workloads, second.workloads = original.workloads[:1], original.workloads[1:]
	case original.number("count") == 2 && original.has(plan.Fault|plan.PicksNodes):
		first, second = first.with("count", 1), second.with("count", 1)
	default:
		return nil
	}
	if w.facts[original.name].short && len(original.expect) > 0 {
		return nil
	}
	// In turn, one victim is back before the next goes.
	if original.limits["availability"] == nil {
		variants = append(variants, variant{sample: s.replace(i, first, second), form: "in turn", reshaped: true})
	}
	if len(original.expect) == 0 {
		both := step{name: "both", verb: verbNamed("parallel"), inner: []step{first, second}}
		variants = append(variants, variant{sample: s.replace(i, both), form: "side by side", reshaped: true})
	}
	return variants
}

func bystanders(s sample, w *world) []variant {
	s.aside = true
	variants := []variant{{sample: s, form: "a node"}}
	touchesAll := func(s step) bool {
		return scopeOf(s) == "" && (s.expect["podsReady"] != nil || s.has(plan.OnlyWaits|plan.Throughout) || s.verb.hitsPods() && s.app() == "")
	}
	if s.anyStep(touchesAll) {
		return variants
	}
	beside := func(kind string, replicas int, wait any, keys mapping) variant {
		workloads := []workload{{name: asideGroup, group: asideGroup, kind: kind, replicas: replicas}}
		first := step{name: asideGroup, verb: verbNamed("apply"), keys: keys, workloads: workloads, wait: wait}
		return variant{sample: s.replace(0, first, s.steps[0]), form: "a " + kind, recounted: true}
	}
	variants = append(variants, beside("Deployment", 4, nil, nil))
	// A step that has no room waits for as long as any pod may yet finish.
	if !w.short() {
		variants = append(variants, beside("Job", 1, "settled", mapping{"pods": mapping{"runTime": "60s"}}))
	}
	return variants
}

func naming(s sample, i int, w *world) []variant {
	original := s.steps[i]
	target := original.text("target")
	if target == "" || !original.verb.takes("labels") || original.expect["podsReady"] != nil && !w.facts[original.name].alone {
		return nil
	}
	labelled := original.with("target", nil)
	if original.app() == "" {
		labelled = labelled.with("labels", mapping{"group": target})
	}
	return []variant{{sample: s.replace(i, labelled), form: "labels", recounted: true}}
}

func packaging(s sample, i int, _ *world) []variant {
	original := s.steps[i]
	if original.workloads == nil {
		return nil
	}
	var manifests string
	for _, object := range original.objects() {
		manifests += "---\n" + toJSON(object) + "\n"
	}
	exported := original.objects()
	for j, object := range exported {
		object := object.(mapping)
		object["status"] = mapping{"conditions": []any{mapping{"type": "Available", "status": "True"}}}
		maps.Copy(object["metadata"].(mapping), mapping{
			"uid": fmt.Sprintf("00000000-0000-4000-8000-%012d", j), "resourceVersion": "7", "generation": 3, "creationTimestamp": "2020-01-02T03:04:05Z",
		})
	}
	packaged := func(form string, source any, files map[string]string) variant {
		v := variant{sample: s.replace(i, original.with("file", source)), form: form}
		v.files = files
		return v
	}
	return []variant{
		packaged("a kustomization", "objects", map[string]string{"objects/kustomization.yaml": "resources: [all.yaml]\n", "objects/all.yaml": manifests}),
		packaged("a chart", mapping{"chart": "objects", "namespace": chartNamespace}, map[string]string{"objects/Chart.yaml": "{apiVersion: v2, name: objects, version: 1.0.0}\n", "objects/templates/all.yaml": manifests}),
		packaged("an export", "objects", map[string]string{"objects/all.json": toJSON(mapping{"apiVersion": "v1", "kind": "List", "items": exported})}),
	}
}

func profiles(s sample, _ *world) (variants []variant) {
	for _, s.profile = range []string{"stock", "fast"} {
		variants = append(variants, variant{sample: s, form: s.profile})
	}
	return variants
}

func timeScale(s sample, _ *world) []variant {
	// A fault's effect must still last long enough to be seen.
	if s.timeScale = 4; s.anyStep(func(s step) bool { return s.has(plan.Fault) }) {
		s.timeScale = 0.5
	}
	return []variant{{sample: s, form: fmt.Sprint(s.timeScale)}}
}

func lessIsNeverBetter(s sample, w *world) (variants []variant) {
	add := func(form, at string, less sample) {
		variants = append(variants, variant{sample: less, form: form, at: at, onlyFails: true})
	}
	if w.short() && !s.expectsShortfall() {
		if fewer := s; s.nodes > 1 {
			fewer.nodes--
			add("fewer nodes", "", fewer)
		}
		more := s.steps[0]
		more.workloads = slices.Clone(more.workloads)
		more.workloads[0].replicas++
		add("more pods", more.name, s.replace(0, more))
	}
	for i, step := range s.steps {
		if step.limits["availability"] != nil {
			step.limits = mapping{"availability": ">= 70%"}
			add("a tighter limit", step.name, s.replace(i, step))
		}
	}
	return variants
}

func (s sample) expectsShortfall() bool {
	return s.anyStep(func(s step) bool { return s.expect["podsPending"] != nil || s.expect["mayFallShort"] != nil })
}

// truth has the plain client look after each step. Every other run has it look only at the end.
func truth(s sample, w *world) []variant {
	probed := s
	probed.steps = nil
	for i, step := range s.steps {
		// A pause before a hold would let the fault's effect pass.
		if probed = probed.then(step); step.wait == nil && i < len(s.steps)-1 && !w.facts[s.steps[i+1].name].mustFail {
			probed = probed.then(probe("after-" + step.name))
		}
	}
	return []variant{{sample: probed, form: "a look after each step"}}
}
