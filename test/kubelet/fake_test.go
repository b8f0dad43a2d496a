//go:build linux

package kubelet

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/manifests"
)

// The fake nodes, each named for the way in which its pods get their status.
const (
	// directNode's pods are started without a stage, if they are plain.
	directNode = "direct-0"
	// stagedNode has the same controller, but its pods are never plain.
	stagedNode = "staged-0"
	stockNode  = "stock-0"
)

func apply(t *testing.T, client *kube.Client, text []byte) {
	t.Helper()
	objects, err := input.Parse("test", text)
	check(t, err)
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			continue
		}
		_, err := client.Apply(t.Context(), object.Unstructured)
		check(t, err)
		if kube.IsCRD(object.Unstructured) {
			check(t, client.AwaitCRD(t.Context(), object.GetName()))
		}
	}
}

// startFakeNodes runs both controllers, on nodes of the real one's size.
func startFakeNodes(t *testing.T, c *testcluster.Cluster, size corev1.ResourceList) {
	apply(t, c.Client, manifests.KWOK())
	apply(t, c.Client, manifests.Stages())
	for _, pool := range []string{"direct", "staged", "stock"} {
		node := fleet.Fleet{Owner: "test"}.Node(plan.Pool{Name: pool, Resources: size}, 0, "240.0.0.1", nil)
		_, err := c.Client.Typed.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		check(t, err)
	}

	stopped := make(chan error, 1)
	go func() {
		stopped <- kwok.Run(t.Context(), c.Config, kwok.Config{Name: "local", LabelSelector: names.Pool + " in (direct, staged)"})
	}()
	t.Cleanup(func() { check(t, <-stopped) })

	dir := t.TempDir()
	configMap, err := c.Client.Typed.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "scalesim-kwok", metav1.GetOptions{})
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "kwok.yaml"), []byte(configMap.Data["kwok.yaml"]), 0o600))
	stock := exec.CommandContext(t.Context(), testcluster.StockKWOK(t), "--config="+filepath.Join(dir, "kwok.yaml"),
		"--kubeconfig="+c.Kubeconfig, "--manage-nodes-with-label-selector="+names.Pool+"=stock", "--v=WARN")
	var output bytes.Buffer
	stock.Env, stock.Stdout, stock.Stderr = []string{"HOME=" + dir}, &output, &output
	check(t, stock.Start())
	t.Cleanup(func() {
		_ = stock.Wait() // It has been killed.
		if t.Failed() {
			t.Logf("stock KWOK said:\n%.3000s", output.Bytes())
		}
	})
	waking, stopWaking := context.WithCancel(t.Context())
	defer stopWaking()
	go testcluster.WakeKWOK(waking, c.Client)
	eventually(t, func() error {
		_, err := c.Client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), stockNode, metav1.GetOptions{})
		return err
	})
}
