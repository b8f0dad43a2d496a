package installer

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/scalesim/scalesim/internal/controlplane"
	fakekubelet "github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
)

// The tests share one cluster, and each leaves it as it was.
var (
	shared *testcluster.Cluster
	client *kube.Client
)

func TestMain(m *testing.M) {
	if testcluster.Short() {
		m.Run()
		return
	}
	var err error
	if shared, err = testcluster.Start(context.Background(), controlplane.Settings{}); err != nil {
		log.Fatal(err)
	}
	client = shared.Client
	code := m.Run()
	if err := shared.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// check panics where a test cannot go on; inside a test, that runs its cleanups.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v\nwant an error with %q", err, part)
		}
	}
}

// snapshot maps the objects that match to their resource versions. It leaves
// out what the control plane makes by itself, and events.
func snapshot(selector string) map[string]string {
	ctx := context.Background()
	t := must(newTeardown(ctx, client, printer(nil)))
	versions := map[string]string{}
	for _, i := range must(t.find(ctx, t.kinds, selector)) {
		if i.kind.Kind != "Event" && i.kind.Kind != "IPAddress" && i.Name != "default" && i.Name != "kube-root-ca.crt" && !strings.HasPrefix(i.Name, "apiserver-") {
			versions[i.String()] = i.ResourceVersion
		}
	}
	return versions
}

// leavesNothing fails the test if the cluster ends up with more objects.
func leavesNothing(t *testing.T) {
	testcluster.SkipIfShort(t)
	before := snapshot("")
	t.Cleanup(func() {
		var left []string
		for range 20 { // The garbage collector may have a dependent or two to go.
			left = slices.DeleteFunc(slices.Sorted(maps.Keys(snapshot(""))), func(name string) bool { return before[name] != "" })
			if len(left) == 0 {
				return
			}
			time.Sleep(500 * time.Millisecond)
		}
		t.Errorf("left behind: %v", left)
	})
}

// user is one owner with a machine of its own. It is released when the test ends.
type user struct {
	*Installation
	t      *testing.T
	name   string
	client *kube.Client
	local  *InProcess

	mu     sync.Mutex
	output strings.Builder
}

func newUser(t *testing.T, name string) *user {
	testcluster.SkipIfShort(t)
	u := &user{t: t, name: name, client: client}
	u.local = NewInProcess(context.Background(), shared.Config, func(err error) { t.Error(err) })
	t.Cleanup(func() {
		u.client = client
		if err := u.release(context.Background()); err != nil {
			t.Errorf("release %s: %v", name, err)
		}
		u.kill()
	})
	return u
}

func (u *user) say(line string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.output.WriteString(line + "\n")
}

func (u *user) said(part string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return strings.Contains(u.output.String(), part)
}

func (u *user) tryInstall(ctx context.Context, o Options) error {
	o.Owner, o.Local, o.Progress, o.Warn = u.name, u.local, u.say, u.say
	installation, err := Install(ctx, u.client, o)
	if err == nil {
		u.Installation = installation
	}
	return err
}

func (u *user) install(o Options) *user {
	u.t.Helper()
	if err := u.tryInstall(u.t.Context(), o); err != nil {
		u.t.Fatalf("install as %s: %v", u.name, err)
	}
	return u
}

func (u *user) release(ctx context.Context) error {
	if u.Installation != nil {
		defer u.Close()
	}
	return Release(ctx, u.client, ReleaseOptions{Owner: u.name, Local: u.local, Progress: u.say})
}

// kill does what kill -9 would.
func (u *user) kill() {
	check(stopLocal(context.Background(), u.local))
	if u.Installation != nil {
		u.Close()
	}
}

func (u *user) nodeName(index int) string { return fmt.Sprintf("%s-%d", u.name, index) }

