package clone

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/names"
)

func claimSpecOf(given *corev1.PersistentVolumeClaimSpec) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes: given.AccessModes, StorageClassName: given.StorageClassName,
		Resources: corev1.VolumeResourceRequirements{Requests: given.Resources.Requests},
	}
}

func (s *Source) addClaim(given *corev1.PersistentVolumeClaim) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: keyOf(given).meta(), Spec: claimSpecOf(&given.Spec)}
	claim.Spec.StorageClassName, claim.Spec.VolumeName = new(volume.GetPersistentVolumeClaimClass(given)), given.Spec.VolumeName
	claim.Status.Phase = given.Status.Phase
	s.claims.put(keyOf(given), claim)
}

// zoneLabels are those by which the scheduler ties a volume to nodes without an affinity.
var zoneLabels = []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion}

// diskDriver stands for any whose volumes are attached to one node at a time.
const diskDriver = "disk.clone.scalesim"

func (s *Source) addVolume(given *corev1.PersistentVolume) {
	kept := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}, Spec: corev1.PersistentVolumeSpec{
		Capacity: given.Spec.Capacity, AccessModes: given.Spec.AccessModes, NodeAffinity: given.Spec.NodeAffinity, StorageClassName: volume.GetPersistentVolumeClass(given),
	}}
	for _, label := range zoneLabels {
		if value, found := given.Labels[label]; found {
			kept.Labels[label] = value
		}
	}
	if from := given.Spec; from.CSI != nil {
		kept.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: from.CSI.Driver}
	} else if from.ISCSI != nil || from.FC != nil || from.AWSElasticBlockStore != nil || from.GCEPersistentDisk != nil || from.AzureDisk != nil || from.Cinder != nil || from.VsphereVolume != nil {
		kept.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: diskDriver}
	}
	if given.Spec.ClaimRef == nil {
		kept.Status.Phase = given.Status.Phase
	}
	s.volumes.put(keyOf(given), kept)
}

func (s *Source) addStorageClass(given *storagev1.StorageClass) {
	s.storageClasses.put(keyOf(given), &storagev1.StorageClass{
		ObjectMeta: keyOf(given).meta(), Provisioner: given.Provisioner, VolumeBindingMode: given.VolumeBindingMode, AllowedTopologies: given.AllowedTopologies,
	})
	if given.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
		s.defaultClass = given.Name
	}
}

func (s *Source) addDriver(given *storagev1.CSIDriver) {
	s.drivers.put(keyOf(given), &storagev1.CSIDriver{ObjectMeta: keyOf(given).meta(), Spec: storagev1.CSIDriverSpec{AttachRequired: given.Spec.AttachRequired}})
}

func (s *Source) addCapacity(given *storagev1.CSIStorageCapacity) {
	s.capacities.put(key{name: given.StorageClassName}, &struct{}{})
}

// volumeOf is nil unless both the claim and its volume were found.
func (s *Source) volumeOf(claim key) *corev1.PersistentVolume {
	return s.volumes[key{name: ptr.Deref(s.claims[claim], corev1.PersistentVolumeClaim{}).Spec.VolumeName}]
}

// neverBinds finds a claim that is Pending, and not for want of a pod.
func (s *Source) neverBinds(claim *corev1.PersistentVolumeClaim) bool {
	name := ptr.Deref(claim.Spec.StorageClassName, "")
	class := s.storageClasses[key{name: name}]
	waits := class == nil && name != "" || class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	return claim.Status.Phase == corev1.ClaimPending && !waits
}

// storage is the claims, volumes and classes of a copy.
type storage struct {
	*translation
	claims  table[corev1.PersistentVolumeClaim]
	volumes table[corev1.PersistentVolume]
	classes table[storagev1.StorageClass]
}

