package installer

import (
	"context"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fakekubelet "github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testkubelet"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
	"github.com/scalesim/scalesim/manifests"
)

func uidOf(t *testing.T, kind kube.Resource, name string) string {
	return string(must(client.For(kind, "").Get(t.Context(), name, metav1.GetOptions{})).GetUID())
}

func TestUpgradeHoldsWhileARunIsInFlight(t *testing.T) {
	leavesNothing(t)
	up := newUser(t, "up").install(Options{})
	up.addNodes(4)
	up.addPods(4)
	down := nodeLease(up.nodeName(3))
	down.Spec.HolderIdentity, down.Spec.LeaseDurationSeconds, down.ResourceVersion = new(names.FaultHolder), new(int32(3600)), ""
	check(kube.RetryConflicts(t.Context(), func() error {
		down.ResourceVersion = nodeLease(down.Name).ResourceVersion
		_, err := client.Typed.CoordinationV1().Leases(down.Namespace).Update(t.Context(), down, metav1.UpdateOptions{})
		return err
	}))
	crds, stages := kube.Resource{GroupVersionResource: kube.CRDs}, kube.Resource{GroupVersionResource: stageResource}
	crd, stage := uidOf(t, crds, stageCRD), uidOf(t, stages, "pod-ready")

	run := newUser(t, "run").install(Options{Transient: true})
	before, old := snapshot(sharedLabel), up.local.Running()
	next := Options{Shards: 2, KWOKManifest: upstream("kwok"), Stages: upstream("stage/fast")}
	upgraded := background(t, func(ctx context.Context) error { return up.tryInstall(ctx, next) })
	eventually(t, "the upgrade to say what it waits for", func() bool { return up.said("Waiting for the runs in flight (run)") })
	run.addNodes(1)
	if diff := cmp.Diff(before, snapshot(sharedLabel)); diff != "" || !slices.Equal(old, up.local.Running()) {
		t.Errorf("the upgrade did not hold:\n%s", diff)
	}
	check(run.release(t.Context()))
	check(upgraded())

	if crd != uidOf(t, crds, stageCRD) || stage != uidOf(t, stages, "pod-ready") {
		t.Error("the CRD or a stage was made anew")
	}
	for name := range snapshot(sharedLabel) {
		if strings.Contains(name, "scalesim") && !strings.HasSuffix(name, renewalRole) {
			t.Errorf("%s is left from the old version", name)
		}
	}
	role := must(client.Typed.RbacV1().Roles(namespace).Get(t.Context(), renewalRole, metav1.GetOptions{}))
	if accounts := role.Rules[0].ResourceNames; !slices.Equal(accounts, []string{"kwok-controller"}) {
		t.Errorf("tokens can be renewed for %v", accounts)
	}
	if got := holder(nodeLease(up.nodeName(3))); got != names.FaultHolder {
		t.Errorf("the node that was down is now held by %q", got)
	}
	wantManagers(t, up, 3, []int{1, 2})
	up.addPods(3)
	wantDistinctAddresses(t)
}

func TestAnotherUsersLocalController(t *testing.T) {
	leavesNothing(t)
	host, guest := newUser(t, "host").install(Options{}), newUser(t, "guest")
	guest.install(Options{}).addNodes(1)
	if running := guest.local.Running(); len(running) > 0 {
		t.Errorf("a second controller was started: %v", running)
	}
	wantError(t, guest.tryInstall(t.Context(), Options{KWOKManifest: upstream("kwok")}), "a local process of host")

	run := newUser(t, "run").install(Options{Transient: true})
	released := background(t, host.release)
	eventually(t, "the host to wait for the run", func() bool { return host.said("Waiting for the runs in flight (run)") })
	run.addNodes(1)
	check(run.release(t.Context()))
	check(released())

	guest.install(Options{}).addPods(1)
	if len(host.local.Running()) != 0 || len(guest.local.Running()) != 1 {
		t.Errorf("the host runs %v and the guest %v", host.local.Running(), guest.local.Running())
	}
}

// startWatcher calls before ahead of each Start.
type startWatcher struct {
	LocalControllers
	before func()
}

func (s startWatcher) Start(ctx context.Context, c kwok.Config) error {
	s.before()
	return s.LocalControllers.Start(ctx, c)
}

