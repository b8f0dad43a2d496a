package fleet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/scalesim/scalesim/internal/plan"
)

// The scheduler ignores a pool unless it has as many slices as each of them says.
func TestSlicesHoldEveryDeviceOnceInCompletePools(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pool plan.Pool
		want := map[string]int{}
		for range rapid.IntRange(0, 4).Draw(t, "entries") {
			devices := plan.Devices{Driver: rapid.SampledFrom([]string{"gpu", "gpu-0", "nic.example.com"}).Draw(t, "driver"), Count: rapid.IntRange(0, 300).Draw(t, "count")}
			pool.Devices, want[devices.Driver] = append(pool.Devices, devices), want[devices.Driver]+devices.Count
		}
		published := Fleet{Owner: "me"}.Slices(pool, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n-0", UID: "uid"}})
		names, devices, parts := sets.New[string](), map[string]sets.Set[string]{}, map[string]int64{}
		for _, slice := range published {
			names.Insert(slice.Name)
			parts[slice.Spec.Driver]++
			if devices[slice.Spec.Driver] == nil {
				devices[slice.Spec.Driver] = sets.New[string]()
			}
			for _, device := range slice.Spec.Devices {
				devices[slice.Spec.Driver].Insert(device.Name)
			}
		}
		for _, slice := range published {
			if len(slice.Spec.Devices) > resourcev1.ResourceSliceMaxDevices || slice.Spec.Pool.ResourceSliceCount != parts[slice.Spec.Driver] || slice.OwnerReferences[0].UID != "uid" {
				t.Errorf("%s has %d devices, the pool %+v and the owner %+v", slice.Name, len(slice.Spec.Devices), slice.Spec.Pool, slice.OwnerReferences)
			}
		}
		for driver, count := range want {
			if len(devices[driver]) != count {
				t.Errorf("%s has %d devices, want %d", driver, len(devices[driver]), count)
			}
		}
		if len(names) != len(published) {
			t.Errorf("%d slices have %d names", len(published), len(names))
		}
	})
}
