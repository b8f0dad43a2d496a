package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const web = "- {name: web, apply: {object: $WEB}}\n"

// These turn on the engine's own requests and goroutines. Other verdicts are replayed in package judge.
func TestVerdicts(t *testing.T) {
	t.Parallel()
	budget := func(name string) string {
		return "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: " + name + "}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}"
	}
	for name, test := range map[string]struct {
		steps string
		// fails holds texts of the failure, and is empty for a pass.
		fails []string
	}{
		"a target means every iteration's objects after its repeat": {steps: "- {name: waves, repeat: {times: 2, steps: [{name: p, expect: {podsReady: 1}, apply: " +
			"{object: {apiVersion: v1, kind: Pod, metadata: {name: 'p-${{ iteration }}'}, spec: {$CONTAINERS}}}}]}}\n" +
			"- {name: both, wait: {target: p}, expect: {podsReady: 2}}\n- {name: rm, delete: {target: p}}\n- {name: look, hold: {duration: 100ms}, expect: {podsReady: 0}}"},
		"a recovery limit ends the step": {web + "- {name: shut, cordon: {}}\n- {name: kill, killPods: {count: 1}, limits: {recovery: 1s}}",
			[]string{"the recovery limit of 1s ran out"}},
		"two budgets": {"- {name: web, apply: {objects: [$WEB, " + budget("a") + ", " + budget("b") + "]}}\n- {name: evict, evictPods: {}, timeout: 5s}",
			[]string{"2 not evicted", "more than one PodDisruptionBudget"}},
		"a churn beside other steps": {steps: web + "- {name: all, parallel: [{name: stir, churn: {target: web, rate: 1/s, duration: 1s}}, " +
			"{name: other, apply: {object: {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {$CONTAINERS}}}, limits: {podReady.max: 2m}}, " +
			"{name: more, addNodes: {name: more, count: 1}, expect: {podsReady: 3}}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := result.Passed
			if test.fails != nil {
				want = result.Failed
			}
			trial{steps: test.steps}.ends(t, want, test.fails...)
		})
	}
}

func TestEverythingIsCountedOnce(t *testing.T) {
	t.Parallel()
	pods := func(name string) string {
		return "{name: " + name + ", apply: {count: 3, object: {apiVersion: v1, kind: Pod, metadata: {name: '" + name + "-${{ index }}'}, spec: {$CONTAINERS}}}"
	}
	steps := trial{top: "cluster: {apiCost: true}", steps: "- {name: all, repeat: {times: 1, steps: [" + pods("a") + ", wait: false}, " +
		"{name: grow, addNodes: {name: more, count: 1}, expect: {podsReady: 3}}, {name: ready, wait: {target: a}}, " +
		"{name: both, parallel: [" + pods("b") + "}, " + pods("c") + "}]}]}}"}.ends(t, result.Passed)
	var requests, samples []int
	for _, name := range []string{"a", "grow", "ready", "both"} {
		step := steps["all/0/"+name]
		requests, samples = append(requests, total(step)), append(samples, step.Latency.Pods())
	}
	if sum := requests[0] + requests[1] + requests[2] + requests[3]; sum != total(steps["all"]) || fmt.Sprint(samples) != "[0 0 3 6]" {
		t.Errorf("the steps have requests %v of %d, and samples %v", requests, total(steps["all"]), samples)
	}
	// Whichever branch ended last has seen the other's pods too.
	if b, c := steps["all/0/both/b"], steps["all/0/both/c"]; max(b.PodsTouched(), c.PodsTouched()) != 6 {
		t.Errorf("writes are divided by %d and %d pods", b.PodsTouched(), c.PodsTouched())
	}
}

func total(step result.Step) int {
	costs := step.APIWithTotal()
	return costs[len(costs)-1].Requests
}

// throttled passes a watch's events on only when a function lets it.
type throttled struct {
	http.ResponseWriter
	before func()
}

func (w throttled) Write(p []byte) (int, error) {
	w.before()
	return w.ResponseWriter.Write(p)
}

func (w throttled) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// afterWeb is a trial in which, from the end of the step "web", each event of the watch of pods first waits for a function.
func afterWeb(t *testing.T, steps string, delay func(context.Context)) trial {
	testcluster.SkipIfShort(t)
	var slowed atomic.Bool
	proxy := testproxy.New(t, shared.Config, func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
		forward(throttled{w, func() {
			if r.Verb == "watch" && r.Resource == "pods" && slowed.Load() {
				delay(r.Context())
			}
		}})
	})
	return trial{config: proxy.Config, steps: web + steps, onPhase: func(text string) { slowed.CompareAndSwap(false, strings.HasPrefix(text, "web:")) }}
}

func TestNothingIsJudgedOnAnOldView(t *testing.T) {
	t.Parallel()
	const kill = "- {name: kill, killPods: {count: 1}, wait: false}\n"
	t.Run("a watch that lags", func(t *testing.T) {
		t.Parallel()
		var once sync.Once
		lag := func(ctx context.Context) { once.Do(func() { _ = kube.Sleep(ctx, 2*time.Second) }) }
		afterWeb(t, kill+"- {name: back, wait: {target: web}, limits: {podReady.max: 2m}}", lag).ends(t, result.Passed)
	})
	t.Run("a watch that is stuck", func(t *testing.T) {
		t.Parallel()
		stuck := func(ctx context.Context) { <-ctx.Done() }
		afterWeb(t, "- {name: grow, scale: {target: web, replicas: 3}, timeout: 2s}", stuck).ends(t, result.Error, "state is not known")
	})
}

func TestAJSONPatchWhoseAnswerIsLostIsAppliedOnce(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	for _, lostAfter := range []bool{true, false} {
		var lost atomic.Bool
		proxy := testproxy.New(t, shared.Config, func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
			if r.Header.Get("Content-Type") != string(types.JSONPatchType) || !lost.CompareAndSwap(false, true) {
				forward(w)
				return
			}
			if lostAfter {
				forward(httptest.NewRecorder())
			}
			testproxy.Drop()
		})
		trial{config: proxy.Config, steps: web +
			"- {name: add, patch: {target: web, type: json, body: [{op: add, path: /spec/template/spec/containers/0/args/-, value: second}]}}\n" +
			"- {name: once, timeout: 5s, wait: {target: web, condition: 'size(self.spec.template.spec.containers[0].args) == 2'}}"}.ends(t, result.Passed)
		if !lost.Load() {
			t.Error("no answer was lost")
		}
	}
}

func TestAStepWithoutAnActionIsAnError(t *testing.T) {
	t.Parallel()
	planned := &scenario.Plan{Rules: state.Builtin(), Steps: []plan.Step{{Name: "odd", Action: "none"}}}
	if _, err := (trial{}).runPlan(t, planned); outcome.VerdictOf(err) != result.Error || !strings.Contains(err.Error(), "no action") {
		t.Errorf("got %v", err)
	}
}
