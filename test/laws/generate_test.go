//go:build laws

package laws

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

// verbInfo is a row of the verb table, with what the schema says of its keys.
type verbInfo struct {
	*scenario.Verb
	keys, required []string
	// takesList is for a verb whose value is a list of steps, and takesScalar for one with a single value.
	takesList, takesScalar bool
}

func (v *verbInfo) takes(key string) bool { return slices.Contains(v.keys, key) }
func (v *verbInfo) picksNodes() bool      { return v.takes("pool") && !v.patchesNodes() }
func (v *verbInfo) patchesNodes() bool    { return v.takes("conditions") }
func (v *verbInfo) addsNodes() bool       { return v.takes("resources") }
func (v *verbInfo) undoes() bool          { return slices.Equal(v.keys, []string{"target"}) }
func (v *verbInfo) hitsPods() bool        { return v.Traits.Has(plan.Fault) && !v.picksNodes() && !v.undoes() }

// losesNodes is for a fault that Kubernetes takes up to a minute to act on.
func (v *verbInfo) losesNodes() bool {
	return v.picksNodes() && v.Traits.Has(plan.Fault) && !v.Traits.Has(plan.Gradual)
}

var verbs = readVerbs()

func readVerbs() (all []*verbInfo) {
	type schema struct {
		Ref        string            `json:"$ref"`
		Defs       map[string]schema `json:"$defs"`
		Type       string            `json:"type"`
		AnyOf      []schema          `json:"anyOf"`
		Properties map[string]schema `json:"properties"`
		Required   []string          `json:"required"`
	}
	var root schema
	if err := json.Unmarshal(scenario.Schema(verb.Table), &root); err != nil {
		panic(err)
	}
	for _, row := range verb.Table {
		form := root.Defs["step"].Properties[row.Name].AnyOf[0]
		keys := root.Defs[path.Base(form.Ref)]
		all = append(all, &verbInfo{
			Verb: row, keys: slices.Sorted(maps.Keys(keys.Properties)), required: keys.Required,
			takesList: form.Type == "array", takesScalar: form.Ref == "" && form.Type != "array",
		})
	}
	return all
}

func verbNamed(name string) *verbInfo {
	return verbs[slices.IndexFunc(verbs, func(v *verbInfo) bool { return v.Name == name })]
}

// generator draws steps at random, and keeps those that are valid and have only one right verdict.
type generator struct {
	*rand.Rand
	sample sample
	world  *world
	names  int
	// mayLackRoom is rare, since a step takes many seconds to be sure that nothing can help.
	mayLackRoom bool
}

func oneOf[T any](g *generator, values ...T) T { return values[g.IntN(len(values))] }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

// sometimes gives a value or nil.
func (g *generator) sometimes(percent int, value any) any {
	if g.chance(percent) {
		return value
	}
	return nil
}

// Above largeCluster nodes the scheduler no longer looks at all of them. Few samples have that many, as each costs five small ones.
const largeCluster, largeEvery = 100, 25

// generate returns the same sample for the same seed.
func generate(seed int) sample {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	g.sample = sample{seed: seed, nodes: oneOf(g, 1, 2, 3, 3, 4), cpu: oneOf(g, 2, 3, 4, 8)}
	if seed%largeEvery == 0 {
		g.sample.nodes, g.sample.cpu = g.sample.nodes+largeCluster, 1
	}
	g.world = foresee(g.sample)
	creators := slices.DeleteFunc(slices.Clone(verbs), func(v *verbInfo) bool { return !v.Traits.Has(plan.Creates) })
	for len(g.world.services("", "")) == 0 {
		g.sample.steps, g.world = nil, foresee(sample{nodes: g.sample.nodes, cpu: g.sample.cpu})
		g.add(oneOf(g, creators...))
	}
	g.mayLackRoom = g.chance(25)
	if g.chance(50) {
		g.add(oneOf(g, creators...))
	}
	for want, tries := len(g.sample.steps)+1+g.IntN(2), 0; len(g.sample.steps) < want && tries < 20; tries++ {
		if v := g.verb(); v.undoes() {
			g.addUndone(v)
		} else {
			g.add(v)
		}
	}
	return g.sample
}

