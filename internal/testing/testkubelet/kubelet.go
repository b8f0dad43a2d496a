// Package testkubelet stands in for a kubelet where no container runtime
// exists. It registers a real-looking node and runs each KWOK pod bound to it
// as a process of upstream's kwok binary, with that pod's arguments, ConfigMap
// and ServiceAccount. It does not pull images, run probes or apply limits and
// security contexts.
package testkubelet

import (
	"context"
	"maps"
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
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
)

// NodeName is the name of the stand-in's node.
const NodeName = "real-node"

// loopback is the node's and every pod's address.
const loopback = "127.0.0.1"

// Kubelet is a running stand-in.
type Kubelet struct {
	t           testing.TB
	client      *kube.Client
	binary, dir string

	mu         sync.Mutex
	containers map[types.UID]*container
	stopDelay  time.Duration
}

// Start registers a Ready node. When the test ends, so do its processes, and
// the node and its pods are deleted. A pod whose image is not KWOK's stays in
// ImagePullBackOff.
func Start(t testing.TB, c *kube.Client) *Kubelet {
	t.Helper()
	k := &Kubelet{t: t, client: c, binary: testcluster.StockKWOK(t), dir: t.TempDir(), containers: map[types.UID]*container{}}
	if err := k.register(t.Context()); err != nil {
		t.Fatalf("register the stand-in kubelet: %v", err)
	}
	// Not the test's context: cleanups that tear KWOK down still need a kubelet.
	ctx, cancel := context.WithCancel(context.Background())
	var loop sync.WaitGroup
	loop.Go(func() {
		var renewed time.Time
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			// As in a kubelet, whatever fails is tried again in the next round.
			if time.Since(renewed) > 2*time.Second && k.renewLease(ctx) == nil {
				renewed = time.Now()
			}
			k.sync(ctx)
		}, 100*time.Millisecond)
	})
	t.Cleanup(func() {
		cancel()
		loop.Wait()
		k.shutDown()
	})
	return k
}

// Running returns the names of the pods whose processes are alive.
func (k *Kubelet) Running() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	var names []string
	for _, c := range k.containers {
		if c.alive() {
			names = append(names, c.pod)
		}
	}
	slices.Sort(names)
	return names
}

// DelayStops keeps the process of a deleted pod running for a while.
func (k *Kubelet) DelayStops(delay time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopDelay = delay
}

// Crash kills every process. They are restarted a moment later.
func (k *Kubelet) Crash() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range k.containers {
		c.kill()
	}
}

func (k *Kubelet) register(ctx context.Context) error {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("32Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
	_, err := k.client.Typed.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName, Labels: map[string]string{corev1.LabelOSStable: "linux", corev1.LabelHostname: NodeName}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	_, err = k.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, nodeLease(), metav1.CreateOptions{})
	return err
}

func nodeLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: NodeName}, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new(NodeName), LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro()),
	}}
}

func (k *Kubelet) renewLease(ctx context.Context) error {
	leases := k.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease, err := leases.Get(ctx, NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	lease.Spec = nodeLease().Spec
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

func (k *Kubelet) pods(ctx context.Context) (*corev1.PodList, error) {
	return k.client.Typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + NodeName})
}

func (k *Kubelet) sync(ctx context.Context) {
	list, err := k.pods(ctx)
	if err != nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	gone := maps.Clone(k.containers)
	for i := range list.Items {
		pod := &list.Items[i]
		delete(gone, pod.UID)
		if k.containers[pod.UID] == nil {
			k.containers[pod.UID] = &container{pod: pod.Name}
		}
		c := k.containers[pod.UID]
		if pod.DeletionTimestamp == nil {
			k.report(ctx, pod, k.run(ctx, pod, c))
		} else if c.stopAfter(k.stopDelay) {
			_ = k.client.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		}
	}
	for _, c := range gone {
		c.stopAfter(k.stopDelay)
	}
}

// run starts or restarts a pod's process, and returns the container's status.
func (k *Kubelet) run(ctx context.Context, pod *corev1.Pod, c *container) corev1.ContainerStatus {
	spec := pod.Spec.Containers[0]
	status := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, RestartCount: max(c.starts-1, 0)}
	waiting := func(reason, message string) corev1.ContainerStatus {
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
		return status
	}
	if !strings.Contains(spec.Image+":", "kwok/kwok:") {
		return waiting("ImagePullBackOff", "the stand-in kubelet has no image "+spec.Image)
	}
	if !c.alive() && time.Since(c.started) > 2*time.Second {
		if err := k.start(ctx, pod, c); err != nil {
			return waiting("CreateContainerConfigError", err.Error())
		}
	}
	if !c.alive() {
		return waiting("CrashLoopBackOff", c.logTail())
	}
	status.Ready, status.State.Running = true, &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(c.started)}
	return status
}

func (k *Kubelet) report(ctx context.Context, pod *corev1.Pod, status corev1.ContainerStatus) {
	if old := pod.Status.ContainerStatuses; len(old) == 1 && old[0].Ready == status.Ready && old[0].RestartCount == status.RestartCount {
		return
	}
	ready := corev1.ConditionFalse
	if status.Ready {
		ready, pod.Status.Phase = corev1.ConditionTrue, corev1.PodRunning
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue},
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()},
	}
	_, _ = k.client.Typed.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
}

func (k *Kubelet) shutDown() {
	for _, c := range k.containers {
		c.kill()
		if k.t.Failed() && c.starts > 0 {
			k.t.Logf("log of %s:\n%s", c.pod, c.logTail())
		}
	}
	// Errors are of no interest here: the cluster may be gone already.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	now := *metav1.NewDeleteOptions(0)
	_ = k.client.Typed.CoreV1().Nodes().Delete(ctx, NodeName, now)
	_ = k.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Delete(ctx, NodeName, now)
	if list, err := k.pods(ctx); err == nil {
		for _, pod := range list.Items {
			_ = k.client.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, now)
		}
	}
}
