package engine_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
	"github.com/scalesim/scalesim/scalesimtest"
)

// These tests run the engine in this process, where the race detector sees it,
// against one real cluster. Each run has its own owner, namespace and nodes.

var shared *scalesimtest.Cluster

func TestMain(m *testing.M) {
	if testcluster.Short() {
		m.Run()
		return
	}
	binary, err := testcluster.FindBinary()
	home, homeErr := os.MkdirTemp("", "scalesim-test-")
	if err := errors.Join(err, homeErr, os.Setenv("SCALESIM", binary), os.Setenv("SCALESIM_HOME", home)); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)
	if shared, err = scalesimtest.Start(context.Background(), scalesimtest.Options{}); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := shared.Stop(); err != nil {
		log.Fatal(err)
	}
}

var runs atomic.Int32

// slots gives each run's nodes addresses of their own, which nothing dials.
type slots int32

func (s slots) NodeIP(index int) string        { return fmt.Sprintf("240.200.%d.%d", s, index+1) }
func (slots) NodeLabels(int) map[string]string { return map[string]string{names.Shard: "0"} }

// phases calls a function with each line of progress.
type phases func(string)

func (p phases) Phase(text string) { p(text) }
func (phases) Warn(string)         {}
func (phases) Update(judge.Status) {}

// trial is one run of some steps, on two nodes.
type trial struct {
	// top has further top-level keys.
	top, steps string
	// config, if set, is the way to the cluster.
	config  *rest.Config
	onPhase func(string)
}

var shorthand = strings.NewReplacer(
	"$WEB", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}},`+
		` template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: "app:1", args: [first]}]}}}}`,
	"$CONTAINERS", `containers: [{name: c, image: "app:1"}]`,
)

// run returns the steps' results by name, and the run's error.
func (tr trial) run(t *testing.T) (map[string]result.Step, error) {
	t.Helper()
	text := "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: test}\nnodes: [{name: pool, count: 2}]\n" + tr.top + "\nsteps:\n" + tr.steps
	planned, err := scenario.Parse("test.yaml", []byte(shorthand.Replace(text)), nil, verb.Table)
	if err != nil {
		t.Fatal(err)
	}
	return tr.runPlan(t, planned)
}

func (tr trial) runPlan(t *testing.T, planned *scenario.Plan) (map[string]result.Step, error) {
	t.Helper()
	testcluster.SkipIfShort(t)
	client, err := kube.New(cmp.Or(tr.config, shared.Config))
	if err != nil {
		t.Fatal(err)
	}
	n := runs.Add(1)
	owner := fmt.Sprint("trial-", n)
	var saved bytes.Buffer
	env := engine.Env{
		Env: cluster.Env{
			Client: client, Fleet: fleet.Fleet{Owner: owner, Prefix: owner + "-"}, Slots: slots(n), Namespace: owner, Confined: true,
			Kubeconfig: shared.Kubeconfig, Dir: t.TempDir(),
		},
		Setup: []plan.Step{verb.Nodes(planned.Nodes)}, Timeline: timeline.NewWriter(&saved, nil), Start: time.Now(), Components: func() []*proc.Process { return nil },
		Progress: phases(func(text string) {
			if tr.onPhase != nil {
				tr.onPhase(text)
			}
		}),
	}
	ctx, cancel := context.WithTimeoutCause(t.Context(), 3*time.Minute, outcome.Timeout(3*time.Minute))
	defer cancel()
	var res result.Result
	err = engine.New(env, planned).Run(ctx, &res)
	// Every trial is also a test of replay.
	env.Timeline.Write(timeline.Entry{Events: []timeline.Event{timeline.RunEnded{Result: result.Result{Verdict: outcome.VerdictOf(err)}, Error: engine.News(err)}}})
	if err := env.Timeline.Flush(); err != nil {
		t.Fatal(err)
	}
	replayed, again := judge.Replay("timeline", &saved)
	if replayed == nil || fmt.Sprint(again) != fmt.Sprint(err) {
		t.Errorf("the run gave %v, and its replay %v", err, again)
	} else if diff := gocmp.Diff(res.Steps, replayed.Steps, cmpopts.EquateEmpty(), gocmp.AllowUnexported(result.Check{})); diff != "" {
		t.Errorf("the replay differs: %s", diff)
	}
	steps := map[string]result.Step{}
	for _, step := range res.Steps {
		steps[step.Name] = step
	}
	return steps, err
}

// ends requires a verdict, and some texts in its reason.
func (tr trial) ends(t *testing.T, want result.Verdict, texts ...string) map[string]result.Step {
	t.Helper()
	steps, err := tr.run(t)
	if got := outcome.VerdictOf(err); got != want {
		t.Fatalf("the verdict is %s, want %s: %v", got, want, err)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("no %q in: %v", text, err)
		}
	}
	return steps
}
