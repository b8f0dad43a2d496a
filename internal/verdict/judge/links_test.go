package judge_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// depguard sees only direct imports. The judge decides from the timeline alone, so nothing below it may reach a cluster or a chart.
func TestJudgeLinksNeitherHelmNorAClient(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	const ours = "github.com/scalesim/scalesim/internal/"
	linked := strings.Fields(string(out))
	if !slices.Contains(linked, ours+"verdict/timeline") {
		t.Fatalf("go list did not give the judge's packages: %s", out)
	}
	for _, path := range linked {
		// The scheme only lists Kubernetes' kinds.
		client := strings.HasPrefix(path, "k8s.io/client-go/") && path != "k8s.io/client-go/kubernetes/scheme" || path == ours+"kube"
		if client || strings.HasPrefix(path, "helm.sh/") || strings.HasPrefix(path, "k8s.io/kubernetes/") {
			t.Errorf("the judge links %s", path)
		}
	}
}
