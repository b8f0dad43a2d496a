package clone

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
)

// addSlice leaves out what only a driver could answer, such as a device's conditions for binding.
func (s *Source) addSlice(given *resourcev1.ResourceSlice) {
	from := given.Spec
	slice := &resourcev1.ResourceSlice{ObjectMeta: keyOf(given).meta(), Spec: resourcev1.ResourceSliceSpec{
		Driver: from.Driver, Pool: from.Pool, SharedCounters: from.SharedCounters,
		NodeName: from.NodeName, NodeSelector: from.NodeSelector, AllNodes: from.AllNodes, PerDeviceNodeSelection: from.PerDeviceNodeSelection,
	}}
	for _, d := range from.Devices {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
			Name: d.Name, Attributes: d.Attributes, Capacity: d.Capacity, ConsumesCounters: d.ConsumesCounters, Taints: d.Taints,
			NodeName: d.NodeName, NodeSelector: d.NodeSelector, AllNodes: d.AllNodes, AllowMultipleAllocations: d.AllowMultipleAllocations,
		})
	}
	s.slices.put(keyOf(given), slice)
}

func (s *Source) addDeviceTaint(given *resourcev1.DeviceTaintRule) {
	s.deviceTaints.put(keyOf(given), &resourcev1.DeviceTaintRule{
		ObjectMeta: keyOf(given).meta(), Spec: resourcev1.DeviceTaintRuleSpec{DeviceSelector: given.Spec.DeviceSelector, Taint: given.Spec.Taint},
	})
}

func (s *Source) addDeviceClass(given *resourcev1.DeviceClass) {
	s.deviceClasses.put(keyOf(given), &resourcev1.DeviceClass{
		ObjectMeta: keyOf(given).meta(), Spec: resourcev1.DeviceClassSpec{Selectors: given.Spec.Selectors, ExtendedResourceName: given.Spec.ExtendedResourceName},
	})
}

// deviceClaimOf has no config, which is the driver's and may hold anything.
func deviceClaimOf(given *resourcev1.ResourceClaimSpec) resourcev1.ResourceClaimSpec {
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: given.Devices.Requests, Constraints: given.Devices.Constraints}}
}

func (s *Source) addDeviceClaim(given *resourcev1.ResourceClaim) {
	s.deviceClaims.put(keyOf(given), &resourcev1.ResourceClaim{ObjectMeta: keyOf(given).meta(), Spec: deviceClaimOf(&given.Spec)})
}

func (s *Source) addDeviceTemplate(given *resourcev1.ResourceClaimTemplate) {
	s.deviceTemplates.put(keyOf(given), &resourcev1.ResourceClaimTemplate{
		ObjectMeta: keyOf(given).meta(), Spec: resourcev1.ResourceClaimTemplateSpec{Spec: deviceClaimOf(&given.Spec.Spec)},
	})
}

// supplyDevices copies the devices, the claims and templates that pods name, and their classes.
func (t *translation) supplyDevices() {
	claims, templates, classes := table[resourcev1.ResourceClaim]{}, table[resourcev1.ResourceClaimTemplate]{}, table[resourcev1.DeviceClass]{}
	maps.Copy(classes, t.deviceClasses)
	drivers, hasPartitions := map[string]bool{}, false
	for _, slice := range t.slices {
		drivers[slice.Spec.Driver], hasPartitions = true, hasPartitions || len(slice.Spec.SharedCounters) > 0
	}
	var requests []resourcev1.DeviceRequest
	for _, w := range t.workloads {
		needed := slices.Clone(w.template.Spec.ResourceClaims)
		if hasPartitions && len(needed) > 0 {
			t.doubt(partitioned, w)
		}
		for _, p := range w.pods {
			needed = append(needed, p.spec.ResourceClaims...)
		}
		for _, wanted := range needed {
			name := key{w.namespace, ptr.Deref(cmp.Or(wanted.ResourceClaimName, wanted.ResourceClaimTemplateName), "")}
			switch {
			case wanted.ResourceClaimName != nil && t.deviceClaims[name] != nil:
				claims[name], requests = t.deviceClaims[name], append(requests, t.deviceClaims[name].Spec.Devices.Requests...)
			case wanted.ResourceClaimName == nil && t.deviceTemplates[name] != nil:
				templates[name], requests = t.deviceTemplates[name], append(requests, t.deviceTemplates[name].Spec.Spec.Devices.Requests...)
			default:
				t.note(missingDeviceClaimNote, name.String())
			}
		}
	}
	need := func(class string) {
		if name := (key{name: class}); classes[name] == nil {
			classes[name] = &resourcev1.DeviceClass{ObjectMeta: name.meta()}
			if drivers[class] {
				classes[name].Spec = fleet.DeviceClass(class).Spec
			}
			t.note(suppliedNote, "DeviceClass "+class)
		}
	}
	for _, request := range requests {
		if request.Exactly != nil {
			need(request.Exactly.DeviceClassName)
		}
		for _, choice := range request.FirstAvailable {
			need(choice.DeviceClassName)
		}
	}
	selectors, _ := json.Marshal([]any{classes.sorted(), claims.sorted(), templates.sorted()}) // API types always encode
	published := t.currentSlices(sets.New(word.FindAllString(string(selectors), -1)...))
	t.setup = appendCopies(appendCopies(t.setup, published), t.deviceTaints)
	t.setup = appendCopies(appendCopies(appendCopies(t.setup, classes), claims), templates)
}

var word = regexp.MustCompile(`\w+`)

// currentSlices leaves out the attributes that may identify one device, unless some selector has their name among its words.
func (t *translation) currentSlices(selected sets.Set[string]) table[resourcev1.ResourceSlice] {
	latest, current := map[key]int64{}, table[resourcev1.ResourceSlice]{}
	for _, slice := range t.slices {
		pool := key{slice.Spec.Driver, slice.Spec.Pool.Name}
		latest[pool] = max(latest[pool], slice.Spec.Pool.Generation)
	}
	for name, given := range t.slices {
		if given.Spec.Pool.Generation < latest[key{given.Spec.Driver, given.Spec.Pool.Name}] {
			continue
		}
		current[name] = given.DeepCopy()
		for _, device := range current[name].Spec.Devices {
			maps.DeleteFunc(device.Attributes, func(attribute resourcev1.QualifiedName, value resourcev1.DeviceAttribute) bool {
				differs := func(other resourcev1.Device) bool { return !reflect.DeepEqual(other.Attributes[attribute], value) }
				return !selected.Has(path.Base(string(attribute))) && (len(given.Spec.Devices) == 1 || slices.ContainsFunc(given.Spec.Devices, differs))
			})
		}
	}
	return current
}
