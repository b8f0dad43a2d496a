package observe

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/state"
)

// Group is a set of tracked objects, and their pods. The zero value is empty.
type Group struct {
	Objects []*Object
	Pods    Counts
	// States counts the objects that have something to wait for, by state.
	States map[state.State]int
	// Gone counts the objects that have been deleted.
	Gone int

	// selector, if set, picks the group's pods in place of owner references.
	selector labels.Selector
	inScope  func(*Pod) bool
	selected map[*Pod]struct{}
	all      bool
	// passive remembers how each object was counted, because that can change.
	passive map[*Object]bool
}

// SelectPods makes the group's pods those in scope that appear from now on with
// these labels. inScope is called under the lock.
func (o *Observer) SelectPods(group *Group, matching map[string]string, inScope func(*Pod) bool) {
	group.selector, group.inScope, group.selected = labels.SelectorFromSet(matching), inScope, map[*Pod]struct{}{}
	o.selections = append(o.selections, group)
}

// Selects reports whether the group's pods are picked by label.
func (g *Group) Selects() bool { return g.selector != nil }

func (o *Observer) selectPod(pod *Pod) {
	for _, group := range slices.Backward(o.selections) {
		if group.selector.Matches(labels.Set(pod.Labels)) && group.inScope(pod) {
			pod.selection, group.selected[pod] = group, struct{}{}
			o.addSelected(group, pod.Counts())
			return
		}
	}
}

func (o *Observer) addSelected(group *Group, change Counts) {
	group.Pods, o.All.Pods = group.Pods.plus(change, 1), o.All.Pods.plus(change, 1)
}

// countsOwned keeps a selected pod from being counted again through its owner.
func (g *Group) countsOwned(object *Object) bool {
	if g.all {
		return !slices.ContainsFunc(object.groups, (*Group).Selects)
	}
	return !g.Selects()
}

func (g *Group) countState(object *Object, n int) {
	if g.States == nil {
		g.States, g.passive = map[state.State]int{}, map[*Object]bool{}
	}
	if n > 0 {
		g.passive[object] = object.Passive
	}
	if !g.passive[object] {
		g.States[object.State] += n
	}
	if n < 0 {
		delete(g.passive, object)
	}
}

// tally adds an object's share to the group's counts, or takes it away.
func (g *Group) tally(object *Object, sign int) {
	g.countState(object, sign)
	if g.countsOwned(object) {
		g.Pods = g.Pods.plus(object.Pods, sign)
	}
	if object.Gone {
		g.Gone += sign
	}
}

// Add puts an object that is already tracked into another group.
func (g *Group) Add(object *Object) {
	if !slices.Contains(object.groups, g) {
		object.groups, g.Objects = append(object.groups, g), append(g.Objects, object)
		g.tally(object, 1)
	}
}

// leave takes an object out of a group's counts; sweep then drops it from the list.
func (g *Group) leave(object *Object) {
	if i := slices.Index(object.groups, g); i >= 0 {
		g.tally(object, -1)
		object.groups = slices.Delete(object.groups, i, i+1)
	}
}

func (g *Group) sweep() {
	g.Objects = slices.DeleteFunc(g.Objects, func(object *Object) bool { return !slices.Contains(object.groups, g) })
}

// Track puts the answer to a request, made at a time, into a group and into
// All. From here on the object's state is never older than that answer. The
// goal is the requester's to say, so that a controller that suspends an object
// does not make Suspended a success; an empty one keeps the last.
func (o *Observer) Track(group *Group, resource kube.Resource, answer *unstructured.Unstructured, goal state.State, requested time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	object := o.object(answer.GetUID(), resource.Kind, answer.GetNamespace(), answer.GetName())
	object.Request(requested)
	object.Goal = cmp.Or(goal, object.Goal)
	o.updateObject(resource, answer, arrival{at: o.Now()})
	group.Add(object)
	o.All.Add(object)
	o.LastChange = o.Now()
	o.notify()
}

