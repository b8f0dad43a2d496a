package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// clientCommand makes this binary the peer's client. In a process of its own,
// it is measured just as the scalesim command is.
const clientCommand = "peer-client"

const createConcurrency = 32

func connect(kubeconfig string) (*kubernetes.Clientset, error) {
	// Not the usual loading rules: they fall back to other clusters.
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	if err := clientcmd.ResolveLocalPaths(file); err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.ContentType = runtime.ContentTypeProtobuf
	config.DisableCompression = true
	return kubernetes.NewForConfig(config)
}

// runClient takes KUBECONFIG NODES PODS and returns when every pod is Ready.
func runClient(ctx context.Context, args []string) error {
	if len(args) != 3 {
		return errors.New("usage: " + clientCommand + " KUBECONFIG NODES PODS")
	}
	client, connectErr := connect(args[0])
	nodes, nodesErr := strconv.Atoi(args[1])
	pods, podsErr := strconv.Atoi(args[2])
	if err := errors.Join(connectErr, nodesErr, podsErr); err != nil {
		return err
	}
	want := size{Nodes: nodes, Pods: pods}

	if err := createAll(ctx, want.Nodes, func(ctx context.Context, i int) error {
		_, err := client.CoreV1().Nodes().Create(ctx, newNode(i), metav1.CreateOptions{})
		return err
	}); err != nil {
		return fmt.Errorf("create nodes: %w", err)
	}
	// Pods that came before the not-ready taints are gone, or before their
	// service account, would fail and sit out a back-off.
	if err := await(ctx, client, "nodes", metav1.NamespaceAll, fields.Everything(), want.Nodes,
		func(node *corev1.Node) bool { return nodeReady(node) && len(node.Spec.Taints) == 0 }); err != nil {
		return err
	}
	if err := await(ctx, client, "serviceaccounts", metav1.NamespaceDefault, fields.OneTermEqualSelector("metadata.name", "default"), 1,
		func(*corev1.ServiceAccount) bool { return true }); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// The selector leaves the API server one event to send per pod.
		running := fields.OneTermEqualSelector("status.phase", string(corev1.PodRunning))
		return await(ctx, client, "pods", metav1.NamespaceDefault, running, want.Pods, podReady)
	})
	group.Go(func() error {
		return createAll(ctx, want.deployments(), func(ctx context.Context, i int) error {
			_, err := client.AppsV1().Deployments(metav1.NamespaceDefault).Create(ctx, want.newDeployment(i), metav1.CreateOptions{})
			return err
		})
	})
	return group.Wait()
}

// createAll retries, because kwokctl returns once the API server answers at
// all, which is before it admits writes.
func createAll(ctx context.Context, count int, create func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(createConcurrency)
	for i := range count {
		group.Go(func() error {
			for deadline := time.Now().Add(2 * time.Minute); ; {
				err := create(ctx, i)
				if err == nil || apierrors.IsAlreadyExists(err) {
					return nil
				}
				if apierrors.IsInvalid(err) || time.Now().After(deadline) || pause(ctx, 20*time.Millisecond) != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

// await returns once want objects of a core resource satisfy done at one time.
func await[T any](ctx context.Context, client kubernetes.Interface, resource, namespace string, selector fields.Selector, want int, done func(*T) bool) error {
	if want == 0 {
		return nil
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	satisfied := map[string]bool{}
	follow(watching, client, resource, namespace, selector, done, func(name string, ok bool) {
		if ok {
			satisfied[name] = true
		} else {
			delete(satisfied, name)
		}
		if len(satisfied) >= want {
			stop()
		}
	})
	if ctx.Err() != nil {
		return fmt.Errorf("%d of %d %s ready: %w", len(satisfied), want, resource, context.Cause(ctx))
	}
	return nil
}

// verdict is all that follow keeps of an object.
type verdict struct {
	metav1.ObjectMeta
	ok bool
}

// follow watches a core resource until ctx ends, and reports each object's
// every change with the outcome of test. A deleted object fails.
func follow[T any](ctx context.Context, client kubernetes.Interface, resource, namespace string, selector fields.Selector, test func(*T) bool, report func(name string, ok bool)) {
	changed := func(object any) { report(object.(*verdict).Name, object.(*verdict).ok) }
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), resource, namespace, selector),
		ObjectType:    any(new(T)).(runtime.Object),
		Transform: func(object any) (any, error) {
			typed, isNew := object.(*T)
			if !isNew {
				return object, nil
			}
			meta := object.(metav1.Object)
			return &verdict{metav1.ObjectMeta{Name: meta.GetName(), ResourceVersion: meta.GetResourceVersion()}, test(typed)}, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    changed,
			UpdateFunc: func(_, object any) { changed(object) },
			DeleteFunc: func(object any) {
				name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // a verdict always has one
				report(name, false)
			},
		},
	})
	informer.RunWithContext(ctx)
}
