package verb

import (
	"context"
	"fmt"
	"hash/fnv"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

type applyKeys struct {
	scenario.Written
	scenario.CopiesKeys
	scenario.PaceKeys
	PodSelector map[string]string `json:"podSelector" doc:"Picks the step's pods in place of owner references."`
}

// Apply creates copies of some objects.
type Apply struct {
	scenario.Copies
	Pace scenario.Pace
	// PodSelector, if set, picks the step's pods in place of owner references.
	PodSelector map[string]string
}

func readApply(d *scenario.Draft, keys *applyKeys) engine.Action {
	copies := d.Copies(keys.CopiesKeys, keys.Written)
	apply := &Apply{copies, d.Arrivals(copies, keys.PaceKeys, keys.Written), keys.PodSelector}
	d.CheckLabels(keys.Written, "podSelector", keys.PodSelector)
	if len(keys.PodSelector) > 0 {
		d.Subject.Podless, d.Subject.Endless, d.Subject.PodSelector = false, false, keys.PodSelector
	} else if keys.Has("podSelector") {
		d.Problem(keys.At("podSelector"), "podSelector needs at least one label")
	}
	return apply
}

// Do implements engine.Action.
func (a *Apply) Do(ctx context.Context, s *engine.Step) error {
	c := s.Cluster
	first, err := a.copyAt(s.Result.Name, 0)
	if err != nil {
		return err
	}
	if !c.Real {
		for _, text := range undertest.DanglingWebhooks(first) {
			c.Warn("%s", text)
		}
	}
	track := s.Create(a.selects(c))
	if err := c.Prepare(ctx, first, min(a.Namespaces, a.Count)); err != nil {
		return err
	}
	var needed needs
	s.StartClock()
	err = s.Paced(ctx, a.Pace, a.Count, func(ctx context.Context, index int) (err error) {
		objects := first
		if index > 0 {
			objects, err = a.copyAt(s.Result.Name, index)
		}
		if err != nil {
			return err
		}
		err = c.Apply(ctx, engine.Batch{
			Objects: objects, Namespace: c.NamespaceName(index % a.Namespaces), Paced: a.Pace.Scheduled(), Step: s.Spec.Name, Track: track,
		})
		needed.add(objects)
		return err
	})
	s.Result.Objects = len(s.Objects())
	if err != nil {
		return err
	}
	if err := s.AwaitAdoptedNodes(ctx); err != nil {
		return err
	}
	if err := settleRequests(ctx, s); err != nil {
		return err
	}
	// By now an operator has had time to make them.
	needed.warnOfMissing(ctx, c)
	return nil
}

// selects keeps a podSelector off the pods of a cluster's other users.
func (a *Apply) selects(c *engine.Cluster) func(*world.World, *world.Pod) bool {
	if len(a.PodSelector) == 0 {
		return nil
	}
	selector := labels.SelectorFromSet(a.PodSelector)
	return func(w *world.World, pod *world.Pod) bool {
		node := w.Nodes[pod.Node]
		return selector.Matches(labels.Set(pod.Labels)) && (!c.Confined || c.UsesNamespace(pod.Namespace) || node != nil && node.Mine)
	}
}

// copyAt expands one copy. Objects that ask for a generated name get one that
// depends only on their place, so that a repeated request cannot make a duplicate.
func (a *Apply) copyAt(stepName string, index int) ([]input.Object, error) {
	objects, err := a.Objects(index)
	if err != nil {
		return nil, &outcome.InputError{Err: err}
	}
	for i, object := range objects {
		if object.GetName() == "" {
			hash := fnv.New64a()
			_, _ = fmt.Fprint(hash, stepName, "/", index, "/", i)
			prefix := object.GetGenerateName()
			object.SetName(prefix[:min(len(prefix), 42)] + strconv.FormatUint(hash.Sum64()>>13, 36))
		}
	}
	return objects, nil
}

// settleRequests waits for what the step has asked of its objects.
func settleRequests(ctx context.Context, s *engine.Step) error {
	if err := s.Settle(ctx, judge.Aim{Requested: true}); err != nil || s.Spec.NoWait {
		return err
	}
	warnOfRefusedPods(s)
	// A DaemonSet that fits no node is Running.
	var idle []string
	s.View(func(*world.World) {
		for _, object := range s.Group.Workloads() {
			if object.Kind == "DaemonSet" && object.Pods.Exist == 0 {
				idle = append(idle, object.Name)
			}
		}
	})
	if len(idle) > 0 {
		s.Cluster.Warn("no fake node matches DaemonSet %s, so it has no pods", text.Few(idle))
	}
	return nil
}
