//go:build laws

package laws

import (
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
)

// world is a rough model of a run. No verdict is compared with it. It only
// turns away scenarios whose verdict depends on the scheduler's lots or on a race,
// and suggests counts to expect. It knows a verb by its traits and keys alone.
type world struct {
	cpu int
	// nodes is the size of the first pool, and added that of all later ones.
	nodes, added int
	// taken has the nodes that each step has taken out of use.
	taken     map[string]taking
	workloads []workload
	// unawaited is a step with wait: false whose outcome no step has looked at yet, and awaits is its group.
	unawaited *step
	awaits    string
	// grown is the group that last asked for more pods.
	grown string
	// lostNodes stays set once a node has failed or been deleted.
	lostNodes bool
	// over says that a step must have failed.
	over  bool
	facts map[string]fact
}

type taking struct {
	nodes int
	// keepsPods is for nodes whose pods stay, however many the scheduler has put there.
	keepsPods bool
}

// fact is what holds when a step ends.
type fact struct {
	// scope is the group whose pods the step counts, or empty for all. If alone, that is all anyway.
	scope string
	alone bool
	// wanted counts the scope's replicas, and ready those with room, or is -1 if lots decide that.
	wanted, ready int
	// short says that some pods of the run have no room, and preempts that some may be on their way out.
	short, preempts bool
	// mustFail is for a hold that begins while a fault has pods down.
	mustFail   bool
	startsPods bool
}

// unreachable is more pods than a step could have even in passing.
const unreachable = 20

// foresee returns the world after a sample, or nil if the sample has more than one right outcome.
func foresee(s sample) *world {
	w := &world{cpu: s.cpu, nodes: s.nodes, taken: map[string]taking{}, facts: map[string]fact{}}
	for _, step := range s.steps {
		if !w.take(step) {
			return nil
		}
	}
	return w
}

func (w *world) atRest() bool { return w.unawaited == nil }

func (w *world) groups() (groups []string) {
	for _, workload := range w.workloads {
		groups = append(groups, workload.group)
	}
	return slices.Compact(groups)
}

// services lists those of a group and with a name, either of which may be empty for any.
func (w *world) services(group, name string) (found []*workload) {
	for i, workload := range w.workloads {
		if workload.isService() && (group == "" || workload.group == group) && (name == "" || workload.name == name) {
			found = append(found, &w.workloads[i])
		}
	}
	return found
}

func replicas(workloads []*workload) (sum int) {
	for _, workload := range workloads {
		sum += workload.replicas
	}
	return sum
}

// room is how many pods certainly fit, and how many at most do.
func (w *world) room() (least, most int) {
	least = (w.nodes + w.added) * w.cpu
	most = least
	for _, t := range w.taken {
		if least -= t.nodes * w.cpu; !t.keepsPods {
			most -= t.nodes * w.cpu
		}
	}
	return least, most
}

func (w *world) short() bool {
	_, most := w.room()
	return replicas(w.services("", "")) > most
}

func (w *world) anyWorkload(matches func(workload) bool) bool {
	return slices.ContainsFunc(w.workloads, matches)
}

func isUrgent(w workload) bool { return w.urgent }

func scopeOf(s step) string {
	switch {
	case s.has(plan.Creates):
		return s.name
	case s.verb.undoes():
		return ""
	}
	return s.text("target")
}

func (w *world) take(s step) bool {
	f := fact{scope: scopeOf(s)}
	looks := s.has(plan.OnlyWaits | plan.Throughout)
	switch cause := w.unawaited; {
	case w.over:
		return false
	case cause != nil && s.has(plan.Throughout):
		allNodes := cause.verb.losesNodes() && cause.keys["count"] == nil && cause.keys["percent"] == nil && w.added == 0
		if !allNodes && (!cause.verb.hitsPods() || cause.has(plan.Gradual)) || f.scope != "" && f.scope != w.awaits {
			return false
		}
		f.mustFail, w.over, w.unawaited = true, true, nil
	case cause != nil:
		if !looks || f.scope != w.awaits {
			return false
		}
		f.startsPods, w.unawaited = w.facts[cause.name].startsPods, nil
	case w.short() && (!s.has(plan.Throughout) || w.anyWorkload(isUrgent)), looks && s.wait != nil:
		return false
	default:
		if !w.act(s, &f) {
			return false
		}
	}
	least, most := w.room()
	all := replicas(w.services("", ""))
	// A StatefulSet's pod on a lost node is never replaced, so it would matter where the pod was.
	if all > least && all <= most || w.lostNodes && w.anyWorkload(func(w workload) bool { return w.kind == "StatefulSet" }) {
		return false
	}
	w.count(&f)
	w.facts[s.name] = f
	if s.wait != nil {
		if w.unawaited, w.awaits = &s, f.scope; f.scope == "" && f.alone && len(w.workloads) > 0 {
			w.awaits = w.workloads[0].group
		}
		return w.awaits != "" && (s.has(plan.Fault|plan.Creates) || f.scope != "") && !s.verb.undoes()
	}
	return f.allows(s)
}

