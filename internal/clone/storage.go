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

func (s *Source) addVolume(given *corev1.PersistentVolume) {
	kept := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}, Spec: corev1.PersistentVolumeSpec{
		Capacity: given.Spec.Capacity, AccessModes: given.Spec.AccessModes, NodeAffinity: given.Spec.NodeAffinity, StorageClassName: volume.GetPersistentVolumeClass(given),
	}}
	for _, label := range zoneLabels {
		if value, found := given.Labels[label]; found {
			kept.Labels[label] = value
		}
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
	for _, p := range only(t.pods.sorted(), isPlaced) {
		for _, name := range claimsOf(p.namespace, &p.spec) {
			users[name] = p
		}
	}
	for _, w := range t.workloads {
		needed := claimsOf(w.namespace, &w.template.Spec)
		for i := range w.statefulSet.VolumeClaimTemplates {
			template := &w.statefulSet.VolumeClaimTemplates[i]
			needed = append(needed, byPrefix[key{w.namespace, template.Name + "-" + w.name + "-"}]...)
			s.addClassOf(&template.Spec)
		}
		for _, mounted := range w.template.Spec.Volumes {
			if mounted.Ephemeral != nil {
				s.addClassOf(&mounted.Ephemeral.VolumeClaimTemplate.Spec)
			}
		}
		for _, name := range needed {
			// A claim that is missing is why a pod was Pending, unless it ran.
			if t.claims[name] != nil || w.running > 0 {
				s.addClaim(name, users[name])
			}
		}
	}
	for _, free := range t.volumes.sorted() {
		if free.Status.Phase == corev1.VolumeAvailable {
			s.addVolume(fmt.Sprint("free-", len(s.volumes)), free.DeepCopy())
		}
	}
	t.setup = appendCopies(appendCopies(appendCopies(t.setup, s.classes), s.volumes), s.claims)
}

func claimsOf(namespace string, spec *corev1.PodSpec) (claims []key) {
	for _, mounted := range spec.Volumes {
		if mounted.PersistentVolumeClaim != nil {
			claims = append(claims, key{namespace, mounted.PersistentVolumeClaim.ClaimName})
		}
	}
	return claims
}

// isForOneNode finds a claim whose limit of one node only a real attachment enforces, and not the scheduler.
func (s *Source) isForOneNode(name key) bool {
	claim := s.claims[name]
	return claim != nil && slices.Equal(claim.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce})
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
	class, phase := s.addClassOf(&claim.Spec), claim.Status.Phase
	s.claims[name], claim.Status.Phase = claim, ""
	if claim.Spec.VolumeName == "" && user == nil || phase == corev1.ClaimPending {
		if phase == corev1.ClaimPending && ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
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
	shared := slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
	node := s.nodes[key{name: ptr.Deref(user, pod{}).node}]
	if shared || node == nil || node.Labels[corev1.LabelTopologyZone] == "" {
		s.note(untiedNote, keyOf(claim).String())
		return presumed
	}
	s.note(presumedZoneNote, keyOf(claim).String())
	presumed.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: nodesWith(corev1.LabelTopologyZone, node.Labels[corev1.LabelTopologyZone])}
	return presumed
}

func (s storage) addVolume(name string, v *corev1.PersistentVolume) {
	v.Name, v.Status.Phase = name, ""
	v.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/nonexistent"}
	s.volumes[key{name: name}] = v
}
