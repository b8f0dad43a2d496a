package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// NamespaceName is the name of the run's i'th namespace.
func (c *Cluster) NamespaceName(i int) string {
	if i == 0 {
		return c.Namespace
	}
	return fmt.Sprintf("%s-%d", c.Namespace, i)
}

// namespace is one that the plan uses.
type namespace struct {
	once sync.Once
	made bool
	err  error
}

// EnsureNamespace creates a namespace if it is missing, and waits for its
// default ServiceAccount, without which every pod is refused.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) (made bool, err error) {
	c.mu.Lock()
	ns := c.namespaces[name]
	if ns == nil {
		ns = &namespace{}
		c.namespaces[name] = ns
		c.observer.Append(0, timeline.NamespaceUsed{Name: name})
	}
	c.mu.Unlock()
	ns.once.Do(func() {
		core := c.Client.Typed.CoreV1()
		_, ns.err = kube.Get(ctx, core.Namespaces().Get, name)
		ns.made = apierrors.IsNotFound(ns.err)
		if ns.made {
			object := &unstructured.Unstructured{}
			object.SetAPIVersion("v1")
			object.SetKind("Namespace")
			object.SetName(name)
			setLabel(object, names.Owner, c.Fleet.Owner)
			_, ns.err = c.Client.Apply(ctx, object)
		}
		if ns.err != nil {
			return
		}
		missing := func(err error) bool { return apierrors.IsNotFound(err) || kube.Transient(err) }
		ns.err = kube.RetryWhile(ctx, 2*time.Minute, missing, func() error {
			_, err := core.ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
			return err
		})
		if apierrors.IsNotFound(ns.err) {
			ns.err = fmt.Errorf("namespace %s got no default ServiceAccount: is the cluster's controller manager running?", name)
		}
	})
	return ns.made, ns.err
}

// UsesNamespace reports whether the run has put something into a namespace.
func (c *Cluster) UsesNamespace(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return name == c.Namespace || c.namespaces[name] != nil
}

// Prepare makes the first namespaces, if the objects need one, and starts the
// watches of their kinds, so that neither is in a step's time.
func (c *Cluster) Prepare(ctx context.Context, objects []input.Object, namespaces int) error {
	needsNamespace := false
	for _, object := range objects {
		// A kind that is not served yet may come with these objects' own CRDs.
		if resource, err := c.Client.Resource(ctx, object.GroupVersionKind()); err == nil {
			needsNamespace = needsNamespace || resource.Namespaced && object.GetNamespace() == ""
			if err := c.observer.WatchOwned(resource); err != nil {
				return err
			}
		}
	}
	if !needsNamespace {
		return nil
	}
	return Each(ctx, namespaces, func(ctx context.Context, i int) error {
		_, err := c.EnsureNamespace(ctx, c.NamespaceName(i))
		return err
	})
}

// forgetNamespace is for one that a step has deleted, and a later one may need again.
func (c *Cluster) forgetNamespace(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.namespaces, name)
	c.observer.Append(0, timeline.NamespaceUsed{Name: name, Deleted: true})
}
