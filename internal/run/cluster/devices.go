package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// CheckDevices refuses pools whose devices the cluster has no API for.
func (c *Cluster) CheckDevices(ctx context.Context, pools ...plan.Pool) error {
	i := slices.IndexFunc(pools, func(pool plan.Pool) bool { return len(pool.Devices) > 0 })
	if i < 0 {
		return nil
	}
	_, err := c.Client.Resource(ctx, resourcev1.SchemeGroupVersion.WithKind("ResourceSlice"))
	if kube.IsNotServed(err) {
		return outcome.BadInput("pool %s has devices, and the cluster does not serve %s, which Kubernetes has from 1.34 on: "+
			"use a newer cluster, or an extended resource such as `resources: {nvidia.com/gpu: 8}`", pools[i].Name, resourcev1.SchemeGroupVersion)
	}
	return err
}

func (c *Cluster) publishDevices(ctx context.Context, pool plan.Pool, node *corev1.Node) error {
	for _, slice := range c.Fleet.Slices(pool, node) {
		_, err := kube.Create(ctx, c.Client.Typed.ResourceV1().ResourceSlices().Create, slice)
		// One that exists is from a request whose answer was lost.
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// shareDeviceClass creates a driver's class, or joins the runs that use it. Their
// namespaces own it, so the garbage collector removes it with the last of them,
// in whichever order they end and even if they are killed.
func (c *Cluster) shareDeviceClass(ctx context.Context, driver string) error {
	if _, err := c.EnsureNamespace(ctx, c.Namespace); err != nil {
		return err
	}
	classes := c.Client.Typed.ResourceV1().DeviceClasses()
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || kube.Transient(err)
	}
	return kube.RetryWhile(ctx, 20*time.Second, raced, func() error {
		namespace, err := c.Client.Typed.CoreV1().Namespaces().Get(ctx, c.Namespace, metav1.GetOptions{})
		if err != nil {
			return err
		}
		user := metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}
		class, err := classes.Get(ctx, driver, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			class = fleet.DeviceClass(driver)
			class.OwnerReferences = []metav1.OwnerReference{user}
			_, err = classes.Create(ctx, class, metav1.CreateOptions{})
		case err != nil, class.Labels[names.Owner] == c.Fleet.Owner, slices.Contains(class.OwnerReferences, user):
		case strings.HasPrefix(class.Labels[names.Owner], RunPrefix): // It goes when that run ends.
			return outcome.BadInput("it already exists and belongs to %s", c.OtherUser(ctx, class.Labels[names.Owner]))
		case class.Labels[names.Simulated] == "" || len(class.OwnerReferences) == 0:
			c.Warn("DeviceClass %s already exists and is used as it is: its selectors must fit the pool's devices", driver)
		default:
			class.OwnerReferences = append(class.OwnerReferences, user)
			_, err = classes.Update(ctx, class, metav1.UpdateOptions{})
		}
		return err
	})
}
