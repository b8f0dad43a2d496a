package engine

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// Cluster is how steps write to the cluster: marked as the owner's, kept off real
// nodes, and never over what somebody else has made.
type Cluster struct {
	Env
	runner *Runner
	// requests bounds the unpaced requests in flight.
	requests chan struct{}
	// lastCRD is when a CRD was last applied that the garbage collector may not know, or 0.
	lastCRD  atomic.Int64
	adoption adoption

	mu         sync.Mutex
	namespaces map[string]*namespace
	nodesMade  int
	poolSizes  map[string]int
}

// Batch is objects that are applied together.
type Batch struct {
	Objects []input.Object
	// Namespace takes those that name none.
	Namespace string
	Paced     bool
	// Step and Track are set if the objects are to be waited for. Track gets each answer, and the time of its request.
	Step  string
	Track func(answer world.Answer)
}

// Apply applies namespaces and CRDs first, wherever they stand.
func (c *Cluster) Apply(ctx context.Context, b Batch) error {
	return kube.InWaves(ctx, concurrency, b.Objects, func(ctx context.Context, object input.Object) error {
		if !b.Paced {
			c.requests <- struct{}{}
			defer func() { <-c.requests }()
		}
		return c.applyObject(ctx, b, object)
	})
}

func (c *Cluster) applyObject(ctx context.Context, b Batch, object input.Object) error {
	resource, err := c.Client.Resource(ctx, object.GroupVersionKind())
	if err != nil {
		return Blame(ctx, object.Source, err)
	}
	mayExist := !c.Empty || resource.Kind == "Namespace"
	if !resource.Namespaced {
		object.SetNamespace("")
	} else {
		if object.GetNamespace() == "" {
			object.SetNamespace(b.Namespace)
		}
		made, err := c.EnsureNamespace(ctx, object.GetNamespace())
		if err != nil {
			return Blame(ctx, object.Source, err)
		}
		mayExist = !made && (mayExist || object.GetNamespace() == metav1.NamespaceSystem)
	}
	if mayExist || !resource.Namespaced {
		if borrowed, err := c.checkOwner(ctx, resource, object); borrowed || err != nil {
			return err
		}
	}
	// A node of the input is as fake as any other, where there are no real ones.
	if !c.Real && object.GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Node") {
		if err := c.adoptNode(ctx, object, b.Step); err != nil {
			return err
		}
	}
	if err := c.adapt(object, b.Step); err != nil {
		return err
	}
	if b.Track != nil {
		if err := c.runner.observer.WatchOwned(resource); err != nil {
			return err
		}
	}
	requested := c.runner.observer.Now()
	answer, err := c.Client.Apply(ctx, object.Unstructured)
	if err != nil {
		return Blame(ctx, object.Source, err)
	}
	isCRD, name := kube.IsCRD(answer), answer.GetName() // the answer is the world's from here on
	if b.Track != nil {
		b.Track(world.Answer{Request: world.Request{At: requested}, Resource: world.Resource(resource), Content: answer, Goal: c.runner.plan.Rules.Goal(object.Object)})
	}
	if isCRD {
		c.lastCRD.Store(int64(c.runner.observer.Now()))
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		return c.Client.AwaitCRD(ctx, name)
	}
	return nil
}

// checkOwner keeps scalesim from taking over, and so from later deleting, what
// it did not create. Others' namespaces and CRDs are borrowed as they are.
func (c *Cluster) checkOwner(ctx context.Context, resource kube.Resource, object input.Object) (borrowed bool, err error) {
	existing, err := c.Client.Existing(ctx, resource, object)
	if existing == nil {
		return false, Blame(ctx, object.Source, err)
	}
	what, owner := kube.Describe(object.Unstructured), existing.Labels[names.Owner]
	switch {
	case owner == c.Fleet.Owner:
		return false, nil
	case strings.HasPrefix(owner, RunPrefix): // Even its namespaces and CRDs may be about to go.
	case existing.Labels[names.Simulated] != "" && len(existing.OwnerReferences) == 1 && existing.OwnerReferences[0].Name == c.Namespace:
		// The input's own DeviceClass replaces the one that this run alone has for its pools.
		return false, nil
	case resource.Kind == "Namespace" || kube.IsCRD(object.Unstructured) || existing.Labels[names.Simulated] != "":
		c.Warn("%s already exists and is used as it is", what)
		return true, nil
	case isAutomatic(resource.Kind, object.GetName()):
		// Exports hold these, and the cluster has made its own.
		return true, nil
	case input.IsClusterMade(object.GroupVersionKind().GroupKind(), existing):
		c.Warn("%s is built into Kubernetes and is used as it is", what)
		return true, nil
	case owner == "" && resource.Kind == "Stage":
		return false, outcome.BadInput("%s: %s already exists: give yours another name or, to replace one that scalesim installed, list it under the scenario's stages", object.Source, what)
	}
	if owner != "" {
		return false, outcome.BadInput("%s: %s already exists and belongs to %s", object.Source, what, c.OtherUser(ctx, owner))
	}
	return false, outcome.BadInput("%s: %s already exists and was not created by this scalesim, so it is left alone: leave it out of the input, or use another name", object.Source, what)
}

