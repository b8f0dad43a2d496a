package testproxy_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
)

func TestProxy(t *testing.T) {
	c := testcluster.New(t, controlplane.Settings{})

	t.Run("the kubeconfig works and other callers get no rights", func(t *testing.T) {
		config, err := clientcmd.BuildConfigFromFlags("", testproxy.New(t, c.Config).Kubeconfig)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); err != nil {
			t.Error(err)
		}
		_, err = kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(config)).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		if !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err) {
			t.Errorf("without the token: %v", err)
		}
	})

	t.Run("faults come before and after the write", func(t *testing.T) {
		const requests = 30
		flaky := &testproxy.Flaky{Seed: 1, Share: 1}
		p := testproxy.New(t, c.Config, flaky.Hook())
		for i := range requests {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("flaky-", i), Labels: map[string]string{"flaky": "yes"}}}
			if _, err := p.Client.Typed.CoreV1().ConfigMaps("default").Create(t.Context(), object, metav1.CreateOptions{}); err == nil {
				t.Fatal("a request got through")
			}
		}
		made, err := c.Client.Typed.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{LabelSelector: "flaky"})
		if err != nil {
			t.Fatal(err)
		}
		if n := len(made.Items); n == 0 || n == requests || flaky.Injected.Load() != requests {
			t.Errorf("%d of %d failed writes took effect, with %d faults", n, requests, flaky.Injected.Load())
		}
	})

	t.Run("watches expire in both encodings", func(t *testing.T) {
		p := testproxy.New(t, c.Config, testproxy.ExpireWatches(time.Second))
		for name, start := range map[string]func(context.Context, metav1.ListOptions) (watch.Interface, error){
			"protobuf": p.Client.Typed.CoreV1().Namespaces().Watch,
			"JSON":     p.Client.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Watch,
		} {
			w, err := start(t.Context(), metav1.ListOptions{})
			if err != nil {
				t.Fatal(err)
			}
			var last watch.Event
			for last = range w.ResultChan() {
				continue
			}
			if last.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(last.Object)) {
				t.Errorf("%s: the last event is %+v", name, last)
			}
		}
	})
}
