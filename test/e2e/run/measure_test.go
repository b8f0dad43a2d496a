package run

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestEveryPodIsSampledOnce(t *testing.T) {
	t.Parallel()
	res := onShared(t, 0, twoNodes+`
- {name: load, apply: {count: 3, rate: 20/s, namespaces: 2, object: `+e2e.Deployment("web-${{ index }}", 4, e2e.Container)+`}}
- {name: grow, scale: {target: load, replicas: 6}}
- {name: update, patch: {target: load, body: {spec: {template: {spec: {containers: [{name: main, image: example.com/app:2}]}}}}}}
- {name: shrink, scale: {target: load, replicas: 1}}
- {name: remove, delete: {target: load}}
- {name: jobs, apply: {count: 2, object: `+e2e.Job("task-${{ index }}", "completions: 2, parallelism: 2, ttlSecondsAfterFinished: 0")+`}}`).Result()
	count := func(d *result.Distribution) int {
		if d == nil {
			return 0
		}
		return d.Count
	}
	var got []string
	for _, step := range res.Steps {
		got = append(got, fmt.Sprintf("%s +%d -%d =%d", step.Name, count(step.Latency.PodReady), count(step.Latency.PodDeleted), step.Pods.Ready))
	}
	e2e.Equal(t, "samples", strings.Join(got[:5], ", "), "load +12 -0 =12, grow +6 -0 =18, update +18 -18 =18, shrink +0 -15 =3, remove +0 -3 =0")

	jobs := res.Steps[5]
	e2e.Equal(t, "pods of Jobs that vanish when done", fmt.Sprint(count(jobs.Latency.PodReady), jobs.Pods.Completed), "4 4")
	entered := map[string]int{}
	for _, span := range jobs.States {
		entered[span.Kind+" "+span.State] = span.Entered
	}
	e2e.Equal(t, "Jobs that were seen to start and to end", entered["Job Initializing"] >= 2 && entered["Job Completed"] == 2, true)
	e2e.Equal(t, "processes measured", len(res.Components), 6)
}

// The bounds are wide, since the machine may be busy, but a clock of whole
// seconds or a delay charged to the wrong span would miss them.
func TestAKnownDelayIsRecovered(t *testing.T) {
	t.Parallel()
	res := onShared(t, 0, twoNodes+`- {name: load, apply: {count: 30, rate: 5/s, pods: {startDelay: 700ms}, object: {apiVersion: v1, kind: Pod,
   metadata: {generateName: p-}, spec: {`+e2e.Container+`}}}}`).Result()
	latency := res.Steps[0].Latency
	if started := latency.PodStarted; started.Count != 30 || started.P50 < 0.65 || started.Min > 0.85 {
		t.Errorf("a delay of 700ms was measured as %+v", started)
	}
	if sum := latency.PodCreated.Mean + latency.PodBound.Mean + latency.PodStarted.Mean; sum-latency.PodReady.Mean > 1e-4 || latency.PodReady.Mean-sum > 1e-4 {
		t.Errorf("the spans add up to %v, and podReady is %v", sum, latency.PodReady.Mean)
	}
}

func TestFaultsAreMeasured(t *testing.T) {
	t.Parallel()
	res := onShared(t, 0, twoNodes+apply(e2e.Deployment("web", 4, e2e.Container), "")+`
- {name: kill, killPods: {count: 1}}
- {name: crash, crashPods: {percent: 50}}
- {name: evict, evictPods: {count: 1}}
- {name: cordon, cordon: {count: 1}}
- {name: uncordon, uncordon: {target: cordon}}`).Result()
	for _, step := range res.Steps[1:4] {
		fault := step.Fault
		if *fault.Availability > 75 || *fault.Availability < 100-25*float64(fault.Victims) || *fault.Recovery < *fault.Detection || step.Pods.Ready != 4 {
			t.Errorf("%s: availability %v, detection %v, recovery %v, %+v", step.Name, *fault.Availability, *fault.Detection, *fault.Recovery, step.Pods)
		}
	}
	e2e.Equal(t, "victims of 50%", res.Steps[2].Fault.Victims, 2)
}

func TestPodsOfDeletedNodesAreReplaced(t *testing.T) {
	t.Parallel()
	res := onShared(t, 0, twoNodes+apply(e2e.Deployment("web", 4, oneCPU), "")+`
- {name: grow, addNodes: {name: spare, count: 1}}
- {name: lose, deleteNodes: {pool: pool, count: 1}}`).Result()
	// One of the node's two pods may be replaced before the other goes.
	lose := res.Steps[2]
	e2e.Equal(t, "a dip was seen", *lose.Fault.Availability == 50 || *lose.Fault.Availability == 75, true)
	e2e.Equal(t, "replacements and Ready pods", fmt.Sprint(lose.Latency.PodReady.Count, lose.Pods.Ready), "2 4")
	// Other doubts, such as a starved machine, depend on what else is running.
	e2e.Equal(t, "the step's own deletion is blamed on something else", strings.Contains(fmt.Sprint(res.Unreliable), "nodes"), false)
}

func TestRepeatBaselineAndEarlierResults(t *testing.T) {
	t.Parallel()
	out, summary := t.TempDir(), e2e.File(t, "summary.md", "")
	user := &e2e.User{Home: shared.Home, Env: []string{"GITHUB_STEP_SUMMARY=" + summary}}
	run := func(code int, delay string, flags ...string) *e2e.Command {
		scenario := e2e.Scenario(t, twoNodes+"- {name: load, apply: {pods: {startDelay: "+delay+"}, object: "+e2e.Deployment("web", 2, e2e.Container)+"}}")
		return user.Run(t, code, append([]string{"run", scenario, "--name", "default", "--out", out}, flags...)...)
	}
	run(0, "1ms", "--repeat", "2")
	user.Run(t, 0, "compare", out, out)
	run(1, "15s", "--strict", "--baseline", filepath.Join(out, "run-001")).Says("podReady")

	e2e.Equal(t, "results kept from before", len(e2e.Must(result.LoadAll(filepath.Join(out, "previous")))(t)), 2)
	page := filepath.Join(t.TempDir(), "history.html")
	user.Run(t, 0, "report", out, filepath.Join(out, "previous"), "--output", page)
	e2e.Equal(t, "a chart", strings.Contains(string(e2e.Must(os.ReadFile(page))(t)), "<svg"), true)
	e2e.Equal(t, "the job summary", strings.Contains(string(e2e.Must(os.ReadFile(summary))(t)), "load"), true)
}

var update = flag.Bool("update", false, "record the real controllers' frames again, for internal/state's golden test")

func TestRealControllersLeaveNoUndefinedFrame(t *testing.T) {
	t.Parallel()
	run := shared.Run(t, 0, "run", e2e.Must(filepath.Abs("testdata/controllers.yaml"))(t), "--name", "default", "--record")
	path := filepath.Join(run.OutDir(), "recording.jsonl")
	shared.Run(t, 0, "state", "-f", path).Says("Running\tDeployment/", "Suspended\tDeployment/", "Failed\tDeployment/", "Running\tStatefulSet/",
		"Running\tDaemonSet/", "Suspended\tJob/", "Completed\tJob/", "Failed\tJob/", "Suspended\tCronJob/", "Running\tCronJob/")
	frames := e2e.Must(os.ReadFile(path))(t)
	e2e.Equal(t, "a Secret in the recording", strings.Contains(string(frames), "Secret"), false)
	if *update {
		if err := os.WriteFile("../../../internal/state/testdata/recorded/kubernetes.jsonl", frames, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
