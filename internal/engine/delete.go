package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/words"
)

const (
	// collectorDiscovery is a little over how often the garbage collector looks for new kinds.
	collectorDiscovery = 32 * time.Second
	// collectorPatience covers that, and an operator's own clean-up.
	collectorPatience = time.Minute
	// leakPatience is how long an operator has to remove what it made without an
	// owner, after the object that it made it for is gone.
	leakPatience = 5 * time.Second
)

func (s *step) delete(ctx context.Context, action *scenario.Delete) error {
	if err := s.aim(action.Target); err != nil {
		return err
	}
	if err := s.awaitCollector(ctx); err != nil {
		return err
	}
	return s.deleteGroup(ctx, action.Pace)
}

// awaitCollector keeps the garbage collector's delay in noticing a new CRD from
// being measured as the time that a delete takes.
func (s *step) awaitCollector(ctx context.Context) error {
	applied, hasDependants := time.Duration(s.lastCRD.Load()), false
	s.observer.Do(func() {
		hasDependants = slices.ContainsFunc(s.group.Objects, func(object *observe.Object) bool { return !isBuiltIn(object) && object.Pods.Exist > 0 })
	})
	left := applied + collectorDiscovery - s.observer.Now()
	if applied == 0 || left <= 0 || !hasDependants {
		return nil
	}
	s.env.Progress.Phase(fmt.Sprintf("waiting %s for the garbage collector to notice the new CRD", left.Round(time.Second)))
	err := kube.Sleep(ctx, left)
	s.began = s.observer.Now()
	return err
}

func (s *step) deleteGroup(ctx context.Context, pace scenario.Pace) error {
	objects := s.objects()
	s.out.Objects = len(objects)
	// Workloads go before the namespaces and CRDs that they need.
	slices.Reverse(objects)
	group := s.group
	var pods int
	s.observer.Do(func() { pods = group.Pods.Exist })
	err := s.paced(ctx, pace, len(objects), func(ctx context.Context, i int) error {
		return blame(ctx, "delete "+describe(objects[i]), s.deleteObject(ctx, objects[i]))
	})
	if err != nil || s.spec.NoWait {
		return err
	}
	err = s.await(ctx, condition{
		reached: func() bool { return group.Gone == len(group.Objects) && group.Pods.Exist == 0 },
		progress: func() (int, int, string) {
			if pods = max(pods, group.Pods.Exist); group.Pods.Exist > 0 {
				return pods - group.Pods.Exist, pods, "pods gone"
			}
			return group.Gone, len(group.Objects), "objects gone"
		},
		explain: s.explainDeletion,
	})
	if err != nil {
		return err
	}
	deleted := map[types.UID]bool{}
	s.observer.Do(func() {
		for _, object := range objects {
			object.Walk(func(below *observe.Object) { deleted[below.UID] = true })
		}
		s.snapshot()
		s.out.Pods = result.Pods{}
		s.observer.Forget(group)
		s.out.Checks = (&goal{step: s}).checks()
	})
	s.mu.Lock()
	delete(s.unawaited, group)
	for _, object := range objects {
		if object.Kind == "Namespace" {
			delete(s.namespaces, object.Name)
		}
	}
	s.mu.Unlock()
	return s.awaitLeftovers(ctx, deleted)
}

func (s *step) deleteObject(ctx context.Context, object *observe.Object) error {
	s.observer.Do(func() { object.Request(s.observer.Now()) })
	options := metav1.NewPreconditionDeleteOptions(string(object.UID))
	// Jobs and ReplicationControllers orphan their pods unless told otherwise.
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	return deleteOnce(ctx, func() error {
		return s.env.Client.For(object.Resource, object.Namespace).Delete(ctx, object.Name, *options)
	})
}

func (s *step) explainDeletion(context.Context) (d diagnosis) {
	s.observer.Do(func() {
		for _, object := range s.group.Objects {
			if !object.Gone {
				s.explainLeftover(&d, object.Kind, object.Name, object.Finalizers)
			}
		}
		s.observer.EachPodIn(s.group, func(pod *observe.Pod, object *observe.Object) {
			switch {
			case pod.Gone != observe.Never || object != nil && !object.Gone && !pod.Deleting:
			case !pod.Deleting:
				d.add(1, "pods orphaned", "their owner is gone and nothing deletes them", pod.Name, collectorPatience)
			case pod.Ended():
				s.explainLeftover(&d, "Pod", pod.Name, pod.Finalizers)
			default:
				s.explainPod(&d, pod)
			}
		})
	})
	return d
}

func (s *step) explainLeftover(d *diagnosis, kind, name string, finalizers []string) {
	if len(finalizers) == 0 {
		d.add(1, kind+" terminating", "", name, mayClear)
		return
	}
	d.add(1, kind+" stuck terminating", "held by finalizer "+strings.Join(finalizers, ", "), name, s.finalizerPatience(finalizers))
}

// finalizerPatience is short only if nothing runs that could remove the finalizers.
func (r *Runner) finalizerPatience(finalizers []string) time.Duration {
	kubernetesOwn := func(name string) bool {
		domain, _, qualified := strings.Cut(name, "/")
		return !qualified || strings.HasSuffix(domain, "kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")
	}
	if slices.ContainsFunc(finalizers, kubernetesOwn) {
		return collectorPatience
	}
	return min(collectorPatience, r.unlessControllers(0))
}

// awaitLeftovers waits for dependants of every other kind, and fails for those
// that stay. Nothing can watch all kinds cheaply, so this lists them; the list
// that finds nothing is not counted into the step's time.
func (s *step) awaitLeftovers(ctx context.Context, deleted map[types.UID]bool) error {
	since, fewest := s.observer.Now(), 1<<62
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		s.ended = s.observer.Now()
		objects, err := s.takeInventory(ctx)
		if err != nil {
			return err
		}
		var d diagnosis
		left := s.findLeftovers(&d, objects, deleted)
		if left == 0 {
			return nil
		}
		if left < fewest {
			since, fewest = s.observer.Now(), left
		}
		cause := kube.Sleep(ctx, pause)
		if _, timedOut := errors.AsType[*outcome.Deadline](cause); cause != nil && !timedOut {
			return cause
		}
		if cause != nil || s.observer.Now()-since > min(d.patience, defaultPatience) {
			return &outcome.Failure{Reason: words.Plural(left, "object") + " left behind by the delete", Causes: d.summary()}
		}
	}
}

func (s *step) findLeftovers(d *diagnosis, objects inventory, deleted map[types.UID]bool) (left int) {
	// Another custom object may be what an ownerless one was made for.
	judgeOwnerless := s.baseline != nil && s.parallel.Load() <= 1
	s.observer.Do(func() {
		judgeOwnerless = judgeOwnerless && !slices.ContainsFunc(s.observer.All.Objects, func(object *observe.Object) bool {
			return !object.Passive && !object.Gone && !isBuiltIn(object)
		})
	})
	for uid, object := range objects {
		_, old := s.baseline[uid]
		switch {
		case objects.descendsFrom(uid, deleted) && object.deleting:
			s.explainLeftover(d, object.kind, object.name, object.finalizers)
		case objects.descendsFrom(uid, deleted):
			d.add(1, object.kind+" orphaned", "its owner is gone", object.name, collectorPatience)
		case judgeOwnerless && !old && len(object.owners) == 0 && !object.expected:
			d.add(1, object.kind+" leaked", "made during the run, with no owner, and never removed", object.name, leakPatience)
		default:
			continue
		}
		left++
	}
	return left
}
