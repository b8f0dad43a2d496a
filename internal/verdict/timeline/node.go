package timeline

import (
	"hash/crc32"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/names"
)

// The events of nodes and their devices.
type (
	// NodeSeen is a fake node as it now is.
	NodeSeen struct {
		UID         types.UID
		Name        string
		Labels      map[string]string
		Allocatable corev1.ResourceList
		// Ready is the Ready condition. Usable also needs the node controller's
		// taints to be off, and Cordoned is spec.unschedulable.
		Ready, Usable, Cordoned bool `json:",omitempty"`
		// MadeUnready says that patchNodes has set the Ready condition to False or Unknown, so that this is no flap.
		MadeUnready bool `json:",omitempty"`
		// TaintsDue says that Kubernetes has yet to bring its NoSchedule taints in line with its conditions, and Evicts that it has a NoExecute taint.
		TaintsDue, Evicts bool `json:",omitempty"`
		// Marks stands for its taints, the statuses of its conditions and whether it is being deleted.
		Marks uint32 `json:",omitempty"`
	}
	// NodeGone is its deletion.
	NodeGone struct {
		UID  types.UID
		Name string
	}
	// LeaseSeen names a node that has a lease.
	LeaseSeen struct{ Node string }

	// SliceSeen is a ResourceSlice as it now is.
	SliceSeen struct {
		UID    types.UID
		Driver string
		// Devices counts them by node. Those of no one node are under the empty name.
		Devices map[string]int
	}
	// SliceGone is its deletion.
	SliceGone struct{ UID types.UID }
	// ClaimSeen is a ResourceClaim as it now is, with the devices that it has for a pod.
	ClaimSeen struct {
		UID, Pod types.UID
		Devices  []Device
	}
	// ClaimGone is its deletion.
	ClaimGone struct{ UID types.UID }
)

// Device names one.
type Device struct{ Driver, Pool, Name string }

// NodeOf reads a node.
func NodeOf(source *corev1.Node) NodeSeen {
	node := NodeSeen{UID: source.UID, Name: source.Name, Labels: source.Labels, Allocatable: source.Status.Allocatable, Cordoned: source.Spec.Unschedulable}
	node.Ready = slices.ContainsFunc(source.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	node.Usable = node.Ready && !slices.ContainsFunc(source.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
	set := source.Annotations[names.ConditionPrefix+string(corev1.NodeReady)]
	node.MadeUnready = set != "" && set != string(corev1.ConditionTrue)
	node.TaintsDue = taintsDue(source)
	node.Evicts = slices.ContainsFunc(source.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })
	// A sum, so that their order does not matter.
	mark := func(parts ...string) { node.Marks += crc32.ChecksumIEEE([]byte(strings.Join(parts, "="))) }
	for _, t := range source.Spec.Taints {
		mark(t.Key, t.Value, string(t.Effect))
	}
	for _, c := range source.Status.Conditions {
		// A node's first heartbeat adds this one.
		if c.Type != corev1.NodeNetworkUnavailable || c.Status != corev1.ConditionFalse {
			mark(string(c.Type), string(c.Status))
		}
	}
	if source.DeletionTimestamp != nil {
		mark("deleting")
	}
	return node
}

// conditionTaints has the NoSchedule taints that the node lifecycle controller keeps on a node with a condition, and off any other.
var conditionTaints = map[string]corev1.NodeCondition{
	corev1.TaintNodeNotReady:           {Type: corev1.NodeReady, Status: corev1.ConditionFalse},
	corev1.TaintNodeUnreachable:        {Type: corev1.NodeReady, Status: corev1.ConditionUnknown},
	corev1.TaintNodeMemoryPressure:     {Type: corev1.NodeMemoryPressure, Status: corev1.ConditionTrue},
	corev1.TaintNodeDiskPressure:       {Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue},
	corev1.TaintNodePIDPressure:        {Type: corev1.NodePIDPressure, Status: corev1.ConditionTrue},
	corev1.TaintNodeNetworkUnavailable: {Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue},
}

func taintsDue(node *corev1.Node) bool {
	has := func(key string) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key && t.Effect == corev1.TaintEffectNoSchedule })
	}
	for key, cause := range conditionTaints {
		if has(key) != slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == cause.Type && c.Status == cause.Status }) {
			return true
		}
	}
	return has(corev1.TaintNodeUnschedulable) != node.Spec.Unschedulable
}

// SliceOf reads a ResourceSlice.
func SliceOf(source *resourcev1.ResourceSlice) SliceSeen {
	slice := SliceSeen{UID: source.UID, Driver: source.Spec.Driver, Devices: map[string]int{}}
	for _, device := range source.Spec.Devices {
		slice.Devices[ptr.Deref(device.NodeName, ptr.Deref(source.Spec.NodeName, ""))]++
	}
	return slice
}

// ClaimOf reads a ResourceClaim.
func ClaimOf(source *resourcev1.ResourceClaim) ClaimSeen {
	claim, status := ClaimSeen{UID: source.UID}, source.Status
	i := slices.IndexFunc(status.ReservedFor, func(c resourcev1.ResourceClaimConsumerReference) bool { return c.Resource == "pods" })
	if status.Allocation == nil || i < 0 {
		return claim
	}
	claim.Pod = status.ReservedFor[i].UID
	for _, allocated := range status.Allocation.Devices.Results {
		// Admin access takes a device from nobody.
		if !ptr.Deref(allocated.AdminAccess, false) {
			claim.Devices = append(claim.Devices, Device{allocated.Driver, allocated.Pool, allocated.Device})
		}
	}
	return claim
}

// Amount is so much of a resource or of a driver's devices. CPU is in
// thousandths, so that every amount is whole and sums do not drift.
type Amount struct {
	Resource string
	Value    float64
}

// InUnits is the amount as users write it.
func (a Amount) InUnits() float64 {
	if a.Resource == string(corev1.ResourceCPU) {
		return a.Value / 1000
	}
	return a.Value
}

// AmountsOf lists what is not zero.
func AmountsOf(list corev1.ResourceList) []Amount {
	amounts := make([]Amount, 0, len(list)+1)
	for name, quantity := range list {
		value := quantity.Value()
		if name == corev1.ResourceCPU {
			value = quantity.MilliValue()
		}
		if value > 0 {
			amounts = append(amounts, Amount{string(name), float64(value)})
		}
	}
	return amounts
}
