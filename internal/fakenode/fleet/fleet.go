// Package fleet builds fake nodes that look real, and keeps workloads on them.
package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
)

// Fleet is one owner's nodes in one cluster.
type Fleet struct {
	Owner string
	// Prefix keeps node names apart from other owners'.
	Prefix string
	// Tainted keeps other people's pods off the nodes.
	Tainted        bool
	KubeletVersion string
}

// Taint marks a fake node in a cluster that has other uses.
var Taint = corev1.Taint{Key: names.KWOKNode, Value: names.Fake, Effect: corev1.TaintEffectNoSchedule}

// Name is the name of a pool's index'th node.
func (f Fleet) Name(pool plan.Pool, index int) string {
	return fmt.Sprintf("%s%s-%d", f.Prefix, pool.Name, index)
}

// Node builds a node that is Ready from the start, which spares two writes. It
// has no pod CIDR: a made-up one can crash a real controller manager.
func (f Fleet) Node(pool plan.Pool, index int, ip string, controllerLabels map[string]string) *corev1.Node {
	name := f.Name(pool, index)
	nodeLabels := map[string]string{
		corev1.LabelHostname:           name,
		corev1.LabelOSStable:           "linux",
		corev1.LabelArchStable:         "amd64",
		corev1.LabelInstanceTypeStable: pool.Name,
		corev1.LabelTopologyRegion:     "region-0",
		corev1.LabelTopologyZone:       "zone-0",
		"type":                         "kwok",
		// A cloud's load balancer controller would otherwise look for the machine.
		corev1.LabelNodeExcludeBalancers: "true",
	}
	// Tools such as kube-burner select this label. On a user's cluster it would draw real pods.
	if !f.Tainted {
		nodeLabels["node-role.kubernetes.io/worker"] = ""
	}
	maps.Copy(nodeLabels, Topology(pool, index))
	maps.Copy(nodeLabels, pool.Labels)
	maps.Copy(nodeLabels, controllerLabels)
	// A kubelet sets these too. Without them the node controller patches every node.
	nodeLabels["beta.kubernetes.io/os"], nodeLabels["beta.kubernetes.io/arch"] = nodeLabels[corev1.LabelOSStable], nodeLabels[corev1.LabelArchStable]
	nodeLabels[names.Owner], nodeLabels[names.Node], nodeLabels[names.Pool] = f.Owner, names.Fake, pool.Name

	resources := plan.DefaultResources()
	maps.Copy(resources, pool.Resources)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: nodeLabels, Annotations: map[string]string{names.KWOKNode: names.Fake}},
		Spec:       corev1.NodeSpec{Taints: slices.Clone(pool.Taints)},
		Status: corev1.NodeStatus{
			Capacity:    resources,
			Allocatable: resources,
			Phase:       corev1.NodeRunning,
			Conditions:  healthy(),
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: nodeLabels[corev1.LabelOSStable], Architecture: nodeLabels[corev1.LabelArchStable],
				KubeletVersion: f.KubeletVersion, OSImage: "scalesim", KernelVersion: "fake", ContainerRuntimeVersion: "kwok://fake",
			},
			DaemonEndpoints:  corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
			DeclaredFeatures: slices.Clone(declaredFeatures),
		},
	}
	if pool.ProviderID != "" {
		node.Spec.ProviderID = pool.ProviderID + name
	}
	if f.Tainted && !pool.Untainted && !slices.ContainsFunc(pool.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&Taint) }) {
		node.Spec.Taints = append(node.Spec.Taints, Taint)
	}
	if f.Prefix != "" && !kubelet.IsTainted(node) {
		_, rest, _ := strings.Cut(ip, ".")
		ip = kubelet.UntaintedOctet + rest
	}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}, {Type: corev1.NodeHostName, Address: name}}
	return node
}

// declaredFeatures are those of a default kubelet. An older API server drops the field.
var declaredFeatures = []string{
	"ExtendWebSocketsToKubelet",
	"InPlacePodLevelResourcesVerticalScaling",
	"InPlacePodVerticalScalingInitContainers",
	"RestartAllContainersOnContainerExits",
}

