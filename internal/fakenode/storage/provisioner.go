// Package storage gives the embedded cluster's claims simulated volumes,
// whatever their class: no real provisioner can run on fake nodes.
package storage

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/scalesim/scalesim/internal/names"
)

// Provision makes volumes until ctx ends. It leaves scalesim's own class to the
// stages, which also delete its volumes once they are released. A stage could
// not do the rest, because it cannot see that a class or a volume is absent.
func Provision(ctx context.Context, client kubernetes.Interface) error {
	factory := informers.NewSharedInformerFactory(client, 0)
	claims := factory.Core().V1().PersistentVolumeClaims()
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	context.AfterFunc(ctx, queue.ShutDown)
	enqueue := func(claim any) { queue.Add(cache.MetaObjectToName(claim.(*corev1.PersistentVolumeClaim))) }
	_, err := claims.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, claim any) { enqueue(claim) }})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	for {
		name, ended := queue.Get()
		if ended {
			return nil
		}
		claim, err := claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
		if err == nil {
			err = provision(ctx, client, claim)
		}
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) {
			queue.Forget(name)
		} else {
			klog.ErrorS(err, "Cannot provision a volume", "claim", name)
			queue.AddRateLimited(name)
		}
		queue.Done(name)
	}
}

func provision(ctx context.Context, client kubernetes.Interface, claim *corev1.PersistentVolumeClaim) error {
	needed, err := needsVolume(ctx, client, claim)
	if err == nil && needed {
		_, err = client.CoreV1().PersistentVolumes().Create(ctx, volumeFor(claim), metav1.CreateOptions{})
	}
	return err
}

// needsVolume asks the server, because a cache may lack a class or a volume
// that was applied just before the claim.
func needsVolume(ctx context.Context, client kubernetes.Interface, claim *corev1.PersistentVolumeClaim) (bool, error) {
	className := volume.GetPersistentVolumeClaimClass(claim)
	if claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || className == names.StorageClass {
		return false, nil
	}
	// The volume controller asks once no volume fits and, if the class says so, a pod has a node.
	if claim.Annotations[volume.AnnStorageProvisioner] != "" {
		return true, nil
	}
	if className != "" {
		class, err := client.StorageV1().StorageClasses().Get(ctx, className, metav1.GetOptions{})
		if err == nil && willAsk(class) {
			return false, nil
		} else if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
	}
	static, err := client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{LabelSelector: "!" + names.Volume})
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(static.Items, func(v corev1.PersistentVolume) bool { return isMeantFor(&v, claim) }), nil
}

// willAsk reports whether the volume controller will ask for the volumes of a
// class. Of Kubernetes' own provisioners, it does for those that became CSI drivers.
func willAsk(class *storagev1.StorageClass) bool {
	name, builtIn := strings.CutPrefix(class.Provisioner, "kubernetes.io/")
	return !builtIn || slices.Contains([]string{"aws-ebs", "azure-disk", "azure-file", "cinder", "gce-pd", "portworx-volume", "vsphere-volume"}, name)
}

// isMeantFor reports whether a static volume is the user's supply for a claim.
// If none of the supply fits, the claim stays Pending, as on a real cluster.
func isMeantFor(static *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	ref := static.Spec.ClaimRef
	if ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name {
		return true
	}
	// A volume that names another claim, and was not given to it by the controller, is that claim's alone.
	reserved := ref != nil && !metav1.HasAnnotation(static.ObjectMeta, volume.AnnBoundByController)
	return !reserved && volume.GetPersistentVolumeClass(static) == volume.GetPersistentVolumeClaimClass(claim)
}

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

func volumeFor(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volumeLabels := map[string]string{names.Volume: names.Fake}
	if owner := claim.Labels[names.Owner]; owner != "" {
		volumeLabels[names.Owner] = owner
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name: volumeName(claim), Labels: volumeLabels,
			Annotations: map[string]string{volume.AnnDynamicallyProvisioned: names.Provisioner},
		},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              volume.GetPersistentVolumeClaimClass(claim),
			VolumeAttributesClassName:     claim.Spec.VolumeAttributesClassName,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{
				Path: "/nonexistent/scalesim/" + string(claim.UID), Type: new(corev1.HostPathDirectory),
			}},
			ClaimRef: &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		},
	}
}
