// Package fleet builds fake nodes that look real, and keeps workloads on them.
package fleet

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
