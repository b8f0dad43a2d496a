package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

type controller struct {
	faults      []string
	typed       kubernetes.Interface
	dynamic     dynamic.Interface
	widgets     cache.SharedIndexInformer
	deployments cache.SharedIndexInformer
	queue       workqueue.TypedRateLimitingInterface[cache.ObjectName]

	succeeded, failed atomic.Int64
	spent             atomic.Int64
	hoard             [][]byte
	children          map[generation]string
	todo              todo
}

func newController(config *rest.Config, faults []string) (*controller, error) {
	typed, typedErr := kubernetes.NewForConfig(config)
	untyped, dynamicErr := dynamic.NewForConfig(config)
	if err := errors.Join(typedErr, dynamicErr); err != nil {
		return nil, err
	}
	return &controller{
		faults: faults, typed: typed, dynamic: untyped, children: map[generation]string{},
		widgets:     dynamicinformer.NewFilteredDynamicInformer(untyped, widgets, "", 0, nil, nil).Informer(),
		deployments: appsinformers.NewDeploymentInformer(typed, "", 0, nil),
		queue:       workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]()),
	}, nil
}

func (c *controller) has(fault string) bool { return slices.Contains(c.faults, fault) }

// start returns once the caches are full. A Deployment has its Widget's name,
// so events of both kinds lead to the same key.
func (c *controller) start(ctx context.Context) error {
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			c.queue.Add(name)
		}
	}
	for _, informer := range []cache.SharedIndexInformer{c.widgets, c.deployments} {
		handler := cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }, DeleteFunc: enqueue}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
	}
	if !cache.WaitForCacheSync(ctx.Done(), c.widgets.HasSynced, c.deployments.HasSynced) {
		return ctx.Err()
	}
	if c.has(hoardSecrets) {
		go coreinformers.NewSecretInformer(c.typed, "", 0, nil).RunWithContext(ctx)
	}
	if c.has(staleCache) {
		go c.poll(ctx)
	}
	if c.has(lostWork) {
		if err := c.todo.load(); err != nil {
			return err
		}
	}
	go c.work(ctx)
	return nil
}

func (c *controller) work(ctx context.Context) {
	for ctx.Err() == nil {
		name, _ := c.queue.Get()
		began := time.Now()
		err := c.reconcile(ctx, name)
		c.spent.Add(int64(time.Since(began)))
		if err != nil {
			log.Printf("reconcile %s: %q", name, err)
			c.failed.Add(1)
			if !c.has(noRetry) {
				c.queue.AddRateLimited(name)
			}
		} else {
			c.succeeded.Add(1)
			c.queue.Forget(name)
		}
		c.queue.Done(name)
	}
}

func (c *controller) reconcile(ctx context.Context, name cache.ObjectName) error {
	if _, exists, err := c.widgets.GetStore().GetByKey(name.String()); err != nil || !exists && !c.has(staleCache) {
		return err
	}
	if c.has(crash) {
		panic("cannot cope with Widget " + name.String())
	}
	// A live read, so that a stale cache never causes a write in a healthy run.
	object, err := c.dynamic.Resource(widgets).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return ignore(err, apierrors.IsNotFound)
	}
	var w widget
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &w); err != nil {
		return err
	}
	switch {
	case w.DeletionTimestamp != nil:
		return c.finalize(ctx, &w)
	case c.has(lostWork) && !c.todo.has(&w):
		return nil
	case !slices.Contains(w.Finalizers, finalizer):
		w.Finalizers = append(w.Finalizers, finalizer)
		return c.update(ctx, &w)
	}
	deployment, err := c.ensureChildren(ctx, &w)
	if err != nil {
		return err
	}
	if c.has(idleWrites) {
		c.queue.AddAfter(name, 100*time.Millisecond)
	}
	return c.report(ctx, &w, deployment)
}

