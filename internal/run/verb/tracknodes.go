package verb

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// trackNodes makes the nodes that the step creates or changes its objects, which a condition can be asked of.
func trackNodes(ctx context.Context, s *engine.Step) (kube.Resource, error) {
	resource, err := s.Cluster.WatchKind(ctx, nodeKind)
	s.Append(timeline.TrackingNodes{}, timeline.ClockStarted{})
	return resource, cluster.Blame(ctx, "step "+s.Name, err)
}

func trackNode(s *engine.Step, resource kube.Resource, answer *unstructured.Unstructured, requested time.Duration) {
	s.AppendObject(resource, answer, func(node timeline.Object) timeline.Event {
		return timeline.NodeWritten{Requested: requested, Object: node}
	})
}
