package scenario

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

func (c *Contents) addNode(object input.Object) {
	if object.GroupVersionKind() != corev1.SchemeGroupVersion.WithKind("Node") {
		return
	}
	if c.nodes == nil {
		c.nodes = map[string]map[string]string{}
	}
	labels := map[string]string{corev1.LabelHostname: object.GetName()}
	maps.Copy(labels, object.GetLabels())
	c.nodes[object.GetName()] = labels
}

// GivenNodes has the labels of the Nodes that earlier steps have made from manifests, by name.
func (d *Draft) GivenNodes() map[string]map[string]string {
	nodes := map[string]map[string]string{}
	for _, applied := range d.past.applied {
		maps.Copy(nodes, applied.nodes)
	}
	return nodes
}

// RunForEach has the scenario run once for each of the step's domains.
func (d *Draft) RunForEach(at input.Position) {
	switch {
	case d.past.depth > 0:
		d.Problem(at, "each runs the whole scenario again, so its step cannot be inside another")
	case d.past.each != "":
		d.Problem(at, "only one step can have each, and %q has it", d.past.each)
	}
	d.past.each, d.Step.Each = d.Step.Name, &plan.Each{}
}
