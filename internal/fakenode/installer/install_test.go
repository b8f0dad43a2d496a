package installer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	fakekubelet "github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
)

func defaultClass(t *testing.T) bool {
	class := must(client.Typed.StorageV1().StorageClasses().Get(t.Context(), names.StorageClass, metav1.GetOptions{}))
	return class.Annotations[defaultClassAnnotation] == "true"
}

func TestRepeatedInstallChangesNothingButRestartsADeadController(t *testing.T) {
	leavesNothing(t)
	u := newUser(t, "up").install(Options{Nodes: 10})
	if u.Mode != Local || defaultClass(t) {
		t.Errorf("mode %s, default StorageClass %t", u.Mode, defaultClass(t))
	}
	if left := snapshot(names.Owner); len(left) > 0 {
		t.Errorf("the canary left %v", left)
	}
	before, process := snapshot(""), u.local.started[0]
	u.install(Options{Nodes: 500})
	if diff := cmp.Diff(before, snapshot("")); diff != "" || u.local.started[0].done != process.done {
		t.Errorf("the second install restarted the controller or changed objects:\n%s", diff)
	}

	u.addNodes(2)
	u.addPods(2)
	// Another user cannot see the process, whose leases have the same holder after a restart.
	elsewhere := newUser(t, "elsewhere").install(Options{})
	check(elsewhere.Verify(t.Context()))
	u.kill()
	u.install(Options{})
	wantError(t, elsewhere.Verify(t.Context()), "KWOK restarted", "took over from")
	check(elsewhere.release(t.Context()))
	if running := u.local.Running(); len(running) != 1 || running[0] != process.config {
		t.Errorf("restarted as %+v, was %+v", running, process.config)
	}
	u.addPods(2)
	wantDistinctAddresses(t)

	status := must(Inspect(t.Context(), client))
	if status.Mode != Local || status.Host != "up" || status.Stages < 5 || !slices.Equal(status.Users, []User{{Owner: "up"}}) {
		t.Errorf("status %+v", status)
	}
}

func TestRunOnADedicatedClusterReusesItsController(t *testing.T) {
	leavesNothing(t)
	newUser(t, "up").install(Options{Dedicated: true})
	run := newUser(t, "run").install(Options{Transient: true})
	run.addNodes(1)
	if len(run.local.Running()) > 0 || !defaultClass(t) {
		t.Errorf("the run started %v; default StorageClass %t", run.local.Running(), defaultClass(t))
	}
}

// The kind reaches discovery late, and the server that takes writes later still.
func TestStageKindServedLate(t *testing.T) {
	leavesNothing(t)
	var discovered, early atomic.Bool
	var writes atomic.Int64
	u := newUser(t, "late")
	u.client = testproxy.New(t, shared.Config,
		testproxy.Observe(func(r *testproxy.Request) {
			if r.Resource == "stages" && !discovered.Load() {
				early.Store(true)
			}
		}),
		testproxy.LateStages(2*time.Second),
		func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
			if r.URL.Path == "/apis/"+stageKind.GroupVersion().String() {
				discovered.Store(true)
			}
			if r.Resource == "stages" && r.Writes() && writes.Add(1) <= 30 {
				http.NotFound(w, r.Request)
				return
			}
			forward(w)
		}).Client
	u.install(Options{})
	if early.Load() {
		t.Error("Stages were requested before discovery listed them")
	}
}

func TestNoNodeWithoutStages(t *testing.T) {
	testcluster.SkipIfShort(t)
	writesStage := func(r *testproxy.Request) bool { return r.Resource == "stages" && r.Writes() }
	swallow := testproxy.Only(writesStage, func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
		r.URL.RawQuery += "&dryRun=All"
		forward(w)
	})
	for name, test := range map[string]struct {
		fault   testproxy.Hook
		options Options
		want    string
	}{
		"refused":              {testproxy.RefuseStages(), Options{}, "refused by the test proxy"},
		"refused on dedicated": {testproxy.RefuseStages(), Options{Dedicated: true}, "refused by the test proxy"},
		"accepted and lost":    {swallow, Options{}, "does not have them: node-heartbeat-with-lease"},
	} {
		t.Run(name, func(t *testing.T) {
			leavesNothing(t)
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			u := newUser(t, "refused")
			u.client = testproxy.New(t, shared.Config, test.fault, testproxy.Observe(func(r *testproxy.Request) {
				if r.Resource == "nodes" && r.Writes() {
					t.Error("a node was created")
					cancel(nil)
				}
			})).Client
			wantError(t, u.tryInstall(ctx, test.options), "install KWOK's stages", test.want)
		})
	}
}

