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
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// criticalPriority is the least priority for which a kubelet makes room.
const criticalPriority = 2_000_000_000

// Demand is what a pod needs of its node.
type Demand struct {
	// requests are in the order in which a kubelet checks them.
	requests []request
	ports    []corev1.ContainerPort
	// place is nil for a pod that has been admitted.
	place    *place
	priority int32
	class    corev1.PodQOSClass
}

// place is what kind of node a pod needs.
type place struct {
	affinity         nodeaffinity.RequiredNodeAffinity
	tolerations      []corev1.Toleration
	osLabel, osField string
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
	d := &Demand{priority: ptr.Deref(pod.Spec.Priority, 0), class: pod.Status.QOSClass}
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
		d.place = &place{
			nodeaffinity.GetRequiredNodeAffinity(pod), pod.Spec.Tolerations,
			pod.Labels[corev1.LabelOSStable], string(ptr.Deref(pod.Spec.OS, corev1.PodOS{}).Name),
		}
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
type Refusal struct {
	Reason, Message string
	// Victims, if there are any, make it temporary: the pod fits once they have ended.
	Victims []types.UID
}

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
	var misplaced *Refusal
	if !o.Holds(pod) && d.place != nil {
		if refusal := d.place.checkOS(node); refusal != nil {
			return refusal
		}
		misplaced = o.checkPlace(d, node)
	}
	held := cmp.Or(o.pods[pod], &Demand{})
	lacking := o.lacking(held, d, node.Status.Allocatable)
	switch {
	case len(lacking) > 0 && d.priority < criticalPriority:
		name := lacking[0].name
		return &Refusal{Reason: "OutOf" + string(name), Message: fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d",
			name, d.of(name), o.used[name]-held.of(name), Amount(name, node.Status.Allocatable[name]))}
	case misplaced != nil:
		return misplaced
	case len(lacking) > 0:
		return o.preempt(d, lacking)
	}
	o.Hold(pod, d)
	return nil
}

func (o *Occupancy) lacking(held, d *Demand, allocatable corev1.ResourceList) (lacking shortfall) {
	// A node that states no CPU, such as the installer's canary, stands for no machine.
	if _, sized := allocatable[corev1.ResourceCPU]; !sized {
		return nil
	}
	for _, r := range d.requests {
		quantity, offered := allocatable[r.name]
		extended := strings.Contains(string(r.name), "/") && !strings.Contains(string(r.name), corev1.ResourceDefaultNamespacePrefix)
		// A kubelet takes an extended resource that it lacks for one of the whole cluster.
		if r.amount <= held.of(r.name) || (extended && !offered) {
			continue
		}
		if free := Amount(r.name, quantity) - (o.used[r.name] - held.of(r.name)); r.amount > free {
			lacking = append(lacking, request{r.name, r.amount - free})
		}
	}
	return lacking
}

// checkOS matters even under a sound scheduler, which looks at neither of the two.
func (p *place) checkOS(node *corev1.Node) *Refusal {
	switch os := cmp.Or(node.Labels[corev1.LabelOSStable], string(corev1.Linux)); {
	case cmp.Or(p.osLabel, os) != os:
		return &Refusal{Reason: "PodOSSelectorNodeLabelDoesNotMatch", Message: "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label"}
	case cmp.Or(p.osField, os) != os:
		return &Refusal{Reason: "PodOSNotSupported", Message: "Failed to admit pod as the OS field doesn't match node OS"}
	}
	return nil
}

func (o *Occupancy) checkPlace(d *Demand, node *corev1.Node) *Refusal {
	failed := func(predicate, why string) *Refusal {
		return &Refusal{Reason: predicate, Message: "Predicate " + predicate + " failed: node(s) " + why}
	}
	// A term that cannot be read matches nothing, as on a kubelet.
	if matches, _ := d.place.affinity.Match(node); !matches {
		return failed("NodeAffinity", "didn't match Pod's node affinity/selector")
	}
	for _, port := range d.ports {
		for _, other := range o.pods {
			if slices.ContainsFunc(other.ports, func(taken corev1.ContainerPort) bool { return collide(port, taken) }) {
				return failed("NodePorts", "didn't have free ports for the requested pod ports")
			}
		}
	}
	// Operators that compare are stored only where their gate is on.
	evicts := func(taint *corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }
	if _, found := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, d.place.tolerations, evicts, true); found {
		return failed("TaintToleration", "had taints that the pod didn't tolerate")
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
