package clone

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

func (s *Source) addSlice(given *resourcev1.ResourceSlice) {
	if ptr.Deref(given.Spec.NodeName, "") == "" {
		s.leaveOut("shared ResourceSlice")
		return
	}
	slice := &resourcev1.ResourceSliceSpec{Driver: given.Spec.Driver, Pool: given.Spec.Pool, NodeName: given.Spec.NodeName}
	for _, device := range given.Spec.Devices {
		slice.Devices = append(slice.Devices, resourcev1.Device{Attributes: device.Attributes, Capacity: device.Capacity, ConsumesCounters: device.ConsumesCounters})
	}
	s.slices.put(keyOf(given), slice)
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

// supplyDevices copies the claims and templates that workloads name, and their classes.
func (t *translation) supplyDevices() {
	claims, templates, classes := table[resourcev1.ResourceClaim]{}, table[resourcev1.ResourceClaimTemplate]{}, table[resourcev1.DeviceClass]{}
	var requests []resourcev1.DeviceRequest
	for _, w := range t.workloads {
		for _, wanted := range w.template.Spec.ResourceClaims {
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
	maps.Copy(classes, t.deviceClasses)
	drivers := map[string]bool{}
	for _, slice := range t.slices {
		if len(slice.Devices) > 0 {
			drivers[slice.Driver] = true
		}
	}
	need := func(class string) {
		if name := (key{name: class}); classes[name] == nil && !drivers[class] {
			classes[name] = &resourcev1.DeviceClass{ObjectMeta: name.meta()}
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
	t.deviceWords = map[string]bool{}
	for _, word := range regexp.MustCompile(`\w+`).FindAll(selectors, -1) {
		t.deviceWords[string(word)] = true
	}
	// A pool brings the class that is named after its driver, which selects all of its devices.
	maps.DeleteFunc(classes, func(name key, class *resourcev1.DeviceClass) bool {
		if drivers[name.name] && (class.Spec.ExtendedResourceName != nil || len(class.Spec.Selectors) > 1 || len(class.Spec.Selectors) == 1 && selectsAttributes(class.Spec.Selectors[0])) {
			t.note(driverClassNote, name.name)
		}
		return drivers[name.name]
	})
	t.setup = appendCopies(appendCopies(appendCopies(t.setup, classes), claims), templates)
}

func selectsAttributes(selector resourcev1.DeviceSelector) bool {
	return selector.CEL != nil && (strings.Contains(selector.CEL.Expression, "device.attributes") || strings.Contains(selector.CEL.Expression, "device.capacity"))
}

// devices has the keys of a pool's devices.
type devices struct {
	Driver     string            `yaml:"driver"`
	Count      int               `yaml:"count"`
	Attributes map[string]any    `yaml:"attributes,flow,omitempty"`
	Capacity   map[string]string `yaml:"capacity,flow,omitempty"`
}

// devicesByNode groups each node's equal devices.
func (t *translation) devicesByNode() map[string][]devices {
	latest, bearers := map[key]int64{}, map[string]int{}
	for _, slice := range t.slices {
		latest[key{slice.Driver, slice.Pool.Name}] = max(latest[key{slice.Driver, slice.Pool.Name}], slice.Pool.Generation)
	}
	current := slices.DeleteFunc(t.slices.sorted(), func(slice *resourcev1.ResourceSliceSpec) bool {
		return slice.Pool.Generation < latest[key{slice.Driver, slice.Pool.Name}]
	})
	// An attribute that nothing selects is kept if it describes the model: all of the driver's devices on the node have it, and not just one.
	attributeKey := func(slice *resourcev1.ResourceSliceSpec, name resourcev1.QualifiedName, value any) string {
		text, _ := json.Marshal([]any{slice.NodeName, slice.Driver, name, value}) // plain data always encodes
		return string(text)
	}
	for _, slice := range current {
		for _, device := range slice.Devices {
			bearers[attributeKey(slice, "", nil)]++
			for name, value := range device.Attributes {
				bearers[attributeKey(slice, name, valueOf(value))]++
			}
		}
	}
	groups := map[string]map[string]*devices{}
	for _, slice := range current {
		if groups[*slice.NodeName] == nil {
			groups[*slice.NodeName] = map[string]*devices{}
		}
		onNode, all := groups[*slice.NodeName], bearers[attributeKey(slice, "", nil)]
		for _, device := range slice.Devices {
			group := &devices{Driver: slice.Driver, Attributes: map[string]any{}, Capacity: map[string]string{}}
			for name, attribute := range device.Attributes {
				value, selected := valueOf(attribute), t.deviceWords[string(name[strings.LastIndex(string(name), "/")+1:])]
				if value != nil && (selected || all > 1 && bearers[attributeKey(slice, name, value)] == all) {
					group.Attributes[string(name)] = value
				}
			}
			for name, capacity := range device.Capacity {
				group.Capacity[string(name)] = capacity.Value.String()
			}
			if len(device.ConsumesCounters) > 0 {
				t.note(partitionedNote, slice.Driver)
			}
			likeness, _ := json.Marshal(group) // plain data always encodes
			onNode[string(likeness)] = cmp.Or(onNode[string(likeness)], group)
			onNode[string(likeness)].Count++
		}
	}
	byNode := map[string][]devices{}
	for node, onNode := range groups {
		for _, likeness := range slices.Sorted(maps.Keys(onNode)) {
			byNode[node] = append(byNode[node], *onNode[likeness])
		}
	}
	return byNode
}

// valueOf is an attribute as a pool has it, or nil if a pool cannot.
func valueOf(attribute resourcev1.DeviceAttribute) any {
	switch {
	case attribute.StringValue != nil:
		return *attribute.StringValue
	case attribute.IntValue != nil:
		return *attribute.IntValue
	case attribute.BoolValue != nil:
		return *attribute.BoolValue
	case attribute.VersionValue != nil:
		return map[string]string{"version": *attribute.VersionValue}
	}
	return nil
}