func (c *controller) ensureChildren(ctx context.Context, w *widget) (*appsv1.Deployment, error) {
	deployments := c.typed.AppsV1().Deployments(w.Namespace)
	name := w.Name
	if c.has(staleCache) {
		name = c.childByCache(w)
	}
	deployment, err := deployments.Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil && *deployment.Spec.Replicas == w.Spec.Replicas:
		return deployment, nil
	case err == nil:
		deployment.Spec.Replicas = &w.Spec.Replicas
		return deployments.Update(ctx, deployment, metav1.UpdateOptions{})
	case !apierrors.IsNotFound(err):
		return nil, err
	}

	labels := map[string]string{widgetLabel: w.Name}
	named := metav1.ObjectMeta{Name: w.Name, Labels: labels}
	if c.has(listAll) {
		if _, err := deployments.List(ctx, metav1.ListOptions{}); err != nil {
			return nil, err
		}
	}
	switch {
	case c.has(forbidden), c.has(forbiddenIgnored):
		_, err := c.typed.CoreV1().Secrets(w.Namespace).Create(ctx, &corev1.Secret{ObjectMeta: named}, metav1.CreateOptions{})
		if err != nil && c.has(forbidden) {
			return nil, err
		}
		log.Printf("create a Secret: %v", err)
	case c.has(memory):
		c.hoard = append(c.hoard, bytes.Repeat([]byte{1}, 8<<20))
	case c.has(slowLeak):
		c.hoard = append(c.hoard, bytes.Repeat([]byte{1}, 100<<10))
	}
	_, err = c.typed.CoreV1().ConfigMaps(w.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: named}, metav1.CreateOptions{})
	if err := ignore(err, apierrors.IsAlreadyExists); err != nil {
		return nil, err
	}
	named.Name, named.OwnerReferences = name, []metav1.OwnerReference{*metav1.NewControllerRef(w, w.GroupVersionKind())}
	return deployments.Create(ctx, &appsv1.Deployment{
		ObjectMeta: named,
		Spec: appsv1.DeploymentSpec{
			Replicas: &w.Spec.Replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "widget", Image: w.Spec.Image}}},
			},
		},
	}, metav1.CreateOptions{})
}

func (c *controller) report(ctx context.Context, w *widget, deployment *appsv1.Deployment) error {
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Deploying", ObservedGeneration: w.Generation}
	status := deployment.Status
	if status.ObservedGeneration == deployment.Generation && status.ReadyReplicas == w.Spec.Replicas && status.Replicas == w.Spec.Replicas {
		ready.Status, ready.Reason = metav1.ConditionTrue, "Deployed"
	}
	if !meta.SetStatusCondition(&w.Status.Conditions, ready) && !c.has(idleWrites) && !c.has(rewriteStatus) {
		return nil
	}
	w.Status.ObservedGeneration, w.Status.Replicas = w.Generation, status.Replicas
	return c.update(ctx, w, "status")
}

func (c *controller) finalize(ctx context.Context, w *widget) error {
	if c.has(stuckFinalizer) || !slices.Contains(w.Finalizers, finalizer) {
		return nil
	}
	if !c.has(leak) {
		err := c.typed.CoreV1().ConfigMaps(w.Namespace).Delete(ctx, w.Name, metav1.DeleteOptions{})
		if err := ignore(err, apierrors.IsNotFound); err != nil {
			return err
		}
	}
	w.Finalizers = slices.DeleteFunc(w.Finalizers, func(name string) bool { return name == finalizer })
	return c.update(ctx, w)
}

func (c *controller) update(ctx context.Context, w *widget, subresource ...string) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(w)
	if err != nil {
		return err
	}
	_, err = c.dynamic.Resource(widgets).Namespace(w.Namespace).
		Update(ctx, &unstructured.Unstructured{Object: content}, metav1.UpdateOptions{}, subresource...)
	return err
}

func ignore(err error, harmless func(error) bool) error {
	if harmless(err) {
		return nil
	}
	return err
}

// serveMetrics has the operator's own, and those that controller-runtime would show.
func (c *controller) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	_, _ = fmt.Fprintf(w, `# TYPE widget_reconciles_total counter
widget_reconciles_total{result="success"} %d
widget_reconciles_total{result="error"} %d
# TYPE widgets gauge
widgets %d
controller_runtime_reconcile_total{controller="widget",result="success"} %[1]d
controller_runtime_reconcile_total{controller="widget",result="error"} %[2]d
controller_runtime_reconcile_errors_total{controller="widget"} %[2]d
# TYPE controller_runtime_reconcile_time_seconds summary
controller_runtime_reconcile_time_seconds_sum{controller="widget"} %[4]g
workqueue_depth{name="widget"} %[5]d
`, c.succeeded.Load(), c.failed.Load(), len(c.widgets.GetStore().ListKeys()), time.Duration(c.spent.Load()).Seconds(), c.queue.Len())
}

const (
	finalizer = "example.com/settings"
	// widgetLabel names the Widget that an object is for.
	widgetLabel = "example.com/widget"
)

var widgets = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              widgetSpec   `json:"spec"`
	Status            widgetStatus `json:"status"`
}

type widgetSpec struct {
	Replicas int32 `json:"replicas"`
	// Image is defaulted by the mutating webhook.
	Image string `json:"image,omitempty"`
}

type widgetStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Replicas           int32              `json:"replicas"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}
