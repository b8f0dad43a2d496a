package run

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestAChartSeesTheClusterAndIsUpgradedInTheRunsNamespace(t *testing.T) {
	t.Parallel()
	dir := filepath.Dir(e2e.File(t, "Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"))
	template := `{{ if lookup "v1" "Namespace" "" "kube-system" }}` + e2e.Deployment("{{ .Values.name }}", 4, oneCPU) + `
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Namespace }} }}
{{ end }}`
	if err := os.Mkdir(filepath.Join(dir, "templates"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "templates", "web.yaml"), []byte(template), 0o600); err != nil {
		t.Fatal(err)
	}
	// Each revision fills the nodes, so it starts only if the one before has gone.
	res := onShared(t, 0, twoNodes+`- {name: web, apply: {file: {chart: `+dir+`, set: {name: web}}}}
- {name: plain, apply: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}}}
- {name: front, apply: {file: {chart: `+dir+`, set: {name: front}}}, expect: {podsReady: 4}}
- name: beside
  wait: {apiVersion: v1, kind: ConfigMap, count: 2, condition: "self.metadata.name in [self.metadata['namespace'], 'plain']"}
- {name: all, hold: {duration: 100ms}, expect: {podsReady: 4}}
`).Result()
	e2e.Equal(t, "the upgrade's objects", res.Steps[2].Objects, 2)

	nowhere := e2e.NewUser(t)
	nowhere.Run(t, 2, "up", "-f", dir, "--set", "replicas").Says(`--set "replicas"`)
	nowhere.Run(t, 2, "up", "--set", "replicas=1").Says("are for a Helm chart")
	nowhere.HasNoState(t)
}

func TestWhatIsAssumedOfANewClusterIsWhatItServes(t *testing.T) {
	t.Parallel()
	target := lifecycle.Target{Home: controlplane.Home{Dir: shared.Home}}
	served, assumed := e2e.Must(target.ChartClusterForUp(t.Context()))(t), e2e.Must(chart.Embedded("", nil))(t)
	for _, api := range assumed.APIs {
		if !slices.Contains(served.APIs, api) {
			t.Errorf("%s is assumed, and not served", api)
		}
	}
	for _, api := range served.APIs {
		// Other tests add CRDs to this cluster.
		if group, _, _ := strings.Cut(api, "/"); (kube.BuiltIn(group) || group == "metrics.k8s.io") && !slices.Contains(assumed.APIs, api) {
			t.Errorf("%s is served, and not assumed", api)
		}
	}
}
