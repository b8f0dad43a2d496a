package run

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

func TestVersusWithTooFewRunsIsInconclusive(t *testing.T) {
	t.Parallel()
	const scenario = `params: {colour: red, label: "is-${{ params.colour }}"}
nodes: []
steps: [{name: act, apply: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${{ params.label }}"}}}}]`
	// Neither a busy machine's times nor other tests' writes are to count as a regression.
	lenient := []string{"--threshold", "100000000", "--floor", "1h"}
	run := onShared(t, 1, scenario, append(lenient, "--versus", "colour=blue", "--strict")...).
		Says("run 1 of 2: base, colour=blue", "run 2 of 2: head, colour=red", "INCONCLUSIVE", "too few runs", `base: colour="blue", label="is-blue"`)
	shared.Run(t, 0, append([]string{"compare", filepath.Join(run.OutDir(), "base"), filepath.Join(run.OutDir(), "head")}, lenient...)...).Says("INCONCLUSIVE")
	for _, name := range []string{"summary.md", "comparison.md", "report.html"} {
		if text := e2e.Must(os.ReadFile(filepath.Join(run.OutDir(), name)))(t); !strings.Contains(string(text), "inconclusive") {
			t.Errorf("%s lacks the outcome:\n%s", name, text)
		}
	}
}

func TestVersusBlamesTheSideThatFailed(t *testing.T) {
	t.Parallel()
	const scenario = `params: {code: 0}
nodes: []
steps: [{name: act, exec: {command: [sh, -c, "exit ${{ params.code }}"]}}]`
	onShared(t, 2, scenario, "--versus", "code=1").Says("NOT COMPARABLE", "a base run did not pass")
	onShared(t, 1, scenario, "--versus", "code=0", "--set", "code=1").Says("HEAD FAILED")
}
