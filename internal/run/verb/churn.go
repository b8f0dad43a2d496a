package verb

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type churnKeys struct {
	scenario.Written
	Target   string            `json:"target" doc:"An earlier apply step. Default: everything."`
	Labels   map[string]string `json:"labels"`
	Duration scenario.Period   `json:"duration" jsonschema:"required"`
	scenario.PaceKeys
}

type churn struct {
	Target   string
	Labels   map[string]string
	Pace     plan.Pace
	Duration time.Duration
}

func readChurn(d *scenario.Draft, keys *churnKeys) engine.Action {
	if !keys.Has("rate") {
		d.Problem(keys.At(), "churn needs a rate, such as rate: 5/s")
	}
	checkVictims(d, keys.Target, keys.Labels, keys.Written)
	d.Lasts = time.Duration(keys.Duration)
	return &churn{keys.Target, keys.Labels, d.Pace(keys.PaceKeys, keys.Written), d.Lasts}
}

// Do implements engine.Action.
func (a *churn) Do(ctx context.Context, s *engine.Step) error {
	s.Append(timeline.Targeted{Target: a.Target}, timeline.FaultStarted{})
	n := max(1, int(a.Duration.Seconds()*(a.Pace.Rate+cmp.Or(a.Pace.RampTo, a.Pace.Rate))/2))
	victims := &churnVictims{step: s, labels: a.Labels, hit: sets.New[types.UID](), random: rand.New(rand.NewPCG(s.Random.Uint64(), 0))}
	err := disrupt(ctx, s, func(ctx context.Context) error {
		err := s.Paced(ctx, a.Pace, n, func(ctx context.Context, _ int) error {
			if pod := ask(s, victims.next); pod != nil {
				return s.Cluster.DeletePod(ctx, *pod, nil)
			}
			return nil
		})
		if err != nil || s.Spec.NoWait {
			return err
		}
		return s.Await(ctx, timeline.AwaitPodsDown{Pods: sets.List(victims.hit)})
	}, nil)
	if err == nil && victims.count < n {
		return outcome.Failf("churn found a Ready pod to delete only %d of %d times: the workloads do not keep up with the rate", victims.count, n)
	}
	return err
}

// churnVictims hands out Ready pods in random order, each once.
type churnVictims struct {
	step   *engine.Step
	labels map[string]string
	// random is apart from the step's, which the pacing draws from at the same time.
	random   *rand.Rand
	shuffled []judge.Pod
	hit      sets.Set[types.UID]
	count    int
}

func (c *churnVictims) next(v judge.View) *judge.Pod {
	available := func(pod judge.Pod) bool { return v.CanHit(pod.UID) }
	if !slices.ContainsFunc(c.shuffled, available) {
		c.shuffled = v.Victims(c.labels)
		c.random.Shuffle(len(c.shuffled), func(i, j int) { c.shuffled[i], c.shuffled[j] = c.shuffled[j], c.shuffled[i] })
		maps.DeleteFunc(c.hit, func(uid types.UID, _ sets.Empty) bool { return !v.IsPicked(uid) })
	}
	i := slices.IndexFunc(c.shuffled, available)
	if i < 0 {
		return nil
	}
	victim := c.shuffled[i]
	c.shuffled, c.count = c.shuffled[i+1:], c.count+1
	c.hit.Insert(victim.UID)
	c.step.Append(timeline.PodChurned{UID: victim.UID})
	return &victim
}