// supplyStorage copies the claims that workloads use, each with a volume that is tied to nodes as the real one is.
func (t *translation) supplyStorage() {
	s := storage{t, table[corev1.PersistentVolumeClaim]{}, table[corev1.PersistentVolume]{}, table[storagev1.StorageClass]{}}
	// A StatefulSet finds the claims of replicas that it once had when it grows again.
	byPrefix, users := map[key][]key{}, map[key]*pod{}
	for name := range t.claims {
		prefix := key{name.namespace, strings.TrimRight(name.name, "0123456789")}
		byPrefix[prefix] = append(byPrefix[prefix], name)
	}
	for _, w := range t.workloads {
		for _, p := range only(w.pods, isPlaced) {
			t.nameEphemeralClaims(p)
			for _, name := range claimsOf(p.namespace, &p.spec) {
				if users[name] == nil || users[name].unready {
					users[name] = p
				}
			}
		}
	}
	for _, w := range t.workloads {
		for _, p := range only(w.pods, isPlaced) {
			// It waits for a disk that another node has, and must not be the one to get it in the copy.
			p.spec.Volumes = slices.DeleteFunc(p.spec.Volumes, func(mounted corev1.Volume) bool {
				return p.unready && w.kind != statefulSetKind && users[key{p.namespace, mounted.PersistentVolumeClaim.ClaimName}].node != p.node
			})
		}
	}
	for _, w := range t.workloads {
		s.supplyTo(w, users)
		for _, template := range w.statefulSet.VolumeClaimTemplates {
			for _, name := range byPrefix[key{w.namespace, template.Name + "-" + w.name + "-"}] {
				s.addClaim(name, users[name])
			}
		}
	}
	// A claim counts against a quota whether or not a pod uses it.
	for name := range t.claims {
		if t.hasQuota[name.namespace] {
			s.addClaim(name, users[name])
		}
	}
	for _, free := range t.volumes.sorted() {
		if free.Status.Phase == corev1.VolumeAvailable {
			s.addVolume(fmt.Sprint("free-", len(s.volumes)), free.DeepCopy())
		}
	}
	t.setup = appendCopies(appendCopies(appendCopies(appendCopies(t.setup, t.drivers), s.classes), s.volumes), s.claims)
}

// nameEphemeralClaims has a pod on a node mount the claims that were made for it. New ones would wait for a scheduler.
func (t *translation) nameEphemeralClaims(p *pod) {
	var volumes []corev1.Volume
	for _, mounted := range p.spec.Volumes {
		if claim := p.name + "-" + mounted.Name; mounted.Ephemeral == nil {
			volumes = append(volumes, mounted)
		} else if t.claims[key{p.namespace, claim}] != nil {
			volumes = append(volumes, mount(mounted.Name, claim))
		}
	}
	p.spec.Volumes = volumes
}

// supplyTo takes the pod that runs with each claim.
func (s storage) supplyTo(w *workload, users map[key]*pod) {
	for _, template := range append(ephemeralClaims(&w.template.Spec), w.claimTemplates()...) {
		if class := s.addClassOf(template); s.capacities[keyOf(class)] != nil {
			s.doubt(storageCapacity, w)
		}
	}
	for _, name := range claimsOf(w.namespace, &w.template.Spec) {
		// A claim that is missing is why a pod was Pending, unless it ran.
		claim := s.translation.claims[name]
		if claim != nil || w.running > 0 {
			s.addClaim(name, users[name])
		}
		if claim == nil {
			s.doubt(missingClaims, w)
		} else if claim.Spec.VolumeName != "" && s.volumeOf(name) == nil && !isShared(claim) {
			s.doubt(missingVolumes, w)
		}
	}
	for _, p := range w.pods {
		for _, template := range ephemeralClaims(&p.spec) {
			s.addClassOf(template)
		}
		for _, name := range claimsOf(w.namespace, &p.spec) {
			if s.translation.claims[name] != nil || isPlaced(p) {
				s.addClaim(name, users[name])
			}
		}
	}
}

func ephemeralClaims(spec *corev1.PodSpec) (claims []*corev1.PersistentVolumeClaimSpec) {
	for _, mounted := range spec.Volumes {
		if mounted.Ephemeral != nil {
			claims = append(claims, &mounted.Ephemeral.VolumeClaimTemplate.Spec)
		}
	}
	return claims
}

func (w *workload) claimTemplates() (claims []*corev1.PersistentVolumeClaimSpec) {
	for i := range w.statefulSet.VolumeClaimTemplates {
		claims = append(claims, &w.statefulSet.VolumeClaimTemplates[i].Spec)
	}
	return claims
}