func healthy() []corev1.NodeCondition {
	now := metav1.Now()
	condition := func(kind corev1.NodeConditionType, status corev1.ConditionStatus, reason string) corev1.NodeCondition {
		return corev1.NodeCondition{Type: kind, Status: status, Reason: reason, LastHeartbeatTime: now, LastTransitionTime: now}
	}
	return []corev1.NodeCondition{
		condition(corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory"),
		condition(corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure"),
		condition(corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID"),
		condition(corev1.NodeReady, corev1.ConditionTrue, "KubeletReady"),
	}
}

var defaultTopology = []plan.TopologyLevel{{Label: corev1.LabelTopologyZone, Count: 3}}

// Topology gives a node's topology labels. Nodes are dealt out in turn, so any
// count is balanced and a node keeps its place when the pool grows. A value
// holds the whole path, such as rack-1-4, so no rack spans two zones.
func Topology(pool plan.Pool, index int) map[string]string {
	levels := pool.Topology
	if len(levels) == 0 {
		levels = defaultTopology
	}
	nodeLabels := map[string]string{}
	var position strings.Builder
	for _, level := range levels {
		fmt.Fprintf(&position, "-%d", index%level.Count)
		index /= level.Count
		noun := path.Base(level.Label)
		nodeLabels[level.Label] = noun[:min(len(noun), max(1, 63-position.Len()))] + position.String()
	}
	return nodeLabels
}

// HealthTaints follow from a node's state of health. People give taints of their own the same prefix.
var HealthTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeOutOfService,
	corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable,
}

// Adopt makes a fake node of one from the user's input. It keeps what decides
// where pods go, and loses the old machine's addresses and state of health.
func (f Fleet) Adopt(given *corev1.Node, ip string, controllerLabels map[string]string) *corev1.Node {
	node := given.DeepCopy()
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, cmp.Or(node.Labels[corev1.LabelHostname], node.Name))
	delete(node.Labels, names.Pool) // up would take it for a surplus node of its own
	delete(node.Labels, names.Controller)
	maps.Copy(node.Labels, controllerLabels)
	node.Labels[names.Owner], node.Labels[names.Node] = f.Owner, names.Fake
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, names.KWOKNode, names.Fake)
	delete(node.Annotations, "volumes.kubernetes.io/controller-managed-attach-detach")

	node.Spec.PodCIDR, node.Spec.PodCIDRs = "", nil
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return slices.Contains(HealthTaints, t.Key)
	})

	node.Status = f.Node(plan.Pool{}, 0, ip, nil).Status
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}, {Type: corev1.NodeHostName, Address: node.Name}}
	node.Status.Capacity = overlay(node.Status.Capacity, given.Status.Allocatable, given.Status.Capacity)
	node.Status.Allocatable = overlay(node.Status.Capacity, given.Status.Allocatable)
	return node
}

func overlay(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range lists {
		maps.Copy(merged, list)
	}
	return merged
}

// Slices publishes a pool's devices on one of its nodes, as their drivers would:
// one resource pool for each driver, named after the node. The node owns them,
// so it must have its UID.
func (f Fleet) Slices(pool plan.Pool, node *corev1.Node) (published []*resourcev1.ResourceSlice) {
	byDriver := map[string][]resourcev1.Device{}
	for _, devices := range pool.Devices {
		for range devices.Count {
			name := fmt.Sprintf("device-%d", len(byDriver[devices.Driver]))
			byDriver[devices.Driver] = append(byDriver[devices.Driver], resourcev1.Device{Name: name, Attributes: devices.Attributes, Capacity: devices.Capacity})
		}
	}
	for _, driver := range plan.Drivers([]plan.Pool{pool}) {
		parts := slices.Collect(slices.Chunk(byDriver[driver], resourcev1.ResourceSliceMaxDevices))
		for i, part := range parts {
			published = append(published, &resourcev1.ResourceSlice{
				ObjectMeta: metav1.ObjectMeta{
					// No node of a pool has a dot in its name, so no two slices get the same one.
					Name:            fmt.Sprintf("%s.%s-%d", node.Name, driver, i),
					Labels:          map[string]string{names.Owner: f.Owner},
					OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
				},
				Spec: resourcev1.ResourceSliceSpec{
					Driver: driver, NodeName: &node.Name, Devices: part,
					Pool: resourcev1.ResourcePool{Name: node.Name, Generation: 1, ResourceSliceCount: int64(len(parts))},
				},
			})
		}
	}
	return published
}

// DeviceClass selects all of a driver's devices. It has no owner label, since runs share it.
func DeviceClass(driver string) *resourcev1.DeviceClass {
	return &resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: driver, Labels: map[string]string{names.Simulated: "true"}},
		Spec: resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{
			{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}},
		}},
	}
}
