package world

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// grant is a claim's hold on a device, on behalf of a pod.
type grant struct{ claim, pod types.UID }

// devices follows what drivers offer and which pod has each device.
type devices struct {
	slices map[types.UID]timeline.SliceSeen
	claims map[types.UID][]timeline.Device
	// grants lists the claims on a device. One that is shared counts once, for the first of them.
	grants map[timeline.Device][]grant
	byPod  map[types.UID][]timeline.Device
}

func newDevices() devices {
	return devices{map[types.UID]timeline.SliceSeen{}, map[types.UID][]timeline.Device{}, map[timeline.Device][]grant{}, map[types.UID][]timeline.Device{}}
}

func (d devices) heldBy(pod types.UID) (amounts []timeline.Amount) {
	for _, held := range d.byPod[pod] {
		amounts = append(amounts, timeline.Amount{Resource: held.Driver, Value: 1})
	}
	return amounts
}

func (w *World) updateSlice(slice timeline.SliceSeen) {
	w.removeSlice(slice.UID)
	w.offerDevices(slice, 1)
	w.devices.slices[slice.UID] = slice
}

func (w *World) removeSlice(uid types.UID) {
	w.offerDevices(w.devices.slices[uid], -1)
	delete(w.devices.slices, uid)
}

func (w *World) offerDevices(slice timeline.SliceSeen, sign float64) {
	for node, count := range slice.Devices {
		w.offer(w.allocationOf(node), []timeline.Amount{{Resource: slice.Driver, Value: float64(count)}}, sign)
		w.forgetIfUnused(node)
	}
}

func (w *World) updateClaim(claim timeline.ClaimSeen) {
	w.removeClaim(claim.UID)
	w.devices.claims[claim.UID] = claim.Devices
	for _, d := range claim.Devices {
		w.regrant(d, append(slices.Clone(w.devices.grants[d]), grant{claim.UID, claim.Pod}))
	}
}

func (w *World) removeClaim(uid types.UID) {
	for _, d := range w.devices.claims[uid] {
		w.regrant(d, slices.DeleteFunc(slices.Clone(w.devices.grants[d]), func(g grant) bool { return g.claim == uid }))
	}
	delete(w.devices.claims, uid)
}

// regrant replaces the claims on a device.
func (w *World) regrant(d timeline.Device, grants []grant) {
	if before := w.devices.grants[d]; len(before) > 0 {
		pod := before[0].pod
		w.setDevices(pod, slices.DeleteFunc(w.devices.byPod[pod], func(other timeline.Device) bool { return other == d }))
	}
	delete(w.devices.grants, d)
	if len(grants) > 0 {
		w.devices.grants[d] = grants
		w.setDevices(grants[0].pod, append(w.devices.byPod[grants[0].pod], d))
	}
}

func (w *World) setDevices(uid types.UID, held []timeline.Device) {
	w.devices.byPod[uid] = held
	if len(held) == 0 {
		delete(w.devices.byPod, uid)
	}
	if pod := w.pods[uid]; pod != nil {
		w.allocatePod(pod)
	}
}
