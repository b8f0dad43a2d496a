package undertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

const (
	// noScheduler keeps the pod off the nodes, where it would take room and be hit by faults.
	noScheduler = "scalesim-process"
	// endpointAddress is reserved for documentation. An endpoint may not be on loopback.
	endpointAddress = "192.0.2.1"
)

// appear gives a binary its Deployment, ReplicaSet, pod and endpoints, since operators look
// themselves up. Most do not, so one that cannot have them is only warned of.
func (p *Process) appear(ctx context.Context) {
	if p.standIn == nil || !p.env.Embedded {
		return
	}
	if err := p.createOwnObjects(ctx); err != nil && ctx.Err() == nil {
		p.env.Warn(fmt.Sprintf("process %s cannot read its own Deployment and pod: %v", p.spec.Name, err))
	}
}

func (p *Process) createOwnObjects(ctx context.Context) error {
	in := p.install
	// A second process for one Deployment keeps a name of its own.
	if _, err := kube.Get(ctx, p.env.Client.Typed.AppsV1().Deployments(in.pod.Namespace).Get, in.replaced.Name); !apierrors.IsNotFound(err) {
		return err
	}
	deployment, err := p.inertDeployment()
	if err != nil {
		return err
	}
	if err := p.env.Apply(ctx, []input.Object{deployment}); err != nil {
		return err
	}
	live, err := p.awaitOwnPod(ctx)
	if err != nil {
		return err
	}
	in.pod.Name, in.pod.UID, in.pod.Labels = live.Name, live.UID, live.Labels
	pods := p.env.Client.Typed.CoreV1().Pods(live.Namespace)
	err = kube.RetryConflicts(ctx, func() error {
		current, err := pods.Get(ctx, live.Name, metav1.GetOptions{})
		if err == nil {
			markRunning(current)
			_, err = pods.UpdateStatus(ctx, current, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return err
	}
	endpoints, err := p.endpointSlices()
	if err != nil {
		return err
	}
	return p.env.Apply(ctx, endpoints)
}

// inertDeployment is the shipped one with a single pod, which no scheduler takes and no step counts.
func (p *Process) inertDeployment() (input.Object, error) {
	in := p.install
	object := input.Object{Unstructured: in.shipped.DeepCopy(), Source: in.shipped.Source}
	object.SetNamespace(in.pod.Namespace)
	unstructured.RemoveNestedField(object.Object, "spec", "template", "spec", "nodeName")
	var err error
	set := func(value any, path ...string) {
		// A chart may leave a key empty, which is null.
		if parent := path[:len(path)-1]; field[map[string]any](object.Object, parent...) == nil {
			unstructured.RemoveNestedField(object.Object, parent...)
		}
		err = cmp.Or(err, unstructured.SetNestedField(object.Object, value, path...))
	}
	set(p.spec.Name, "metadata", "labels", names.Process)
	set(p.spec.Name, "spec", "template", "metadata", "labels", names.Process)
	set(noScheduler, "spec", "template", "spec", "schedulerName")
	set(int64(1), "spec", "replicas")
	set(false, "spec", "paused")
	if in.account.Namespace == in.pod.Namespace {
		set(in.account.Name, "spec", "template", "spec", "serviceAccountName")
	}
	return object, err
}

func (p *Process) awaitOwnPod(ctx context.Context) (pod *corev1.Pod, err error) {
	in, notYet := p.install, errors.New("the Deployment has no pod")
	err = kube.RetryWhile(ctx, settleWindow, func(err error) bool { return errors.Is(err, notYet) }, func() error {
		pods, err := kube.List(ctx, p.env.Client.Typed.CoreV1().Pods(in.pod.Namespace).List, metav1.ListOptions{LabelSelector: names.Process + "=" + p.spec.Name})
		if err != nil {
			return err
		}
		for i := range pods.Items {
			if pod = &pods.Items[i]; pod.DeletionTimestamp == nil {
				return nil
			}
		}
		deployment, err := kube.Get(ctx, p.env.Client.Typed.AppsV1().Deployments(in.pod.Namespace).Get, in.replaced.Name)
		if err != nil {
			return err
		}
		for _, condition := range deployment.Status.Conditions {
			switch {
			case condition.Type != appsv1.DeploymentReplicaFailure:
			case strings.Contains(condition.Message, "service account"): // a namespace's default comes a moment late
				return fmt.Errorf("%w: %s", notYet, condition.Message)
			default:
				return errors.New(condition.Message)
			}
		}
		return notYet
	})
	return pod, err
}

// markRunning gives the pod no address: the EndpointSlice controller would retry for as long as it has no node.
func markRunning(pod *corev1.Pod) {
	now, status := metav1.Now(), &pod.Status
	status.Phase, status.StartTime, status.Conditions, status.ContainerStatuses = corev1.PodRunning, &now, nil, nil
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
}

// endpointSlices has one for each Service that selects the pod. Some operators are ready only once their webhook has an endpoint.
func (p *Process) endpointSlices() (objects []input.Object, err error) {
	in := p.install
	for _, object := range in.objects {
		var service corev1.Service
		if object.GroupVersionKind().GroupKind() != serviceKind || decode(object, &service) != nil || !in.selects(service) {
			continue
		}
		slice := discoveryv1.EndpointSlice{
			TypeMeta: metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: "EndpointSlice"},
			ObjectMeta: metav1.ObjectMeta{Name: service.Name + "-" + p.spec.Name, Namespace: in.pod.Namespace, Labels: map[string]string{
				discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: kube.FieldManager, names.Process: p.spec.Name,
			}},
			AddressType: discoveryv1.AddressTypeIPv4,
			Endpoints: []discoveryv1.Endpoint{{
				Addresses: []string{endpointAddress}, Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true)},
				TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: in.pod.Namespace, Name: in.pod.Name, UID: in.pod.UID},
			}},
		}
		for _, port := range service.Spec.Ports {
			if target, err := in.pod.target(port); err == nil {
				slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Port: new(int32(target)), Protocol: new(cmp.Or(port.Protocol, corev1.ProtocolTCP))})
			}
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&slice)
		if err != nil {
			return nil, err
		}
		objects = append(objects, input.Object{Unstructured: &unstructured.Unstructured{Object: content}, Source: object.Source})
	}
	return objects, nil
}
