package usage

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func decoded[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func TestMeasure(t *testing.T) {
	const one, ready = "containers: [{name: c}]", "phase: Running, conditions: [{type: Ready, status: 'True'}]"
	// A pod belongs to the object that its name begins with.
	pod := func(name, metadata, spec, status string) string {
		return fmt.Sprintf("{metadata: {name: %s, namespace: ns, %s}, spec: {nodeName: node, %s}, status: {%s}},", name, metadata, spec, status)
	}
	uses := func(cpu string) string { return "annotations: {scalesim/cpu-usage: '" + cpu + "'}" }
	for name, c := range map[string]struct{ pods, loads, want string }{
		"nothing said is no metric": {pod("a1", "", one, ready), "", "a1/c: node:0"},
		"own usage":                 {pod("a1", uses("250m"), one, ready) + pod("a2", uses("1"), one, "phase: Pending"), "", "a1/c:250m node:250m"},
		"usage that is no amount":   {pod("a1", uses("lots"), one, ready) + pod("a2", uses("-1"), one, ready) + pod("a3", uses("1E"), one, ready), "", "a1/c: a2/c: a3/c: node:0"},
		"only Ready pods share a load, to the last unit": {
			pod("a1", uses("9"), one, ready) + pod("a2", "", one, ready) + pod("a3", "", one, ready) + pod("a4", "", one, "phase: Running") +
				pod("a5", "deletionTimestamp: '2026-01-01T00:00:00Z'", one, ready) + pod("b1", "", one, ready),
			"{resource: cpu, total: 1, objects: [a]}", "a1/c:333m a2/c:333m a3/c:334m a4/c:0 a5/c:0 b1/c: node:1",
		},
		"KWOK's annotation is for each regular container, and gives way": {
			pod("a1", "annotations: {kwok.x-k8s.io/usage-cpu: 750m}", "initContainers: [{name: side, restartPolicy: Always}], containers: [{name: c}, {name: d}]", ready) +
				pod("a2", "annotations: {kwok.x-k8s.io/usage-cpu: 750m, scalesim/cpu-usage: 500m}", one, ready),
			"", "a1/side:0 a1/c:750m a1/d:750m a2/c:500m node:2",
		},
		"the latest load wins": {
			pod("a1", "", one, ready) + pod("b1", "", one, ready),
			"{resource: cpu, total: 4, objects: [a, b]}, {resource: cpu, total: 1, objects: [b]}, {resource: memory, total: 1, objects: [a]}", "a1/c:4 b1/c:1 node:5",
		},
		"a selector stays in its namespaces": {
			pod("a1", "labels: {k: v}", one, ready) + pod("a2", "", one, ready),
			"{resource: cpu, total: 2, objects: [a], selector: {k: v}}, {resource: cpu, total: 7, objects: [a], selector: {k: v}, namespaces: [other]}", "a1/c:2 a2/c: node:2",
		},
		"containers and sidecars by their requests": {
			pod("a1", uses("2"), "initContainers: [{name: init}, {name: side, restartPolicy: Always, resources: {requests: {cpu: 100m}}}], "+
				"containers: [{name: c, resources: {requests: {cpu: 300m}}}]", ready), "", "a1/side:500m a1/c:1500m node:2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			sample := Measure(decoded[[]*corev1.Pod](t, "["+c.pods+"]"), decoded[Loads](t, "["+c.loads+"]"), func(pod *corev1.Pod) []types.UID {
				return []types.UID{types.UID(pod.Name[:1])}
			})
			var got strings.Builder
			for _, pod := range sample.Pods {
				for _, container := range pod.Containers {
					fmt.Fprintf(&got, "%s/%s:", pod.Name, container.Name)
					if cpu, known := container.Usage[corev1.ResourceCPU]; known {
						got.WriteString(cpu.String())
					}
					got.WriteString(" ")
				}
			}
			node := sample.Nodes["node"]
			if got := got.String() + "node:" + node.Cpu().String(); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestSplitLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		total := rapid.Int64Range(0, 64<<40).Draw(t, "total")
		left := total
		for _, part := range split(total, rapid.SliceOfN(rapid.Int64Range(0, 1<<50), 1, 50).Draw(t, "weights")) {
			if part < 0 {
				t.Fatalf("a part is %d", part)
			}
			left -= part
		}
		if left != 0 {
			t.Errorf("%d are left", left)
		}
	})
}

func TestLoadsKeepOnlyWhatStillApplies(t *testing.T) {
	loads := decoded[Loads](t, "[{resource: cpu, total: 1, objects: [a, gone]}, {resource: memory, total: 2, objects: [a]}, {resource: cpu, total: 3, objects: [a, b]}]")
	loads = loads.With(Load{Resource: corev1.ResourceCPU, Total: resource.MustParse("4"), Objects: []types.UID{"a"}}, func(uid types.UID) bool { return uid != "gone" })
	const want = `[{"resource":"memory","total":"2","objects":["a"]},{"resource":"cpu","total":"3","objects":["b"]},{"resource":"cpu","total":"4","objects":["a"]}]`
	if got := Read(&corev1.ConfigMap{Data: loads.Data()}).Data()[loadsKey]; got != want {
		t.Errorf("got %s", got)
	}
}
