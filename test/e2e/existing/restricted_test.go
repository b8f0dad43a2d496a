package existing

import (
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testkubelet"
	"github.com/scalesim/scalesim/scenarios"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestOurPodsPassTheRestrictedStandard(t *testing.T) {
	t.Parallel()
	c, user := testcluster.New(t, controlplane.Settings{}), e2e.NewUser(t)
	for _, namespace := range []string{metav1.NamespaceSystem, "scalesim-default"} {
		e2e.Apply(t, c.Client, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+", labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	}
	testkubelet.Start(t, c.Client)
	user.Run(t, 0, "up", "--kubeconfig", c.Kubeconfig, "--nodes", "1", "--pods", "2").Says("controller in-cluster", "2 pods Ready")
	user.Run(t, 0, "down", "--kubeconfig", c.Kubeconfig)

	pods := c.Client.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(metav1.NamespaceSystem)
	for _, name := range scenarios.Names() {
		text, _ := scenarios.Read(name)
		var file map[string]any
		if err := yaml.Unmarshal(regexp.MustCompile(`\$\{\{.*?\}\}`).ReplaceAll(text, []byte("1")), &file); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		templates := 0
		manifest.PodTemplates(file, func(_, spec map[string]any) {
			if spec["containers"].([]any)[0].(map[string]any)["resources"] == nil {
				return // A patch, which keeps the rest of the container.
			}
			templates++
			delete(spec, "priorityClassName") // Only a run makes the class, and the standard does not look at it.
			pod := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Pod", "spec": spec}}
			pod.SetName(name)
			if _, err := pods.Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
		e2e.Equal(t, name+" has a pod template", templates > 0, true)
	}
}
