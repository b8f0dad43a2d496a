package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
)

func runHard(t *testing.T, wantCode int, set ...string) outcome {
	t.Helper()
	// These runs share the shipped webhook port, so each needs a network of its own.
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has namespaces")
	}
	if err := proc.CheckSandbox(); err != nil {
		t.Fatalf("this test needs namespaces: %v", err)
	}
	flags := []string{"--set", "operator=" + testcluster.Operator(t)}
	for _, pair := range set {
		flags = append(flags, "--set", pair)
	}
	return runScenario(t, wantCode, "testdata/hard.yaml", flags...)
}

func (o outcome) file(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(o.dir, name))
	if err != nil || !slices.Contains(o.Files, name) {
		t.Errorf("%s is not among the files %q: %v", name, o.Files, err)
	}
	return string(data)
}

func TestHealthyOperatorPassesHardConditions(t *testing.T) {
	got := runHard(t, 0, "signal=SIGKILL", "watchDelay=200ms", "failPercent=30")
	hits := got.step(t, "rough/degrade").Degraded
	if hits.Errors == 0 || hits.Conflicts == 0 || hits.LateEvents == 0 || hits.Delayed != hits.Requests {
		t.Errorf("not everything was hit: %+v", hits)
	}
	if errors, conflicts := got.metric(t, "rough", "api.widgets.errors"), got.metric(t, "rough", "api.widgets.conflicts"); int(errors) != hits.Errors || int(conflicts) < hits.Conflicts {
		t.Errorf("%g errors and %g conflicts were counted, for %+v", errors, conflicts, hits)
	}
	if got.metric(t, "rough", "controller.widgets.total.errors") == 0 {
		t.Error("no reconcile failed")
	}
	report, _ := os.ReadFile(filepath.Join(got.dir, "report.html"))
	for _, name := range []string{"logs/widgets.log", "profiles/widgets-begin-cpu.pprof", "profiles/widgets-outage-cpu.pprof", "profiles/widgets-rough-cpu.pprof", "profiles/widgets-grow-cpu.pprof"} {
		got.file(t, name)
		if !strings.Contains(string(report), `href="`+name+`"`) {
			t.Errorf("the report has no link to %s", name)
		}
	}
}

func TestAStaleCacheDuplicatesChildren(t *testing.T) {
	t.Parallel()
	t.Run("healthy", func(t *testing.T) { runHard(t, 0, "fault="+staleCache, "signal=SIGKILL") })
	t.Run("late watches", func(t *testing.T) {
		got := runHard(t, 1, "fault="+staleCache, "watchDelay=1h")
		if !strings.Contains(got.step(t, "rough/work/0/exact").Reason, "podsReady: want 2, got 3") || got.calls(t, "rough", "widgets", "create", "deployments.apps") != 2 {
			t.Errorf("want a second Deployment and its pods, got: %s", got.Reason)
		}
	})
}

func TestACrashLosesWork(t *testing.T) {
	t.Parallel()
	t.Run("orderly restart", func(t *testing.T) { runHard(t, 0, "fault="+lostWork) })
	t.Run("crash", func(t *testing.T) {
		// Lost work and slow work differ only in time.
		got := runHard(t, 1, "fault="+lostWork, "signal=SIGKILL", "resumeWithin=4s")
		if stuck := got.file(t, "stuck/resume.yaml"); !strings.Contains(stuck, "name: widget-0") || strings.Contains(stuck, "kind: Pod") {
			t.Errorf("want the Widget saved, and not its Ready pods:\n%s", stuck)
		}
	})
}

// Otherwise one copy that a kill has lost would make every later one look lost while it waits for its retry.
func TestOneStuckObjectDoesNotEndTheWaitForOthers(t *testing.T) {
	runScenario(t, 0, "testdata/settle.yaml", "--set", "operator="+testcluster.Operator(t))
}
