package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario"
)

// smallPlan is the most pods and nodes, together, for which every detail is kept in case somebody looks later.
const smallPlan = 2000

// chooseDetails lets the embedded cluster skip details while a large plan runs that cannot see them.
func (s *session) chooseDetails(ctx context.Context, planned *scenario.Plan) (stop func(), err error) {
	plane := s.controlPlane()
	switch {
	case plane == nil || !plane.Settings.SkipsWork():
	case seesDetails(planned) || plane.Settings.Flags[controlplane.APIServer]["audit-log-path"] != "":
		// Another command may be skipping them on the same cluster, or may have done.
		err = errors.Join(controlplane.ManagedFields.Want(plane.Dir), controlplane.NormalEvents.Want(plane.Dir))
		if err == nil && s.host != nil && len(planned.Processes) > 0 {
			err = restoreManagedFields(ctx, s.client)
		}
	case planPods(planned)+planNodes(planned) > smallPlan:
		return plane.AllowSkipping(ctx)
	}
	return func() {}, err
}

// seesDetails reports whether a plan runs the user's programs, counts requests, or waits for events.
func seesDetails(planned *scenario.Plan) bool {
	sees := len(planned.Processes) > 0 || planned.Cluster.APICost
	plan.Walk(planned.Steps, func(step plan.Step) {
		wait, waits := step.Action.(interface{ AwaitedKind() string })
		sees = sees || step.Verb == "exec" || waits && wait.AwaitedKind() == "Event"
	})
	return sees
}

// restoreManagedFields gives them to the pods that were made without, so that a process's cache has its real size.
func restoreManagedFields(ctx context.Context, client *kube.Client) error {
	fieldsOf, err := newFieldRecorder()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	pods := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.Typed.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	})
	// All are listed first: the writes would outlast the list's place in etcd's history.
	var untracked []*corev1.Pod
	err = pods.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if pod := object.(*corev1.Pod); len(pod.ManagedFields) == 0 {
			untracked = append(untracked, pod)
		}
		return nil
	})
	for _, pod := range untracked {
		group.Go(func() error {
			fields, err := fieldsOf(pod)
			if err != nil {
				return err
			}
			patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: fields}})
			if err == nil {
				_, err = client.Typed.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			}
			return kube.IgnoreNotFound(err)
		})
	}
	if err := errors.Join(err, group.Wait()); err != nil {
		return fmt.Errorf("give the cluster's pods their managed fields: %w", err)
	}
	return nil
}

// newFieldRecorder replays a pod's creation and its status through upstream's field manager.
// What admission added then counts as the controller's, so the record is a little too large.
func newFieldRecorder() (func(*corev1.Pod) ([]metav1.ManagedFieldsEntry, error), error) {
	converter, version := applyconfigurations.NewTypeConverter(scheme.Scheme), corev1.SchemeGroupVersion
	managerOf := func(subresource string) (*managedfields.FieldManager, error) {
		return managedfields.NewDefaultFieldManager(converter, scheme.Scheme, scheme.Scheme, scheme.Scheme, version.WithKind("Pod"), version, subresource, nil)
	}
	creation, creationErr := managerOf("")
	status, statusErr := managerOf("status")
	return func(pod *corev1.Pod) ([]metav1.ManagedFieldsEntry, error) {
		sent := &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
		sent.Spec.NodeName = ""
		created, err := creation.Update(&corev1.Pod{}, sent, controlplane.ControllerManager)
		if err != nil {
			return nil, err
		}
		running := created.(*corev1.Pod).DeepCopy()
		running.Status = pod.Status
		updated, err := status.Update(created, running, controlplane.KWOK)
		if err != nil {
			return nil, err
		}
		return updated.(*corev1.Pod).ManagedFields, nil
	}, errors.Join(creationErr, statusErr)
}
