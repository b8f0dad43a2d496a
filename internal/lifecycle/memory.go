package lifecycle

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/headroom"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// What the embedded cluster's processes need together, fitted to the figures in
// docs/performance.md.
const (
	baseBytes    = 750 << 20
	bytesPerNode = 100 << 10
	// The API server keeps about 100,000 recent changes for watchers, and a new pod makes three.
	podsWithHistory = 33_000
	bytesOfHistory  = 90 << 10
)

var bytesPerPod = map[string]uint64{controlplane.Turbo: 45 << 10, controlplane.Fast: 80 << 10, controlplane.Stock: 120 << 10}

func estimateMemory(nodes, pods int, profile string) uint64 {
	return baseBytes + uint64(nodes)*bytesPerNode + uint64(pods)*bytesPerPod[profile] + uint64(min(pods, podsWithHistory))*bytesOfHistory
}

func (t Target) warnOfMemory(planned *scenario.Plan, profile string) {
	nodes, pods := planNodes(planned), planPods(planned)
	need, have := estimateMemory(nodes, pods, profile), headroom.Available()
	if have > 0 && need > have {
		t.Progress.Warn(fmt.Sprintf("%s and %s need about %.1f GiB of memory, and this machine has %.1f GiB available",
			text.Plural(nodes, "node"), text.Plural(pods, "pod"), float64(need)/(1<<30), float64(have)/(1<<30)))
	}
}

// planNodes counts the nodes that a plan makes.
func planNodes(planned *scenario.Plan) (nodes int) {
	for _, pool := range planned.Nodes {
		nodes += pool.Count
	}
	plan.Walk(planned.Steps, func(step plan.Step) {
		if add, ok := step.Action.(*verb.AddNodes); ok {
			nodes += add.Pool.Count
		}
	})
	return nodes
}

// planPods estimates the most pods that a plan has at once.
func planPods(planned *scenario.Plan) (peak int) {
	pods, copies := map[string]int{}, map[string]int{}
	plan.Walk(planned.Steps, func(step plan.Step) {
		switch action := step.Action.(type) {
		case *verb.Apply:
			objects, _ := action.Objects(0) // the step itself reports an error
			for _, object := range objects {
				pods[step.Name] += action.Count * podsOf(object)
			}
			copies[step.Name] = action.Count
		case *verb.Scale:
			pods[action.Target] = copies[action.Target] * action.Replicas
		case *verb.Delete:
			delete(pods, action.Target)
		}
		total := 0
		for _, n := range pods {
			total += n
		}
		peak = max(peak, total)
		if ready := step.Expect.PodsReady; ready != nil {
			peak = max(peak, *ready)
		}
	})
	return peak
}

func podsOf(object input.Object) (templates int) {
	manifest.PodTemplates(object.Object, func(_, _ map[string]any) { templates++ })
	for _, field := range []string{"replicas", "completions", "parallelism"} {
		if n, ok, _ := unstructured.NestedInt64(object.Object, "spec", field); ok {
			return templates * int(n)
		}
	}
	return templates
}
