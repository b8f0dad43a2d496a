package kwok

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	"sigs.k8s.io/kwok/pkg/log"
)

const (
	eventWorkers = 16
	// recentStarts is how far the watch of pods may lag without a start being announced twice.
	recentStarts = 1 << 16
)

// events writes a kubelet's events. client-go's recorder would drop all but the
// first thousand of a burst, and latency tools need every one.
type events struct {
	ctl   *controller
	queue *workqueue.Typed[*corev1.Event]
	// announced holds the ids of containers.
	announced *lru.Cache

	mu   sync.Mutex
	last int64
}

func newEvents(ctl *controller) *events {
	return &events{ctl: ctl, queue: workqueue.NewTyped[*corev1.Event](), announced: lru.New(recentStarts)}
}

func (e *events) start(ctx context.Context) {
	context.AfterFunc(ctx, e.queue.ShutDown)
	for range eventWorkers {
		e.ctl.background.Go(func() {
			work(ctx, e.queue, func(event *corev1.Event) { e.write(ctx, event) })
		})
	}
}

func (e *events) write(ctx context.Context, event *corev1.Event) {
	_, err := e.ctl.client.Typed.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	routine := apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if err != nil && !routine && ctx.Err() == nil {
		log.FromContext(ctx).Error("Cannot write an event", "reason", event.Reason, "err", err)
	}
}

// wanted reports whether Normal events are to be written.
func (e *events) wanted() bool {
	if c := e.ctl.config; c.Events || c.EventsFile == "" {
		return c.Events
	}
	_, err := os.Stat(e.ctl.config.EventsFile)
	return err == nil
}

func (e *events) add(pod *corev1.Pod, fieldPath, eventType, reason, message string) {
	e.queue.Add(e.event(pod, fieldPath, eventType, reason, message))
}

func (e *events) event(pod *corev1.Pod, fieldPath, eventType, reason, message string) *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: util.GenerateEventName(pod.Name, e.sequence())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
			ResourceVersion: pod.ResourceVersion, FieldPath: fieldPath,
		},
		Type: eventType, Reason: reason, Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		Source:              corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		ReportingController: "kubelet", ReportingInstance: pod.Spec.NodeName,
	}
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
	e.eachStart(&old.Status, pod, e.queue.Add)
}

// announceFirstStarts comes before a new pod's status is written, as with a kubelet:
// tools look for the events as soon as they see the pod Ready.
func (e *events) announceFirstStarts(ctx context.Context, pod *corev1.Pod) {
	if e.wanted() {
		e.eachStart(&corev1.PodStatus{}, pod, func(event *corev1.Event) { e.write(ctx, event) })
	}
}

func (e *events) eachStart(old *corev1.PodStatus, pod *corev1.Pod, emit func(*corev1.Event)) {
	announce := func(field string, was, is []corev1.ContainerStatus) {
		for _, c := range is {
			if c.ContainerID == "" || slices.ContainsFunc(was, func(o corev1.ContainerStatus) bool { return o.ContainerID == c.ContainerID }) {
				continue
			}
			if _, done := e.announced.Get(c.ContainerID); done {
				continue
			}
			e.announced.Add(c.ContainerID, nil)
			path := fmt.Sprintf("spec.%s{%s}", field, c.Name)
			emit(e.event(pod, path, corev1.EventTypeNormal, "Pulled", fmt.Sprintf("Container image %q already present on machine", c.Image)))
			emit(e.event(pod, path, corev1.EventTypeNormal, "Created", "Container created"))
			emit(e.event(pod, path, corev1.EventTypeNormal, "Started", "Container started"))
		}
	}
	announce("initContainers", old.InitContainerStatuses, pod.Status.InitContainerStatuses)
	announce("containers", old.ContainerStatuses, pod.Status.ContainerStatuses)
	announce("ephemeralContainers", old.EphemeralContainerStatuses, pod.Status.EphemeralContainerStatuses)
}
