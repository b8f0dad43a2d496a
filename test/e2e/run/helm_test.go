//go:build helm

package run

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/test/e2e"
)

// TestChartsLeaveWhatHelmLeaves needs Helm 4 on PATH. Helm has one cluster, and up another.
func TestChartsLeaveWhatHelmLeaves(t *testing.T) {
	t.Parallel()
	chart, ours, theirs := e2e.Must(filepath.Abs("testdata/shop"))(t), e2e.NewUser(t), e2e.NewUser(t)
	theirs.Run(t, 0, "up", "--nodes", "1", "--pods", "0")
	clusterOf := func(u *e2e.User) *controlplane.Cluster { return controlplane.Home{Dir: u.Home}.List()[0] }
	helm := func(set string) {
		command := exec.CommandContext(t.Context(), "helm", "upgrade", "--install", "shop", chart, "--set", set,
			"--namespace", "shop", "--create-namespace", "--wait", "--kubeconfig", clusterOf(theirs).Kubeconfig())
		command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("helm: %v\n%s", err, out)
		}
	}
	up := func(set string) *e2e.Command {
		return ours.Run(t, 0, "up", "--nodes", "1", "-f", chart, "--set", set, "--release-namespace", "shop")
	}
	compare := func(when string, has, lacks []string) {
		want, got := shopIn(t, clusterOf(theirs)), shopIn(t, clusterOf(ours))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-helm +scalesim): %s", when, diff)
		}
		for _, name := range slices.Concat(has, lacks) {
			if _, found := got[name]; found != slices.Contains(has, name) {
				t.Errorf("%s, there being a %s is %v", when, name, found)
			}
		}
	}

	helm("password=first")
	up("password=first")
	dropped := []string{"Deployment shop-back", "Cart old", "ClusterRole shop-old"}
	compare("after the installation", append([]string{"CustomResourceDefinition orders.shop.example.com"}, dropped...), []string{"ConfigMap hook-removed"})

	// A copy has all the labels and annotations of the release's object, and is not the release's.
	for _, u := range []*e2e.User{ours, theirs} {
		configMaps := clientFor(t, clusterOf(u)).Typed.CoreV1().ConfigMaps("shop")
		source := e2e.Must(configMaps.Get(t.Context(), "indented", metav1.GetOptions{}))(t)
		source.ObjectMeta = metav1.ObjectMeta{Name: "copy", Labels: source.Labels, Annotations: source.Annotations}
		e2e.Must(configMaps.Create(t.Context(), source, metav1.CreateOptions{FieldManager: kube.FieldManager}))(t)
	}
	const second = "password=second,old=false,back.enabled=false"
	helm(second)
	up(second).Says("removing what the chart no longer has")
	compare("after the upgrade", []string{"Cart new", "ConfigMap kept", "ConfigMap copy", "ConfigMap hook-upgraded"}, dropped)

	if err := clusterOf(ours).Stop(); err != nil {
		t.Fatal(err)
	}
	up(second)
	compare("after an up that found the cluster stopped", nil, nil)
}

func clientFor(t *testing.T, c *controlplane.Cluster) *kube.Client {
	return e2e.Must(e2e.Must(controlplane.LoadExisting(c.Kubeconfig(), ""))(t).Client())(t)
}

// shopIn reads the chart's objects, without what the server and scalesim note on them.
func shopIn(t *testing.T, c *controlplane.Cluster) map[string]any {
	client, found := clientFor(t, c), map[string]any{}
	kinds, _, err := client.Kinds(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range kinds {
		for _, object := range e2e.Must(client.For(kind, "shop").List(t.Context(), metav1.ListOptions{}))(t).Items {
			name := object.GetName()
			if !kind.Namespaced && (!strings.Contains(name, "shop") || kind.Kind == "Namespace") || len(object.GetOwnerReferences()) > 0 ||
				input.IsClusterMade(object.GroupVersionKind().GroupKind(), &object) || strings.HasPrefix(name, "sh.helm.release.") {
				continue
			}
			metadata := map[string]any{}
			for key, entries := range map[string]map[string]string{"labels": object.GetLabels(), "annotations": object.GetAnnotations()} {
				maps.DeleteFunc(entries, func(key, _ string) bool { return strings.HasPrefix(key, "scalesim/") })
				if len(entries) > 0 {
					metadata[key] = entries
				}
			}
			delete(object.Object, "status")
			object.Object["metadata"] = metadata
			found[kind.Kind+" "+name] = object.Object
		}
	}
	return found
}
