package run

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/test/e2e"
)

// claiming is a step whose pods each claim one of a driver's large devices.
func claiming(driver string, pods int, expect string) string {
	return fmt.Sprintf("- {name: claim, expect: %s, apply: {objects: [{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one},"+
		` spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: %s, selectors: [{cel: {expression: 'device.attributes["%[2]s"].model == "large"'}}]}}]}}}}, %s]}}`+"\n",
		expect, driver, e2e.Deployment("train", pods, "resourceClaims: [{name: a, resourceClaimTemplateName: one}], "+e2e.Container))
}

func TestDevices(t *testing.T) {
	t.Parallel()
	client := shared.Client(t, "default")
	classes := client.Typed.ResourceV1().DeviceClasses()
	// The large device is in each node's second slice.
	pool := func(name, driver string) string {
		return fmt.Sprintf("{name: %s, count: 1, devices: [{driver: %s, count: 128, attributes: {model: small}}, {driver: %[2]s, count: 1, attributes: {model: large}}]}", name, driver)
	}
	t.Run("a class lasts until the last of its runs ends", func(t *testing.T) {
		t.Parallel()
		const driver = "shared.example.com"
		nodes := "nodes: [" + pool("gpu", driver) + "]\nsteps:\n"
		gate := func(path string) string {
			return "- {name: gate, exec: {command: [sh, -c, 'until [ -e " + path + " ]; do sleep 0.2; done']}}\n"
		}
		start := func(body string) *e2e.Command {
			return shared.Start(t, "", "run", e2e.Scenario(t, body), "--name", "default").Reaches("1 node Ready")
		}
		firstGate, secondGate := filepath.Join(t.TempDir(), "go"), filepath.Join(t.TempDir(), "go")
		first := start(nodes + gate(firstGate))
		second := start(nodes + gate(secondGate) + claiming(driver, 2, "{podsReady: 1, podsPending: 1}") +
			"- {name: grow, addNodes: " + pool("more", driver) + ", expect: {podsReady: 2}}")
		e2e.Equal(t, "error", os.WriteFile(firstGate, nil, 0o600), nil)
		first.Exits(0)
		e2e.Equal(t, "error", os.WriteFile(secondGate, nil, 0o600), nil)
		second.Exits(0)
		e2e.Eventually(t, func() error {
			if _, err := classes.Get(t.Context(), driver, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return fmt.Errorf("the class is left (%w)", err)
			}
			return nil
		})
		left := e2e.Must(client.Typed.ResourceV1().ResourceSlices().List(t.Context(), metav1.ListOptions{FieldSelector: "spec.driver=" + driver}))(t)
		e2e.Equal(t, "slices left", len(left.Items), 0)
	})
	t.Run("the cluster's own class is left as it is", func(t *testing.T) {
		t.Parallel()
		const driver = "theirs.example.com"
		e2e.Apply(t, client, "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: "+driver+"}, spec: {}}")
		before := e2e.Must(classes.Get(t.Context(), driver, metav1.GetOptions{}))(t)
		onShared(t, 0, "nodes: ["+pool("gpu", driver)+"]\nsteps:\n"+claiming(driver, 1, "{podsReady: 1}")).Says("DeviceClass " + driver + " already exists")
		e2e.Equal(t, "its version", e2e.Must(classes.Get(t.Context(), driver, metav1.GetOptions{}))(t).ResourceVersion, before.ResourceVersion)
	})
}
