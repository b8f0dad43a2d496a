package run

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestAChartSeesTheClusterAndGetsItsNamespace(t *testing.T) {
	t.Parallel()
	dir := filepath.Dir(e2e.File(t, "Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"))
	// Only the cluster itself knows of a subresource's kind.
	template := `{{ if .Capabilities.APIVersions.Has "apps/v1/Scale" }}` + strings.Replace(e2e.Deployment("web", 9, e2e.Container), "9", "{{ .Values.replicas }}", 1) + "{{ end }}"
	if err := os.Mkdir(filepath.Join(dir, "templates"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "templates", "web.yaml"), []byte(template), 0o600); err != nil {
		t.Fatal(err)
	}
	res := onShared(t, 0, twoNodes+"- {name: web, apply: {file: {chart: "+dir+", namespace: chart-shop, set: {replicas: 3}}}}").Result()
	e2e.Equal(t, "Ready pods", res.Steps[0].Pods.Ready, 3)

	nowhere := e2e.NewUser(t)
	nowhere.Run(t, 2, "up", "-f", dir, "--set", "replicas").Says(`--set "replicas"`)
	nowhere.Run(t, 2, "up", "--set", "replicas=1").Says("are for a Helm chart")
	nowhere.HasNoState(t)
}

func TestWhatIsAssumedOfANewClusterIsWhatItServes(t *testing.T) {
	t.Parallel()
	target := lifecycle.Target{Home: controlplane.Home{Dir: shared.Home}}
	served, assumed := e2e.Must(target.ChartClusterForUp(t.Context()))(t), e2e.Must(chart.Embedded("", nil))(t)
	// These are stored or sent, but are no resource of their own API version.
	unserved := []string{"v1/RangeAllocation", "v1/PodStatusResult", "autoscaling/v1/Scale", "policy/v1/Eviction", "authentication.k8s.io/v1/TokenRequest"}
	for _, api := range assumed.APIs {
		if !slices.Contains(served.APIs, api) && !slices.Contains(unserved, api) {
			t.Errorf("%s is assumed, and not served", api)
		}
	}
	for _, api := range served.APIs {
		group, _, _ := strings.Cut(api, "/")
		builtIn := !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io") && !strings.HasSuffix(group, "metrics.k8s.io")
		if builtIn && group != "v1" && strings.Count(api, "/") == 1 && !slices.Contains(assumed.APIs, api) {
			t.Errorf("%s is served, and not assumed", api)
		}
	}
}
