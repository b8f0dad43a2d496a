package run

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/testing/testproxy"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestCloneOnlyListsAndWritesNothingSecret(t *testing.T) {
	t.Parallel()
	client := shared.Client(t, "default")
	e2e.Apply(t, client, `
{apiVersion: v1, kind: Namespace, metadata: {name: cloned, annotations: {note: hunter2}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: cloned}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: db, namespace: cloned}, data: {password: hunter2}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guarded, namespace: cloned, annotations: {note: hunter2}}
spec:
  replicas: 0
  selector: {matchLabels: {app: guarded}}
  template:
    metadata: {labels: {app: guarded}, annotations: {note: hunter2}}
    spec:
      containers: [{name: main, image: example.com/app:1, args: [hunter2], env: [{name: TOKEN, value: hunter2}]}]
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: first-page, namespace: cloned}, spec: {minAvailable: 1}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: second-page, namespace: cloned}, spec: {minAvailable: 1}}
`)
	var requests atomic.Int32
	var expired atomic.Bool
	proxy := testproxy.New(t, client.Config, func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
		requests.Add(1)
		query := r.URL.Query()
		if r.Verb != "list" || r.Resource == "secrets" || r.Resource == "configmaps" || query.Get("limit") == "" {
			t.Errorf("clone made the request %s %s", r.Method, r.URL)
		}
		switch r.Resource {
		case "limitranges":
			testproxy.Fail(w, apierrors.NewForbidden(schema.GroupResource{Resource: r.Resource}, "", os.ErrPermission))
			return
		case "poddisruptionbudgets":
			if query.Has("continue") && !expired.Swap(true) {
				testproxy.Fail(w, apierrors.NewResourceExpired("the continue parameter is too old"))
				return
			}
			query.Set("limit", "1")
			r.URL.RawQuery = query.Encode()
		}
		forward(w)
	})
	out := t.TempDir()
	text := shared.Run(t, 0, "clone", "--kubeconfig", proxy.Kubeconfig, "--out", out).Says("skipped: limitranges", "scalesim run ").Text()
	for _, path := range e2e.Must(filepath.Glob(filepath.Join(out, "*")))(t) {
		text += string(e2e.Must(os.ReadFile(path))(t))
	}
	for word, wanted := range map[string]bool{"hunter2": false, "aHVudGVyMg": false, "guarded": true, "first-page": true, "second-page": true} {
		e2e.Equal(t, "the copy has "+word, strings.Contains(text, word), wanted)
	}

	before := requests.Load()
	shared.Run(t, 2, "clone", "--kubeconfig", proxy.Kubeconfig, "--out", out).Says("overwrites nothing")
	(&e2e.User{Home: shared.Home, Env: []string{"KUBECONFIG=" + proxy.Kubeconfig}}).Run(t, 2, "clone", "--out", t.TempDir()).Says("say what to clone")
	e2e.Equal(t, "requests of commands that were refused", requests.Load(), before)
}

func TestACopyGrowsAndLosesAZone(t *testing.T) {
	t.Parallel()
	user, out := e2e.NewUser(t), t.TempDir()
	user.Run(t, 0, "clone", "-f", e2e.Must(filepath.Abs("../../../internal/clone/testdata/cluster.yaml"))(t), "--out", out)
	r := user.Run(t, 1, "run", filepath.Join(out, "scenario.yaml"), "--set", "factor=1.1", "--set", "lose=topology.kubernetes.io/zone").Result()
	step := func(name string) result.Step {
		return r.Steps[slices.IndexFunc(r.Steps, func(s result.Step) bool { return s.Name == name })]
	}
	e2e.Equal(t, "the copy's pods", step("copy").Pods, result.Pods{Ready: 11, Pending: 1})
	e2e.Equal(t, "differences", result.Differences(step("copy").Likeness), "")
	e2e.Equal(t, "pods after scaling", step("scale").Pods, result.Pods{Ready: 15, Pending: 1})
	lose := step("lose")
	if lose.Fault == nil {
		t.Fatalf("no fault: %s", r.Reason)
	}
	e2e.Equal(t, "domains", fmt.Sprint(lose.Domains), "[topology.kubernetes.io/zone=eu-west-1a]")
	reasons := map[string][]string{}
	for _, workload := range lose.Fault.Workloads {
		reasons[workload.Workload] = workload.Reasons
	}
	e2e.Equal(t, "db", fmt.Sprint(reasons["StatefulSet/db"]), fmt.Sprint([]string{result.HeldOnDeadNode, result.VolumeLost}))
}

func TestACopyStartsAsItsSourceAndLosesEachZone(t *testing.T) {
	t.Parallel()
	user, out := e2e.NewUser(t), t.TempDir()
	user.Run(t, 0, "clone", "-f", e2e.Must(filepath.Abs("../../../internal/clone/testdata/awkward.yaml"))(t), "--out", out)
	r := user.Run(t, 1, "run", filepath.Join(out, "scenario.yaml"), "--set", "lose=topology.kubernetes.io/zone").Says("the domain is topology.kubernetes.io/zone=b").Result()
	var got []string
	for _, step := range r.Steps {
		if step.Fault != nil {
			got = append(got, fmt.Sprint(step.Name, " ", step.Verdict, " ", *step.Fault.Pods))
		}
	}
	// Zone b would hold four pods if those of zone a had stayed there.
	e2e.Equal(t, "the faults and the pods that they hit", strings.Join(got, ", "), "lose-a passed 2, lose failed 2")
}

func TestAReleasedCopyRunsAndADifferenceIsNotShown(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../../internal/clone/testdata/v1")); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "scenario.yaml")
	text := strings.Replace(string(e2e.Must(os.ReadFile(path))(t)), "  match:\n", "  match:\n    unlike: [{why: it is a test, workloads: [Deployment/shop/web]}]\n", 1)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	e2e.NewUser(t).Run(t, 1, "run", path, "--set", "factor=1.1").Says("copy: 11 pods Ready", "scale: not shown: it is a test: Deployment/shop/web (the copy passed)")
}