// addUndone appends a step that takes nodes and one with the verb that gives them back, or neither.
func (g *generator) addUndone(undo *verbInfo) {
	before, world := g.sample, g.world
	for _, i := range g.Perm(len(verbs)) {
		if !verbs[i].picksNodes() {
			continue
		}
		g.add(verbs[i])
		taken := len(g.sample.steps)
		if g.add(undo); len(g.sample.steps) > taken {
			return
		}
		g.sample, g.world = before, world
	}
}

// verb favours faults, which have the most to get wrong, except for the slow ones.
func (g *generator) verb() *verbInfo {
	for {
		v, percent := oneOf(g, verbs...), 40
		switch {
		case v.losesNodes():
			percent = 30
		case v.undoes():
		case v.Traits.Has(plan.Fault) || v.takes("replicas"):
			percent = 100
		}
		if g.chance(percent) {
			return v
		}
	}
}

// add appends a step with the verb, if one fits. After wait: false, it also appends one that looks at the outcome.
func (g *generator) add(v *verbInfo) {
	for range 20 {
		s := g.step(v, true)
		longer := g.sample.then(s)
		if !s.has(plan.RunsToEnd) && g.chance(20) {
			s.wait = false
			looks := slices.DeleteFunc(slices.Clone(verbs), func(v *verbInfo) bool { return !v.Traits.Has(plan.OnlyWaits | plan.Throughout) })
			longer = g.sample.then(s, g.step(oneOf(g, looks...), false))
		}
		w, last := foresee(longer), len(longer.steps)-1
		if w == nil || w.short() && !g.mayLackRoom && !w.over {
			continue
		}
		longer = longer.replace(last, g.checked(longer.steps[last], w))
		if w = foresee(longer); w != nil && w.atRest() && longer.valid() == nil {
			g.sample, g.world = longer, w
			return
		}
	}
}

func (g *generator) step(v *verbInfo, mayNest bool) step {
	g.names++
	s := step{name: fmt.Sprintf("s%d", g.names), verb: v, keys: mapping{}}
	if v.takesScalar {
		s.scalar = g.value("duration", s)
	}
	for _, key := range v.keys {
		if value := g.value(key, s); value != nil {
			s.keys[key] = value
		}
	}
	// It stands alone, and looks at no other step's outcome.
	if v.takes("nodesStableFor") && mayNest && g.chance(40) {
		s.keys = mapping{"nodesStableFor": "500ms"}
	}
	if v.takes("objects") {
		s.workloads, s.keys["pods"] = g.workloads(s.name)
	}
	if s.has(plan.Nests) && mayNest {
		for len(s.inner) == 0 || v.takesList && len(s.inner) < 2 {
			s.inner = append(s.inner, g.step(g.verb(), false))
		}
	}
	return s
}

// value is the vocabulary. A key that it does not know is left out.
func (g *generator) value(key string, s step) any {
	v, w := s.verb, g.world
	switch key {
	case "target":
		targets := w.groups()
		if v.undoes() {
			targets = slices.Sorted(maps.Keys(w.taken))
		}
		if len(targets) > 0 && (slices.Contains(v.required, key) || g.chance(75)) {
			return oneOf(g, targets...)
		}
	case "labels":
		if services := w.services("", ""); len(services) > 0 && v.takes("target") {
			return g.sometimes(35, mapping{"app": oneOf(g, services...).name})
		}
	case "count":
		if !s.has(plan.Creates|plan.OnlyWaits) && (v.addsNodes() || g.chance(75)) {
			return oneOf(g, 1, 2, 2)
		}
	case "percent":
		if s.keys["count"] == nil {
			return g.sometimes(40, 50)
		}
	case "factor":
		return g.sometimes(25, 2)
	case "replicas":
		if s.keys["factor"] == nil {
			return g.IntN(7)
		}
	case "duration":
		if !s.has(plan.Nests) {
			return "1s"
		}
	case "rate":
		if s.has(plan.Gradual) || g.chance(10) {
			return "2/s"
		}
	case "times":
		return oneOf(g, 1, 2, 2)
	case "pool":
		return pool
	case "name":
		return "pool-" + s.name
	case "resources":
		return mapping{"cpu": g.sample.cpu}
	case "cpu":
		return "100m"
	case "command":
		return []string{"true"}
	case "conditions":
		return mapping{"Checked": "True"}
	case "body":
		if v.patchesNodes() {
			return g.sometimes(50, mapping{"metadata": mapping{"labels": mapping{"patched": s.name}}})
		}
		return mapping{"spec": mapping{"template": mapping{"spec": mapping{"containers": []any{mapping{"name": "main", "image": "app:" + s.name}}}}}}
	case "source":
		return mapping{"podsRunning": replicas(w.services("", ""))}
	}
	return nil
}

