package existing

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testkubelet"
	"github.com/scalesim/scalesim/test/e2e"
)

// addon is somebody's real Deployment, which tolerates every taint.
type addon struct {
	*testing.T
	client *kube.Client
}

// startAddon runs two replicas on a node whose kubelet the test plays.
func startAddon(t *testing.T, client *kube.Client) addon {
	a := addon{t, client}
	e2e.Apply(t, client, "{apiVersion: v1, kind: Node, metadata: {name: own-node}}")
	a.apply("nodeName: own-node, " + e2e.Container)
	e2e.Eventually(t, func() error {
		for _, pod := range a.pods() {
			e2e.Must(client.Typed.CoreV1().Pods("default").Patch(t.Context(), pod.Name, types.MergePatchType,
				[]byte(`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`), metav1.PatchOptions{}, "status"))(t)
		}
		if e2e.Must(client.Typed.AppsV1().Deployments("default").Get(t.Context(), "addon", metav1.GetOptions{}))(t).Status.AvailableReplicas < 2 {
			return errors.New("the add-on is not available")
		}
		return nil
	})
	return a
}

func (a addon) apply(podSpec string) {
	e2e.Apply(a.T, a.client, strings.Replace(e2e.Deployment("addon", 2, "tolerations: [{operator: Exists}], "+podSpec),
		"metadata: {", "metadata: {namespace: default, ", 1))
}

func (a addon) pods() []corev1.Pod {
	return e2e.Must(a.client.Typed.CoreV1().Pods("default").List(a.Context(), metav1.ListOptions{LabelSelector: "app=addon"}))(a.T).Items
}

// keepsItsReplicas waits until the controller has dealt with a new pod on a
// fake node, which it names. Only the two real replicas may be Ready.
func (a addon) keepsItsReplicas() (stray string) {
	a.Helper()
	e2e.Eventually(a.T, func() error {
		for _, pod := range a.pods() {
			if statuses := pod.Status.ContainerStatuses; strings.HasPrefix(pod.Spec.NodeName, "scalesim-") && len(statuses) > 0 {
				if waiting := statuses[0].State.Waiting; waiting == nil || waiting.Reason != kubelet.StrayReason {
					a.Fatalf("%s was started: %+v", pod.Name, statuses[0].State)
				}
				stray = "default/" + pod.Name
				return nil
			}
		}
		return errors.New("no pod of the add-on has a status on a fake node")
	})
	var ready []string
	for _, pod := range a.pods() {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
				ready = append(ready, pod.Spec.NodeName)
			}
		}
	}
	e2e.Equal(a.T, "the nodes of the Ready replicas", fmt.Sprint(ready), "[own-node own-node]")
	return stray
}

func TestABystandersRolloutKeepsItsRealReplicas(t *testing.T) {
	t.Parallel()
	run := onOneCluster(t)
	var workload addon
	for _, controller := range []string{"local", "in-cluster"} {
		run(controller, func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
			if workload.client == nil {
				workload = startAddon(t, c.Client)
			}
			workload.T = t
			if controller == "in-cluster" {
				testkubelet.Start(t, c.Client)
			}
			done := filepath.Join(t.TempDir(), "done")
			scenario := webScenario(t, `- {name: rollout, exec: {command: [sh, -c, 'until [ -e "$0" ]; do sleep 0.1; done', `+done+`]}}`)
			running := user.Start(t, "", "run", scenario, "--kubeconfig", c.Kubeconfig, "--controller", controller).Reaches("deploy: 20 pods")
			// Only a fake node has room for the new version.
			workload.apply("containers: [{name: main, image: example.com/app:2, resources: {requests: {cpu: 16}}}]")
			stray := workload.keepsItsReplicas()
			if err := os.WriteFile(done, nil, 0o600); err != nil {
				t.Fatal(err)
			}
			res := running.Exits(0).Says("they tolerate every taint: Deployment default/addon", stray).Result()
			e2e.Equal(t, "the controller", res.Environment.Controller, controller)
			e2e.Equal(t, "the result names "+stray, strings.Contains(fmt.Sprint(res.Warnings), stray), true)

			// This time with stages that would start any pod.
			module := strings.TrimSpace(string(e2e.Must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kwok").Output())(t)))
			user.Run(t, 0, "up", "--kubeconfig", c.Kubeconfig, "--controller", controller, "--nodes", "1", "--pods", "1",
				"--stages", filepath.Join(module, "kustomize", "stage", "fast"))
			stray = workload.keepsItsReplicas()
			user.Run(t, 0, "status", "--kubeconfig", c.Kubeconfig).Says("1 real pod reached a fake node", stray)
			user.Run(t, 0, "down", "--kubeconfig", c.Kubeconfig)
		})
	}
}
