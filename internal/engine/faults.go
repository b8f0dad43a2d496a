package engine

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/words"
)

// disruption is a fault and the sign that the cluster has noticed it.
type disruption struct {
	victims []string
	// pods are those that it hits; their replacements are timed from the fault.
	pods   []*observe.Pod
	inject func(context.Context) error
	// detect, if set, waits until the cluster shows all of the fault.
	detect func(context.Context) error
}

// disrupt injects a fault and measures its effect until the workloads recover.
func (s *step) disrupt(ctx context.Context, d disruption) error {
	fault := &result.Fault{Victims: len(d.victims), Examples: d.victims[:min(examples, len(d.victims))]}
	s.out.Fault, s.out.Objects = fault, len(d.victims)
	g := &goal{before: map[*observe.Object]int{}, countsOnly: hasCounts(s.spec.Expect) && s.spec.Expect.State == ""}
	var start observe.Counts
	s.observer.Do(func() {
		s.began, start = s.observer.Now(), s.group.Pods
		for _, object := range s.group.Objects {
			g.before[object] = object.Pods.Ready + object.Pods.Completed
		}
		for _, pod := range d.pods {
			if root := pod.Root(); root != nil {
				root.Request(s.began)
			}
		}
	})
	lowest := start.Ready
	// A pod that completes meanwhile has not become unavailable.
	stop := s.observer.Probe(func() { lowest = min(lowest, s.group.Pods.Ready+s.group.Pods.Completed-start.Completed) })
	defer func() {
		if stop(); start.Ready > 0 && !s.spec.NoWait {
			fault.Availability = new(100 * float64(lowest) / float64(start.Ready))
		}
	}()
	since := func() *float64 { return new(measure.Seconds(s.observer.Now() - s.began)) }

	if err := d.inject(ctx); err != nil || s.spec.NoWait {
		return err
	}
	if d.detect != nil {
		if err := d.detect(ctx); err != nil {
			return err
		}
		fault.Detection = since()
	}
	if err := s.settle(ctx, g); err != nil {
		return err
	}
	// Expected counts may describe an outage, which is no recovery.
	whole := false
	s.observer.Do(func() {
		g.countsOnly = false
		whole = !positive(g.expect().PodsPending) && g.allReady()
	})
	if whole {
		fault.Recovery = since()
	}
	return nil
}

// pick draws an amount of the candidates, which are in a stable order.
func pick[T any](s *step, candidates []T, amount scenario.Amount, noun string) ([]T, error) {
	n := cmp.Or(amount.Count, int(math.Ceil(float64(len(candidates))*amount.Percent/100-1e-9)), len(candidates))
	if len(candidates) == 0 || n > len(candidates) {
		return nil, outcome.Failf("%s needs %s, and %s of the run's match", s.spec.Verb, words.Plural(max(n, 1), noun), words.Number(len(candidates)))
	}
	candidates = slices.Clone(candidates)
	s.random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	return candidates[:n], nil
}

// awaitPodsDown waits until each pod has been seen to stop being Ready.
func (s *step) awaitPodsDown(ctx context.Context, pods []*observe.Pod, patience time.Duration) error {
	return awaitEach(ctx, s, pods, "pods seen to go down", patience, func(pod *observe.Pod) (string, string) {
		switch {
		case !pod.IsReady || pod.Down >= s.began:
			return pod.Name, ""
		case s.observer.Nodes[pod.Node] == nil:
			return pod.Name, "still Ready on a deleted node, whose pods Kubernetes removes after 40 to 60 s"
		}
		return pod.Name, "still Ready"
	})
}
