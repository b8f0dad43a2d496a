package kwok

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/manifests"
)

const (
	deadline   = 90 * time.Second
	account    = "kube-system/scalesim-kwok"
	fleetLabel = "test/fleet"
)

// shared is the one control plane of this package. Tests that start a
// controller run one after another, since stages are cluster-wide.
var shared *testcluster.Cluster

var startShared = sync.OnceValue(func() (err error) {
	shared, err = testcluster.Start(context.Background(), controlplane.Settings{})
	return err
})

func TestMain(m *testing.M) {
	code := m.Run()
	if shared != nil {
		if err := shared.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

var serial atomic.Int32

// fleet is a namespace and the nodes of one controller.
type fleet struct {
	testing.TB
	*kube.Client
	name string
}

func newFleet(t testing.TB) fleet {
	t.Helper()
	testcluster.SkipIfShort(t)
	if err := startShared(); err != nil {
		t.Fatal(err)
	}
	f := fleet{t, shared.Client, fmt.Sprintf("fleet-%d", serial.Add(1))}
	f.apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", f.name))
	f.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	return f
}

// in returns the fleet for use in a subtest.
func (f fleet) in(t testing.TB) fleet { return fleet{t, f.Client, f.name} }

func (f fleet) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fleet) decode(stream string) []*unstructured.Unstructured {
	f.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(stream)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			f.Fatal(err)
		}
		objects = append(objects, object)
	}
}

func (f fleet) apply(stream string) {
	f.Helper()
	f.applyObjects(f.decode(stream))
}

func (f fleet) applyObjects(objects []*unstructured.Unstructured) {
	f.Helper()
	for _, object := range objects {
		served, err := f.Resource(f.Context(), object.GroupVersionKind())
		f.check(err)
		if served.Namespaced && object.GetNamespace() == "" {
			object.SetNamespace(f.name)
		}
		_, err = f.Apply(f.Context(), object)
		f.check(err)
		if kube.IsCRD(object) {
			f.check(f.AwaitCRD(f.Context(), object.GetName()))
		}
	}
}

// installController applies the KWOK bundle but for its Deployment.
func (f fleet) installController() {
	f.Helper()
	f.applyObjects(slices.DeleteFunc(f.decode(string(manifests.KWOK())), func(o *unstructured.Unstructured) bool {
		return o.GetKind() == "Deployment"
	}))
}

func (f fleet) bundle(inCluster bool) []*unstructured.Unstructured {
	return slices.DeleteFunc(f.decode(string(manifests.Stages())), func(o *unstructured.Unstructured) bool {
		return !inCluster && o.GetAnnotations()["scalesim/in-cluster-only"] == "true"
	})
}

// installStages applies stages for as long as the test lasts.
func (f fleet) installStages(objects []*unstructured.Unstructured) {
	f.Helper()
	f.applyObjects(objects)
	f.Cleanup(func() {
		f.check(f.Dynamic.Resource(stagesResource).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
}

func (f fleet) config() Config {
	return Config{
		Name: f.name, ServiceAccount: account, LabelSelector: fleetLabel + "=" + f.name,
		AnnotationSelector: names.KWOKNode + "=" + names.Fake, LeaseSeconds: 4,
	}
}

// runLocal starts this package's controller and returns what stops it.
func (f fleet) runLocal(config *rest.Config, c Config) func() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- Run(ctx, config, c) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			f.Error(err)
		}
	})
	f.Cleanup(stop)
	return stop
}

// runStock starts upstream's binary with the bundle's configuration and account.
// The edits are pairs of old and new text for the configuration.
func (f fleet) runStock() func() {
	f.Helper()
	dir := f.TempDir()
	configMap, err := f.Typed.CoreV1().ConfigMaps("kube-system").Get(f.Context(), "scalesim-kwok", metav1.GetOptions{})
	f.check(err)
	f.check(os.WriteFile(filepath.Join(dir, "kwok.yaml"), []byte(configMap.Data["kwok.yaml"]), 0o600))
	token, err := (&tokenSource{login: f.Config, namespace: "kube-system", name: "scalesim-kwok"}).get(f.Context())
	f.check(err)
	f.check(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"c": {
			Server: f.Config.Host, CertificateAuthority: f.Config.CAFile, CertificateAuthorityData: f.Config.CAData,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"c": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		CurrentContext: "c",
	}, filepath.Join(dir, "kubeconfig")))

	cmd := exec.Command(testcluster.StockKWOK(f),
		"--config="+filepath.Join(dir, "kwok.yaml"), "--kubeconfig="+filepath.Join(dir, "kubeconfig"),
		"--manage-nodes-with-label-selector="+fleetLabel+"="+f.name+",!"+names.Controller,
		"--node-lease-duration-seconds=4", "--v=WARN",
	)
	var output bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"HOME=" + dir}, &output, &output
	f.check(cmd.Start())
	go testcluster.WakeKWOK(f.Context(), f.Client)
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // It may have exited, which its output then explains.
		_ = cmd.Wait()
		if f.Failed() {
			f.Logf("stock KWOK said:\n%s", output.Bytes()[:min(output.Len(), 6000)])
		}
	})
	f.Cleanup(stop)
	return stop
}

