package kwok

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/fakenode/storage"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/manifests"
)

// A volume that attaches to one node keeps pods on other nodes from starting.
// Nothing is read until pods on two nodes name the same claim.

// noteClaims records which claims a pod uses. The caller holds mu.
func (p *pods) noteClaims(record *podRecord) {
	if record.unmounted {
		p.releaseClaims(record)
		return
	}
	for _, claim := range record.claims {
		if p.attachments.Use(claim, record.node, record.uid, !record.unadmitted && !record.heldByVolume) {
			p.lookAgain(record.node)
		}
	}
}

// releaseClaims undoes noteClaims. The caller holds mu.
func (p *pods) releaseClaims(record *podRecord) {
	for _, claim := range record.claims {
		p.lookAgain(p.attachments.Release(claim, record.node, record.uid))
	}
}

// conflict returns what keeps a pod from its volumes, or nil. A stage fails a pod that is past its deadline.
func (p *pods) conflict(record *podRecord) *kubelet.Conflict {
	if len(record.claims) == 0 || !record.unadmitted && !record.heldByVolume || record.pastDeadline(p.ctl.now()) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.attachments.Conflict(record.claims, record.node)
}

func heldByVolume(pod *corev1.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return len(statuses) > 0 && statuses[0].State.Waiting != nil && strings.HasPrefix(statuses[0].State.Waiting.Message, names.MultiAttach)
}

// awaitVolume keeps a pod waiting, unless the volume turns out to be one for many nodes.
func (p *pods) awaitVolume(ctx context.Context, key cache.ObjectName, record *podRecord, pod *corev1.Pod, conflict *kubelet.Conflict) error {
	message := fmt.Sprintf("%s error: the volume of claim %q is ReadWriteOnce, and in use on node %s", names.MultiAttach, conflict.Claim.Name, conflict.Node)
	if !conflict.Certain {
		err := p.learn(ctx, conflict)
		if err == nil {
			p.feed.add(key)
			return nil
		}
		p.feed.addAfter(key, recheckPause)
		message = fmt.Sprintf("%s cannot be ruled out for claim %q, which is in use on node %s: %v", names.MultiAttach, conflict.Claim.Name, conflict.Node, err)
	}
	if !record.deadline.IsZero() {
		p.feed.addAfter(key, time.Until(record.deadline))
	}
	return p.awaitMount(ctx, pod, message, "FailedAttachVolume")
}

func (p *pods) learn(ctx context.Context, conflict *kubelet.Conflict) error {
	client, err := p.ctl.userClient()
	if err != nil {
		return err
	}
	exclusive, err := storage.AttachesToOneNode(ctx, client.Typed, conflict.Claim)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attachments.Learn(conflict.Claim, exclusive)
	return nil
}

// awaitMount says what a pod lacks before it gets a sandbox, and so an address.
func (p *pods) awaitMount(ctx context.Context, pod *corev1.Pod, message, eventReason string) error {
	setAddresses(pod, p.ctl.nodes.addresses(pod.Spec.NodeName), nil)
	return p.keepWaiting(ctx, pod, &corev1.ContainerStateWaiting{Reason: creatingReason(pod), Message: message}, 0, eventReason)
}

// mount hands a pod whose volumes have come to the stages. Its start delay begins now.
func (p *pods) mount(ctx context.Context, pod *corev1.Pod) error {
	now := p.ctl.now()
	if annotated(pod) {
		pod.Annotations[manifests.SinceAnnotation] = now.UTC().Format(time.RFC3339Nano)
	}
	setWaiting(pod, &corev1.ContainerStateWaiting{Reason: creatingReason(pod)}, 0, now)
	return p.write(ctx, pod)
}