func TestCanaryNamesTheStepAndCarriesTheCause(t *testing.T) {
	leavesNothing(t)
	died := errors.New("kwok exited with status 2")
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	u := newUser(t, "canary")
	u.client = testproxy.New(t, shared.Config, testproxy.Observe(func(r *testproxy.Request) {
		if r.Resource == "pods" && r.Verb == "patch" { // The first nudge.
			cancel(died)
		}
	})).Client
	stages := slices.DeleteFunc(upstream("stage/fast"), func(o input.Object) bool { return o.GetName() == "pod-ready" })
	err := u.tryInstall(ctx, Options{Stages: stages})
	wantError(t, err, "failed the canary", "pod did not become Ready")
	if !errors.Is(err, died) {
		t.Errorf("%v does not wrap the context's cause", err)
	}
	if left := snapshot(names.Owner); len(left) > 0 {
		t.Errorf("the canary left %v", left)
	}
}

func TestRefusedFlowSchemaIsOnlyAWarning(t *testing.T) {
	leavesNothing(t)
	u := newUser(t, "managed")
	u.client = testproxy.New(t, shared.Config, testproxy.Only(func(r *testproxy.Request) bool { return r.Resource == "flowschemas" },
		func(w http.ResponseWriter, r *testproxy.Request, _ func(http.ResponseWriter)) {
			testproxy.Fail(w, apierrors.NewForbidden(schema.GroupResource{Resource: r.Resource}, r.Name, errors.New("managed")))
		})).Client
	if !u.install(Options{}).said("FlowSchema") {
		t.Error("no warning")
	}
}

func TestInstallAndReleaseThroughAFlakyServer(t *testing.T) {
	leavesNothing(t)
	flaky := &testproxy.Flaky{Seed: 1, Share: 0.2}
	u := newUser(t, "flaky")
	u.client = testproxy.New(t, shared.Config, flaky.Hook()).Client
	u.install(Options{Transient: true, Shards: 2}).addNodes(2)
	u.addPods(2)
	if users := must(Inspect(t.Context(), client)).Users; len(users) != 1 {
		t.Errorf("claims: %v", users)
	}
	check(u.release(t.Context()))
	if left := snapshot(sharedLabel); len(left) > 0 || flaky.Injected.Load() == 0 {
		t.Errorf("after %d faults, left %v", flaky.Injected.Load(), left)
	}
}

func TestReleaseAfterAnInterruptAtAnyPoint(t *testing.T) {
	leavesNothing(t)
	for _, resource := range []string{"leases", "configmaps", "customresourcedefinitions", "stages", "nodes", "clusterroles", "pods"} {
		ctx, cancel := context.WithCancel(t.Context())
		written := make(chan struct{})
		var first atomic.Bool
		u := newUser(t, "interrupted")
		u.client = testproxy.New(t, shared.Config, func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
			if r.Resource != resource || !r.Writes() {
				forward(w)
			} else if !first.Swap(true) { // It takes effect, but its answer never comes.
				forward(httptest.NewRecorder())
				cancel()
				close(written)
				testproxy.Drop()
			} else if r.Verb == "delete" {
				forward(w)
			} else {
				testproxy.Drop()
			}
		}).Client
		if err := u.tryInstall(ctx, Options{}); !errors.Is(err, context.Canceled) {
			t.Fatalf("interrupted at %s: %v", resource, err)
		}
		<-written
		u.client = client
		check(u.release(t.Context()))
		if left := snapshot(sharedLabel); len(left) > 0 || len(u.local.Running()) > 0 {
			t.Errorf("interrupted at %s: left %v", resource, left)
		}
	}
}

