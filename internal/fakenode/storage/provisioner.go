// Package storage gives the embedded cluster's claims simulated volumes,
// whatever their class: no real provisioner can run on fake nodes.
package storage

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/scalesim/scalesim/internal/names"
)

type provisioner struct {
	client  kubernetes.Interface
	factory informers.SharedInformerFactory
	storage storageinformers.Interface
}

// capacities is the item of the queue that stands for every class's capacity. All others are claims.
var capacities = cache.ObjectName{}

// Provision makes volumes until ctx ends. It leaves scalesim's own class to the
// stages, which also delete its volumes once they are released. A stage could
// not do the rest, because it cannot see that a class or a volume is absent.
func Provision(ctx context.Context, client kubernetes.Interface) error {
	factory := informers.NewSharedInformerFactory(client, 0)
	p := &provisioner{client, factory, factory.Storage().V1()}
	claims := factory.Core().V1().PersistentVolumeClaims()
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	context.AfterFunc(ctx, queue.ShutDown)
	enqueue := func(claim any) { queue.Add(cache.MetaObjectToName(claim.(*corev1.PersistentVolumeClaim))) }
	_, err := claims.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, claim any) { enqueue(claim) }})
	if err != nil {
		return err
	}
	review := func(any) { queue.Add(capacities) }
	for _, informer := range []cache.SharedIndexInformer{p.storage.StorageClasses().Informer(), p.storage.CSIDrivers().Informer(), p.storage.CSIStorageCapacities().Informer()} {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: review, UpdateFunc: func(_, _ any) { review(nil) }, DeleteFunc: review}); err != nil {
			return err
		}
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	for {
		name, ended := queue.Get()
		if ended {
			return nil
		}
		var claim *corev1.PersistentVolumeClaim
		if name == capacities {
			err = p.reportCapacity(ctx)
		} else if claim, err = claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name); err == nil {
			err = p.provision(ctx, claim)
		} else {
			err = nil // It has gone.
		}
		if err == nil || apierrors.IsAlreadyExists(err) {
			queue.Forget(name)
		} else {
			klog.ErrorS(err, "Cannot provision a volume", "claim", name)
			queue.AddRateLimited(name)
		}
		queue.Done(name)
	}
}

func (p *provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	needed, class, err := needsVolume(ctx, p.client, claim)
	if err != nil || !needed {
		return err
	}
	made := volumeFor(claim)
	if class != nil {
		made.Annotations[driverAnnotation] = class.Provisioner
		nodes, err := p.nodesFor(ctx, claim, class)
		if errors.Is(err, errNodeGone) {
			// As a real provisioner does, have the scheduler choose again.
			claim = claim.DeepCopy()
			delete(claim.Annotations, volume.AnnSelectedNode)
			_, err = p.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
			return err
		} else if err != nil {
			return err
		}
		if nodes != nil {
			made.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: nodes}
		}
	}
	_, err = p.client.CoreV1().PersistentVolumes().Create(ctx, made, metav1.CreateOptions{})
	return err
}

var errNodeGone = errors.New("the node that was chosen for the claim has gone")

// nodesFor says which nodes can use a claim's volume, or nil for all.
func (p *provisioner) nodesFor(ctx context.Context, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (*corev1.NodeSelector, error) {
	driver, err := findDriver(ctx, p.client, class.Provisioner)
	keys := tiedBy(claim, class, driver)
	if err != nil || keys == nil {
		return allowed(class), err
	}
	if selected := claim.Annotations[volume.AnnSelectedNode]; selected != "" {
		node, err := p.client.CoreV1().Nodes().Get(ctx, selected, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, errNodeGone
		} else if err != nil {
			return nil, err
		}
		return place(claim, class, keys, []*corev1.Node{node}), nil
	}
	// Few clusters have such a class, so nodes are watched only from now on.
	nodes := p.factory.Core().V1().Nodes().Lister()
	p.factory.Start(ctx.Done())
	p.factory.WaitForCacheSync(ctx.Done())
	all, err := nodes.List(labels.Everything())
	return place(claim, class, keys, all), err
}

// needsVolume also returns the claim's class, if it has a provisioner. It asks the
// server, because a cache may lack a class or a volume that was applied just before the claim.
func needsVolume(ctx context.Context, client kubernetes.Interface, claim *corev1.PersistentVolumeClaim) (bool, *storagev1.StorageClass, error) {
	className := volume.GetPersistentVolumeClaimClass(claim)
	if claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || className == names.StorageClass {
		return false, nil, nil
	}
	asked := claim.Annotations[volume.AnnStorageProvisioner] != ""
	if className != "" {
		class, err := client.StorageV1().StorageClasses().Get(ctx, className, metav1.GetOptions{})
		if err == nil && willAsk(class) {
			// The volume controller asks once no volume fits and, if the class says so, a pod has a node.
			return asked && (!waitsForPod(class) || claim.Annotations[volume.AnnSelectedNode] != ""), class, nil
		} else if err != nil && !apierrors.IsNotFound(err) {
			return false, nil, err
		}
	}
	if asked {
		return true, nil, nil
	}
	static, err := client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{LabelSelector: "!" + names.Volume})
	if err != nil {
		return false, nil, err
	}
	return !slices.ContainsFunc(static.Items, func(v corev1.PersistentVolume) bool { return isMeantFor(&v, claim) }), nil, nil
}

func waitsForPod(class *storagev1.StorageClass) bool {
	return class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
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
