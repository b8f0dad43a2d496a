package kwok

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// installed returns a fleet on a cluster that has both bundles.
func installed(t testing.TB) fleet {
	f := newFleet(t)
	f.installController()
	f.installStages(f.bundle(false))
	return f
}

func TestRunRefusesBadConfig(t *testing.T) {
	for want, c := range map[string]Config{
		"no node selector":    {},
		"label selector":      {LabelSelector: "a in"},
		"annotation selector": {AnnotationSelector: "a in"},
		"pod CIDR":            {LabelSelector: "a", PodCIDR: "10.0.0.0"},
		"no room":             {LabelSelector: "a", PodCIDR: "10.0.0.0/31"},
		"namespace/name":      {LabelSelector: "a", ServiceAccount: "kwok"},
	} {
		if _, err := newController(&rest.Config{}, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error about %q", c, err, want)
		}
	}
}

func TestEverythingMayArriveLate(t *testing.T) {
	f := newFleet(t)
	const crd = "stages.kwok.x-k8s.io"
	f.check(kube.IgnoreNotFound(f.Dynamic.Resource(kube.CRDs).Delete(t.Context(), crd, metav1.DeleteOptions{})))
	f.check(kube.IgnoreNotFound(f.Typed.RbacV1().ClusterRoleBindings().Delete(t.Context(), "scalesim-kwok", metav1.DeleteOptions{})))
	f.check(kube.IgnoreNotFound(f.Typed.CoreV1().ServiceAccounts("kube-system").Delete(t.Context(), "scalesim-kwok", metav1.DeleteOptions{})))
	f.eventually("the CRD gone", func() (bool, any) {
		_, err := f.Dynamic.Resource(kube.CRDs).Get(t.Context(), crd, metav1.GetOptions{})
		return apierrors.IsNotFound(err), err
	})
	f.runLocal(shared.Config, f.config())
	node := f.addNode()
	early := f.addPod(node, nil)

	f.installController()
	f.awaitRenewal(node)
	equal(f, "phase without stages", f.pod(early).Status.Phase, corev1.PodPending)
	f.installStages(f.bundle(false))
	pod := f.awaitReady(early)
	equal(f, "written by kwok", slices.ContainsFunc(pod.ManagedFields, func(m metav1.ManagedFieldsEntry) bool { return m.Manager == "kwok" }), true)

	homeless := f.addPod(f.name+"-late", nil)
	f.catchUp(node)
	f.addNodeNamed(f.name + "-late")
	f.awaitReady(homeless)
}

// awaitRenewal returns once a node's lease has been seen at two versions.
func (f fleet) awaitRenewal(node string) {
	f.Helper()
	versions := map[string]bool{}
	f.eventually("a renewal", func() (bool, any) {
		lease, err := f.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(f.Context(), node, metav1.GetOptions{})
		if err == nil {
			versions[lease.ResourceVersion] = true
		}
		return len(versions) > 1, err
	})
}

func TestOnlySelectedNodes(t *testing.T) {
	f := installed(t)
	foreign := newFleet(t).addNode()
	unannotated := f.addNode()
	f.patchNode(unannotated, `{"metadata": {"annotations": null}}`)
	pods := []string{f.addPod(foreign, nil), f.addPod(unannotated, nil)}
	f.runLocal(shared.Config, f.config())
	f.catchUp(f.addNode())
	for _, pod := range pods {
		equal(f, "phase", f.pod(pod).Status.Phase, corev1.PodPending)
	}
}

func TestLeaseIsTakenBackOnTheEvent(t *testing.T) {
	f := installed(t)
	c := f.config()
	c.LeaseSeconds = 4000 // No renewal falls within the test.
	f.runLocal(shared.Config, c)
	node, other := f.addNode(), f.addNode()
	job := f.addJob(node, annotations{names.RunTime: names.Forever}, corev1.RestartPolicyNever)
	pod := f.awaitReady(f.podOf(job)).Name
	for _, cleared := range []string{`null`, `""`} {
		f.takeDown(node, other)
		f.setCondition(pod, "Ready", "False")
		f.patchLease(node, `{"spec": {"holderIdentity": `+cleared+`}}`)
		f.awaitReady(pod)
		f.eventually("the node Ready", func() (bool, any) { return f.nodeReady(node), nil })
		equal(f, "lease seconds", *f.lease(node).Spec.LeaseDurationSeconds, 4000)
	}
}

