package scalesimtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const (
	defaultWait = 5 * time.Minute
	// maxReasons is how many different reasons an error lists.
	maxReasons = 5
)

// WaitForPods waits until exactly the given number of pods are Ready, among those
// that match a label selector such as "app=web". An empty namespace or selector
// matches all. Pods that have finished or are being deleted are not Ready.
//
// If ctx has no deadline it gives up after five minutes. The error then says
// what the other pods are waiting for.
func (c *Cluster) WaitForPods(ctx context.Context, namespace, selector string, ready int) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultWait)
		defer cancel()
	}
	config := rest.CopyConfig(c.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return err
	}
	progress := "no pods were listed"
	for {
		began := time.Now()
		pods, err := client.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		switch {
		case err == nil:
			count, reasons := countReady(pods.Items)
			if count == ready {
				return nil
			}
			progress = fmt.Sprintf("%d are Ready, of %d that match%s", count, len(pods.Items), reasons)
		case ctx.Err() == nil:
			return fmt.Errorf("wait for %d Ready pods: %w", ready, err)
		}
		select {
		case <-c.exited:
			return c.whyGone()
		case <-ctx.Done():
			return fmt.Errorf("wait for %d Ready pods: %w: %s", ready, context.Cause(ctx), progress)
		// Long lists are spaced out, to leave the machine to the cluster.
		case <-time.After(max(50*time.Millisecond, 4*time.Since(began))):
		}
	}
}

// countReady also describes the other pods, a line for each reason.
func countReady(pods []corev1.Pod) (int, string) {
	names := map[string][]string{}
	for i := range pods {
		reason := whyNotReady(&pods[i])
		names[reason] = append(names[reason], pods[i].Name)
	}
	ready := len(names[""])
	delete(names, "")
	reasons := slices.Sorted(maps.Keys(names))
	slices.SortStableFunc(reasons, func(a, b string) int { return len(names[b]) - len(names[a]) })
	var text strings.Builder
	for _, reason := range reasons[:min(len(reasons), maxReasons)] {
		fmt.Fprintf(&text, "\n  %d %s (such as %s)", len(names[reason]), reason, names[reason][0])
	}
	return ready, text.String()
}

// whyNotReady is empty for a Ready pod.
func whyNotReady(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "being deleted"
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			return "not scheduled: " + condition.Message
		// A finished pod can still carry Ready=True.
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.Status.Phase == corev1.PodRunning:
			return ""
		}
	}
	return string(pod.Status.Phase) + " and not Ready"
}
