package storage

import (
	"context"
	"errors"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// reportCapacity stands in for the drivers that track their capacity. The scheduler
// places no pod with a new claim of theirs until one has reported some.
func (p *provisioner) reportCapacity(ctx context.Context) error {
	classes, classErr := p.storage.StorageClasses().Lister().List(labels.Everything())
	drivers, driverErr := p.storage.CSIDrivers().Lister().List(labels.Everything())
	reports, reportErr := p.storage.CSIStorageCapacities().Lister().List(labels.Everything())
	if err := errors.Join(classErr, driverErr, reportErr); err != nil {
		return err
	}
	client := p.client.StorageV1().CSIStorageCapacities(metav1.NamespaceSystem)
	missing, surplus := planReports(classes, drivers, reports)
	for _, report := range missing {
		if _, err := client.Create(ctx, report, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	for _, name := range surplus {
		if err := kube.IgnoreNotFound(client.Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
			return err
		}
	}
	return nil
}

// planReports gives each tracked class endless room everywhere, unless the user reports its capacity.
func planReports(classes []*storagev1.StorageClass, drivers []*storagev1.CSIDriver, reports []*storagev1.CSIStorageCapacity) (missing []*storagev1.CSIStorageCapacity, surplus []string) {
	own, usersOwn := map[string]bool{}, map[string]bool{}
	for _, report := range reports {
		if report.Namespace == metav1.NamespaceSystem && report.Labels[names.Simulated] != "" {
			own[report.Name] = true
		} else {
			usersOwn[report.StorageClassName] = true
		}
	}
	for _, class := range classes {
		if usersOwn[class.Name] || !slices.ContainsFunc(drivers, func(d *storagev1.CSIDriver) bool {
			return d.Name == class.Provisioner && ptr.Deref(d.Spec.StorageCapacity, false)
		}) {
			continue
		}
		name := "scalesim-" + string(class.UID)
		if !own[name] {
			missing = append(missing, &storagev1.CSIStorageCapacity{
				ObjectMeta:       metav1.ObjectMeta{Name: name, Labels: map[string]string{names.Simulated: "true"}},
				StorageClassName: class.Name, NodeTopology: &metav1.LabelSelector{}, Capacity: new(resource.MustParse("1Ei")),
			})
		}
		delete(own, name)
	}
	for name := range own {
		surplus = append(surplus, name)
	}
	return missing, surplus
}
