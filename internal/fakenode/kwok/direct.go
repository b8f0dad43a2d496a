package kwok

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/kwok/pkg/log"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
)

// Two kinds of pod get their status directly, and not from a stage.
//
// Nearly every pod of a scale test is plain and meets the bundled pod-ready and
// pod-delete stages. While the cluster has those and no custom one, writing their
// results spares the controller a template and several JSON conversions, and the
// API server a patch. A test holds the results equal.
//
// And a stage sees nothing but its pod. Whatever depends on the node, on its
// other pods, or on volumes, ConfigMaps and Secrets is decided here, before any stage.

// readyStage names the stage that the shortcut stands in for.
const readyStage = "pod-ready"

// recheckPause is the time between two looks at a pod that waits for room or for a reference.
const recheckPause = time.Second

// admit makes room for a new pod or a new size, if the node has it.
func (p *pods) admit(key cache.ObjectName, record *podRecord, node *corev1.Node) (*kubelet.Refusal, error) {
	if !record.unadmitted && !record.resizing {
		return nil, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// Nothing would release the room of a pod that has gone or ended meanwhile.
	if p.records.get(key) != record || p.onNode[record.node] == nil {
		return nil, errObsolete
	}
	return p.onNode[record.node].held.Admit(record.uid, record.demand, node), nil
}

func (p *pods) awaitsReferences(record *podRecord) bool {
	if !record.honorsReferences {
		return false
	}
	_, found := p.referencesFound.Load(record.uid)
	return !found
}

// isDirect reports whether a pod's next status comes from writeDirectly.
func (p *pods) isDirect(record *podRecord, node *corev1.Node, refusal *kubelet.Refusal) bool {
	fits := refusal == nil
	return (!fits && (record.unadmitted || refusal.Victims != nil)) || record.resizeDeferred == fits || (record.mayStray && kubelet.IsTainted(node)) ||
		record.heldByVolume || p.conflict(record) != nil || p.awaitsReferences(record) || ((record.plain || record.stops) && p.shortcut.Load())
}

// workDirectly works through the direct queue until that is shut down.
func (p *pods) workDirectly(ctx context.Context) {
	work(ctx, p.direct, func(key cache.ObjectName) {
		if err := p.writeDirectly(ctx, key); err != nil && !errors.Is(err, errObsolete) {
			log.FromContext(ctx).Error("Cannot write a pod's status", "pod", key.String(), "err", err)
		}
	})
}

func (p *pods) writeDirectly(ctx context.Context, key cache.ObjectName) error {
	record := p.records.get(key)
	if record == nil {
		return errObsolete
	}
	node := p.ctl.nodes.getManaged(record.node)
	if node == nil {
		return errObsolete
	}
	pod, err := record.decode()
	if err != nil {
		return err
	}
	refusal, err := p.admit(key, record, node)
	if refusal != nil && record.unadmitted {
		// A refusal is final, and the scheduler may have seen a newer node.
		if node, err = p.ctl.client.Typed.CoreV1().Nodes().Get(ctx, record.node, metav1.GetOptions{}); err == nil {
			refusal, err = p.admit(key, record, node)
		} else {
			p.feed.addAfter(key, recheckPause)
		}
	}
	now, conflict := p.ctl.now(), p.conflict(record)
	switch {
	case err != nil:
		return final(err)
	case refusal != nil && refusal.Victims != nil:
		p.feed.addAfter(key, recheckPause)
		return p.preempt(ctx, record.node, refusal.Victims)
	case refusal != nil && record.unadmitted:
		setRefused(pod, refusal, now)
		return p.writeAndWarn(ctx, pod, refusal.Reason, refusal.Message)
	case record.resizeDeferred != (refusal != nil):
		setResizeDeferred(pod, refusal, now)
		return p.write(ctx, pod)
	case record.mayStray && kubelet.IsTainted(node):
		// Without an address it is in no Service, not even one that lists unready pods.
		return p.keepWaiting(ctx, pod, &corev1.ContainerStateWaiting{Reason: kubelet.StrayReason, Message: kubelet.StrayMessage}, 0, kubelet.StrayReason)
	case conflict != nil:
		return p.awaitVolume(ctx, key, record, pod, conflict)
	case record.heldByVolume:
		return p.mount(ctx, pod)
	case p.awaitsReferences(record):
		return p.checkReferences(ctx, key, record, pod)
	case record.stops && p.shortcut.Load():
		return p.stop(ctx, pod)
	case record.plain && p.shortcut.Load():
		if err := p.giveAddresses(pod); err != nil {
			return err
		}
		setRunning(pod, now)
		p.ctl.events.announceFirstStarts(ctx, pod)
		return p.write(ctx, pod)
	}
	p.feed.add(key)
	return nil
}

// checkReferences keeps a pod waiting while something that it refers to is missing.
func (p *pods) checkReferences(ctx context.Context, key cache.ObjectName, record *podRecord, pod *corev1.Pod) error {
	waiting, started := p.ctl.references.missing(ctx, pod)
	// A stage fails a pod that is past its deadline.
	if waiting == nil || record.pastDeadline(p.ctl.now()) {
		p.referencesFound.Store(pod.UID, true)
		p.feed.add(key)
		return nil
	}
	p.feed.addAfter(key, recheckPause)
	if waiting.Reason == containerCreating {
		return p.awaitMount(ctx, pod, waiting.Message, "FailedMount")
	}
	if err := p.giveAddresses(pod); err != nil {
		return err
	}
	return p.keepWaiting(ctx, pod, waiting, started, "Failed")
}

func (p *pods) keepWaiting(ctx context.Context, pod *corev1.Pod, waiting *corev1.ContainerStateWaiting, started int, eventReason string) error {
	if slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && *c.State.Waiting == *waiting
	}) {
		return nil
	}
	setWaiting(pod, waiting, started, p.ctl.now())
	return p.writeAndWarn(ctx, pod, eventReason, waiting.Message)
}

func (p *pods) giveAddresses(pod *corev1.Pod) error {
	podIPs, err := p.podIPs(pod.Spec.NodeName, pod.Spec.HostNetwork, string(pod.UID), pod.Name, pod.Namespace)
	if err == nil {
		setAddresses(pod, p.ctl.nodes.addresses(pod.Spec.NodeName), podIPs)
	}
	return err
}

func (p *pods) write(ctx context.Context, pod *corev1.Pod) error {
	// The typed client would decode the answer, which nobody reads.
	return final(p.ctl.client.Typed.CoreV1().RESTClient().Put().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("status").Body(pod).Do(ctx).Error())
}

func (p *pods) writeAndWarn(ctx context.Context, pod *corev1.Pod, reason, message string) error {
	err := p.write(ctx, pod)
	if err == nil {
		p.ctl.events.add(pod, "", corev1.EventTypeWarning, reason, message)
	}
	return err
}
