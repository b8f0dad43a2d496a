package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
)

// samplesPerPool is enough nodes to have each of a pool's zones among them.
const samplesPerPool = 16

// sampleNodes builds the first nodes of every pool that a plan makes.
func sampleNodes(f fleet.Fleet, planned *scenario.Plan) (nodes []*corev1.Node) {
	sample := func(pool plan.Pool) {
		for index := range min(pool.Count, samplesPerPool) {
			nodes = append(nodes, f.Node(pool, index, "", nil))
		}
	}
	for _, pool := range planned.Nodes {
		sample(pool)
	}
	plan.Walk(planned.Steps, func(step plan.Step) {
		if add, ok := step.Action.(*verb.AddNodes); ok {
			sample(add.Pool)
		}
	})
	return nodes
}

// listStrays finds the real workloads' pods that are held on an owner's tainted nodes.
func listStrays(ctx context.Context, client *kube.Client, owner string) (strays []corev1.Pod, err error) {
	pods, err := kube.List(ctx, client.Typed.CoreV1().Pods("").List, metav1.ListOptions{FieldSelector: "status.phase=Pending,spec.nodeName!="})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	for _, pod := range pods.Items {
		if !kubelet.MayStray(&pod.ObjectMeta, &pod.Spec) {
			continue
		}
		node, err := kube.Get(ctx, client.Typed.CoreV1().Nodes().Get, pod.Spec.NodeName)
		if kube.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("read node %s: %w", pod.Spec.NodeName, err)
		}
		if err == nil && cmp.Or(node.Labels[names.Owner], owner) == owner && kubelet.IsStray(&pod, node) {
			strays = append(strays, pod)
		}
	}
	return strays, nil
}

func strayWarning(strays []corev1.Pod) string {
	listed := make([]string, len(strays))
	for i, pod := range strays {
		listed[i] = pod.Namespace + "/" + pod.Name
	}
	slices.Sort(listed)
	if len(listed) > mostStrays {
		listed = append(listed[:mostStrays], "...")
	}
	return fmt.Sprintf("%s reached a fake node by tolerating every taint, and will not start there: %s. Keep such pods off with a node affinity for `%s DoesNotExist`",
		text.Plural(len(strays), "real pod"), strings.Join(listed, ", "), names.Node)
}

const (
	mostStrays = 20
	// strayInterval is rare enough for the lists not to weigh on a measurement.
	strayInterval = 30 * time.Second
)

// watchForStrays warns of each stray pod once, during a command on a user's
// cluster. The function that it returns takes a last look, and gives the warnings.
func (s *session) watchForStrays(ctx context.Context) (stop func() []string) {
	if s.controlPlane() != nil {
		return func() []string { return nil }
	}
	var warnings []string
	seen := sets.New[types.UID]()
	look := func(ctx context.Context) {
		strays, _ := listStrays(ctx, s.client, s.state.Owner) // a failing cluster fails the command itself
		strays = slices.DeleteFunc(strays, func(pod corev1.Pod) bool { return seen.Has(pod.UID) })
		for _, pod := range strays {
			seen.Insert(pod.UID)
		}
		if len(strays) > 0 {
			warnings = append(warnings, strayWarning(strays))
			s.Progress.Warn(warnings[len(warnings)-1])
		}
	}
	watching, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { wait.UntilWithContext(watching, look, strayInterval) })
	return func() []string {
		cancel()
		watcher.Wait()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		look(last)
		return warnings
	}
}

// otherUser describes the owner of an object that is in a plan's way, with the
// command that removes that owner and no other.
func (s *session) otherUser(ctx context.Context, owner string) string {
	const advice = "%s: give yours another name, or remove all of that with `%s`"
	plane := s.controlPlane()
	if plane != nil && owner == plane.Owner {
		return fmt.Sprintf(advice, fmt.Sprintf("cluster %q", plane.Name), Target{Name: plane.Name}.Command("down"))
	}
	other := Target{Name: strings.TrimPrefix(owner, "up-"), Flags: s.Flags}
	if plane != nil {
		// Without it, --name would mean an embedded cluster of that name.
		other.Flags = "--kubeconfig " + text.ShellQuote(plane.Kubeconfig())
	}
	if controlplane.CheckName(other.Name) != nil || ownerOf(controlplane.Ref{Name: other.Name, Server: s.client.Config.Host}) != owner {
		return fmt.Sprintf("%q, another user of scalesim: give yours another name", owner)
	}
	if !strings.HasPrefix(owner, cluster.RunPrefix) {
		return fmt.Sprintf(advice, "the `up` named "+other.Name, other.Command("down"))
	}
	status, err := installer.Inspect(ctx, s.client)
	if err != nil {
		return owner + ", another run: give yours another name"
	}
	if slices.ContainsFunc(status.Users, func(u installer.User) bool { return u.Owner == owner && u.Transient && !u.Expired }) {
		return owner + ", a run that is under way: wait for it to end, or give yours another name"
	}
	return fmt.Sprintf(advice, owner+", a run that was kept or could not be cleaned up", other.Command("down"))
}
