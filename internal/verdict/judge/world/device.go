package world

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// The events of dynamic resource allocation.
type (
	// SliceSeen is a ResourceSlice as it now is.
	SliceSeen struct{ *resourcev1.ResourceSlice }
	// SliceGone is its deletion.
	SliceGone types.UID
	// ClaimSeen is a ResourceClaim as it now is.
	ClaimSeen struct{ *resourcev1.ResourceClaim }
	// ClaimGone is its deletion.
	ClaimGone types.UID
)

type device struct{ driver, pool, name string }

// grant is a claim's title to a device, on behalf of a pod.
type grant struct{ claim, pod types.UID }

// devices follows what drivers offer and which pod has each device.
type devices struct {
	// slices holds, for each ResourceSlice, its devices by node.
	slices map[types.UID]map[string]Amount
	claims map[types.UID][]device
	// grants lists the claims on a device. One that is shared counts once, for the first of them.
	grants map[device][]grant
	byPod  map[types.UID][]device
}

func newDevices() devices {
	return devices{map[types.UID]map[string]Amount{}, map[types.UID][]device{}, map[device][]grant{}, map[types.UID][]device{}}
}

func (d devices) heldBy(pod types.UID) (amounts []Amount) {
	for _, held := range d.byPod[pod] {
		amounts = append(amounts, Amount{held.driver, 1})
	}
	return amounts
}

func (e SliceSeen) apply(w *World, when Arrival) {
	SliceGone(e.UID).apply(w, when)
	byNode := map[string]Amount{}
	for _, offered := range e.Spec.Devices {
		node := ptr.Deref(offered.NodeName, ptr.Deref(e.Spec.NodeName, ""))
		byNode[node] = Amount{e.Spec.Driver, byNode[node].Value + 1}
	}
	for node, amount := range byNode {
		w.offer(w.loadOf(node), []Amount{amount}, 1)
	}
	w.devices.slices[e.UID] = byNode
}

func (e SliceGone) apply(w *World, _ Arrival) {
	for node, amount := range w.devices.slices[types.UID(e)] {
		w.offer(w.loadOf(node), []Amount{amount}, -1)
		w.forgetLoadIfUnused(node)
	}
	delete(w.devices.slices, types.UID(e))
}

func (e ClaimSeen) apply(w *World, when Arrival) {
	ClaimGone(e.UID).apply(w, when)
	i := slices.IndexFunc(e.Status.ReservedFor, func(c resourcev1.ResourceClaimConsumerReference) bool { return c.Resource == "pods" })
	if e.Status.Allocation == nil || i < 0 {
		return
	}
	for _, allocated := range e.Status.Allocation.Devices.Results {
		// Admin access takes a device from nobody.
		if !ptr.Deref(allocated.AdminAccess, false) {
			d := device{allocated.Driver, allocated.Pool, allocated.Device}
			w.devices.claims[e.UID] = append(w.devices.claims[e.UID], d)
			w.regrant(d, append(slices.Clone(w.devices.grants[d]), grant{e.UID, e.Status.ReservedFor[i].UID}))
		}
	}
}

func (e ClaimGone) apply(w *World, _ Arrival) {
	for _, d := range w.devices.claims[types.UID(e)] {
		w.regrant(d, slices.DeleteFunc(slices.Clone(w.devices.grants[d]), func(g grant) bool { return g.claim == types.UID(e) }))
	}
	delete(w.devices.claims, types.UID(e))
}

// regrant replaces the claims on a device.
func (w *World) regrant(d device, grants []grant) {
	if before := w.devices.grants[d]; len(before) > 0 {
		pod := before[0].pod
		w.setDevices(pod, slices.DeleteFunc(w.devices.byPod[pod], func(other device) bool { return other == d }))
	}
	delete(w.devices.grants, d)
	if len(grants) > 0 {
		w.devices.grants[d] = grants
		w.setDevices(grants[0].pod, append(w.devices.byPod[grants[0].pod], d))
	}
}

func (w *World) setDevices(uid types.UID, held []device) {
	w.devices.byPod[uid] = held
	if len(held) == 0 {
		delete(w.devices.byPod, uid)
	}
	if pod := w.pods[uid]; pod != nil {
		w.weighPod(pod)
	}
}