// workloads also says how their pods behave. They take a second to start, so that a fault's effect outlasts any race to see it.
func (g *generator) workloads(group string) (workloads []workload, pods mapping) {
	if g.chance(15) {
		job := workload{name: group + "a", group: group, kind: "Job", replicas: oneOf(g, 1, 2)}
		if g.chance(40) {
			job.deadline = 4 // a whole number of seconds at every time scale
			return []workload{job}, mapping{"runTime": "10s"}
		}
		return []workload{job}, mapping{"runTime": "500ms"}
	}
	urgent := len(g.world.workloads) > 0 && g.chance(50)
	for _, suffix := range oneOf(g, "a", "a", "ab") {
		kind := oneOf(g, "Deployment", "Deployment", "Deployment", "StatefulSet")
		workloads = append(workloads, workload{name: group + string(suffix), group: group, kind: kind, replicas: oneOf(g, 1, 2, 2, 3, 4), urgent: urgent})
	}
	// A large cluster is as full as a small one.
	if g.sample.nodes > largeCluster && len(g.world.workloads) == 0 {
		workloads[0].replicas += largeCluster
	}
	return workloads, mapping{"startDelay": "1s", "restartDelay": "1s"}
}

// measures are those that any step which starts a service has, each with a bound that it meets and one that it misses.
var measures = []struct{ name, met, missed string }{
	{"apiLatency.writes.p50", "1m", ">= 1m"},
	{"apiLatency.lists.p50", "1m", ">= 1m"}, // every step lists, to see that its watches are current
	{"scheduler.attempt.p50", "16.384s", ">= 16.384s"},
	{"api.total.writesPerObject", "1e6", ">= 1e6"},
	{"cores.scalesim.mean", "1000", ">= 1000"},
	{"cores.scalesim.max", "1000", ">= 1000"},
	{"memory.scalesim.mean", "1Ti", "1Mi"},
	{"pools." + pool + ".utilization.cpu", "> 0%", "<= 0%"},
}

// checked gives a step checks, most of them true of the world after it. Each limit is met or missed by far.
func (g *generator) checked(s step, after *world) step {
	fact := after.facts[s.name]
	switch {
	case fact.mustFail:
		s.expect = mapping{"podsReady": fact.wanted}
	case fact.short && g.chance(55):
		if s.expect = (mapping{"podsReady": fact.ready, "podsPending": fact.wanted - fact.ready}); fact.ready == fact.wanted {
			s.expect = mapping{"mayFallShort": slices.DeleteFunc(after.groups(), func(group string) bool { return group == fact.scope })}
		}
	case fact.short:
	case g.chance(1):
		s.expect = mapping{"podsReady": fact.wanted + unreachable}
	case g.chance(40) && fact.wanted > 0:
		s.expect = mapping{"podsReady": fact.wanted}
	}
	timesObjects := !fact.short && (s.verb.patchesNodes() || s.has(plan.Creates) && s.workloads[0].isService())
	switch {
	case s.verb.patchesNodes() && s.expect == nil:
		s.expect = mapping{"condition": "self.isTrue('Checked')"}
	case timesObjects && s.expect == nil && g.chance(25):
		s.expect = mapping{"condition": "self.count('status.readyReplicas') == self.spec.replicas"}
	}
	switch {
	case timesObjects && g.chance(25):
		s.limits = mapping{"objectReady.max": oneOf(g, "2m", "2m", "2m", "1us")}
	case timesObjects && s.has(plan.Creates) && g.chance(20):
		measure := oneOf(g, measures...)
		s.limits = mapping{measure.name: oneOf(g, measure.met, measure.met, measure.missed)}
	case s.verb.hitsPods() && !s.has(plan.Gradual) && g.chance(50):
		s.limits = mapping{"availability": oneOf(g, ">= 20%", ">= 45%", ">= 60%")}
	case s.verb.hitsPods() && g.chance(50):
		s.limits = mapping{"recovery": "45s"}
	case fact.startsPods && g.chance(30):
		s.limits = mapping{"podReady.max": oneOf(g, "2m", "2m", "2m", "2m", "2m", "2m", "2m", "1ms")}
	}
	return s
}
