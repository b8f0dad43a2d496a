package verb

import (
	"context"
	"strings"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

type matchKeys struct {
	scenario.Written
	Source *sourceKeys  `json:"source" jsonschema:"required" doc:"Totals to report the run's own against."`
	Short  []*shortKeys `json:"short" doc:"The workloads that are to lack pods. All others must be whole."`
}

type sourceKeys struct {
	scenario.Written
	PodsRunning int                 `json:"podsRunning" jsonschema:"required,minimum=0"`
	PodsPending int                 `json:"podsPending" jsonschema:"minimum=0"`
	Requests    scenario.Quantities `json:"requests" doc:"Of the pods that have a node."`
}

type shortKeys struct {
	scenario.Written
	Workload    string `json:"workload" jsonschema:"required" doc:"Kind/namespace/name, or Kind/name in the run's own namespace."`
	PodsRunning int    `json:"podsRunning" jsonschema:"required,minimum=0"`
	PodsPending int    `json:"podsPending" jsonschema:"minimum=0"`
}

// match holds the run's workloads against the cluster that they were copied from.
type match struct{ judge.Original }

func readMatch(d *scenario.Draft, keys *matchKeys) engine.Action {
	d.Target("", keys.Written)
	a := &match{judge.Original{Short: map[string]judge.PodCounts{}}}
	if source := keys.Source; source != nil {
		a.PodCounts, a.Requests = judge.PodCounts{Running: source.PodsRunning, Pending: source.PodsPending}, source.Requests.List()
	}
	for _, short := range keys.Short {
		if _, repeated := a.Short[short.Workload]; repeated {
			d.Problem(short.At("workload"), "%.70q is listed twice", short.Workload)
		}
		if slashes := strings.Count(short.Workload, "/"); short.Workload != "" && slashes != 1 && slashes != 2 {
			d.Problem(short.At("workload"), "workload %.70q must be Kind/namespace/name, such as Deployment/shop/web", short.Workload)
		}
		a.Short[short.Workload] = judge.PodCounts{Running: short.PodsRunning, Pending: short.PodsPending}
	}
	return a
}

// Do implements engine.Action.
func (a *match) Do(ctx context.Context, s *engine.Step) (err error) {
	var likeness *judge.Likeness
	s.View(func(w *world.World) { likeness, err = judge.NewLikeness(w, a.Original, s.Cluster.Namespace, s.Began()) })
	if err != nil {
		return outcome.BadInput("step %s: %w", s.Result.Name, err)
	}
	defer s.View(func(*world.World) { likeness.Close() })
	s.Result.Objects = len(s.Objects())
	err = s.Await(ctx, func(*world.World) judge.Wait { return likeness })
	if err == nil {
		err = s.Settle(ctx, likeness.Aim)
	}
	s.View(func(*world.World) {
		s.Result.Checks, s.Result.Likeness = append(s.Result.Checks, likeness.Check()), likeness.Totals()
	})
	if differences := result.Differences(s.Result.Likeness); differences != "" {
		s.Cluster.Warn("the copy differs from its source in %s", differences)
	}
	return err
}
