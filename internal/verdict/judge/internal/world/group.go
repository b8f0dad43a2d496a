package world

import (
	"maps"
	"slices"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Group is a set of tracked objects, and their pods. The zero value is empty.
type Group struct {
	Pods Counts
	// States counts, by state, the objects that have something to wait for and
	// that the run has not deleted. Lost counts those of them that went unfinished.
	States map[state.State]int
	Lost   int
	// OfNodes says that its objects are nodes, and so that a step about them counts the whole run's pods.
	OfNodes bool

	members []*Object
	// listed holds the members, some of which may have left since the last sweep.
	listed  map[*Object]struct{}
	size    int
	unswept bool
}

// Has reports whether an object is in the group.
func (g *Group) Has(object *Object) bool { return slices.Contains(object.groups, g) }

// Workloads lists the group's objects and selections, in the order they joined. Do not change it.
func (g *Group) Workloads() []*Object {
	if g.unswept {
		maps.DeleteFunc(g.listed, func(object *Object, _ struct{}) bool { return !g.Has(object) })
		g.members, g.unswept = slices.DeleteFunc(slices.Clone(g.members), func(object *Object) bool { return !g.Has(object) }), false
	}
	return g.members
}

// Objects is Workloads without the selections.
func (g *Group) Objects() []*Object {
	return slices.DeleteFunc(slices.Clone(g.Workloads()), (*Object).IsSelection)
}

// EachPod visits the group's pods, including those that are gone and not yet
// pruned, each with the workload that it is counted under.
func (g *Group) EachPod(visit func(*Pod, *Object)) {
	for _, object := range g.Workloads() {
		if object.Selection == nil {
			object.EachPod(func(pod *Pod) { visit(pod, object) })
		}
	}
}

// tally adds an object's share to the group's counts, or takes it away.
func (g *Group) tally(object *Object, sign int) {
	g.Pods = g.Pods.plus(object.Counted(), sign)
	if object.Passive || object.DeleteRequested {
		return
	}
	if g.States == nil {
		g.States = map[state.State]int{}
	}
	g.States[object.State] += sign
	if object.Gone && !object.Finished() {
		g.Lost += sign
	}
}

// change is the one way to alter what groups count of an object.
func (w *World) change(object *Object, alter func()) {
	for _, group := range object.groups {
		group.tally(object, -1)
	}
	tracked := len(object.groups) > 0
	alter()
	for _, group := range object.groups {
		group.tally(object, 1)
	}
	if tracked || len(object.groups) > 0 {
		w.touched = append(w.touched, object)
	}
}

func (w *World) join(object *Object, group *Group) {
	if group.Has(object) {
		return
	}
	if len(group.members) > 2*group.size {
		group.Workloads() // a group that nobody reads must not keep those that have left
	}
	group.size++
	w.change(object, func() { object.groups = append(object.groups, group) })
	if _, listed := group.listed[object]; !listed {
		if group.listed == nil {
			group.listed = map[*Object]struct{}{}
		}
		group.listed[object], group.members = struct{}{}, append(group.members, object)
	}
}

func (w *World) leave(object *Object, group *Group) {
	if i := slices.Index(object.groups, group); i >= 0 {
		w.change(object, func() { object.groups = slices.Delete(object.groups, i, i+1) })
		group.size, group.unswept = group.size-1, true
	}
}

// Dissolve empties a group that no step can refer to any more.
func (w *World) Dissolve(group *Group) {
	for _, object := range group.Workloads() {
		w.leave(object, group)
	}
	maps.DeleteFunc(w.queries, func(_ timeline.ID, other *Group) bool { return other == group })
	w.notify()
}

// GroupOf returns a group of some tracked objects, which lasts until it is dissolved.
func (w *World) GroupOf(objects []*Object) *Group {
	group := &Group{}
	for _, object := range objects {
		w.join(object, group)
	}
	w.notify()
	return group
}

// NewQuery returns a group that holds, until it is dissolved, the objects of a step's own watch.
func (w *World) NewQuery(step timeline.ID) *Group {
	w.queries[step] = &Group{}
	return w.queries[step]
}

// Select returns a workload, in All and the groups, that stands for the pods
// that match from now on. It is for an operator that sets no owner references.
func (w *World) Select(name string, matches func(*Pod) bool, groups ...*Group) *Object {
	selection := &Object{Passive: true, matches: matches}
	selection.Kind, selection.Name, selection.BuiltIn = "podSelector", name, true
	w.selections = append(w.selections, selection)
	for _, group := range append(groups, w.All) {
		w.join(selection, group)
	}
	w.notify()
	return selection
}

func (w *World) selectPod(pod *Pod) {
	for _, selection := range slices.Backward(w.selections) {
		if selection.matches(pod) {
			pod.selection = selection
			selection.addPod(pod)
			w.propagate(selection, pod.Counts())
			return
		}
	}
}

// Forget takes a group's objects and pods out of the run, once they are deleted.
func (w *World) Forget(group *Group) {
	for _, object := range group.Workloads() {
		w.forget(object)
	}
	w.notify()
}

func (w *World) forget(object *Object) {
	if w.All.Has(object) {
		w.Retired = w.Retired.Plus(object.Counted())
	}
	for len(object.groups) > 0 {
		w.leave(object, object.groups[0])
	}
	if object.IsSelection() {
		for pod := range object.pods {
			pod.selection = nil
		}
		w.selections = slices.DeleteFunc(w.selections, func(other *Object) bool { return other == object })
	}
}