func TestInCluster(t *testing.T) {
	leavesNothing(t)
	kubelet := testkubelet.Start(t, client)
	// With leases this long, a handover that waited them out would never finish.
	u := newUser(t, "up").install(Options{Shards: 3, LeaseSeconds: 3600})
	pods := kubelet.Running()
	if u.Mode != InCluster || len(pods) != 3 || len(u.local.Running()) > 0 {
		t.Fatalf("mode %s with the pods %v", u.Mode, pods)
	}
	u.addNodes(6)
	u.addPods(6)
	wantManagers(t, u, 6, []int{2, 2, 2})

	u.install(Options{LeaseSeconds: 3600})
	run := newUser(t, "run").install(Options{Transient: true, Mode: Local})
	if !slices.Equal(pods, kubelet.Running()) || run.Shards != 3 || len(run.local.Running()) > 0 {
		t.Errorf("the pods were %v and are %v; the run has %d shards", pods, kubelet.Running(), run.Shards)
	}
	check(run.release(t.Context()))
	if status := must(Inspect(t.Context(), client)); len(status.Deployments) != 3 || !status.Deployments[2].Ready || status.Version != kwok.Version {
		t.Errorf("status %+v", status)
	}

	kubelet.DelayStops(2 * time.Second)
	must(Install(t.Context(), client, Options{Owner: u.name, Mode: Local, Shards: 2, LeaseSeconds: 3600, Local: startWatcher{u.local, func() {
		if old := kubelet.Running(); len(old) > 0 {
			t.Errorf("a local controller starts while %v run", old)
		}
	}}}))
	kubelet.DelayStops(0)
	wantManagers(t, u, 6, []int{3, 3})
	u.addPods(6)

	var overlap atomic.Bool
	u.client = testproxy.New(t, shared.Config, testproxy.Observe(func(r *testproxy.Request) {
		if r.Resource == "deployments" && r.Writes() && len(u.local.Running()) > 0 {
			overlap.Store(true)
		}
	})).Client
	u.install(Options{Mode: InCluster, Shards: 1, KWOKManifest: upstream("kwok"), Stages: upstream("stage/fast")})
	if pods := kubelet.Running(); overlap.Load() || len(pods) != 1 || !strings.HasPrefix(pods[0], "kwok-controller") {
		t.Errorf("pods %v; beside a local controller: %t", pods, overlap.Load())
	}
	wantManagers(t, u, 6, []int{6})
	u.addPods(6)
	wantDistinctAddresses(t)

	check(u.release(t.Context()))
	if pods := kubelet.Running(); len(pods) > 0 {
		t.Errorf("%v outlived the release", pods)
	}
}

// Stock KWOK does this by itself on a rare start, so the proxy has to force it.
func TestKWOKThatMissedItsStagesIsWoken(t *testing.T) {
	leavesNothing(t)
	changed := make(chan struct{})
	noteChange := sync.OnceFunc(func() { close(changed) })
	var asked atomic.Bool
	proxy := testproxy.New(t, shared.Config, testproxy.Only(func(r *testproxy.Request) bool { return r.Resource == "stages" },
		func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
			if strings.HasPrefix(r.UserAgent(), "kwok") {
				asked.Store(true)
				select {
				case <-changed:
				case <-r.Context().Done():
				}
			} else if r.Writes() && asked.Load() {
				noteChange()
			}
			forward(w)
		}))
	testkubelet.Start(t, proxy.Client)
	u := newUser(t, "up")
	u.client = proxy.Client
	if u.install(Options{}); u.Mode != InCluster || !asked.Load() {
		t.Errorf("mode %s; KWOK asked the proxy for stages: %t", u.Mode, asked.Load())
	}
}

// failsWith installs until the Deployment has been diagnosed a few times since
// the state came about, and returns the error that an interrupt then gives.
func failsWith(t *testing.T, u *user, o Options, state func(corev1.Pod) bool) error {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var looks atomic.Int64
	u.client = testproxy.New(t, shared.Config, testproxy.Observe(func(r *testproxy.Request) {
		if r.Resource == "pods" && r.Verb == "list" && slices.ContainsFunc(listPods(""), state) && looks.Add(1) > 2 {
			cancel()
		}
	})).Client
	return u.tryInstall(ctx, o)
}

func unschedulable(pod corev1.Pod) bool {
	return pod.Spec.NodeName == "" && len(pod.Status.Conditions) > 0
}

func TestDeploymentStaysOffFakeNodes(t *testing.T) {
	leavesNothing(t)
	bystanders(t, parse(`{apiVersion: v1, kind: Node, metadata: {name: untainted, labels: {type: kwok}},
  status: {allocatable: {pods: "10"}, conditions: [{type: Ready, status: "True"}]}}`))
	eventually(t, "the node to lose its not-ready taint", func() bool {
		return len(must(client.Typed.CoreV1().Nodes().Get(t.Context(), "untainted", metav1.GetOptions{})).Spec.Taints) == 0
	})
	err := failsWith(t, newUser(t, "up"), Options{Mode: InCluster, KWOKManifest: upstream("kwok")}, unschedulable)
	wantError(t, err, "Deployment kube-system/kwok-controller", "cannot be scheduled", "node affinity")
}