// Dissolve empties a group that was made for one step's wait.
func (g *Group) Dissolve() {
	for _, object := range g.Objects {
		g.leave(object)
	}
	g.Objects = nil
}

// Forget takes a group's objects and pods out of the run, once they are deleted.
func (o *Observer) Forget(group *Group) {
	touched := map[*Group]bool{}
	for _, object := range group.Objects {
		o.All.leave(object) // first, while it can still tell how the object was counted
		for len(object.groups) > 0 {
			touched[object.groups[0]] = true
			object.groups[0].leave(object)
		}
	}
	o.All.sweep()
	for other := range touched {
		other.sweep()
	}
	if group.Selects() {
		o.addSelected(group, Counts{}.plus(group.Pods, -1))
		for pod := range group.selected {
			pod.selection = nil
		}
		clear(group.selected)
		o.selections = slices.DeleteFunc(o.selections, func(g *Group) bool { return g == group })
	}
}

// WatchMatching returns a group that holds, until ctx ends, whichever objects of
// a resource match, whoever made them.
func (o *Observer) WatchMatching(ctx context.Context, resource kube.Resource, matching map[string]string, inNamespace func(string) bool) (*Group, error) {
	group := &Group{}
	update := func(source *unstructured.Unstructured, when arrival) {
		if ctx.Err() != nil || resource.Namespaced && !inNamespace(source.GetNamespace()) {
			return
		}
		group.Add(o.updateObject(resource, source, when))
	}
	remove := func(uid types.UID, when arrival) {
		if object := o.objects[uid]; object != nil {
			group.leave(object)
			group.sweep()
			o.LastChange = when.at
		}
	}
	context.AfterFunc(ctx, func() { o.Do(group.Dissolve) })
	return group, follow(ctx, o, resource.Resource, o.Client.For(resource, ""), labels.Set(matching).String(), update, remove)
}

// EachPodIn visits the group's pods, including those gone since the last Prune,
// each with the tracked object that it is counted under, if there is one.
func (o *Observer) EachPodIn(group *Group, visit func(*Pod, *Object)) {
	for _, object := range group.Objects {
		if group.countsOwned(object) {
			object.EachPod(func(pod *Pod) { visit(pod, object) })
		}
	}
	for _, selection := range o.selections {
		if selection == group || group.all {
			for pod := range selection.selected {
				visit(pod, pod.Root())
			}
		}
	}
}

// TakeSamples returns the times of the group's pods that became Ready, or went,
// because of a request. Each is handed out once.
func (o *Observer) TakeSamples(group *Group) measure.Samples {
	var samples measure.Samples
	// Nothing says which object a selected pod is for, so it is timed from the
	// earliest request that it could be for, which never understates.
	earliest := Never
	for _, object := range group.Objects {
		if at := object.LastRequest(); at != Never && (earliest == Never || at < earliest) {
			earliest = at
		}
	}
	o.EachPodIn(group, func(pod *Pod, object *Object) {
		requests := []time.Duration{earliest}
		if root := pod.Root(); root != nil && len(root.requests) > 0 {
			requests = root.requests
		} else if object != nil && !group.Selects() {
			return
		}
		if cause := latest(requests, pod.Created); !pod.old && !pod.startSampled && pod.Ready != Never && cause != Never {
			samples.Started = append(samples.Started, measure.Start{
				Requested: cause, Created: pod.Created, Bound: pod.Bound, Ready: pod.Ready, Late: pod.late,
			})
		}
		if cause := latest(requests, pod.Gone); !pod.goneSampled && pod.Gone != Never && cause > pod.Created && !pod.stranded {
			samples.Deleted = append(samples.Deleted, measure.Deletion{Requested: cause, Took: pod.Gone - cause, Late: pod.late})
		}
		pod.startSampled, pod.goneSampled = pod.Ready != Never, pod.Gone != Never
	})
	return samples
}
