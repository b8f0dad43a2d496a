package main

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// outcome is what a user has after `scalesim run`.
type outcome struct {
	result.Result
	output, dir string
}

// runScenario makes its test parallel: each run has a cluster of its own, and mostly waits.
func runScenario(t *testing.T, wantCode int, scenario string, flags ...string) outcome {
	t.Helper()
	t.Parallel()
	binary := testcluster.Binary(t)
	// Well short of a step's default timeout, so a fault that is only waited out fails the test.
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	got := outcome{dir: t.TempDir()}
	cmd := exec.CommandContext(ctx, binary, append([]string{"run", scenario, "--out", got.dir}, flags...)...)
	cmd.Env = append(os.Environ(), "SCALESIM_HOME="+t.TempDir())
	output, err := cmd.CombinedOutput()
	got.output = string(output)
	t.Log(got.output)
	if cmd.ProcessState.ExitCode() != wantCode {
		t.Fatalf("got %v, want exit code %d", err, wantCode)
	}
	record, err := os.ReadFile(filepath.Join(got.dir, "result.json"))
	if err == nil {
		err = json.Unmarshal(record, &got.Result)
	}
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func runOperator(t *testing.T, wantCode int, scenario, fault string, flags ...string) outcome {
	t.Helper()
	flags = append(flags, "--set=fault="+fault, "--set=operator="+testcluster.Operator(t))
	if fault == stuckFinalizer {
		flags = append(flags, "--set=removeWithin=15s") // a slow finalizer and a stuck one differ only in time
	}
	return runScenario(t, wantCode, "testdata/"+scenario, flags...)
}

func (o outcome) step(t *testing.T, name string) *result.Step {
	t.Helper()
	i := slices.IndexFunc(o.Steps, func(step result.Step) bool { return step.Name == name })
	if i < 0 {
		t.Fatalf("the result has no step %s", name)
	}
	return &o.Steps[i]
}

func (o outcome) metric(t *testing.T, step, name string) float64 {
	t.Helper()
	for _, metric := range metric.Of(o.step(t, step)) {
		if metric.Name == name {
			return metric.Value
		}
	}
	t.Fatalf("step %s has no metric %s", step, name)
	return 0
}

func (o outcome) calls(t *testing.T, step, client, verb, resource string) int {
	t.Helper()
	for _, cost := range o.step(t, step).API {
		for _, call := range cost.Calls {
			if cost.Client == client && call.Verb == verb && call.Resource == resource {
				return call.Count
			}
		}
	}
	return 0
}

func (o outcome) hasFile(suffix string) (found bool) {
	_ = filepath.WalkDir(o.dir, func(path string, _ fs.DirEntry, _ error) error {
		found = found || strings.HasSuffix(path, suffix)
		return nil
	})
	return found
}

func TestHealthyOperatorPasses(t *testing.T) {
	t.Parallel()
	for _, profile := range []string{"fast", "turbo"} {
		t.Run(profile, func(t *testing.T) { checkHealthy(t, runOperator(t, 0, "lifecycle.yaml", "none", "--profile", profile)) })
	}
}

func checkHealthy(t *testing.T, got outcome) {
	// The pods belong to ReplicaSets, of Deployments, of the Widgets that were applied.
	if create, grow := got.step(t, "create"), got.step(t, "grow"); create.Pods.Ready != 12 || create.PodsTouched() != 12 || grow.Pods.Ready != 20 {
		t.Errorf("got %+v with %d samples, then %+v", create.Pods, create.PodsTouched(), grow.Pods)
	}
	if n := got.calls(t, "create", "widgets", "create", "deployments.apps"); n != 4 {
		t.Errorf("got %d Deployments created by the operator, want 4", n)
	}
	if made, bound := got.calls(t, "create", "kube-controller-manager", "create", "pods"), got.calls(t, "create", "kube-scheduler", "create", "pods/binding"); made != 12 || bound != 12 {
		t.Errorf("got %d pods created and %d bound by the control plane, want 12", made, bound)
	}
	for _, name := range []string{"api.widgets.writesPerPod", "memory.widgets", "metric.widgets.widget_reconciles_total", "webhook.widgets.p99"} {
		if got.metric(t, "create", name) <= 0 {
			t.Errorf("%s is not above zero", name)
		}
	}
	if n := got.metric(t, "idle", "metric.widgets.widgets"); n != 4 {
		t.Errorf("the gauge of Widgets is %g, want 4", n)
	}
	// Only a new process starts its watches again, and counts from zero.
	if n := got.calls(t, "restart", "widgets", "watch", "widgets.example.com"); n == 0 {
		t.Error("the restarted operator began no watch")
	}
	if n := got.metric(t, "restart", "metric.widgets.widget_reconciles_total"); n < 0 {
		t.Errorf("a counter grew by %g over the restart", n)
	}
	for _, suffix := range []string{"widgets-create-heap.pprof", "widgets.log"} {
		if !got.hasFile(suffix) {
			t.Errorf("the results have no %s", suffix)
		}
	}
}

func TestHealthyOperatorPassesASoak(t *testing.T) {
	if cycles := runOperator(t, 0, "soak.yaml", "none").step(t, "soak").Cycles; len(cycles) == 0 || cycles[0].MemoryBytes["widgets"] == 0 {
		t.Errorf("the operator's memory was not sampled: %+v", cycles)
	}
}

func TestFaultsAreCaught(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		fault, scenario, step string
		says                  []string
	}{
		{idleWrites, "lifecycle.yaml", "idle", []string{"api.widgets.writes"}},
		{leak, "lifecycle.yaml", "remove", []string{"ConfigMap", "widget-"}},
		{stuckFinalizer, "lifecycle.yaml", "remove", []string{finalizer}},
		{crash, "lifecycle.yaml", "create", []string{"widgets exited", "panic: cannot cope"}},
		{forbidden, "lifecycle.yaml", "create", []string{"widgets", "create", "secrets"}},
		{forbiddenIgnored, "lifecycle.yaml", "create", []string{"widgets", "create", "secrets"}},
		{memory, "soak.yaml", "soak", []string{"widgets", "memory"}},
	} {
		t.Run(test.fault, func(t *testing.T) {
			got := runOperator(t, 1, test.scenario, test.fault)
			step := got.step(t, test.step)
			if got.Verdict != result.Failed || step.Verdict != result.Failed {
				t.Errorf("the run is %s and step %s %s, want both failed", got.Verdict, test.step, step.Verdict)
			}
			for _, words := range test.says {
				if !strings.Contains(got.Reason, words) || !strings.Contains(got.output, words) {
					t.Errorf("want %q in the output and in the result's reason, which is:\n%s", words, got.Reason)
				}
			}
		})
	}
}

func TestSecondScheduler(t *testing.T) {
	got := runScenario(t, 0, "../../../examples/scheduler/scenario.yaml", "--set=pods=20", "--set=scheduler="+testcluster.Tool(t, "k8s.io/kubernetes/cmd/kube-scheduler"))
	if n := got.calls(t, "deploy", "second", "create", "pods/binding"); n != 20 {
		t.Errorf("the second scheduler bound %d pods, want 20", n)
	}
}
