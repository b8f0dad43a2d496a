package lifecycle

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/sim/fleet"
)

// samplesPerPool is enough nodes to have each of a pool's zones among them.
const samplesPerPool = 16

// sampleNodes builds the first nodes of every pool that a plan makes.
func sampleNodes(f fleet.Fleet, plan *scenario.Plan) (nodes []*corev1.Node) {
	sample := func(pool scenario.Pool) {
		for index := range min(pool.Count, samplesPerPool) {
			nodes = append(nodes, f.Node(pool, index, "", nil))
		}
	}
	for _, pool := range plan.Nodes {
		sample(pool)
	}
	scenario.Walk(plan.Steps, func(step scenario.Step) {
		if add, ok := step.Action.(*scenario.AddNodes); ok {
			sample(add.Pool)
		}
	})
	return nodes
}
