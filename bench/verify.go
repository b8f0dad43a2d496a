package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
)

// verify checks a driver's claim that the work was done by stopped, sharing no
// watch or count with it.
func verify(ctx context.Context, client kubernetes.Interface, want size, stopped time.Time, isPeer bool) error {
	core := client.CoreV1()
	found := newCensus(stopped)
	found.mayShareIPs = isPeer
	if err := errors.Join(
		each(ctx, core.Pods(metav1.NamespaceDefault).List, "", found.addPod),
		each(ctx, core.Nodes().List, "", found.addNode),
		// KWOK backdates a recovered node's transition, which leaves only events.
		each(ctx, core.Events(metav1.NamespaceAll).List, "reason=NodeNotReady", found.addNotReadyEvent),
	); err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	return found.check(want)
}

// each visits the items of a paged list.
func each[List runtime.Object, Item any](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), selector string, visit func(*Item)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: selector}, func(object runtime.Object) error {
		visit(any(object).(*Item))
		return nil
	})
}

// census counts a cluster's objects and collects what is wrong with them.
type census struct {
	size
	stopped time.Time
	// mayShareIPs excuses upstream's KWOK, which now and then hands out an address twice.
	mayShareIPs bool
	podByIP     map[string]string
	faults      []error
}

func newCensus(stopped time.Time) *census {
	return &census{stopped: stopped, podByIP: map[string]string{}}
}

func (c *census) fault(format string, args ...any) {
	c.faults = append(c.faults, fmt.Errorf(format, args...))
}

func (c *census) addPod(pod *corev1.Pod) {
	c.Pods++
	ip, owner := pod.Status.PodIP, metav1.GetControllerOf(pod)
	switch {
	case !podReady(pod):
		c.fault("pod %s is not Ready", pod.Name)
	case podCondition(pod).LastTransitionTime.After(c.stopped):
		c.fault("pod %s became Ready after the clock stopped", pod.Name)
	case ip == "":
		c.fault("pod %s has no IP", pod.Name)
	case c.podByIP[ip] != "" && !c.mayShareIPs:
		c.fault("pods %s and %s share IP %s", c.podByIP[ip], pod.Name, ip)
	case owner == nil || owner.Kind != "ReplicaSet":
		c.fault("pod %s has no ReplicaSet", pod.Name)
	case len(pod.Spec.Containers) != 1 || !offers(pod.Spec.Containers[0].Resources.Requests, podRequests):
		c.fault("pod %s is not the benchmark's one container and request", pod.Name)
	case c.podByIP[ip] != "":
		progress("pods %s and %s share IP %s, which is allowed of the peer", c.podByIP[ip], pod.Name, ip)
	}
	c.podByIP[ip] = pod.Name
}

func (c *census) addNode(node *corev1.Node) {
	c.Nodes++
	// The two times are whole seconds, stamped by different processes.
	const rounding = time.Second
	switch {
	case !nodeReady(node):
		c.fault("node %s is not Ready", node.Name)
	case nodeCondition(node).LastTransitionTime.After(node.CreationTimestamp.Add(rounding)):
		c.fault("node %s was not Ready until %s", node.Name, nodeCondition(node).LastTransitionTime.Format(time.TimeOnly))
	case !offers(node.Status.Allocatable, nodeResources):
		c.fault("node %s is not of the benchmark's size", node.Name)
	}
}

func (c *census) addNotReadyEvent(event *corev1.Event) {
	c.fault("%s %s has a NodeNotReady event", event.InvolvedObject.Kind, event.InvolvedObject.Name)
}

func (c *census) check(want size) error {
	const shown = 5
	var faults []error
	if c.size != want {
		faults = append(faults, fmt.Errorf("found %d nodes and %d pods, want %d and %d", c.Nodes, c.Pods, want.Nodes, want.Pods))
	}
	faults = append(faults, c.faults[:min(shown, len(c.faults))]...)
	if len(c.faults) > shown {
		faults = append(faults, fmt.Errorf("and %d more", len(c.faults)-shown))
	}
	return errors.Join(faults...)
}

// offers reports whether have holds exactly want's quantity of all it names.
func offers(have, want corev1.ResourceList) bool {
	for name, quantity := range want {
		if !quantity.Equal(have[name]) {
			return false
		}
	}
	return true
}

func podReady(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && podCondition(pod).Status == corev1.ConditionTrue
}

func nodeReady(node *corev1.Node) bool { return nodeCondition(node).Status == corev1.ConditionTrue }

// podCondition is the Ready condition, or a zero one.
func podCondition(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// nodeCondition is the Ready condition, or a zero one.
func nodeCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}
