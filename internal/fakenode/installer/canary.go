package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

const (
	// A probe waits expectedAnswer for a controller of which there is some
	// sign, and unexpectedAnswer where there is none.
	expectedAnswer   = 10 * time.Second
	unexpectedAnswer = time.Second

	// KWOK retries a failed lease only at its next renewal, and a cloud
	// controller may delete a node that is not Ready, so a canary gets several tries.
	canaryTries    = 3
	canaryPatience = 15 * time.Second
)

var fakeTaint = corev1.Taint{Key: names.KWOKNode, Value: names.Fake, Effect: corev1.TaintEffectNoSchedule}

// stepError says which of a canary's steps did not happen.
type stepError struct{ step string }

func (e *stepError) Error() string { return e.step }

// canary is a node, and a pod and its account, all of one name. The name is
// new each time, so any lease that the node has is fresh whatever the clocks say.
type canary struct {
	client     *kube.Client
	name       string
	nodeLabels map[string]string
	ip         string
	// holder is the process that took its lease.
	holder string
}

func (in *install) newCanary(shard int) *canary {
	nodeLabels := in.result.NodeLabels(shard)
	maps.Copy(nodeLabels, map[string]string{
		names.Owner: in.options.Owner, names.Node: names.Fake, names.Canary: "true", "type": "kwok", corev1.LabelNodeExcludeBalancers: "true",
	})
	return &canary{client: in.client, name: "scalesim-canary-" + rand.String(8), nodeLabels: nodeLabels, ip: in.result.NodeIP(MaxNodes + shard)}
}

// probe reports whether any shared or foreign controller reacts to a new node.
func (in *install) probe(ctx context.Context, patience time.Duration) (answered bool, err error) {
	c := in.newCanary(0)
	defer func() { err = cmp.Or(err, c.remove(ctx)) }()
	if err := c.createNode(ctx); err != nil {
		return false, err
	}
	err = c.await(ctx, patience, "no controller answered", nil, func() (bool, error) {
		if lease, err := c.lease(ctx); lease != nil || err != nil {
			return true, err
		}
		return c.nodeReady(ctx)
	})
	if _, silent := errors.AsType[*stepError](err); silent && ctx.Err() == nil {
		return false, nil
	}
	return err == nil, err
}

// prove sends a canary through every shard, and notes who answered.
func (in *install) prove(ctx context.Context) error {
	stages, err := in.listStages(ctx)
	if err != nil {
		return err
	}
	if in.result.Mode != Local {
		if in.proven.deployments, err = controllerDeployments(ctx, in.client, in.result.Mode == Reused); err != nil {
			return err
		}
	}
	// A container that exits at once is ready for a moment, and no canary need be waited out for it.
	proving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if in.result.Mode == InCluster {
		for _, d := range in.proven.deployments {
			go func() {
				stop(fmt.Errorf("KWOK's Deployment %s/%s does not run: %w", d.Namespace, d.Name, in.followDeployment(proving, &d, false)))
			}()
		}
	}
	// A user's own stage may be slow, or pass the canary by, on purpose.
	in.proven.holders, err = in.sendCanaries(proving, isReplaced(stages["node-initialize"]) || isReplaced(stages["pod-ready"]))
	switch {
	case err == nil:
		return in.notePods(ctx)
	case proving.Err() != nil && ctx.Err() == nil:
		return context.Cause(proving)
	}
	return fmt.Errorf("KWOK (%s) failed the canary: %w%s", in.result.Mode, err, in.explain(ctx))
}

// sendCanaries returns the holder of each shard's canary's lease.
func (in *install) sendCanaries(ctx context.Context, leaseOnly bool) ([]string, error) {
	holders := make([]string, in.result.Shards)
	return holders, kube.Each(ctx, parallelism, len(holders), func(ctx context.Context, shard int) (err error) {
		for range canaryTries {
			c := in.newCanary(shard)
			err = c.run(ctx, in.result.Mode == Local, leaseOnly, in.wake)
			holders[shard], err = c.holder, cmp.Or(err, c.remove(ctx))
			if _, again := errors.AsType[*stepError](err); !again || ctx.Err() != nil {
				break
			}
		}
		if err != nil && len(holders) > 1 {
			return fmt.Errorf("shard %d: %w", shard, err)
		}
		return err
	})
}

