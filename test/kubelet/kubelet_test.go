//go:build linux

// Package kubelet runs the same pods on a real kubelet and on fake nodes, and
// compares their statuses field by field.
package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
)

// life is one pod's story. Its text is YAML.
type life struct {
	metadata, spec string
	// Once the pod runs, or else is as from says, it is deleted, or patch is sent to its subresource.
	from               [2]string
	deleted            bool
	patch, subresource string
	// reached is a field and its value at the end of the story, so that two
	// statuses cannot agree by both being early.
	reached [2]string
	// localOnly says that stock KWOK cannot do it.
	localOnly bool
}

const (
	app    = `containers: [{name: app, image: "example.com/app:1"}]`
	sized  = `containers: [{name: app, image: "example.com/app:1", resources: {requests: {cpu: 125m}}`
	phase  = "status.phase"
	ofApp  = "status.containerStatuses[app]."
	honors = `annotations: {scalesim/references: honor}`
	// stopsCleanly tells the kubelet's runtime what a fake node assumes of a service.
	stopsCleanly = `annotations: {test/stops: cleanly}`
	held         = `finalizers: [example.com/hold]`
	initializes  = `annotations: {pod-init-container-completed.stage.kwok.x-k8s.io/delay: 1h}`
	slowInit     = `initContainers: [{name: sidecar, image: "example.com/s:1", restartPolicy: Always}, {name: slow-init, image: "example.com/i:1"},
  {name: init, image: "example.com/i:1"}], ` + app
	noSecret = `image: "example.com/app:1", envFrom: [{secretRef: {name: absent}}]`
)

func rule(action string) string {
	return `restartPolicy: Never, containers: [{name: app, image: "example.com/app:1", restartPolicy: Never,
  restartPolicyRules: [{action: ` + action + `, exitCodes: {operator: In, values: [42]}}]}`
}

func exits(code int) string {
	return fmt.Sprintf(`annotations: {scalesim/exit-code: "%d", scalesim/restart-delay: 1h}`, code)
}

func resizeTo(cpu string) string {
	return `spec: {containers: [{name: app, resources: {requests: {cpu: ` + cpu + `}}}]}`
}

var (
	running    = [2]string{phase, "Running"}
	backsOff   = [2]string{ofApp + "state.waiting.reason", "CrashLoopBackOff"}
	inSlowInit = [2]string{"status.initContainerStatuses[slow-init].state.running.startedAt", "set"}
)