func (w *world) count(f *fact) {
	least, most := w.room()
	own := w.services(f.scope, "")
	f.alone, f.wanted, f.short = len(w.groups()) == 1 && (f.scope == "" || f.scope == w.groups()[0]), replicas(own), w.short()
	f.preempts = f.short && w.anyWorkload(isUrgent)
	switch {
	case !f.short:
		f.ready = f.wanted
	case least != most || len(own) == 0:
		f.ready = -1
	case f.scope == "" || f.alone:
		f.ready = most
	case f.scope != w.grown:
		f.ready = -1
	case own[0].urgent:
		f.ready = min(f.wanted, most)
	default:
		f.ready = most - (replicas(w.services("", "")) - f.wanted)
	}
}

// allows refuses a count that could be true in passing, and a limit on pods that may never start.
func (f fact) allows(s step) bool {
	ready, counted := s.expect["podsReady"].(int)
	pending, _ := s.expect["podsPending"].(int)
	switch {
	case s.limits["podReady.max"] != nil && !f.startsPods, f.short && len(s.limits) > 0:
		return false
	case !counted:
		return true
	case f.mustFail:
		return ready == f.wanted && ready > 0
	}
	return ready >= f.wanted+unreachable || f.ready >= 0 && ready == f.ready && pending == f.wanted-f.ready
}

// act changes the world as the step would.
func (w *world) act(s step, f *fact) bool {
	chosen := w.services(f.scope, s.app())
	// In a full cluster, an urgent pod's replacement preempts others if it comes before the old one has gone.
	if least, _ := w.room(); (s.has(plan.Fault) || s.keys["body"] != nil && !s.verb.patchesNodes()) && w.anyWorkload(isUrgent) && 2*replicas(w.services("", "")) > least {
		return false
	}
	switch v := s.verb; {
	case s.has(plan.Nests):
		return w.nest(s)
	case s.has(plan.Creates):
		if slices.ContainsFunc(s.workloads, isUrgent) && w.anyWorkload(isUrgent) {
			return false
		}
		w.workloads, w.grown, f.startsPods = append(w.workloads, s.workloads...), s.name, true
		w.over = w.anyWorkload(func(w workload) bool { return w.deadline > 0 }) && s.wait == nil
		return s.wait == nil || s.workloads[0].deadline == 0
	case s.has(plan.Removes):
		w.workloads = slices.DeleteFunc(w.workloads, func(w workload) bool { return w.group == f.scope })
	case v.addsNodes():
		w.added += s.number("count")
	case v.picksNodes():
		return w.takeNodes(s)
	case v.undoes():
		_, taken := w.taken[s.text("target")]
		delete(w.taken, s.text("target"))
		return taken
	case v.hitsPods():
		f.startsPods = true
		// Which workload loses a pod is a matter of the pods' random names.
		some := s.keys["count"] != nil || s.keys["percent"] != nil || s.has(plan.Gradual)
		return replicas(chosen) >= max(1, s.number("count")) && (!some || len(chosen) == 1) && (!s.has(plan.Gradual) || replicas(chosen) >= 2)
	case v.takes("replicas"):
		for _, workload := range chosen {
			n := max(s.number("replicas"), workload.replicas*s.number("factor"))
			f.startsPods, workload.replicas, w.grown = f.startsPods || n > workload.replicas, n, workload.group
		}
		return len(chosen) > 0
	case slices.Contains(v.required, "target"):
		f.startsPods = s.keys["body"] != nil && replicas(chosen) > 0
		return len(chosen) > 0
	}
	return true
}

func (w *world) takeNodes(s step) bool {
	free, keepsPods := w.nodes, !s.has(plan.Fault)
	for _, earlier := range w.taken {
		// The same node could be picked twice.
		if free -= earlier.nodes; earlier.keepsPods != keepsPods || s.keys["count"] == nil {
			return false
		}
	}
	n := s.number("count")
	if s.keys["percent"] != nil {
		n = (free*s.number("percent") + 99) / 100
	} else if n == 0 {
		n = free
	}
	w.taken[s.name], w.lostNodes = taking{w.taken[s.name].nodes + n, keepsPods}, w.lostNodes || s.verb.losesNodes()
	return n <= free && replicas(w.services("", "")) > 0
}

func (w *world) nest(s step) bool {
	if s.verb.Name == "parallel" && !w.independent(s.inner) {
		return false
	}
	for range max(1, s.number("times")) {
		for _, inner := range s.inner {
			if inner.has(plan.Creates) || inner.verb.losesNodes() || !w.take(inner) {
				return false
			}
		}
	}
	// The step that has no room fails, whatever the one around it expects.
	w.over = w.short()
	return len(s.inner) > 0 && (!w.over || s.verb.Name != "parallel" && !s.hasChecks())
}

// independent reports whether the order of some steps cannot matter. Faults may share a workload that has a pod for each.
func (w *world) independent(steps []step) bool {
	users := map[*workload][]step{}
	for _, s := range steps {
		if s.verb.picksNodes() || s.verb.undoes() {
			return false
		}
		if s.has(plan.TimesPods | plan.Throughout) {
			for _, workload := range w.services(scopeOf(s), "") {
				users[workload] = append(users[workload], s)
			}
		}
	}
	for workload := range users {
		other := func(s step) bool { return !s.verb.hitsPods() || s.number("count") != 1 }
		if steps := users[workload]; len(steps) > 1 && (slices.ContainsFunc(steps, other) || workload.replicas < len(steps)) {
			return false
		}
	}
	return true
}
