//go:build linux

package kubelet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// course is a life of which each step is compared, and not only the end.
type course struct {
	life
	steps []string
}

var courses = map[string]course{
	"crash-loop": {life{metadata: `annotations: {scalesim/exit-code: "3", scalesim/run-time: 3s}`, spec: app}, []string{
		"running, 0 restarts, Ready", "exited with 3, 0 restarts",
		"running, 1 restarts, after 3, Ready", "exited with 3, 1 restarts, after 3", "CrashLoopBackOff, 1 restarts, after 3",
		"running, 2 restarts, after 3, Ready",
	}},
	"service-goes": {life{metadata: stopsCleanly, spec: app, deleted: true}, []string{
		"running, 0 restarts, Ready", "exited with 0, 0 restarts", "gone as Succeeded",
	}},
	"work-goes": {life{spec: `restartPolicy: Never, ` + app, deleted: true}, []string{
		"running, 0 restarts, Ready", "exited with 137, 0 restarts", "gone as Failed",
	}},
}

// step describes a pod with one container, once that has started.
func step(event watch.Event) (text string) {
	pod, ok := event.Object.(*corev1.Pod)
	if !ok || len(pod.Status.ContainerStatuses) == 0 || pod.Status.Phase == corev1.PodPending {
		return ""
	} else if event.Type == watch.Deleted {
		return "gone as " + string(pod.Status.Phase)
	}
	c := pod.Status.ContainerStatuses[0]
	switch text = "running"; {
	case c.State.Terminated != nil:
		text = fmt.Sprint("exited with ", c.State.Terminated.ExitCode)
	case c.State.Waiting != nil:
		text = c.State.Waiting.Reason
	}
	text += fmt.Sprintf(", %d restarts", c.RestartCount)
	if last := c.LastTerminationState.Terminated; last != nil {
		text += fmt.Sprint(", after ", last.ExitCode)
	}
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
		text += ", Ready"
	}
	return text
}

// run wants every step of the fake nodes. A kubelet polls its containers, so on a
// busy machine it may miss one, but it must take no other and keep their order.
func (c course) run(t *testing.T, pods typedcorev1.PodInterface, name string) {
	var all sync.WaitGroup
	for _, node := range []string{realNode, directNode, stagedNode, stockNode} {
		all.Go(func() {
			t.Run(node, func(t *testing.T) {
				got, last := c.follow(t, pods, name, node), c.steps[len(c.steps)-1]
				want := slices.DeleteFunc(slices.Clone(c.steps), func(s string) bool { return node == realNode && s != last && !slices.Contains(got, s) })
				if !slices.Equal(got, want) {
					t.Errorf("got  %q\nwant %q", got, want)
				}
				t.Logf("%q", got)
			})
		})
	}
	all.Wait()
}

func (c course) follow(t *testing.T, pods typedcorev1.PodInterface, name, node string) (steps []string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	pod := c.create(t, pods, name, node)
	events, err := pods.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: pod.ResourceVersion})
	check(t, err)
	defer events.Stop()
	for event := range events.ResultChan() {
		now := step(event)
		if now == "" || len(steps) > 0 && now == steps[len(steps)-1] {
			continue
		}
		if steps = append(steps, now); now == c.steps[len(c.steps)-1] || len(steps) > len(c.steps) {
			break
		}
		if len(steps) == 1 && c.deleted {
			c.change(t, pods, pod.Name)
		}
	}
	return steps
}
