// Versus is a controller for measuring how often `scalesim run --versus` is
// right. docs/reports.md has the commands and the counts.
//
// It labels each pod with its progress, and then opens the pod's readiness gate,
// so a step cannot end before the work has.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
)

const gate = "example.com/labelled"

func main() {
	extra := flag.Int("extra", 0, "the percentage of writes that are made twice")
	racing := flag.Bool("racing", false, "act on a pod's latest state and not on each event, so that timing decides the number of writes")
	address := flag.String("ready", "", "the address that answers once the pods are watched")
	flag.Parse()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	config.QPS = -1
	l := &labeller{client: typedcorev1.NewForConfigOrDie(config), extra: *extra}
	l.start(context.Background(), *racing)
	log.Fatal(http.ListenAndServe(*address, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
}

type labeller struct {
	client *typedcorev1.CoreV1Client
	// extra and owed are in hundredths of a write.
	extra, owed int
}

// start returns once the pods are watched.
func (l *labeller) start(ctx context.Context, racing bool) {
	queue := workqueue.NewTyped[string]()
	handle := func(object any) {
		if pod := object.(*corev1.Pod); racing {
			queue.Add(cache.MetaObjectToName(pod).String())
		} else {
			l.reconcile(ctx, pod)
		}
	}
	pods, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(l.client.RESTClient(), "pods", metav1.NamespaceDefault, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }},
	})
	go informer.RunWithContext(ctx)
	go func() {
		for {
			key, _ := queue.Get()
			if object, exists, _ := pods.GetByKey(key); exists {
				l.reconcile(ctx, object.(*corev1.Pod))
			}
			queue.Done(key)
		}
	}()
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
}

// reconcile leaves a conflict to the event that caused it.
func (l *labeller) reconcile(ctx context.Context, pod *corev1.Pod) {
	patch, subresource := nextPatch(pod)
	if patch == nil {
		return
	}
	for l.owed += 100 + l.extra; l.owed >= 100; l.owed -= 100 {
		_, err := l.client.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, subresource...)
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			log.Fatal(err)
		}
	}
}

// nextPatch is nil if the pod needs nothing.
func nextPatch(pod *corev1.Pod) (patch []byte, subresource []string) {
	stage := string(pod.Status.Phase)
	if pod.Spec.NodeName == "" {
		stage = "Unbound"
	}
	open := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == gate })
	switch {
	case pod.Labels["stage"] != stage:
		return fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q, "labels": {"stage": %q}}}`, pod.ResourceVersion, stage), nil
	case pod.Status.Phase == corev1.PodRunning && !open:
		return fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "status": "True"}]}}`, gate), []string{"status"}
	}
	return nil, nil
}
