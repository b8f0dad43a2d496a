package verb

import (
	"context"
	"strings"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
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
type match struct{ plan.Source }

func readMatch(d *scenario.Draft, keys *matchKeys) engine.Action {
	d.Target("", keys.Written)
	a := &match{plan.Source{Short: map[string]plan.PodCounts{}}}
	if source := keys.Source; source != nil {
		a.PodCounts, a.Requests = plan.PodCounts{Running: source.PodsRunning, Pending: source.PodsPending}, source.Requests.List()
	}
	for _, short := range keys.Short {
		if _, repeated := a.Short[short.Workload]; repeated {
			d.Problem(short.At("workload"), "%.70q is listed twice", short.Workload)
		}
		if slashes := strings.Count(short.Workload, "/"); short.Workload != "" && slashes != 1 && slashes != 2 {
			d.Problem(short.At("workload"), "workload %.70q must be Kind/namespace/name, such as Deployment/shop/web", short.Workload)
		}
		a.Short[short.Workload] = plan.PodCounts{Running: short.PodsRunning, Pending: short.PodsPending}
	}
	return a
}

// Do implements engine.Action.
func (a *match) Do(ctx context.Context, s *engine.Step) error {
	countObjects(s)
	return s.Await(ctx, timeline.AwaitMatch{Source: a.Source})
}
