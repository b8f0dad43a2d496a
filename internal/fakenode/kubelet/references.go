package kubelet

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// The kinds that a pod refers to.
const (
	ConfigMap = "ConfigMap"
	Secret    = "Secret"
)

// rootCA is the ConfigMap that the control plane puts in every namespace.
const rootCA = "kube-root-ca.crt"

// Reference is a ConfigMap or a Secret, or one key of it, without which a pod cannot start.
type Reference struct {
	Kind, Name string
	// Key is empty if any content will do.
	Key string
	// Volume is empty for a reference from the environment.
	Volume string
}

// References lists what a pod cannot start without, in the order in which a
// kubelet would miss it. Optional references and unused volumes do not count.
func References(spec *corev1.PodSpec) (all []Reference) {
	add := func(r Reference, optional *bool, items ...corev1.KeyToPath) {
		if ptr.Deref(optional, false) || r.Name == "" || (r.Kind == ConfigMap && r.Name == rootCA) {
			return
		}
		all = append(all, r)
		for _, item := range items {
			r.Key = item.Key
			all = append(all, r)
		}
	}
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	for _, volume := range spec.Volumes {
		if !slices.ContainsFunc(containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
		}) {
			continue
		}
		if s := volume.ConfigMap; s != nil {
			add(Reference{Kind: ConfigMap, Name: s.Name, Volume: volume.Name}, s.Optional, s.Items...)
		}
		if s := volume.Secret; s != nil {
			add(Reference{Kind: Secret, Name: s.SecretName, Volume: volume.Name}, s.Optional, s.Items...)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if s := source.ConfigMap; s != nil {
				add(Reference{Kind: ConfigMap, Name: s.Name, Volume: volume.Name}, s.Optional, s.Items...)
			}
			if s := source.Secret; s != nil {
				add(Reference{Kind: Secret, Name: s.Name, Volume: volume.Name}, s.Optional, s.Items...)
			}
		}
	}
	for _, c := range containers {
		for _, from := range c.EnvFrom {
			if s := from.ConfigMapRef; s != nil {
				add(Reference{Kind: ConfigMap, Name: s.Name}, s.Optional)
			}
			if s := from.SecretRef; s != nil {
				add(Reference{Kind: Secret, Name: s.Name}, s.Optional)
			}
		}
		for _, variable := range c.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if s := from.ConfigMapKeyRef; s != nil {
				add(Reference{Kind: ConfigMap, Name: s.Name, Key: s.Key}, s.Optional)
			}
			if s := from.SecretKeyRef; s != nil {
				add(Reference{Kind: Secret, Name: s.Name, Key: s.Key}, s.Optional)
			}
		}
	}
	return all
}

// Waiting is the state of a pod's containers, given the keys of the object that
// r names or the error in reading it. It is nil if the pod has what it needs.
func (r Reference) Waiting(namespace string, keys []string, err error) *corev1.ContainerStateWaiting {
	if err == nil && r.Key != "" && !slices.Contains(keys, r.Key) {
		err = fmt.Errorf("couldn't find key %s in %s %s/%s", r.Key, r.Kind, namespace, r.Name)
	}
	switch {
	case err == nil:
		return nil
	case r.Volume != "":
		return &corev1.ContainerStateWaiting{Reason: "ContainerCreating", Message: fmt.Sprintf("MountVolume.SetUp failed for volume %q : %v", r.Volume, err)}
	}
	return &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: err.Error()}
}
