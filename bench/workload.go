package main

import (
	"fmt"
	"net/netip"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// size is the work that every contender is given.
type size struct {
	Nodes int
	Pods  int
}

// The shape of what "scalesim up" creates, which the peer's client repeats.
const (
	podsPerNode       = 110
	podsPerDeployment = 100
	zones             = 3
)

var (
	nodeResources = corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("64"),
		corev1.ResourceMemory: resource.MustParse("512Gi"),
		corev1.ResourcePods:   *resource.NewQuantity(podsPerNode, resource.DecimalSI),
	}
	podRequests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
)

// newNode is Ready from the start, as scalesim's are, which spares the peer's
// KWOK a status patch per node.
func newNode(index int) *corev1.Node {
	name := fmt.Sprintf("node-%d", index)
	host := index + 1
	address := netip.AddrFrom4([4]byte{198, byte(18 + host>>16), byte(host >> 8), byte(host)})
	now := metav1.Now()
	condition := func(kind corev1.NodeConditionType, status corev1.ConditionStatus, reason string) corev1.NodeCondition {
		return corev1.NodeCondition{Type: kind, Status: status, Reason: reason, LastHeartbeatTime: now, LastTransitionTime: now}
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"},
			Labels: map[string]string{
				corev1.LabelHostname:           name,
				corev1.LabelOSStable:           "linux",
				corev1.LabelArchStable:         "amd64",
				corev1.LabelInstanceTypeStable: "node",
				corev1.LabelTopologyRegion:     "region-0",
				corev1.LabelTopologyZone:       fmt.Sprintf("zone-%d", index%zones),
				// Without these the controller manager would patch them in.
				"beta.kubernetes.io/os":   "linux",
				"beta.kubernetes.io/arch": "amd64",
			},
		},
		Status: corev1.NodeStatus{
			Phase:       corev1.NodeRunning,
			Capacity:    nodeResources,
			Allocatable: nodeResources,
			NodeInfo:    corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64"},
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: address.String()},
				{Type: corev1.NodeHostName, Address: name},
			},
			Conditions: []corev1.NodeCondition{
				condition(corev1.NodeReady, corev1.ConditionTrue, "KubeletReady"),
				condition(corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory"),
				condition(corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure"),
				condition(corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID"),
			},
		},
	}
}

func (s size) deployments() int { return (s.Pods + podsPerDeployment - 1) / podsPerDeployment }

// newDeployment is full unless it is the last.
func (s size) newDeployment(index int) *appsv1.Deployment {
	name := fmt.Sprintf("web-%d", index)
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(min(podsPerDeployment, s.Pods-index*podsPerDeployment))),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{
					Name: "web", Image: "web", Resources: corev1.ResourceRequirements{Requests: podRequests},
					SecurityContext: &corev1.SecurityContext{
						RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
						Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
						SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
					},
				}}},
			},
		},
	}
}