// explain adds a line on each Deployment that should have driven the canary.
func (in *install) explain(ctx context.Context) string {
	if in.result.Mode == Local {
		return ""
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	// The canary's own error matters more than a failure to explain it.
	ours, _ := listDeployments(ctx, in.client, sharedLabel)
	theirs, _ := foreignDeployments(ctx, in.client)
	var lines strings.Builder
	for _, d := range slices.Concat(ours, theirs) {
		why, _ := diagnose(ctx, in.client, &d)
		fmt.Fprintf(&lines, "\n  Deployment %s/%s: %s", d.Namespace, d.Name, why)
	}
	return lines.String()
}

func (c *canary) run(ctx context.Context, local, leaseOnly bool, wake func(context.Context) error) error {
	if err := c.createNode(ctx); err != nil {
		return err
	}
	var lease *coordinationv1.Lease
	err := c.await(ctx, canaryPatience,
		"its node got no lease: no controller with node leases and node stages manages nodes annotated "+fakeNodeSelector,
		func(waited time.Duration) {
			if waited > wakeAfter {
				_ = wake(ctx) // The missing lease is what gets reported.
			}
		},
		func() (ok bool, err error) {
			lease, err = c.lease(ctx)
			if lease == nil && err == nil {
				_, err = c.nodeReady(ctx) // Notices a deleted node.
			}
			return lease != nil, err
		})
	if err != nil {
		return err
	}
	c.holder = holder(lease)
	if started := lease.Annotations[kwok.StartedAnnotation]; started != "" {
		c.holder += " (started " + started + ")"
	}
	if local && !strings.HasPrefix(c.holder, "scalesim/") {
		return fmt.Errorf("another KWOK, %s, also drives the fake nodes: stop it, or take this installation down so that it can be reused", holder(lease))
	}
	if leaseOnly {
		return nil
	}
	nodes, pods := c.client.Typed.CoreV1().Nodes(), c.client.Typed.CoreV1().Pods(namespace)
	err = c.await(ctx, canaryPatience, "its node got a lease but did not become Ready: no stage such as node-initialize acts on it",
		func(time.Duration) {
			_, _ = nodes.Patch(ctx, c.name, types.MergePatchType, nudgePatch(), metav1.PatchOptions{})
		},
		func() (bool, error) { return c.nodeReady(ctx) })
	if err != nil {
		return err
	}
	if err := c.createPod(ctx); err != nil {
		return err
	}
	return c.await(ctx, canaryPatience, "its node is Ready but its pod did not become Ready: no stage such as pod-ready acts on it",
		func(time.Duration) {
			_, _ = pods.Patch(ctx, c.name, types.MergePatchType, nudgePatch(), metav1.PatchOptions{})
		},
		func() (bool, error) {
			pod, err := pods.Get(ctx, c.name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return false, &stepError{"its pod was deleted by something else"}
			}
			return err == nil && pod.Status.Phase == corev1.PodRunning && kubelet.PodReady(pod), err
		})
}

// await polls until done. KWOK drops an event that comes before its stages or
// its lease are in its caches, so nudge is called now and then.
// Nudges grow rare, because each restarts the delay of a stage.
func (c *canary) await(ctx context.Context, patience time.Duration, failure string, nudge func(waited time.Duration), done func() (bool, error)) error {
	start, nextNudge := time.Now(), 50*time.Millisecond
	for {
		waited := time.Since(start)
		ok, err := kube.Fetch(ctx, done)
		if ctx.Err() == nil && (ok || err != nil) {
			return err
		}
		if waited > patience {
			return &stepError{failure}
		}
		if nudge != nil && waited > nextNudge && nextNudge < patience/4 {
			nextNudge = 2 * waited
			nudge(waited)
		}
		if cause := kube.Sleep(ctx, min(3*time.Millisecond+waited/20, 200*time.Millisecond)); cause != nil {
			return fmt.Errorf("%w: %w", cause, &stepError{failure})
		}
	}
}

func (c *canary) lease(ctx context.Context) (*coordinationv1.Lease, error) {
	lease, err := c.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, c.name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.IgnoreNotFound(err)
	}
	return lease, nil
}

func (c *canary) nodeReady(ctx context.Context) (bool, error) {
	node, err := c.client.Typed.CoreV1().Nodes().Get(ctx, c.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, &stepError{"its node " + c.name + " was deleted by something else, perhaps a cloud controller"}
	}
	return err == nil && kubelet.NodeReady(node), err
}

// create takes "already exists" for an earlier attempt whose answer was lost.
func create[T any](ctx context.Context, what string, send func(context.Context, T, metav1.CreateOptions) (T, error), object T) error {
	_, err := kube.Create(ctx, send, object)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the canary's %s: %w", what, err)
	}
	return nil
}

func (c *canary) createNode(ctx context.Context) error {
	// With no room for pods, the scheduler sends it none, not even a DaemonSet's.
	none := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}
	return create(ctx, "node", c.client.Typed.CoreV1().Nodes().Create, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: c.nodeLabels, Annotations: map[string]string{names.KWOKNode: names.Fake}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{fakeTaint}},
		Status: corev1.NodeStatus{Capacity: none, Allocatable: none, Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: c.ip}, {Type: corev1.NodeHostName, Address: c.name},
		}},
	})
}

// createPod makes a pod that needs neither the scheduler nor the default
// account, and that passes quotas and the restricted Pod Security level.
func (c *canary) createPod(ctx context.Context) error {
	meta := metav1.ObjectMeta{Name: c.name, Labels: map[string]string{names.Owner: c.nodeLabels[names.Owner]}}
	core := c.client.Typed.CoreV1()
	if err := create(ctx, "ServiceAccount", core.ServiceAccounts(namespace).Create, &corev1.ServiceAccount{ObjectMeta: meta}); err != nil {
		return err
	}
	return create(ctx, "pod", core.Pods(namespace).Create, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		NodeName:                     c.name,
		ServiceAccountName:           c.name,
		AutomountServiceAccountToken: new(false),
		Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Containers: []corev1.Container{{
			Name:  "canary",
			Image: "registry.k8s.io/pause:3.10",
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi"),
			}},
			SecurityContext: Restricted(),
		}},
	}})
}

// Restricted is the least that a container needs to pass the restricted Pod Security standard.
func Restricted() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// remove works after ctx has ended too.
func (c *canary) remove(ctx context.Context) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	core := c.client.Typed.CoreV1()
	for _, remove := range []func(context.Context, string, metav1.DeleteOptions) error{
		core.Pods(namespace).Delete, core.Nodes().Delete, core.ServiceAccounts(namespace).Delete,
		c.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Delete,
	} {
		if err := kube.Retry(ctx, func() error { return remove(ctx, c.name, *metav1.NewDeleteOptions(0)) }); kube.IgnoreNotFound(err) != nil {
			return fmt.Errorf("remove the canary %s: %w", c.name, err)
		}
	}
	return nil
}
