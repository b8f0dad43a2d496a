package clone

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// A node attaches only so many volumes of a driver. The volumes that the copy provisions have
// no driver, so the limit is a resource of the node, of which a pod requests one for each volume.

// noVolumeLimit is what a node offers that states none.
const noVolumeLimit = 1_000_000

func volumeResource(driver string) corev1.ResourceName {
	return corev1.ResourceName("volumes." + labelPrefix + driver)
}

func (s *Source) addCSINode(given *storagev1.CSINode) {
	limits := corev1.ResourceList{}
	for _, driver := range given.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			limits[volumeResource(driver.Name)] = *resource.NewQuantity(int64(*driver.Allocatable.Count), resource.DecimalSI)
		}
	}
	s.volumeLimits.put(keyOf(given), &limits)
}

// countVolumes has the templates and pods request the volumes that some node limits.
func (t *translation) countVolumes() {
	limited := corev1.ResourceList{}
	for _, limits := range t.volumeLimits {
		maps.Copy(limited, *limits)
	}
	t.limitedVolumes = map[corev1.ResourceName]bool{}
	count := func(namespace string, spec *corev1.PodSpec, claims []*corev1.PersistentVolumeClaimSpec) {
		for _, name := range claimsOf(namespace, spec) {
			if claim := t.claims[name]; claim != nil {
				claims = append(claims, &claim.Spec)
			}
		}
		for _, claim := range claims {
			name := volumeResource(t.driverOf(claim))
			if _, isLimited := limited[name]; isLimited && len(spec.Containers) > 0 {
				resources, slot := &spec.Containers[0].Resources, corev1.ResourceList{name: one}
				resources.Requests, resources.Limits, t.limitedVolumes[name] = plus(resources.Requests, slot, 1), plus(resources.Limits, slot, 1), true
			}
		}
	}
	for _, w := range t.workloads {
		count(w.namespace, &w.template.Spec, append(ephemeralClaims(&w.template.Spec), w.claimTemplates()...))
		for _, p := range w.pods {
			count(w.namespace, &p.spec, ephemeralClaims(&p.spec))
		}
	}
}

func (s *Source) driverOf(claim *corev1.PersistentVolumeClaimSpec) string {
	if bound := s.volumes[key{name: claim.VolumeName}]; bound != nil && bound.Spec.CSI != nil {
		return bound.Spec.CSI.Driver
	}
	return ptr.Deref(s.storageClasses[key{name: ptr.Deref(claim.StorageClassName, s.defaultClass)}], storagev1.StorageClass{}).Provisioner
}

// volumeSlots is what a node offers of the resources that countVolumes has used.
func (t *translation) volumeSlots(node string) corev1.ResourceList {
	slots, limits := corev1.ResourceList{}, ptr.Deref(t.volumeLimits[key{name: node}], nil)
	for name := range t.limitedVolumes {
		limit, stated := limits[name]
		if !stated {
			limit = *resource.NewQuantity(noVolumeLimit, resource.DecimalSI)
		}
		slots[name] = limit
	}
	return slots
}