func TestThreeShards(t *testing.T) {
	leavesNothing(t)
	u := newUser(t, "sharded").install(Options{Shards: 3})
	u.addNodes(9)
	u.addPods(9)
	wantDistinctAddresses(t)
	wantManagers(t, u, 9, []int{3, 3, 3})

	bystanders(t, parse(`{apiVersion: v1, kind: Node, metadata: {name: by-hand, annotations: {kwok.x-k8s.io/node: fake}}}`))
	eventually(t, "a node with no labels to be driven", func() bool {
		return fakekubelet.NodeReady(must(client.Typed.CoreV1().Nodes().Get(t.Context(), "by-hand", metav1.GetOptions{})))
	})
}

// wantManagers waits until the user's nodes are split among lease holders as given.
func wantManagers(t *testing.T, u *user, nodes int, want []int) {
	t.Helper()
	eventually(t, "every node to have its manager", func() bool {
		counts := map[string]int{}
		for index := range nodes {
			counts[holder(nodeLease(u.nodeName(index)))]++
		}
		return counts[""] == 0 && slices.Equal(slices.Sorted(maps.Values(counts)), want)
	})
}

func TestConcurrentRunsShareNothing(t *testing.T) {
	leavesNothing(t)
	runs := []*user{newUser(t, "a"), newUser(t, "b"), newUser(t, "c")}
	check(each(t.Context(), runs, func(ctx context.Context, u *user) error { return u.tryInstall(ctx, Options{Transient: true}) }))
	for _, u := range runs {
		u.addNodes(2)
		u.addPods(2)
		if got, want := holder(nodeLease(u.nodeName(0))), u.local.Running()[0].Identity; got != want {
			t.Errorf("%s is driven by %s, want %s", u.nodeName(0), got, want)
		}
	}
	wantDistinctAddresses(t)

	// The last ones leave just as another arrives.
	late := newUser(t, "d")
	arrived := background(t, func(ctx context.Context) error { return late.tryInstall(ctx, Options{Transient: true}) })
	check(each(t.Context(), runs, func(ctx context.Context, u *user) error { return u.release(ctx) }))
	check(arrived())
	late.addNodes(1)
	late.addPods(1)
}

func TestPreflightNamesEveryProblemAndWritesNothing(t *testing.T) {
	testcluster.SkipIfShort(t)
	nobody := rest.CopyConfig(shared.Config)
	nobody.Impersonate.UserName = "nobody"
	proxy := testproxy.New(t, nobody, func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
		if r.Writes() && r.Resource != "selfsubjectaccessreviews" {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		if r.URL.Path == "/version" {
			_, _ = w.Write([]byte(`{"gitVersion":"v1.21.14-eks-18ef993"}`))
			return
		}
		forward(w)
	})
	_, err := Install(t.Context(), proxy.Client, Options{Owner: "nobody"})
	wantError(t, err, "v1.21.14-eks-18ef993 is too old", "no permission for nodes: get, list, create", "stages.kwok.x-k8s.io", "serviceaccounts/token")
}

func TestTheCheckedPermissionsAreEnough(t *testing.T) {
	leavesNothing(t)
	rbac := `{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]s, metadata: {name: limited-%[2]d, namespace: "%[3]s"},
  rules: [{apiGroups: ["%[4]s"], resources: [%[5]s], verbs: [%[6]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: {name: limited-%[2]d, namespace: "%[3]s"},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: limited-%[2]d}, subjects: [{kind: User, name: limited}]}`
	granted := append(permissions(Local, must(loadBundle(nil, nil))), permission{"clusterroles.rbac.authorization.k8s.io", "", "escalate bind"})
	for i, p := range granted {
		kind := "Role"
		if p.namespace == "" {
			kind = "ClusterRole"
		}
		name, group, _ := strings.Cut(p.resource, ".")
		bystanders(t, parse(fmt.Sprintf(rbac, kind, i, p.namespace, group, name, strings.ReplaceAll(p.verbs, " ", ", "))))
	}
	limited := rest.CopyConfig(shared.Config)
	limited.Impersonate.UserName = "limited"
	u := newUser(t, "limited")
	u.client = must(kube.New(limited))
	eventually(t, "the roles to take effect", func() bool { return len(must(missingPermissions(t.Context(), u.client, granted))) == 0 })
	u.install(Options{Transient: true}).addNodes(1)
	check(u.release(t.Context()))
	if left := snapshot(sharedLabel); len(left) > 0 || len(snapshot(names.Owner)) > 0 {
		t.Errorf("left %v and %v", left, snapshot(names.Owner))
	}
}