var lives = map[string]life{
	"plain": {reached: running, spec: `containers: [{name: web, image: "example.com/web:1",
  resources: {requests: {cpu: 10m, memory: 10Mi}, limits: {memory: 20Mi}}}, {name: aide, image: "example.com/aide:1"}]`},
	"host-network": {reached: running, spec: `hostNetwork: true, ` + app},
	"init-and-sidecar": {reached: running,
		spec: `initContainers: [{name: sidecar, image: "example.com/s:1", restartPolicy: Always}, {name: init, image: "example.com/i:1"}], ` + app},
	"closed-gate": {reached: running, metadata: `annotations: {scalesim/readiness-gates: honor}`,
		spec: `readinessGates: [{conditionType: example.com/gate}], ` + app},

	"succeeds":            {reached: [2]string{phase, "Succeeded"}, metadata: exits(0), spec: `restartPolicy: OnFailure, ` + app},
	"fails":               {reached: [2]string{phase, "Failed"}, metadata: exits(3), spec: `restartPolicy: Never, ` + app},
	"crashes":             {reached: backsOff, metadata: exits(3), spec: app},
	"rule-misses":         {reached: [2]string{phase, "Failed"}, metadata: exits(3), spec: rule("Restart") + `]`},
	"rule-restarts-one":   {reached: backsOff, metadata: exits(42), spec: rule("Restart") + `, {name: once, image: "example.com/o:1"}]`},
	"rule-to-restart-all": {reached: running, spec: rule("RestartAllContainers") + `]`},
	"deadline":            {reached: [2]string{"status.reason", "DeadlineExceeded"}, spec: app, patch: `spec: {activeDeadlineSeconds: 1}`},
	"deleted":             {reached: [2]string{phase, "Succeeded"}, metadata: held + ", " + stopsCleanly, spec: app, deleted: true},
	"deleted-work":        {reached: [2]string{phase, "Failed"}, metadata: held, spec: `restartPolicy: OnFailure, ` + app, deleted: true},
	"deleted-in-init":     {from: inSlowInit, reached: [2]string{phase, "Failed"}, metadata: held + ", " + initializes, spec: `restartPolicy: Never, ` + slowInit, deleted: true},
	"initializing":        {reached: inSlowInit, metadata: initializes, spec: slowInit},

	"new-image": {reached: [2]string{ofApp + "image", "example.com/app:2"}, spec: app, patch: `spec: {containers: [{name: app, image: "example.com/app:2"}]}`},
	"resized":   {reached: [2]string{ofApp + "resources.requests.cpu", "250m"}, spec: sized + `}]`, patch: resizeTo("250m"), subresource: "resize"},
	"resized-by-restart": {reached: [2]string{ofApp + "restartCount", "1"}, patch: resizeTo("250m"), subresource: "resize",
		spec: sized + `, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}]`},
	"debugged": {reached: [2]string{"status.ephemeralContainerStatuses[debug].state.running.startedAt", "set"}, spec: app,
		patch: `spec: {ephemeralContainers: [{name: debug, image: "example.com/d:1"}]}`, subresource: "ephemeralcontainers"},

	"too-big":    {localOnly: true, reached: [2]string{"status.reason", "OutOfcpu"}, spec: `containers: [{name: app, image: a, resources: {requests: {cpu: 100}}}]`},
	"wrong-node": {localOnly: true, reached: [2]string{"status.reason", "NodeAffinity"}, spec: `nodeSelector: {disk: ssd}, ` + app},
	"no-secret": {localOnly: true, reached: [2]string{ofApp + "state.waiting.reason", "CreateContainerConfigError"}, metadata: honors,
		spec: `containers: [{name: app, image: "example.com/app:1", envFrom: [{secretRef: {name: absent}}]}]`},
	"wrong-os": {localOnly: true, reached: [2]string{"status.reason", "PodOSNotSupported"}, spec: `os: {name: windows}, ` + app},
	"no-secret-after-init": {localOnly: true, reached: [2]string{ofApp + "state.waiting.reason", "CreateContainerConfigError"}, metadata: honors,
		spec: `initContainers: [{name: init, image: "example.com/i:1"}], containers: [{name: app, ` + noSecret + `}]`},
	"no-secret-in-init": {localOnly: true, reached: [2]string{"status.initContainerStatuses[init].state.waiting.reason", "CreateContainerConfigError"},
		metadata: honors, spec: `initContainers: [{name: init, ` + noSecret + `}], ` + app},
	"no-key": {localOnly: true, reached: [2]string{ofApp + "state.waiting.reason", "CreateContainerConfigError"}, metadata: honors,
		spec: `containers: [{name: app, image: "example.com/app:1", env: [{name: A, valueFrom: {configMapKeyRef: {name: empty, key: a}}}]}]`},
	"no-volume": {localOnly: true, reached: [2]string{ofApp + "state.waiting.reason", "ContainerCreating"}, metadata: honors,
		spec: `volumes: [{name: v, configMap: {name: absent}}], containers: [{name: app, image: "example.com/app:1", volumeMounts: [{name: v, mountPath: /v}]}]`},
}

func TestFakeNodesAgreeWithAKubelet(t *testing.T) {
	c := testcluster.New(t, controlplane.Settings{})
	core := c.Client.Typed.CoreV1()
	startKubelet(t, c.Config)
	var kubelet *corev1.Node
	eventually(t, func() (err error) {
		if kubelet, err = core.Nodes().Get(t.Context(), realNode, metav1.GetOptions{}); err == nil && len(kubelet.Status.DeclaredFeatures) == 0 {
			return errors.New("the kubelet has declared no features")
		}
		return err
	})
	startFakeNodes(t, c, kubelet.Status.Allocatable)
	apply(t, c.Client, []byte("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}\n---\n"+
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: empty, namespace: default}}"))

	fake, err := core.Nodes().Get(t.Context(), directNode, metav1.GetOptions{})
	check(t, err)
	if !slices.Equal(fake.Status.DeclaredFeatures, kubelet.Status.DeclaredFeatures) {
		t.Errorf("a kubelet declares %v, a fake node %v", kubelet.Status.DeclaredFeatures, fake.Status.DeclaredFeatures)
	}
	for key := range kubelet.Labels {
		if fake.Labels[key] == "" {
			t.Errorf("a fake node lacks a kubelet's label %s", key)
		}
	}

	// The stories mostly wait, so they all run at once whatever the number of cores.
	var stories sync.WaitGroup
	var met sync.Map
	for name, l := range lives {
		stories.Go(func() {
			t.Run(name, func(t *testing.T) {
				for _, difference := range l.run(t, core.Pods("default"), name) {
					met.Store(difference, true)
				}
			})
		})
	}
	for name, c := range courses {
		stories.Go(func() { t.Run(name, func(t *testing.T) { c.run(t, core.Pods("default"), name) }) })
	}
	stories.Wait()
	for name := range differences {
		if _, ok := met.Load(name); !ok && !t.Failed() {
			t.Errorf("%s no longer differs: take it out of this test and of the docs", name)
		}
	}
}

