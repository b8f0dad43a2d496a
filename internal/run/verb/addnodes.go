package verb

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// AddNodes creates another pool.
type AddNodes struct{ Pool plan.Pool }

func readAddNodes(d *scenario.Draft, keys *scenario.PoolKeys) engine.Action {
	return &AddNodes{d.Pool(keys)}
}

// Do implements engine.Action.
func (a *AddNodes) Do(ctx context.Context, s *engine.Step) error {
	resource, err := trackNodes(ctx, s)
	if err != nil {
		return err
	}
	track := func(node *corev1.Node, requested time.Duration) error {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(node)
		if err == nil {
			answer := &unstructured.Unstructured{Object: content}
			answer.SetGroupVersionKind(nodeKind)
			trackNode(s, resource, answer, requested)
		}
		return err
	}
	if _, err := addNodes(ctx, s, track, a.Pool); err != nil {
		return err
	}
	return s.Await(ctx, timeline.AwaitGoal{Requested: true})
}

// Preflight implements engine.Preflighter.
func (a *AddNodes) Preflight(ctx context.Context, c *cluster.Cluster, _ *scenario.Plan) error {
	return c.CheckDevices(ctx, a.Pool)
}

// addNodes creates pools, and returns once KWOK holds a lease for each node and pods can be bound to it.
func addNodes(ctx context.Context, s *engine.Step, track cluster.Tracker, pools ...plan.Pool) (made int, err error) {
	nodes, err := s.Cluster.CreateNodes(ctx, pools, func(done, total int) { s.Report(judge.Progress{Done: done, Total: total, Noun: "nodes created"}) }, track)
	s.Append(timeline.ActsOn{Objects: len(nodes)})
	if err != nil {
		return 0, err
	}
	if len(nodes) > 0 && len(plan.Drivers(pools)) > 0 {
		s.Append(timeline.DevicesPublished{})
	}
	return len(nodes), awaitNewNodes(ctx, s, nodes)
}

func awaitNewNodes(ctx context.Context, s *engine.Step, nodes []string) error {
	if len(nodes) == 0 {
		return nil
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	if err := s.Cluster.WatchLeases(watching); err != nil {
		return err
	}
	return s.Await(ctx, timeline.AwaitNodes{Nodes: nodes, Change: timeline.NodesAdded})
}

// Nodes is the set-up step that creates a scenario's own pools.
func Nodes(pools []plan.Pool) plan.Step {
	return plan.Step{Name: "nodes", Action: firstNodes(pools)}
}

type firstNodes []plan.Pool

// Do implements engine.Action.
func (pools firstNodes) Do(ctx context.Context, s *engine.Step) error {
	began := s.Now()
	made, err := addNodes(ctx, s, nil, pools...)
	if err == nil && made > 0 {
		s.Progress.Phase(fmt.Sprintf("%s Ready (%s)", text.Plural(made, "node"), metric.Seconds.Format((s.Now() - began).Seconds())))
	}
	return err
}

// Preflight implements engine.Preflighter.
func (pools firstNodes) Preflight(ctx context.Context, c *cluster.Cluster, _ *scenario.Plan) error {
	return c.CheckDevices(ctx, pools...)
}
