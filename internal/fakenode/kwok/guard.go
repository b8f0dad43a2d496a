package kwok

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

// guardedClient refuses writes for a node that is no longer managed, and for
// its pods. Upstream checks the lease when it queues a stage, not when it plays it.
type guardedClient struct {
	kubernetes.Interface
	ctl *controller
}

func (c guardedClient) CoreV1() typedcorev1.CoreV1Interface {
	return guardedCore{c.Interface.CoreV1(), c.ctl}
}

type guardedCore struct {
	typedcorev1.CoreV1Interface
	ctl *controller
}

func (c guardedCore) Nodes() typedcorev1.NodeInterface {
	return guardedNodes{c.CoreV1Interface.Nodes(), c.ctl}
}

func (c guardedCore) Pods(namespace string) typedcorev1.PodInterface {
	return guardedPods{c.CoreV1Interface.Pods(namespace), c.ctl, namespace}
}

type guardedNodes struct {
	typedcorev1.NodeInterface
	ctl *controller
}

func (n guardedNodes) Patch(ctx context.Context, name string, patchType types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (*corev1.Node, error) {
	if !n.ctl.nodes.managed(name) {
		return nil, errObsolete
	}
	node, err := n.NodeInterface.Patch(ctx, name, patchType, patch, options, subresources...)
	return node, final(err)
}

func (n guardedNodes) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	if !n.ctl.nodes.managed(name) {
		return errObsolete
	}
	return final(n.NodeInterface.Delete(ctx, name, options))
}

type guardedPods struct {
	typedcorev1.PodInterface
	ctl       *controller
	namespace string
}

// managed returns a pod's record, or nil if the pod is not to be written.
func (p guardedPods) managed(name string) *podRecord {
	record := p.ctl.pods.records.get(cache.ObjectName{Namespace: p.namespace, Name: name})
	if record == nil || !p.ctl.nodes.managed(record.node) {
		return nil
	}
	return record
}

func (p guardedPods) Patch(ctx context.Context, name string, patchType types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (*corev1.Pod, error) {
	if p.managed(name) == nil {
		return nil, errObsolete
	}
	pod, err := p.PodInterface.Patch(ctx, name, patchType, patch, options, subresources...)
	return pod, final(err)
}

// Delete spares a successor of the same name, such as a StatefulSet makes.
func (p guardedPods) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	record := p.managed(name)
	if record == nil || (!record.terminating && !p.ctl.pods.custom.Load()) {
		return errObsolete
	}
	options.Preconditions = metav1.NewUIDPreconditions(string(record.uid))
	return final(p.PodInterface.Delete(ctx, name, options))
}