func TestDelayedStageIsNotPlayedOnADownNode(t *testing.T) {
	f := installed(t)
	f.runLocal(shared.Config, f.config())
	node, other := f.addNode(), f.addNode()
	timed := func(node string) string {
		return f.addPod(node, annotations{names.RunTime: "2s"}, restartPolicy(corev1.RestartPolicyNever))
	}
	pod := timed(node)
	f.awaitPod(pod, "started", func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodPending })
	f.takeDown(node, other)
	version := f.pod(pod).ResourceVersion
	f.awaitPhase(timed(other), corev1.PodSucceeded)
	equal(f, "resource version", f.pod(pod).ResourceVersion, version)
	f.patchLease(node, `{"spec": {"holderIdentity": null}}`)
	f.awaitPhase(pod, corev1.PodSucceeded)
}

func TestJobPodDeletedBeforeItStartsFails(t *testing.T) {
	f := installed(t)
	job := f.addJob(f.addNode(), nil, corev1.RestartPolicyNever)
	f.check(f.Typed.CoreV1().Pods(f.name).Delete(t.Context(), f.podOf(job), metav1.DeleteOptions{}))
	f.runLocal(shared.Config, f.config())
	equal(f, "reason", f.awaitJob(job, batchv1.JobFailed).Reason, batchv1.JobReasonBackoffLimitExceeded)
}

// distinctIPs waits until the pods are Ready and checks their addresses.
func (f fleet) distinctIPs(cidr string, pods []string) {
	f.Helper()
	seen := map[string]bool{}
	for _, name := range pods {
		ip := f.awaitReady(name).Status.PodIP
		if seen[ip] || !netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(ip)) {
			f.Errorf("%s has address %s, which is taken or outside %s", name, ip, cidr)
		}
		seen[ip] = true
	}
}

func (f fleet) addPods(node string, count int) (names []string) {
	for range count {
		names = append(names, f.addPod(node, nil))
	}
	return names
}

func TestRestartKeepsLeasesAndAddresses(t *testing.T) {
	f := installed(t)
	c := f.config()
	// Pods of an earlier run of this test would still hold a fixed range.
	block := serial.Add(1)
	c.PodCIDR, c.LeaseSeconds = fmt.Sprintf("10.%d.%d.0/29", block/256, block%256), 4000
	stop := f.runLocal(shared.Config, c)
	node := f.addNode()
	pods := f.addPods(node, 3)
	f.distinctIPs(c.PodCIDR, pods)
	stop()

	pods = append(pods, f.addPods(node, 3)...)
	f.runLocal(shared.Config, c)
	f.distinctIPs(c.PodCIDR, pods)
	equal(f, "lease changed hands", f.lease(node).Spec.LeaseTransitions != nil, false)

	// All six addresses are taken, so the seventh pod has to wait for one.
	seventh := f.addPod(node, nil)
	f.awaitReady(f.addPod(node, nil, func(pod *corev1.Pod) { pod.Spec.HostNetwork = true }))
	equal(f, "phase without an address", f.pod(seventh).Status.Phase, corev1.PodPending)
	f.deletePod(pods[0])
	f.distinctIPs(c.PodCIDR, append(pods[1:], seventh))
}

func TestRestartedStockKWOKKeepsAddresses(t *testing.T) {
	f := newFleet(t)
	f.installController()
	f.installStages(f.bundle(true))
	const cidr = "248.0.0.0/5"
	stop := f.runStock()
	plain, ranged := f.addNode(), fmt.Sprintf("node-%d", serial.Add(1))
	f.addNodeNamed(ranged, func(node *corev1.Node) { node.Spec.PodCIDR = "203.0.113.0/24" })
	pods := append(f.addPods(plain, 5), f.addPods(ranged, 5)...)
	f.distinctIPs(cidr, pods)
	stop()

	// Pods are listed by name, so the new process meets these before any that has an address.
	for _, node := range []string{plain, ranged} {
		pods = append(pods, f.addPod(node, nil, func(pod *corev1.Pod) { pod.Name = "a-" + node }))
	}
	f.runStock()
	f.distinctIPs(cidr, pods)
}