func claimsOf(namespace string, spec *corev1.PodSpec) (claims []key) {
	for _, mounted := range spec.Volumes {
		if mounted.PersistentVolumeClaim != nil {
			claims = append(claims, key{namespace, mounted.PersistentVolumeClaim.ClaimName})
		}
	}
	return claims
}

func isShared(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
}

// addClassOf names the source's default class in a claim that has none, since the copy has its own default.
func (s storage) addClassOf(spec *corev1.PersistentVolumeClaimSpec) *storagev1.StorageClass {
	if spec.StorageClassName == nil && s.defaultClass != "" {
		spec.StorageClassName = new(s.defaultClass)
	}
	name := key{name: ptr.Deref(spec.StorageClassName, "")}
	if name.name == "" || name.name == names.StorageClass {
		return &storagev1.StorageClass{}
	}
	if s.storageClasses[name] == nil {
		s.note(suppliedNote, "StorageClass "+name.name)
	}
	s.classes[name] = cmp.Or(s.storageClasses[name], &storagev1.StorageClass{
		ObjectMeta: name.meta(), Provisioner: "example.com/stand-in", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	return s.classes[name]
}

// addClaim takes a pod that runs with the claim, if there is one.
func (s storage) addClaim(name key, user *pod) {
	claim := s.translation.claims[name].DeepCopy()
	if claim == nil {
		s.note(suppliedNote, "PersistentVolumeClaim "+name.String())
		claim = &corev1.PersistentVolumeClaim{ObjectMeta: name.meta(), Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, StorageClassName: new(""),
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		}}
	}
	class, phase, stuck := s.addClassOf(&claim.Spec), claim.Status.Phase, s.neverBinds(claim)
	s.claims[name], claim.Status.Phase = claim, ""
	if claim.Spec.VolumeName == "" && user == nil || phase == corev1.ClaimPending {
		if stuck {
			claim.Spec.VolumeName = "never-provisioned" // the copy would bind it at once
		}
		return
	}
	bound := s.translation.volumes[key{name: claim.Spec.VolumeName}].DeepCopy()
	if bound == nil {
		bound = s.presumeVolume(claim, user)
	}
	bound.Spec.StorageClassName, bound.Spec.AccessModes = *claim.Spec.StorageClassName, claim.Spec.AccessModes
	bound.Spec.Capacity = larger(bound.Spec.Capacity, claim.Spec.Resources.Requests)
	bound.Spec.ClaimRef = &corev1.ObjectReference{Namespace: name.namespace, Name: name.name}
	if class.Provisioner == volume.NotSupportedProvisioner {
		// This marks the class as one of static volumes, of which the copy then makes no more.
		metav1.SetMetaDataAnnotation(&bound.ObjectMeta, volume.AnnBoundByController, "yes")
	}
	claim.Spec.VolumeName = name.namespace + "." + name.name
	s.addVolume(claim.Spec.VolumeName, bound)
}

// presumeVolume takes one that cannot be read for a disk in the zone of its pod, unless many nodes may share it.
func (s storage) presumeVolume(claim *corev1.PersistentVolumeClaim, user *pod) *corev1.PersistentVolume {
	presumed := &corev1.PersistentVolume{}
	if !isShared(claim) {
		presumed.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: diskDriver}
	}
	node := s.node(ptr.Deref(user, pod{}).node)
	if isShared(claim) || node == nil || node.Labels[corev1.LabelTopologyZone] == "" {
		s.note(untiedNote, keyOf(claim).String())
		return presumed
	}
	s.note(presumedZoneNote, keyOf(claim).String())
	presumed.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: nodesWith(corev1.LabelTopologyZone, node.Labels[corev1.LabelTopologyZone])}
	return presumed
}

func (s storage) addVolume(name string, v *corev1.PersistentVolume) {
	v.Name, v.Status.Phase = name, ""
	if v.Spec.CSI != nil {
		v.Spec.CSI.VolumeHandle = name
	} else {
		v.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/nonexistent"}
	}
	s.volumes[key{name: name}] = v
}