func TestDeploymentWhoseImageCannotBePulled(t *testing.T) {
	leavesNothing(t)
	testkubelet.Start(t, client)
	manifest := parse(strings.ReplaceAll(string(manifests.KWOK()), "kwok/kwok:", "mirror/missing:"))
	err := failsWith(t, newUser(t, "up"), Options{KWOKManifest: manifest}, func(pod corev1.Pod) bool { return len(pod.Status.ContainerStatuses) > 0 })
	wantError(t, err, "Deployment kube-system/scalesim-kwok", "ImagePullBackOff", "mirror/missing")
}

func TestForeignKWOKIsReusedAndLeftAlone(t *testing.T) {
	leavesNothing(t)
	kubelet := testkubelet.Start(t, client)
	bystanders(t, upstream("kwok"))
	bystanders(t, slices.DeleteFunc(upstream("stage/fast"), func(o input.Object) bool { return o.GetName() == "pod-delete" }))
	awaitPods(t, "app=kwok-controller", 1)
	theirs := func() map[string]string {
		all := snapshot("!" + sharedLabel)
		for name := range all {
			if kind, _, _ := strings.Cut(name, " "); !slices.Contains([]string{"Stage", "CustomResourceDefinition", "ClusterRole", "ConfigMap"}, kind) ||
				strings.HasSuffix(name, recordName) {
				delete(all, name)
			}
		}
		return all
	}
	before, pods := theirs(), kubelet.Running()

	u := newUser(t, "guest").install(Options{})
	added := snapshot(sharedLabel)
	if u.Mode != Reused || added["Stage pod-delete"] == "" || added["Stage scalesim-pod-start"] == "" || added["ServiceAccount kube-system/scalesim-kwok"] != "" {
		t.Errorf("mode %s, added %v", u.Mode, added)
	}
	stages := must(client.Metadata.Resource(stageResource).List(t.Context(), metav1.ListOptions{LabelSelector: sharedLabel}))
	if !slices.ContainsFunc(stages.Items, func(s metav1.PartialObjectMetadata) bool { return s.Annotations[names.Nudge] != "" }) {
		t.Error("their KWOK was not made to read the added stages again")
	}
	u.addNodes(1)
	u.addPods(1)
	check(u.release(t.Context()))
	if diff := cmp.Diff(before, theirs()); diff != "" || !slices.Equal(pods, kubelet.Running()) {
		t.Errorf("their KWOK was changed or restarted:\n%s", diff)
	}
}

func stageCRDOnly() []input.Object {
	return slices.DeleteFunc(upstream("kwok"), func(o input.Object) bool { return o.GetName() != stageCRD })
}

func TestForeignKWOKOutsideTheCluster(t *testing.T) {
	leavesNothing(t)
	bystanders(t, stageCRDOnly())
	bystanders(t, upstream("stage/fast"))
	theirs := exec.Command(testcluster.StockKWOK(t), "--kubeconfig="+shared.Kubeconfig, "--manage-all-nodes", "--enable-crds=Stage", "--node-lease-duration-seconds=40")
	theirs.Env = []string{"HOME=" + t.TempDir()}
	check(theirs.Start())
	t.Cleanup(func() {
		check(theirs.Process.Kill())
		_ = theirs.Wait()
	})
	bystanders(t, parse(`{apiVersion: v1, kind: Node, metadata: {name: theirs}}`))
	starting, started := context.WithCancel(t.Context())
	go testcluster.WakeKWOK(starting, client)
	eventually(t, "their KWOK to work", func() bool {
		return fakekubelet.NodeReady(must(client.Typed.CoreV1().Nodes().Get(t.Context(), "theirs", metav1.GetOptions{})))
	})
	started()
	if u := newUser(t, "guest").install(Options{}); u.Mode != Reused || len(u.local.Running()) > 0 {
		t.Errorf("mode %s with %v", u.Mode, u.local.Running())
	}
}

func TestForeignCRDWithNoController(t *testing.T) {
	leavesNothing(t)
	bystanders(t, stageCRDOnly())
	u := newUser(t, "up").install(Options{})
	if u.Mode != Local || snapshot(sharedLabel)["CustomResourceDefinition "+stageCRD] != "" {
		t.Errorf("mode %s, or the CRD was taken over", u.Mode)
	}
}

func TestBrokenForeignDeploymentIsNotDoubled(t *testing.T) {
	leavesNothing(t)
	bystanders(t, upstream("kwok"))
	u := newUser(t, "guest")
	wantError(t, failsWith(t, u, Options{}, unschedulable), "somebody else's KWOK does not work", "kube-system/kwok-controller", "cannot be scheduled")
	if running := u.local.Running(); len(running) > 0 {
		t.Errorf("started %v", running)
	}
}