func (u *user) addNodes(count int) {
	for index := range count {
		nodeLabels := u.NodeLabels(index)
		maps.Copy(nodeLabels, map[string]string{names.Owner: u.name, names.Node: names.Fake})
		room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1000")}
		must(client.Typed.CoreV1().Nodes().Create(u.t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: u.nodeName(index), Labels: nodeLabels, Annotations: map[string]string{names.KWOKNode: names.Fake}},
			Spec:       corev1.NodeSpec{Taints: []corev1.Taint{fakeTaint}},
			Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: u.NodeIP(index)}, {Type: corev1.NodeHostName, Address: u.nodeName(index)},
			}},
		}, metav1.CreateOptions{}))
	}
	for index := range count {
		eventually(u.t, "a Ready node", func() bool {
			return fakekubelet.NodeReady(must(client.Typed.CoreV1().Nodes().Get(u.t.Context(), u.nodeName(index), metav1.GetOptions{})))
		})
	}
}

// addPods binds a pod to each of the first nodes, and returns once all the user's pods run.
func (u *user) addPods(nodes int) {
	for index := range nodes {
		must(client.Typed.CoreV1().Pods("default").Create(u.t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: u.name + "-", Labels: map[string]string{names.Owner: u.name}},
			Spec:       corev1.PodSpec{NodeName: u.nodeName(index), Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{}))
	}
	awaitPods(u.t, names.Owner+"="+u.name, nodes)
}

func listPods(selector string) []corev1.Pod {
	return must(client.Typed.CoreV1().Pods("").List(context.Background(), metav1.ListOptions{LabelSelector: selector})).Items
}

func awaitPods(t *testing.T, selector string, atLeast int) {
	t.Helper()
	nudged := time.Now()
	eventually(t, "running pods with "+selector, func() bool {
		pods := listPods(selector)
		count := len(pods)
		waiting := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		// Stock KWOK drops a pod's event while its lease cache lags, so a run nudges it too.
		if time.Since(nudged) > 15*time.Second {
			for _, pod := range waiting {
				must(client.Typed.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.MergePatchType, nudgePatch(), metav1.PatchOptions{}))
			}
			nudged = time.Now()
		}
		return count >= atLeast && len(waiting) == 0
	})
}

func wantDistinctAddresses(t *testing.T) {
	t.Helper()
	users := map[string]string{}
	note := func(address, name string) {
		if address == "" || users[address] != "" {
			t.Errorf("%s has the address %q, as does %q", name, address, users[address])
		}
		users[address] = name
	}
	for _, pod := range listPods(names.Owner) {
		note(pod.Status.PodIP, pod.Name)
	}
	for _, node := range must(client.Typed.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: names.Owner})).Items {
		note(node.Status.Addresses[0].Address, node.Name)
	}
}

func nodeLease(name string) *coordinationv1.Lease {
	return must(client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(context.Background(), name, metav1.GetOptions{}))
}

func parse(text string) []input.Object { return must(input.Parse("test", []byte(text))) }

func apply(all []input.Object) {
	for _, object := range all {
		must(client.Apply(context.Background(), object.Unstructured))
		if kube.IsCRD(object.Unstructured) {
			check(client.AwaitCRD(context.Background(), object.GetName()))
		}
	}
}

// bystanders applies objects as somebody else would, for the length of a test.
func bystanders(t *testing.T, all []input.Object) {
	t.Cleanup(func() {
		ctx := context.Background()
		for _, object := range slices.Backward(all) {
			api := client.For(must(client.Resource(ctx, object.GroupVersionKind())), object.GetNamespace())
			if err := api.Delete(ctx, object.GetName(), metav1.DeleteOptions{}); err != nil {
				t.Errorf("the bystander %s: %v", kube.Describe(object.Unstructured), err)
			}
			eventually(t, "a bystander to go", func() bool {
				_, err := api.Get(ctx, object.GetName(), metav1.GetOptions{})
				return err != nil
			})
		}
	})
	apply(all)
}

// upstream renders one of KWOK's release files from the module's kustomizations.
func upstream(directory string) []input.Object {
	module := strings.TrimSpace(string(must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kwok").Output())))
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	rendered := must(krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), filepath.Join(module, "kustomize", directory)))
	return parse(string(must(rendered.AsYaml())))
}

// background runs work until the returned function collects its error.
func background(t *testing.T, work func(context.Context) error) func() error {
	done := make(chan error, 1)
	go func() { done <- work(t.Context()) }()
	wait := sync.OnceValue(func() error { return <-done })
	t.Cleanup(func() { _ = wait() })
	return wait
}
