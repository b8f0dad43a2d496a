package verb

import (
	"context"
	"strings"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type matchKeys struct {
	scenario.Written
	Source *sourceKeys   `json:"source" doc:"Totals that the run's own must equal."`
	Short  []*shortKeys  `json:"short" doc:"The workloads that are to lack pods. All others must be whole."`
	Unlike []*unlikeKeys `json:"unlike" doc:"Known differences. A later step that one bears on is not shown."`
}

type unlikeKeys struct {
	scenario.Written
	Why        string   `json:"why" jsonschema:"required"`
	Workloads  []string `json:"workloads" doc:"Those that it is about, each as Kind/namespace/name. Default: all."`
	Doubts     string   `json:"doubts" jsonschema:"enum=pass,enum=failure" doc:"The verdict that it may have caused. Default: either."`
	FaultsOnly bool     `json:"faultsOnly" doc:"It bears only on the workloads that a fault hits."`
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
	a := &match{plan.Source{Short: map[string]plan.PodCounts{}, NoTotals: keys.Source == nil}}
	if source := keys.Source; source != nil {
		a.PodCounts, a.Requests = plan.PodCounts{Running: source.PodsRunning, Pending: source.PodsPending}, source.Requests.List()
	}
	for _, short := range keys.Short {
		if _, repeated := a.Short[short.Workload]; repeated {
			d.Problem(short.At("workload"), "%.70q is listed twice", short.Workload)
		}
		checkWorkloadName(d, short.Workload, short.At("workload"))
		a.Short[short.Workload] = plan.PodCounts{Running: short.PodsRunning, Pending: short.PodsPending}
	}
	for _, unlike := range keys.Unlike {
		for _, name := range unlike.Workloads {
			checkWorkloadName(d, name, unlike.At("workloads"))
		}
		a.Unlike = append(a.Unlike, plan.Unlike{
			Why: unlike.Why, Workloads: unlike.Workloads, Kinder: unlike.Doubts != "failure", Harsher: unlike.Doubts != "pass", FaultsOnly: unlike.FaultsOnly,
		})
	}
	return a
}

func checkWorkloadName(d *scenario.Draft, name string, at input.Position) {
	if slashes := strings.Count(name, "/"); name != "" && slashes != 1 && slashes != 2 {
		d.Problem(at, "workload %.70q must be Kind/namespace/name, such as Deployment/shop/web", name)
	}
}

// Do implements engine.Action.
func (a *match) Do(ctx context.Context, s *engine.Step) error {
	countObjects(s)
	return s.Await(ctx, timeline.AwaitMatch{Source: a.Source})
}
