package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type killPods struct{ podChoice }

func readKillPods(d *scenario.Draft, keys *podFaultKeys) engine.Action {
	return &killPods{readPodChoice(d, keys)}
}

// Do implements engine.Action.
func (a *killPods) Do(ctx context.Context, s *engine.Step) error {
	return a.disrupt(ctx, s, func(ctx context.Context, pods []judge.Pod) error {
		s.Append(timeline.HitAtOnce{Pods: uidsOf(pods)})
		return cluster.Each(ctx, len(pods), func(ctx context.Context, i int) error { return s.Cluster.DeletePod(ctx, pods[i], nil) })
	})
}
