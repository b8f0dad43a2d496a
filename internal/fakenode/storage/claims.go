package storage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-helpers/storage/volume"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/text"
)

// patience is how long claims get to bind after the last one did.
const patience = 5 * time.Second

// Claims is what became of one owner's volume claims.
type Claims struct {
	// Simulated lists the classes, other than scalesim's own, whose claims got simulated volumes.
	Simulated []string
	// Warnings has a sentence for each reason why claims are not bound.
	Warnings []string
}

// AwaitClaims waits while an owner's claims are being bound. A claim that no
// pod uses holds nothing else up, so nothing else would notice it.
func AwaitClaims(ctx context.Context, client kubernetes.Interface, owner string) (Claims, error) {
	fewest, since := -1, time.Now()
	for {
		claims, classes, err := list(ctx, client, owner)
		if err != nil {
			return Claims{}, fmt.Errorf("look for unbound volume claims: %w", err)
		}
		review, mayBind := reviewClaims(claims, classes)
		if fewest < 0 || mayBind < fewest {
			fewest, since = mayBind, time.Now()
		}
		if mayBind == 0 || time.Since(since) > patience {
			return review, nil
		}
		if err := kube.Sleep(ctx, 200*time.Millisecond); err != nil {
			return Claims{}, err
		}
	}
}

func list(ctx context.Context, client kubernetes.Interface, owner string) (claims []corev1.PersistentVolumeClaim, classes []storagev1.StorageClass, err error) {
	err = kube.Retry(ctx, func() error {
		claimList, err := client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: names.Owner + "=" + owner})
		if err != nil || len(claimList.Items) == 0 {
			return err
		}
		classList, err := client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
		if err == nil {
			claims, classes = claimList.Items, classList.Items
		}
		return err
	})
	return claims, classes, err
}

func reviewClaims(claims []corev1.PersistentVolumeClaim, classes []storagev1.StorageClass) (review Claims, mayBind int) {
	simulated, unbound := map[string]bool{}, map[string][]string{}
	for _, claim := range claims {
		class := volume.GetPersistentVolumeClaimClass(&claim)
		if class != names.StorageClass && claim.Spec.VolumeName == volumeName(&claim) {
			simulated[class] = true
		}
		if claim.Status.Phase == corev1.ClaimBound || claim.DeletionTimestamp != nil {
			continue
		}
		why := "no pod that uses it has a node, which its class waits for"
		if !awaitsConsumer(&claim, classes) {
			why = whyUnbound(&claim)
			mayBind++
		}
		unbound[why] = append(unbound[why], claim.Namespace+"/"+claim.Name)
	}
	review.Simulated = slices.Sorted(maps.Keys(simulated))
	for _, why := range slices.Sorted(maps.Keys(unbound)) {
		review.Warnings = append(review.Warnings, fmt.Sprintf("volume claim %s is still Pending: %s", text.Few(unbound[why]), why))
	}
	return review, mayBind
}

func awaitsConsumer(claim *corev1.PersistentVolumeClaim, classes []storagev1.StorageClass) bool {
	return claim.Spec.VolumeName == "" && claim.Annotations[volume.AnnSelectedNode] == "" &&
		slices.ContainsFunc(classes, func(class storagev1.StorageClass) bool {
			return class.Name == volume.GetPersistentVolumeClaimClass(claim) && willAsk(&class) && waitsForPod(&class)
		})
}

func whyUnbound(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.VolumeName != "" {
		return "the volume that it names is absent or taken, or differs from it in class, size or modes"
	}
	if provisioner := claim.Annotations[volume.AnnStorageProvisioner]; provisioner != "" {
		return "the provisioner " + provisioner + " has made no volume for it"
	}
	return fmt.Sprintf("no free volume of class %q fits it, or its class waits for a pod to use it", volume.GetPersistentVolumeClaimClass(claim))
}
