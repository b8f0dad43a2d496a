package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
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
func (c podChoice) disrupt(ctx context.Context, s *engine.Step, inject func(context.Context, []judge.Pod) error) (err error) {
	s.Append(timeline.Targeted{Target: c.Target})
	var pods []judge.Pod
	s.Ask(func(v judge.View) {
		if pods, err = pick(s, v.Victims(c.Labels), c.Amount, "Ready pod"); err != nil {
			return
		}
		var started timeline.FaultStarted
		for _, pod := range pods {
			started.Victims = append(started.Victims, pod.Name)
		}
		s.Append(started, timeline.PodsHit{Pods: uidsOf(pods)})
	})
	if err != nil {
		return err
	}
	return disrupt(ctx, s, func(ctx context.Context) error { return inject(ctx, pods) }, func(ctx context.Context) error {
		return s.Await(ctx, timeline.AwaitPodsDown{Pods: uidsOf(pods)})
	})
}