// RunPrefix begins the owner id of every scenario run.
const RunPrefix = "run-"

// isAutomatic knows the objects that Kubernetes puts into a namespace by itself.
func isAutomatic(kind, name string) bool {
	return kind == "ServiceAccount" && name == "default" || kind == "ConfigMap" && name == "kube-root-ca.crt" ||
		kind == "Service" && name == "kubernetes"
}

// adapt marks an object as this owner's and keeps it off anything real.
func (c *Cluster) adapt(object input.Object, stepName string) error {
	setLabel(object.Unstructured, names.Owner, c.Fleet.Owner)
	if stepName != "" {
		setLabel(object.Unstructured, names.Step, stepName)
	}
	// A StatefulSet leaves its claims behind, and only a label lets down find them.
	if claims, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "volumeClaimTemplates"); object.GetKind() == "StatefulSet" {
		templates, _ := claims.([]any)
		for _, template := range templates {
			if claim, ok := template.(map[string]any); ok {
				setLabel(&unstructured.Unstructured{Object: claim}, names.Owner, c.Fleet.Owner)
			}
		}
	}
	if c.Real {
		fleet.SimulateStorage(object.Unstructured)
	} else {
		fleet.WithoutDefaultClass(object.Unstructured)
	}
	if !c.Confined {
		return nil
	}
	if c.runner.plan.Nodes != nil {
		fleet.Confine(object.Unstructured, names.Owner, c.Fleet.Owner)
	} else {
		fleet.Confine(object.Unstructured, names.Node, names.Fake)
	}
	kind := object.GroupVersionKind()
	if c.Real && !input.IsBuiltin(kind) && c.runner.plan.Rules.Kind(kind.GroupKind()).HasRules && !fleet.HasPodTemplate(object.Unstructured) {
		c.Warn("%s has no pod template that scalesim can find, so nothing keeps its pods off real nodes", object.GetKind())
	}
	return c.CheckNodeNames(object.Source, object.Unstructured)
}

// CheckNodeNames refuses an object whose pods are bound by name to a node that is not a fake one.
func (c *Cluster) CheckNodeNames(source string, object *unstructured.Unstructured) (err error) {
	for _, name := range fleet.NamedNodes(object) {
		c.runner.view(func(w *world.World) {
			if w.Nodes[name] == nil {
				err = outcome.BadInput("%s: %s sets nodeName %q, which is not one of scalesim's fake nodes", source, kube.Describe(object), name)
			}
		})
	}
	return err
}

func setLabel(object *unstructured.Unstructured, key, value string) {
	set := object.GetLabels()
	if set == nil {
		set = map[string]string{}
	}
	set[key] = value
	object.SetLabels(set)
}

// collectorDiscovery is a little over how often the garbage collector looks for new kinds.
const collectorDiscovery = 32 * time.Second

// CollectorDelay is how much longer the garbage collector may take to notice the run's CRDs.
func (c *Cluster) CollectorDelay() time.Duration {
	if applied := time.Duration(c.lastCRD.Load()); applied > 0 {
		return max(0, applied+collectorDiscovery-c.runner.observer.Now())
	}
	return 0
}

// DeletePod deletes that very pod. grace may be nil for the pod's own.
func (c *Cluster) DeletePod(ctx context.Context, pod *world.Pod, grace *int64) error {
	return Blame(ctx, "delete pod "+pod.Name, DeleteOnce(ctx, pod.UID, func(options metav1.DeleteOptions) error {
		options.GracePeriodSeconds = grace
		return c.Client.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	}))
}

// DeleteOnce sends a delete with a UID precondition, for which a conflict means
// the same as Not Found: that very object is gone.
func DeleteOnce(ctx context.Context, uid types.UID, request func(metav1.DeleteOptions) error) error {
	err := kube.Retry(ctx, func() error { return request(*metav1.NewPreconditionDeleteOptions(string(uid))) })
	if apierrors.IsConflict(err) {
		return nil
	}
	return kube.IgnoreNotFound(err)
}

// Warn adds a warning to the result, once.
func (c *Cluster) Warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); c.runner.remember(&c.runner.result.Warnings, text) {
		c.Progress.Warn(text)
	}
}
