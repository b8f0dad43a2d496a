package verb

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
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
	Pace     scenario.Pace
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
	if err := s.Aim(a.Target); err != nil {
		return err
	}
	n := max(1, int(a.Duration.Seconds()*(a.Pace.Rate+cmp.Or(a.Pace.RampTo, a.Pace.Rate))/2))
	victims := &dealer{step: s, labels: a.Labels, hit: map[*world.Pod]bool{}, random: rand.New(rand.NewPCG(s.Random.Uint64(), 0))}
	err := s.Disrupt(ctx, &engine.Disruption{
		PodsHit: func() int { return victims.count },
		Inject: func(ctx context.Context) error {
			err := s.Paced(ctx, a.Pace, n, func(ctx context.Context, _ int) error {
				var pod *world.Pod
				s.View(func(w *world.World) { pod = victims.next(w) })
				if pod == nil {
					return nil
				}
				return s.Cluster.DeletePod(ctx, pod, nil)
			})
			if err != nil || s.Spec.NoWait {
				return err
			}
			return awaitPodsDown(ctx, s, slices.Collect(maps.Keys(victims.hit)), time.Minute)
		},
	})
	s.Result.Objects, s.Result.Fault.Victims = victims.count, victims.count
	if err == nil && victims.count < n {
		return outcome.Failf("churn found a Ready pod to delete only %d of %d times: the workloads do not keep up with the rate", victims.count, n)
	}
	return err
}

// dealer deals out Ready pods in random order, each once.
type dealer struct {
	step   *engine.Step
	labels map[string]string
	// random is apart from the step's, which the pacing draws from at the same time.
	random *rand.Rand
	deck   []*world.Pod
	hit    map[*world.Pod]bool
	count  int
}

func (d *dealer) next(w *world.World) *world.Pod {
	available := func(pod *world.Pod) bool { return pod.IsReady && !d.hit[pod] }
	if !slices.ContainsFunc(d.deck, available) {
		d.deck = readyPods(w, d.step.Group, d.labels)
		d.random.Shuffle(len(d.deck), func(i, j int) { d.deck[i], d.deck[j] = d.deck[j], d.deck[i] })
		// Of the pods that have been replaced so far, only the samples are kept.
		maps.DeleteFunc(d.hit, func(pod *world.Pod, _ bool) bool { return !pod.IsReady })
		d.step.TakeSamples(w)
		w.Shed()
	}
	i := slices.IndexFunc(d.deck, available)
	if i < 0 {
		return nil
	}
	victim := d.deck[i]
	d.deck, d.hit[victim] = d.deck[i+1:], true
	d.count++
	w.Remove(victim, d.step.Request())
	return victim
}
