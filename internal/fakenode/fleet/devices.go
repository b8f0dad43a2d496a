package fleet

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
)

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
