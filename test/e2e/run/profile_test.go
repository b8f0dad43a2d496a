package run

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/test/e2e"
)

// Quotas and garbage collection are shown to work by the bundled scenarios.
func TestProfilesKeepExplicitConstraints(t *testing.T) { inFastAndTurbo(t, testExplicitConstraints) }

func testExplicitConstraints(t *testing.T, host *e2e.User) {
	const six = "nodes: [{name: pool, count: 6}]\nsteps:\n"
	term := func(app, key string) string {
		return "{requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " + key + ", labelSelector: {matchLabels: {app: " + app + "}}}]}"
	}
	for name, body := range map[string]string{
		"spread": six + apply(e2e.Deployment("web", 9, "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, "+
			"whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}], "+e2e.Container),
			", expect: {placement: [{spread: topology.kubernetes.io/zone, maxSkew: 0}]}"),
		"affinity": six + apply(e2e.Deployment("web", 6, "affinity: {podAffinity: "+term("web", "kubernetes.io/hostname")+"}, "+e2e.Container),
			", expect: {placement: [{within: kubernetes.io/hostname}]}"),
		"anti-affinity": six + apply(e2e.Deployment("web", 4, "affinity: {podAntiAffinity: "+term("web", "topology.kubernetes.io/zone")+"}, "+e2e.Container),
			", expect: {podsReady: 3, podsPending: 1}"),
		"preemption": twoNodes + apply(e2e.Deployment("low", 4, oneCPU), "") +
			"- {name: high, apply: {objects: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}, " +
			e2e.Deployment("high", 2, "priorityClassName: high, "+oneCPU) + "]}, expect: {mayFallShort: [load]}}\n" +
			"- {name: displaced, wait: {target: load}, expect: {podsReady: 2, podsPending: 2}}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host.Run(t, 0, "run", e2e.Scenario(t, body), "--name", "default").Says("PASSED")
		})
	}
}

func TestProfilesKeepApplyAndWebhooks(t *testing.T) { inFastAndTurbo(t, testApplyAndWebhooks) }

func testApplyAndWebhooks(t *testing.T, host *e2e.User) {
	client := host.Client(t, "default")
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "not today"}}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer webhook.Close()
	ca := e2e.Must(json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})))(t)
	e2e.Apply(t, client, webhookFor("refused", fmt.Sprintf("{url: %q, caBundle: %s}", webhook.URL, ca)))
	e2e.Eventually(t, func() error { return says(createPod(t, client, "refused"), "not today") })

	// A controller's pods can take a route of their own through the API server.
	e2e.Apply(t, client, "{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: refused, namespace: default}, spec: {selector: {matchLabels: {test: refused}}, "+
		"template: {metadata: {labels: {test: refused}}, spec: {"+e2e.Container+"}}}}")
	sets := client.Typed.AppsV1().ReplicaSets("default")
	e2e.Eventually(t, func() error {
		return says(fmt.Errorf("%v", e2e.Must(sets.Get(t.Context(), "refused", metav1.GetOptions{}))(t).Status.Conditions), "not today")
	})
	if err := sets.Delete(t.Context(), "refused", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}

	// The pods of a controller are the ones whose fields can go untracked.
	e2e.Apply(t, client, strings.Replace(e2e.Deployment("idle", 1, "schedulingGates: [{name: example.com/idle}], "+e2e.Container),
		`name: "idle"}`, "name: idle, namespace: default}", 1))
	pods := client.Typed.CoreV1().Pods("default")
	var name string
	e2e.Eventually(t, func() error {
		list := e2e.Must(pods.List(t.Context(), metav1.ListOptions{LabelSelector: "app=idle"}))(t)
		if len(list.Items) == 0 {
			return errors.New("no pod yet")
		}
		name = list.Items[0].Name
		return nil
	})
	label := func(manager string, labels map[string]string) (*corev1.Pod, error) {
		return pods.Apply(t.Context(), corev1apply.Pod(name, "default").WithLabels(labels), metav1.ApplyOptions{FieldManager: manager})
	}
	e2e.Must(label("one", map[string]string{"team": "a"}))(t)
	for _, taken := range []map[string]string{{"team": "b"}, {"app": "stolen"}} {
		if _, err := label("two", taken); !apierrors.IsConflict(err) {
			t.Errorf("applying %v over another manager's value gave %v", taken, err)
		}
	}
	e2e.Equal(t, "a label that its manager dropped", e2e.Must(label("one", nil))(t).Labels["team"], "")
}

// webhookFor sends only the pods with one label to a webhook.
func webhookFor(label, clientConfig string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
  name: %[1]s.example.com, sideEffects: None, admissionReviewVersions: [v1], objectSelector: {matchLabels: {test: %[1]s}}, clientConfig: %[2]s,
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}`, label, clientConfig)
}

func createPod(t *testing.T, client *kube.Client, label string) error {
	_, err := client.Typed.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: label, Labels: map[string]string{"test": label}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.com/app:1"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func says(err error, text string) error {
	if !strings.Contains(fmt.Sprint(err), text) {
		return fmt.Errorf("want an error with %q, got: %w", text, err)
	}
	return nil
}

// The made-up address here is 0.0.0.0. It is not loopback, so it must be
// refused; but if it were dialled, it would reach this test's own listener.
func TestTheEmbeddedClusterDialsOnlyLoopback(t *testing.T) {
	t.Parallel()
	listener := e2e.Must(net.Listen("tcp4", "127.0.0.1:0"))(t)
	defer listener.Close()
	var connections atomic.Int32
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			connections.Add(1)
			_ = connection.Close()
		}
	}()
	port, client := listener.Addr().(*net.TCPAddr).Port, testcluster.New(t, controlplane.Settings{}).Client
	service := fmt.Sprintf("{namespace: default, name: far, port: %d}", port)
	e2e.Apply(t, client, strings.Join([]string{
		"{apiVersion: v1, kind: Service, metadata: {name: far, namespace: default}, spec: {type: ExternalName, externalName: 0.0.0.0}}",
		webhookFor("by-url", fmt.Sprintf("{url: 'https://0.0.0.0:%d'}", port)),
		webhookFor("by-service", "{service: "+service+"}"),
		webhookFor("on-loopback", fmt.Sprintf("{url: 'https://127.0.0.1:%d'}", port)),
		"{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.far.example.com}, spec: {group: far.example.com, version: v1," +
			" groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: " + service + "}}",
		"{apiVersion: v1, kind: Pod, metadata: {name: bound, namespace: default}, spec: {nodeName: far, " + e2e.Container + "}}",
	}, "\n---\n"))
	e2e.Must(client.Typed.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "far"}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "0.0.0.0"}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(port)}},
	}}, metav1.CreateOptions{}))(t)

	get := func(path string) error {
		body, err := client.Typed.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(t.Context())
		return errors.Join(err, errors.New(string(body)))
	}
	for _, attempt := range []func() error{
		func() error { return createPod(t, client, "by-url") },
		func() error { return createPod(t, client, "by-service") },
		func() error { return get("/api/v1/namespaces/default/pods/bound/log") },
		func() error { return get("/apis/apiregistration.k8s.io/v1/apiservices/v1.far.example.com") },
	} {
		e2e.Eventually(t, func() error { return says(attempt(), kube.NotDialled) })
	}
	e2e.Equal(t, "connections to the made-up address", connections.Load(), 0)
	_ = createPod(t, client, "on-loopback")
	e2e.Equal(t, "loopback is reached", connections.Load() > 0, true)
}
