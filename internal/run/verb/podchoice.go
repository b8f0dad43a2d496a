package verb

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type podFaultKeys struct {
	scenario.Written
	Target string            `json:"target" doc:"An earlier apply step. Default: everything."`
	Labels map[string]string `json:"labels"`
	amountKeys
}

// podChoice says which of the run's Ready pods a fault hits.
type podChoice struct {
	// Target is empty for everything the run has applied.
	Target string
	Labels map[string]string
	Amount amount
}

func readPodChoice(d *scenario.Draft, keys *podFaultKeys) podChoice {
	checkVictims(d, keys.Target, keys.Labels, keys.Written)
	return podChoice{keys.Target, keys.Labels, readAmount(d, keys.amountKeys, keys.Written)}
}

func checkVictims(d *scenario.Draft, target string, matching map[string]string, w scenario.Written) {
	d.CheckLabels(w, "labels", matching)
	d.Target(target, w)
	if d.Subject.Podless && !d.Follows() {
		d.Problem(w.At("target"), "%s has no pods to act on: apply a workload first", d.Step.Verb)
	}
}

// disrupt picks the victims, has inject hit them, and measures the effect.
func (c podChoice) disrupt(ctx context.Context, s *engine.Step, inject func(context.Context, []*world.Pod) error) error {
	if err := s.Aim(c.Target); err != nil {
		return err
	}
	var candidates []*world.Pod
	s.View(func(w *world.World) { candidates = readyPods(w, s.Group, c.Labels) })
	pods, err := pick(s, candidates, c.Amount, "Ready pod")
	if err != nil {
		return err
	}
	d := &engine.Disruption{
		Inject: func(ctx context.Context) error {
			s.View(func(w *world.World) { s.Hit(w, pods) })
			return inject(ctx, pods)
		},
		Detect:  func(ctx context.Context) error { return awaitPodsDown(ctx, s, pods, time.Minute) },
		PodsHit: func() int { return len(pods) },
	}
	for _, pod := range pods {
		d.Victims = append(d.Victims, pod.Name)
	}
	return s.Disrupt(ctx, d)
}

// readyPods lists a group's Ready pods on fake nodes, in an order that depends
// on generated names as little as it can.
func readyPods(w *world.World, group *world.Group, matching map[string]string) (pods []*world.Pod) {
	selector, owners := labels.SelectorFromSet(matching), map[*world.Pod]string{}
	group.EachPod(func(pod *world.Pod, workload *world.Object) {
		if pod.IsReady && !workload.Dismissed && w.Nodes[pod.Node] != nil && selector.Matches(labels.Set(pod.Labels)) {
			pods, owners[pod] = append(pods, pod), workload.Name
		}
	})
	slices.SortFunc(pods, func(a, b *world.Pod) int {
		return cmp.Or(cmp.Compare(owners[a], owners[b]), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

func awaitPodsDown(ctx context.Context, s *engine.Step, pods []*world.Pod, patience time.Duration) error {
	return s.Await(ctx, func(w *world.World) judge.Wait { return judge.PodsDown(w, pods, s.Began(), patience) })
}
