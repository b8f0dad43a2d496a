package storage

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// driverAnnotation names the provisioner that a simulated volume stands in for.
const driverAnnotation = "scalesim/driver"

// AttachesToOneNode reports whether Kubernetes would keep a claim's volume from a
// second node. It enforces ReadWriteOnce only by attaching, which an NFS share or a host path never needs.
func AttachesToOneNode(ctx context.Context, client kubernetes.Interface, name types.NamespacedName) (bool, error) {
	claim, err := kube.Get(ctx, client.CoreV1().PersistentVolumeClaims(name.Namespace).Get, name.Name)
	if err != nil || kubelet.ForManyNodes(claim.Spec.AccessModes) {
		return false, err
	}
	if claim.Spec.VolumeName == "" {
		return false, errors.New("it is not bound")
	}
	volume, err := kube.Get(ctx, client.CoreV1().PersistentVolumes().Get, claim.Spec.VolumeName)
	if err != nil || kubelet.ForManyNodes(volume.Spec.AccessModes) {
		return false, err
	}
	driver := volume.Annotations[driverAnnotation]
	if volume.Spec.CSI != nil {
		driver = volume.Spec.CSI.Driver
	}
	if driver == "" {
		return volume.Labels[names.Volume] == names.Fake || isDisk(&volume.Spec.PersistentVolumeSource), nil
	}
	described, err := findDriver(ctx, client, driver)
	return attaches(driver, described), err
}

func isDisk(s *corev1.PersistentVolumeSource) bool {
	return s.ISCSI != nil || s.FC != nil || s.AWSElasticBlockStore != nil || s.GCEPersistentDisk != nil ||
		s.AzureDisk != nil || s.Cinder != nil || s.VsphereVolume != nil
}

// findDriver returns nil if a provisioner has no CSIDriver.
func findDriver(ctx context.Context, client kubernetes.Interface, name string) (*storagev1.CSIDriver, error) {
	if !isCSI(name) {
		return nil, nil
	}
	driver, err := kube.Get(ctx, client.StorageV1().CSIDrivers().Get, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return driver, err
}

// attaches goes by a driver's CSIDriver, which may be nil, and otherwise by its name.
func attaches(name string, described *storagev1.CSIDriver) bool {
	if described != nil {
		return ptr.Deref(described.Spec.AttachRequired, true)
	}
	return reachOf(name) != share && reachOf(name) != oneNode
}