// addNode creates a Ready fake node and returns its name.
func (f fleet) addNode() string {
	f.Helper()
	name := fmt.Sprintf("node-%d", serial.Add(1))
	f.addNodeNamed(name)
	return name
}

func (f fleet) addNodeNamed(name string, edits ...func(*corev1.Node)) {
	f.Helper()
	capacity := corev1.ResourceList{"cpu": resource.MustParse("64"), "memory": resource.MustParse("512Gi"), "pods": resource.MustParse("110")}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{fleetLabel: f.name, names.Node: names.Fake},
			Annotations: map[string]string{names.KWOKNode: names.Fake},
		},
		Status: corev1.NodeStatus{
			Phase: corev1.NodeRunning, Capacity: capacity, Allocatable: capacity,
			DeclaredFeatures: []string{"InPlacePodLevelResourcesVerticalScaling"},
			NodeInfo:         corev1.NodeSystemInfo{KernelVersion: "6.1", OSImage: "Fake: Linux"},
			Addresses:        []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.1"}, {Type: corev1.NodeHostName, Address: name}},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
		},
	}
	for _, edit := range edits {
		edit(node)
	}
	_, err := f.Typed.CoreV1().Nodes().Create(f.Context(), node, metav1.CreateOptions{})
	f.check(err)
}

type annotations = map[string]string

// podSpec has the node selector that scalesim gives to workloads.
func podSpec(node string) corev1.PodSpec {
	return corev1.PodSpec{
		NodeName: node, NodeSelector: map[string]string{names.Node: names.Fake},
		Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}},
	}
}

func restartPolicy(policy corev1.RestartPolicy) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.RestartPolicy = policy }
}

func (f fleet) addPod(node string, with annotations, edits ...func(*corev1.Pod)) string {
	f.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("pod-%d", serial.Add(1)), Annotations: with}, Spec: podSpec(node)}
	for _, edit := range edits {
		edit(pod)
	}
	_, err := f.Typed.CoreV1().Pods(f.name).Create(f.Context(), pod, metav1.CreateOptions{})
	f.check(err)
	return pod.Name
}

func (f fleet) pod(name string) *corev1.Pod {
	f.Helper()
	pod, err := f.Typed.CoreV1().Pods(f.name).Get(f.Context(), name, metav1.GetOptions{})
	f.check(err)
	return pod
}

func (f fleet) patchPod(name, patch string, subresources ...string) {
	f.Helper()
	_, err := f.Typed.CoreV1().Pods(f.name).Patch(f.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	f.check(err)
}

func (f fleet) setCondition(pod, condition, status string) {
	f.Helper()
	f.patchPod(pod, fmt.Sprintf(`{"status": {"conditions": [{"type": %q, "status": %q}]}}`, condition, status), "status")
}

func (f fleet) nudge(pod string) {
	f.Helper()
	f.patchPod(pod, fmt.Sprintf(`{"metadata": {"annotations": {%q: "%d"}}}`, names.Nudge, serial.Add(1)))
}

// eventually polls until done holds. What done last returned explains a timeout.
func (f fleet) eventually(what string, done func() (bool, any)) {
	f.Helper()
	for begin := time.Now(); ; time.Sleep(40 * time.Millisecond) {
		ok, seen := done()
		if ok {
			return
		}
		if time.Since(begin) > deadline {
			f.Fatalf("never saw %s; last: %+v", what, seen)
		}
	}
}

func (f fleet) awaitPod(name, what string, done func(*corev1.Pod) bool) (pod *corev1.Pod) {
	f.Helper()
	stock, nudged := strings.Contains(strings.ToLower(f.Name()), "stock"), time.Now()
	f.eventually(name+" "+what, func() (bool, any) {
		// Stock KWOK drops a pod's event while its lease cache lags, so a run nudges it too.
		if stock && time.Since(nudged) > 15*time.Second {
			f.nudge(name)
			nudged = time.Now()
		}
		pod = f.pod(name)
		return done(pod), pod.Status
	})
	return pod
}

func (f fleet) awaitReady(name string) *corev1.Pod {
	f.Helper()
	return f.awaitPod(name, "Ready", isReady)
}

func (f fleet) awaitPhase(name string, phase corev1.PodPhase) *corev1.Pod {
	f.Helper()
	return f.awaitPod(name, string(phase), func(pod *corev1.Pod) bool { return pod.Status.Phase == phase })
}

// catchUp returns once the controller has dealt with a pod created after all
// that went before, so that a test can say that something did not happen.
func (f fleet) catchUp(node string) {
	f.Helper()
	f.awaitReady(f.addPod(node, annotations{names.StartDelay: "200ms"}))
}

func isReady(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && findCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func waiting(pod *corev1.Pod) corev1.ContainerStateWaiting {
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Waiting != nil {
		return *statuses[0].State.Waiting
	}
	return corev1.ContainerStateWaiting{}
}

func equal[T comparable](f fleet, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Errorf("%s is %v, want %v", what, got, want)
	}
}