// proxy serves the shared cluster on loopback and lets a test answer in its place.
func (f fleet) proxy(intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)) *rest.Config {
	target, err := url.Parse(f.Config.Host)
	f.check(err)
	next := httputil.NewSingleHostReverseProxy(target)
	next.Transport, err = rest.TransportFor(shared.Config)
	f.check(err)
	next.FlushInterval = -1
	next.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, next) }))
	f.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func TestFailedRequestsAreRepeated(t *testing.T) {
	f := installed(t)
	var mu sync.Mutex
	attempts := map[string]int{}
	config := f.proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		request := r.Method + " " + r.URL.Path + " " + r.URL.Query().Get("fieldSelector")
		attempts[request]++
		attempt := attempts[request]
		mu.Unlock()
		switch attempt % 5 {
		case 1:
			w.WriteHeader(http.StatusInternalServerError)
		case 2:
			w.WriteHeader(http.StatusTooManyRequests)
		case 3:
			panic(http.ErrAbortHandler)
		case 4:
			// The write takes effect and its answer is lost.
			if r.Method != http.MethodGet {
				next.ServeHTTP(httptest.NewRecorder(), r)
			}
			panic(http.ErrAbortHandler)
		default:
			next.ServeHTTP(w, r)
		}
	})
	c := f.config()
	c.ServiceAccount = ""
	f.runLocal(config, c)
	node := f.addNode()
	pods := f.addPods(node, 10)
	f.distinctIPs("100.64.0.0/10", pods)
	f.deletePod(pods[0])
	f.awaitRenewal(node)

	mu.Lock()
	defer mu.Unlock()
	for request := range attempts {
		if strings.Contains(request, "spec.nodeName=") {
			t.Errorf("pods were listed for one node: %s", request)
		}
	}
}

func TestRefusedWriteIsTriedAgain(t *testing.T) {
	f := installed(t)
	var refused atomic.Bool
	c := f.config()
	c.ServiceAccount = ""
	f.runLocal(f.proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/pods/") && !refused.Swap(true) {
			_, _ = io.Copy(io.Discard, r.Body) // Nothing depends on it.
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}), c)
	f.awaitReady(f.addPod(f.addNode(), nil))
	equal(f, "refused once", refused.Load(), true)
}

func TestUsersStages(t *testing.T) {
	f := installed(t)
	f.runLocal(shared.Config, f.config())
	node := f.addNode()
	withEnv := func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"app": "mine"}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "GREETING", Value: "hello"}}
	}
	existing := f.awaitReady(f.addPod(node, nil, withEnv)).Name
	f.apply(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`)

	f.apply(`
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: broken}
spec:
  resourceRef: {kind: Pod}
  weight: 1000000
  selector: {matchExpressions: [{cel: {expression: "self.nonsense("}}]}
  steps: [{delete: true}]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: greet}
spec:
  resourceRef: {kind: Pod}
  weight: 1
  selector: {matchLabels: {app: mine}}
  next:
    statusTemplate: "message: {{ (index (index .spec.containers 0).env 0).value }}"
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: balance}
spec:
  resourceRef: {kind: Service}
  selector: {matchExpressions: [{cel: {expression: "self.spec.type == 'LoadBalancer'"}}]}
  steps:
  - patch: {subresource: status, root: status, type: strategic, template: "loadBalancer: {ingress: [{hostname: lb.example.com}]}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: balance}
rules: [{apiGroups: [""], resources: [services, services/status], verbs: [list, watch, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: balance}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: balance}
subjects: [{kind: ServiceAccount, name: scalesim-kwok, namespace: kube-system}]
`)
	greeted := func(pod *corev1.Pod) bool { return pod.Status.Message == "hello" }
	f.awaitPod(existing, "greeted", greeted)
	held := f.awaitPod(f.addPod(node, nil, withEnv), "greeted", greeted)
	equal(f, "phase under a stage that beats pod-ready", held.Status.Phase, corev1.PodPending)
	f.eventually("the Service's address", func() (bool, any) {
		service, err := f.Typed.CoreV1().Services(f.name).Get(t.Context(), "web", metav1.GetOptions{})
		f.check(err)
		return len(service.Status.LoadBalancer.Ingress) == 1, service.Status
	})

	f.check(f.Dynamic.Resource(stagesResource).Delete(t.Context(), "greet", metav1.DeleteOptions{}))
	f.awaitReady(held.Name)

	f.apply(`{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: agent}, spec: {resourceRef: {apiGroup: "", kind: Node},
		selector: {matchExpressions: [{key: .status.nodeInfo.bootID, operator: NotIn, values: [agent]}]}, next: {statusTemplate: "nodeInfo: {bootID: agent}"}}}`)
	f.eventually("a stage with an empty group played", func() (bool, any) {
		got, err := f.Typed.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{})
		return err == nil && got.Status.NodeInfo.BootID == "agent", err
	})
}

// The short cuts for bundled stages are worthless if the server's defaults hide them.
func TestStoredStagesAreRecognisedAsBundled(t *testing.T) {
	f := installed(t)
	bundled, err := bundledStages()
	f.check(err)
	stored, err := f.Dynamic.Resource(stagesResource).List(context.Background(), metav1.ListOptions{})
	f.check(err)
	equal(f, "stages", len(stored.Items), len(bundled)-1)
	for _, object := range stored.Items {
		parsed, err := parseStage(t.Context(), &object, bundled)
		f.check(err)
		equal(f, fmt.Sprintf("%s is bundled", object.GetName()), parsed.bundled, true)
	}
}
