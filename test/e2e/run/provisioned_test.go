package run

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/test/e2e"
)

// provisioner stands in for a node autoscaler: the test acts while an exec step of the run waits for it.
type provisioner struct {
	t   *testing.T
	dir string
}

func (p provisioner) step(name string) string {
	return fmt.Sprintf(`- {name: %s, exec: {dir: %q, command: [sh, -c, 'echo "$KUBECONFIG $SCALESIM_SELECTOR" > new; mv new %[1]s; while [ -e %[1]s ]; do sleep 0.1; done']}}`+"\n", name, p.dir)
}

func (p provisioner) during(step string, act func(client kubernetes.Interface, owner string)) {
	path := filepath.Join(p.dir, step)
	var text []byte
	e2e.Eventually(p.t, func() (err error) {
		text, err = os.ReadFile(path)
		return err
	})
	kubeconfig, owner, _ := strings.Cut(strings.TrimSpace(string(text)), " "+names.Owner+"=")
	act(e2e.Must(kubernetes.NewForConfig(e2e.Must(controlplane.LoadKubeconfig(kubeconfig))(p.t)))(p.t), owner)
	e2e.Equal(p.t, "error", os.Remove(path), nil)
}

// create makes a node as Karpenter does, with no address and no condition.
func (p provisioner) create(client kubernetes.Interface, name string, nodeLabels map[string]string) {
	e2e.Must(client.CoreV1().Nodes().Create(p.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: nodeLabels, Annotations: map[string]string{names.KWOKNode: names.Fake}},
		Spec:       corev1.NodeSpec{ProviderID: "kwok://" + name},
		Status:     corev1.NodeStatus{Capacity: plan.DefaultResources(), Phase: corev1.NodePending},
	}, metav1.CreateOptions{}))(p.t)
}

func TestNodesThatAnAutoscalerCreates(t *testing.T) {
	t.Parallel()
	web := e2e.Deployment("web", 2, e2e.Container)
	t.Run("start late, are counted, can fail and may go", func(t *testing.T) {
		t.Parallel()
		p := provisioner{t, t.TempDir()}
		// The delay is longer than it takes to call unschedulable pods a dead end.
		run := e2e.NewUser(t).Start(t, "", "run", e2e.Scenario(t, "cluster: {nodeStartDelay: 6s, nodeGracePeriod: 10s}\nnodes: [{name: none, count: 0}]\nsteps:\n"+
			p.step("grow")+"- {name: web, apply: {object: "+web+"}}\n"+p.step("copy")+
			"- {name: both, wait: {apiVersion: v1, kind: Node, count: 2}}\n"+
			"- {name: fail, failNodes: {count: 2}, expect: {podsReady: 0}}\n"+p.step("shrink")+
			"- {name: after, exec: {command: ['true']}, limits: {peakNodes: 1, nodeHours: 0}}"))
		p.during("grow", func(client kubernetes.Interface, _ string) { p.create(client, "made", nil) })
		// The cluster autoscaler copies a node, with its labels and its Ready condition.
		p.during("copy", func(client kubernetes.Interface, _ string) {
			node := e2e.Must(client.CoreV1().Nodes().Get(t.Context(), "made", metav1.GetOptions{}))(t)
			node.Name, node.UID, node.ResourceVersion = "copied", "", ""
			node = e2e.Must(client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{}))(t)
			e2e.Equal(t, "the copy is Ready", node.Status.Conditions[0].Status, corev1.ConditionFalse)
		})
		p.during("shrink", func(client kubernetes.Interface, _ string) {
			e2e.Equal(t, "error", client.CoreV1().Nodes().Delete(t.Context(), "copied", metav1.DeleteOptions{}), nil)
		})
		res := run.Exits(1).Says("after: nodeHours: want <= 0").Result()
		grow, deployed, fail := res.Steps[0], res.Steps[1], res.Steps[4]
		e2e.Equal(t, "the pods waited for the node", deployed.Start+deployed.Seconds-grow.Start > 6, true)
		e2e.Equal(t, "nodes and pods hit", [2]int{fail.Fault.Victims, *fail.Fault.Pods}, [2]int{2, 2})
		e2e.Equal(t, "peak nodes", [2]int{*res.PeakNodes, *res.Steps[6].PeakNodes}, [2]int{2, 1})
		e2e.Equal(t, "a node is said to have vanished", strings.Contains(run.Text(), "vanished"), false)
	})
	t.Run("on a shared cluster need the run's label", func(t *testing.T) {
		t.Parallel()
		p, nodes := provisioner{t, t.TempDir()}, shared.Client(t, "default").Typed.CoreV1().Nodes()
		run := shared.Start(t, "", "run", "--name", "default", e2e.Scenario(t, "nodes: []\nsteps:\n"+p.step("grow")+
			"- {name: web, wait: false, apply: {object: "+web+"}}\n"+p.step("look")+"- {name: cordon, cordon: {}}"))
		p.during("grow", func(client kubernetes.Interface, owner string) {
			p.create(client, "somebodys", nil)
			t.Cleanup(func() { _ = nodes.Delete(context.Background(), "somebodys", metav1.DeleteOptions{}) }) // The cluster goes with the tests anyway.
			p.create(client, "labelled", map[string]string{names.Owner: owner})
		})
		p.during("look", func(_ kubernetes.Interface, _ string) {
			e2e.Eventually(t, func() error {
				if node := e2e.Must(nodes.Get(t.Context(), "labelled", metav1.GetOptions{}))(t); node.Labels[names.Node] == "" {
					return fmt.Errorf("its labels are %v", node.Labels)
				}
				return nil
			})
		})
		res := run.Exits(0).Says("left alone and not counted").Result()
		e2e.Equal(t, "peak nodes, and nodes cordoned", [2]int{*res.PeakNodes, res.Steps[3].Objects}, [2]int{1, 1})
		other := e2e.Must(nodes.Get(t.Context(), "somebodys", metav1.GetOptions{}))(t)
		e2e.Equal(t, "the other node was touched", len(other.Labels) > 0 || other.Spec.Unschedulable, false)
	})
}
