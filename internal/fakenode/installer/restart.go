package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/text"
)

// ErrRestarted is wrapped by the error that says how the KWOK that passed the canary has ended since.
var ErrRestarted = errors.New("KWOK restarted or stopped in mid-run, so the run shows nothing about the system under test")

// proven identifies the controllers that passed the canary.
type proven struct {
	// holders are the shards' names in leases. Stock KWOK takes a new one at each start, and a local one adds its time.
	holders     []string
	deployments []appsv1.Deployment
	pods        []corev1.Pod
}

func (in *install) currentPods(ctx context.Context) (pods []corev1.Pod, err error) {
	for _, d := range in.proven.deployments {
		more, err := podsOf(ctx, in.client, &d)
		if err != nil {
			return nil, err
		}
		pods = append(pods, more...)
	}
	return pods, nil
}

// notePods records the pods whose end Supervise looks for.
func (in *install) notePods(ctx context.Context) error {
	pods, err := in.currentPods(ctx)
	in.proven.pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || kwokStatus(&pod).State.Running == nil
	})
	return err
}

// ended says what has become of a pod that was running, or nothing if its KWOK still runs.
func ended(before *corev1.Pod, now []corev1.Pod) string {
	at := slices.IndexFunc(now, func(pod corev1.Pod) bool { return pod.UID == before.UID })
	if at < 0 {
		return "was deleted or replaced"
	}
	pod := &now[at]
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue {
			return fmt.Sprintf("was evicted (%s): %s", condition.Reason, condition.Message)
		}
	}
	switch status := kwokStatus(pod); {
	case pod.DeletionTimestamp != nil:
		return "was deleted or replaced"
	case status.State.Running != nil && status.RestartCount == kwokStatus(before).RestartCount:
		return ""
	case lastExit(status) != nil:
		return "exited with " + describeExit(lastExit(status))
	}
	return "has a new container"
}

func (in *install) checkPods(ctx context.Context) error {
	now, err := in.currentPods(ctx)
	if err != nil {
		return err
	}
	for _, pod := range in.proven.pods {
		if how := ended(&pod, now); how != "" {
			return fmt.Errorf("%w: its pod %s/%s %s", ErrRestarted, pod.Namespace, pod.Name, how)
		}
	}
	return nil
}

// Supervise ends a context with ErrRestarted when one of KWOK's pods ends or restarts.
func (i *Installation) Supervise(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	in, watched := i.in, len(i.in.proven.pods) > 0
	go func() {
		for watched && kube.Sleep(ctx, time.Second) == nil {
			// A failing API server is for the command itself to report.
			if err := in.checkPods(ctx); errors.Is(err, ErrRestarted) {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Verify returns ErrRestarted unless the processes that passed the canary still
// answer. A pod's status lags by seconds, so it asks each for a new node's lease.
func (i *Installation) Verify(ctx context.Context) error {
	in := i.in
	if err := in.checkPods(ctx); err != nil {
		return err
	}
	ctx, stop := i.Supervise(ctx)
	defer stop()
	holders, err := in.sendCanaries(ctx, true)
	_, silent := errors.AsType[*stepError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case silent:
		return fmt.Errorf("%w: it no longer passes the canary: %w", ErrRestarted, err)
	case err != nil:
		// The run's own policies may refuse the node. A kubelet has had time to report after this.
		return cmp.Or(kube.Sleep(ctx, 3*time.Second), in.checkPods(ctx))
	// Somebody else's replicas compete for each lease.
	case !slices.Equal(holders, in.proven.holders) && len(in.proven.pods) <= len(holders):
		return fmt.Errorf("%w: %s took over from %s", ErrRestarted, abridge(holders), abridge(in.proven.holders))
	}
	return nil
}

// awaitTakeover waits for a KWOK that restarted shortly before. It passes the
// canary at once, but drives no older node until the old process's lease has expired.
func (in *install) awaitTakeover(ctx context.Context) error {
	if in.result.Mode != InCluster {
		return nil
	}
	nodes, err := listMetadata(ctx, in.client, nodeKind, names.Owner+",!"+names.Controller)
	if err != nil || len(nodes) == 0 {
		return err
	}
	ours := map[string]bool{}
	for _, node := range nodes {
		ours[node.Name] = true
	}
	for start, first := time.Now(), true; ; first = false {
		list, err := kube.List(ctx, in.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).List, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("list the nodes' leases: %w", err)
		}
		waiting := len(slices.DeleteFunc(list.Items, func(lease coordinationv1.Lease) bool {
			return !ours[lease.Name] || !heldByKWOK(&lease) || holder(&lease) == "" || slices.Contains(in.proven.holders, holder(&lease))
		}))
		switch {
		case waiting == 0:
			return nil
		case time.Since(start) > 2*silentPatience:
			return fmt.Errorf("another KWOK holds the leases of %s: stop it", text.Plural(waiting, "fake node"))
		case first:
			in.progress("KWOK has restarted: waiting for it to take over %s", text.Plural(waiting, "node"))
		}
		if err := kube.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}
