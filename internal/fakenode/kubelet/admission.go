package kubelet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// criticalPriority is the least priority for which a kubelet makes room.
const criticalPriority = 2_000_000_000

// Demand is what a pod needs of its node.
type Demand struct {
	// requests are in the order in which a kubelet checks them.
	requests []request
	ports    []corev1.ContainerPort
	// affinity is nil for a pod that has been admitted.
	affinity *nodeaffinity.RequiredNodeAffinity
	critical bool
}

type request struct {
	name   corev1.ResourceName
	amount int64
}

// checkOrder runs from last to first, and all other resources come after these.
var checkOrder = []corev1.ResourceName{corev1.ResourceEphemeralStorage, corev1.ResourceMemory, corev1.ResourceCPU, corev1.ResourcePods}

// IsNew reports whether a pod has yet to be admitted by its node.
func IsNew(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && pod.Status.StartTime == nil
}

// DemandOf works out what a pod's spec needs.
func DemandOf(pod *corev1.Pod) *Demand {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	if claim := pod.Status.ExtendedResourceClaimStatus; claim != nil {
		// A device driver provides these.
		for _, mapping := range claim.RequestMappings {
			delete(requests, corev1.ResourceName(mapping.ResourceName))
		}
	}
	d := &Demand{critical: ptr.Deref(pod.Spec.Priority, 0) >= criticalPriority}
	d.requests = append(make([]request, 0, 1+len(requests)), request{corev1.ResourcePods, 1})
	for name, quantity := range requests {
		d.requests = append(d.requests, request{name, Amount(name, quantity)})
	}
	slices.SortFunc(d.requests, func(a, b request) int {
		return cmp.Or(slices.Index(checkOrder, b.name)-slices.Index(checkOrder, a.name), cmp.Compare(a.name, b.name))
	})
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; IsSidecar(c) {
			d.addPorts(c.Ports)
		}
	}
	for i := range pod.Spec.Containers {
		d.addPorts(pod.Spec.Containers[i].Ports)
	}
	if IsNew(pod) {
		d.affinity = new(nodeaffinity.GetRequiredNodeAffinity(pod))
	}
	return d
}

// IsSidecar reports whether an init container runs for as long as its pod.
func IsSidecar(init *corev1.Container) bool {
	return ptr.Deref(init.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

func (d *Demand) addPorts(ports []corev1.ContainerPort) {
	for _, port := range ports {
		if port.HostPort > 0 {
			d.ports = append(d.ports, port)
		}
	}
}

func (d *Demand) of(name corev1.ResourceName) int64 {
	for _, r := range d.requests {
		if r.name == name {
			return r.amount
		}
	}
	return 0
}

// Amount counts in thousandths of a CPU, and in whole units of anything else.
func Amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

// Refusal says, in a kubelet's words, why a node cannot hold a pod.
type Refusal struct{ Reason, Message string }

// Occupancy is the pods that one node holds. The zero value holds none.
type Occupancy struct {
	pods map[types.UID]*Demand
	used map[corev1.ResourceName]int64
}

// Holds reports whether a pod is among them.
func (o *Occupancy) Holds(pod types.UID) bool { return o.pods[pod] != nil }

// Hold counts a pod, or its new demand, whether or not it fits.
func (o *Occupancy) Hold(pod types.UID, d *Demand) {
	if o.pods == nil {
		o.pods, o.used = map[types.UID]*Demand{}, map[corev1.ResourceName]int64{}
	}
	o.Release(pod)
	o.pods[pod] = d
	for _, r := range d.requests {
		o.used[r.name] += r.amount
	}
}

// Release forgets a pod that has ended or gone.
func (o *Occupancy) Release(pod types.UID) {
	if d := o.pods[pod]; d != nil {
		for _, r := range d.requests {
			o.used[r.name] -= r.amount
		}
		delete(o.pods, pod)
	}
}

// Admit holds a new pod, or a held one's new size, if the node has room for it.
func (o *Occupancy) Admit(pod types.UID, d *Demand, node *corev1.Node) *Refusal {
	refusal := o.checkRoom(cmp.Or(o.pods[pod], &Demand{}), d, node.Status.Allocatable)
	if refusal == nil && !o.Holds(pod) {
		refusal = o.checkPlace(d, node)
	}
	if refusal == nil {
		o.Hold(pod, d)
	}
	return refusal
}

func (o *Occupancy) checkRoom(held, d *Demand, allocatable corev1.ResourceList) *Refusal {
	// A node that states no CPU, such as the installer's canary, stands for no machine.
	if _, sized := allocatable[corev1.ResourceCPU]; !sized || d.critical {
		return nil
	}
	for _, r := range d.requests {
		quantity, offered := allocatable[r.name]
		extended := strings.Contains(string(r.name), "/") && !strings.Contains(string(r.name), corev1.ResourceDefaultNamespacePrefix)
		// A kubelet takes an extended resource that it lacks for one of the whole cluster.
		if r.amount <= held.of(r.name) || (extended && !offered) {
			continue
		}
		if used, capacity := o.used[r.name]-held.of(r.name), Amount(r.name, quantity); r.amount > capacity-used {
			return &Refusal{"OutOf" + string(r.name),
				fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", r.name, r.amount, used, capacity)}
		}
	}
	return nil
}

func (o *Occupancy) checkPlace(d *Demand, node *corev1.Node) *Refusal {
	if d.affinity != nil {
		// A term that cannot be read matches nothing, as on a kubelet.
		if matches, _ := d.affinity.Match(node); !matches {
			return &Refusal{"NodeAffinity", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"}
		}
	}
	for _, port := range d.ports {
		for _, other := range o.pods {
			if slices.ContainsFunc(other.ports, func(taken corev1.ContainerPort) bool { return collide(port, taken) }) {
				return &Refusal{"NodePorts", "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports"}
			}
		}
	}
	return nil
}

func collide(a, b corev1.ContainerPort) bool {
	anyAddress := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || anyAddress(a.HostIP) || anyAddress(b.HostIP))
}

// PodReady reports whether a pod has the condition Ready.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// NodeReady reports whether a node has the condition Ready.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