func TestUnreachableCluster(t *testing.T) {
	testcluster.SkipIfShort(t)
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { testproxy.Drop() }))
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	_, err := Install(ctx, must(kube.New(&rest.Config{Host: silent.URL})), Options{Owner: "x"})
	wantError(t, err, "cannot reach the cluster at "+silent.URL)
}

func TestHazardsAreNamed(t *testing.T) {
	leavesNothing(t)
	daemonSet := func(name, spec string) string {
		return strings.NewReplacer("NAME", name, "SPEC", spec).Replace(`
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: NAME, namespace: default}, spec: {selector: {matchLabels: {app: NAME}},
  template: {metadata: {labels: {app: NAME}}, spec: {SPEC containers: [{name: c, image: c, resources: {limits: {cpu: 250m}}}]}}}}`)
	}
	t.Cleanup(func() { // The cloud node has no kubelet to confirm its pods' deletion.
		check(client.Typed.CoreV1().Pods("default").DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	})
	bystanders(t, parse(`{apiVersion: v1, kind: Node, metadata: {name: cloud}, spec: {podCIDR: 10.244.0.0/24, providerID: "aws:///zone/i-0"}}`+
		daemonSet("kindnet", "tolerations: [{operator: Exists}],")+
		daemonSet("intolerant", "")+
		daemonSet("windows", "tolerations: [{operator: Exists}], nodeSelector: {kubernetes.io/os: windows},")))
	u := newUser(t, "hazards").install(Options{})
	if len(u.DaemonSets) != 1 || u.DaemonSets[0].Name != "default/kindnet" || u.DaemonSets[0].Requests.Cpu().String() != "250m" {
		t.Errorf("DaemonSets: %v", u.DaemonSets)
	}
	for _, want := range []string{"every one: default/kindnet\n", "pod CIDR", "kindnet may", "runs on aws"} {
		if !u.said(want) {
			t.Errorf("no warning with %q", want)
		}
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	testcluster.SkipIfShort(t)
	bystanders(t, parse(`{apiVersion: v1, kind: ConfigMap, metadata: {name: scalesim-installation, namespace: kube-system},
  data: {installation.json: '{"format": 2, "shared": "anything"}'}}`))
	before := snapshot("")
	_, err := Install(t.Context(), client, Options{Owner: "old"})
	wantError(t, err, "newer scalesim")
	wantError(t, Release(t.Context(), client, ReleaseOptions{Owner: "old"}), "newer scalesim")
	if diff := cmp.Diff(before, snapshot("")); diff != "" {
		t.Error(diff)
	}
}

func TestUpstreamFilesWithALocalController(t *testing.T) {
	leavesNothing(t)
	u := newUser(t, "upstream").install(Options{KWOKManifest: upstream("kwok"), Stages: upstream("stage/fast")})
	if account := u.local.Running()[0].ServiceAccount; account != "kube-system/kwok-controller" {
		t.Errorf("runs as %s", account)
	}
	before := snapshot(sharedLabel)
	newUser(t, "run").install(Options{Transient: true}).addNodes(1)
	if diff := cmp.Diff(before, snapshot(sharedLabel)); diff != "" {
		t.Errorf("a run replaced the chosen files:\n%s", diff)
	}
}

func TestCanaryNodeThatVanishesIsNamed(t *testing.T) {
	leavesNothing(t)
	u := newUser(t, "cloud")
	u.client = testproxy.New(t, shared.Config, testproxy.Observe(func(r *testproxy.Request) {
		if r.Resource == "nodes" && r.Verb == "create" {
			r.URL.RawQuery += "&dryRun=All"
		}
	})).Client
	wantError(t, u.tryInstall(t.Context(), Options{}), "failed the canary", "its node scalesim-canary-", "was deleted by something else")
}
