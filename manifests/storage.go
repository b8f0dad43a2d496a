package manifests

import (
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"

	"github.com/scalesim/scalesim/internal/names"
)

const storageClass = `apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ` + names.StorageClass + `
provisioner: ` + names.Provisioner + `
reclaimPolicy: Delete
volumeBindingMode: Immediate
`

// volumeStages acts as an external provisioner. The cluster's own volume
// controller asks for the volume, binds it and releases it.
func volumeStages() []stage {
	claims := matchJQ(jqLive, `.spec.volumeName == null`)
	claims.MatchAnnotations = map[string]string{"volume.kubernetes.io/storage-provisioner": names.Provisioner}
	volumes := matchJQ(jqLive, `.status.phase == "Released"`, `.spec.persistentVolumeReclaimPolicy == "Delete"`)
	volumes.MatchLabels = map[string]string{names.Volume: names.Fake}
	return []stage{
		newStage("scalesim-volume-provision", v1alpha1.StageSpec{
			ResourceRef: v1alpha1.StageResourceRef{APIGroup: "v1", Kind: "PersistentVolumeClaim"}, Weight: weight,
			Selector: claims,
			Steps:    []v1alpha1.StageStep{{Apply: &v1alpha1.StageApply{Template: stageTemplate("volume")}}},
		}),
		newStage("scalesim-volume-delete", v1alpha1.StageSpec{
			ResourceRef: v1alpha1.StageResourceRef{APIGroup: "v1", Kind: "PersistentVolume"}, Weight: weight,
			Selector: volumes,
			Steps:    []v1alpha1.StageStep{{Delete: true}},
		}),
	}
}
