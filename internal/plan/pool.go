package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Pool is a set of identical fake nodes.
type Pool struct {
	Name  string
	Count int
	// Resources are laid over DefaultResources.
	Resources corev1.ResourceList
	Labels    map[string]string
	Taints    []corev1.Taint
	// Topology is outermost first.
	Topology []TopologyLevel
	Devices  []Devices
	// ProviderID is a prefix to which the node's name is appended. Never cloud-shaped.
	ProviderID string
	// Untainted leaves out the fake-node taint on an existing cluster, so that
	// pods an operator creates can land there.
	Untainted bool
	// Pad is how many bytes larger each node is made.
	Pad int
}

// DefaultResources returns what a node offers unless its pool says otherwise.
func DefaultResources() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("64"),
		corev1.ResourceMemory:           resource.MustParse("512Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
	}
}

// Devices are identical devices of one driver, on each node of a pool.
type Devices struct {
	Driver     string
	Count      int
	Attributes map[resourcev1.QualifiedName]resourcev1.DeviceAttribute
	Capacity   map[resourcev1.QualifiedName]resourcev1.DeviceCapacity
}

// Drivers names the drivers of some pools' devices, once each.
func Drivers(pools []Pool) (drivers []string) {
	for _, pool := range pools {
		for _, devices := range pool.Devices {
			drivers = append(drivers, devices.Driver)
		}
	}
	slices.Sort(drivers)
	return slices.Compact(drivers)
}

// TopologyLevel splits each domain of the level above into Count parts.
type TopologyLevel struct {
	Label string
	Count int
}

// InstalledOperator selects the pods of an operator in an existing cluster.
type InstalledOperator struct {
	Namespace string
	Selector  map[string]string
}