func TestTheDocsListTheDifferences(t *testing.T) {
	page, err := os.ReadFile("../../docs/pods.md")
	check(t, err)
	_, section, _ := strings.Cut(string(page), "## Differences from a kubelet")
	section, _, _ = strings.Cut(section, "\n## ")
	for name := range differences {
		if !strings.Contains(section, "| `"+name+"`") {
			t.Errorf("docs/pods.md has no row for %s", name)
		}
	}
}

// run tells the story on each node, and returns the known differences that it met.
func (l life) run(t *testing.T, pods typedcorev1.PodInterface, name string) (met []string) {
	nodes := []string{realNode, directNode, stagedNode, stockNode}
	if l.localOnly {
		nodes = nodes[:3]
	}
	statusOn := func(node string) map[string]string {
		pod, err := pods.Get(t.Context(), name+"-"+node, metav1.GetOptions{})
		check(t, err)
		return fields(t, pod)
	}
	for _, node := range nodes {
		l.create(t, pods, name, node)
	}
	for _, node := range nodes {
		if l.deleted || l.patch != "" {
			eventually(t, func() error { return has(statusOn(node), cmp.Or(l.from, running)) })
			l.change(t, pods, name+"-"+node)
		}
	}

	// A kubelet takes several writes to get there, so the statuses have time to agree.
	eventually(t, func() error {
		want := statusOn(realNode)
		if err := has(want, l.reached); err != nil {
			return fmt.Errorf("on the kubelet: %w", err)
		}
		met = nil
		first := statusOn(directNode)
		for _, node := range nodes[1:] {
			got := statusOn(node)
			known, err := compare(want, got)
			if err == nil && !maps.Equal(got, first) {
				err = fmt.Errorf("%v\nis not as on %s:\n%v", got, directNode, first)
			}
			if err != nil {
				return fmt.Errorf("on %s: %w", node, err)
			}
			met = append(met, known...)
		}
		return nil
	})
	return met
}

func (l life) create(t *testing.T, pods typedcorev1.PodInterface, name, node string) *corev1.Pod {
	pod := &corev1.Pod{}
	check(t, yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {%s}, spec: {%s}}", l.metadata, l.spec), pod))
	pod.Name, pod.Spec.NodeName = name+"-"+node, node
	if node == stagedNode {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "pod-delete.stage.kwok.x-k8s.io/delay", "0")
	}
	pod, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	check(t, err)
	if node == stockNode {
		go nudge(t.Context(), pods, pod.Name)
	}
	return pod
}

func (l life) change(t *testing.T, pods typedcorev1.PodInterface, pod string) {
	if l.deleted {
		check(t, pods.Delete(t.Context(), pod, metav1.DeleteOptions{}))
		return
	}
	patch, err := yaml.YAMLToJSON([]byte(l.patch))
	check(t, err)
	_, err = pods.Patch(t.Context(), pod, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, strings.Fields(l.subresource)...)
	check(t, err)
}

// nudge makes stock KWOK look at a pod again, since it drops events while its lease cache lags.
func nudge(ctx context.Context, pods typedcorev1.PodInterface, pod string) {
	for kube.Sleep(ctx, 10*time.Second) == nil {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, names.Nudge, time.Now().Unix())
		_, _ = pods.Patch(ctx, pod, types.MergePatchType, patch, metav1.PatchOptions{}) // The status that never comes is what gets reported.
	}
}

func has(status map[string]string, field [2]string) error {
	if got := status[field[0]]; got != field[1] {
		return fmt.Errorf("%s is %s, want %s, in %v", field[0], cmp.Or(got, "absent"), field[1], status)
	}
	return nil
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	check(t, kube.RetryWhile(t.Context(), 2*time.Minute, func(error) bool { return true }, try))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
