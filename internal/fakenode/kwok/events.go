package kwok

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/kwok/pkg/log"
)

const eventWorkers = 16

// events writes a kubelet's events. client-go's recorder would drop all but the
// first thousand of a burst, and latency tools need every one.
type events struct {
	ctl   *controller
	queue *workqueue.Typed[*corev1.Event]

	mu   sync.Mutex
	last int64
}

func newEvents(ctl *controller) *events {
	return &events{ctl: ctl, queue: workqueue.NewTyped[*corev1.Event]()}
}

func (e *events) start(ctx context.Context) {
	context.AfterFunc(ctx, e.queue.ShutDown)
	for range eventWorkers {
		e.ctl.background.Go(func() {
			work(ctx, e.queue, func(event *corev1.Event) {
				_, err := e.ctl.client.Typed.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
				routine := apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
				if err != nil && !routine && ctx.Err() == nil {
					log.FromContext(ctx).Error("Cannot write an event", "reason", event.Reason, "err", err)
				}
			})
		})
	}
}

func (e *events) add(pod *corev1.Pod, fieldPath, eventType, reason, message string) {
	now := metav1.Now()
	e.queue.Add(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: util.GenerateEventName(pod.Name, e.sequence())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
			ResourceVersion: pod.ResourceVersion, FieldPath: fieldPath,
		},
		Type: eventType, Reason: reason, Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		Source:              corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		ReportingController: "kubelet", ReportingInstance: pod.Spec.NodeName,
	})
}

// sequence is the time in nanoseconds, but never the same twice: names must differ, and some clocks are coarse.
func (e *events) sequence() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.last = max(e.last+1, time.Now().UnixNano())
	return e.last
}

// announceStarts writes the events of each container that started between two versions of a pod.
func (e *events) announceStarts(before, after *podRecord) {
	old, err := before.decode()
	if err != nil {
		return
	}
	pod, err := after.decode()
	if err != nil {
		return
	}
	announce := func(field string, was, is []corev1.ContainerStatus) {
		for _, c := range is {
			if c.ContainerID == "" || slices.ContainsFunc(was, func(o corev1.ContainerStatus) bool { return o.ContainerID == c.ContainerID }) {
				continue
			}
			path := fmt.Sprintf("spec.%s{%s}", field, c.Name)
			e.add(pod, path, corev1.EventTypeNormal, "Pulled", fmt.Sprintf("Container image %q already present on machine", c.Image))
			e.add(pod, path, corev1.EventTypeNormal, "Created", "Container created")
			e.add(pod, path, corev1.EventTypeNormal, "Started", "Container started")
		}
	}
	announce("initContainers", old.Status.InitContainerStatuses, pod.Status.InitContainerStatuses)
	announce("containers", old.Status.ContainerStatuses, pod.Status.ContainerStatuses)
	announce("ephemeralContainers", old.Status.EphemeralContainerStatuses, pod.Status.EphemeralContainerStatuses)
}
