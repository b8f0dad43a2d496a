package cluster

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Batch is objects that are applied together.
type Batch struct {
	Objects []input.Object
	// Namespace takes those that name none.
	Namespace string
	Paced     bool
	// Step and Track are set if the objects are to be waited for. Track gets each answer, with the time of its request and its goal.
	Step  string
	Track func(kube.Resource, *unstructured.Unstructured, timeline.Created)
}

// Apply applies namespaces and CRDs first, wherever they stand.
func (c *Cluster) Apply(ctx context.Context, b Batch) error {
	err := kube.InWaves(ctx, concurrency, b.Objects, func(ctx context.Context, object input.Object) error {
		if !b.Paced {
			c.requests <- struct{}{}
			defer func() { <-c.requests }()
		}
		return c.applyObject(ctx, b, object)
	})
	if err != nil {
		return err
	}
	return c.showNodeStages(ctx, b.Objects)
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
		if err := c.observer.WatchOwned(resource); err != nil {
			return err
		}
	}
	requested := c.observer.Now()
	answer, err := c.Client.Apply(ctx, object.Unstructured)
	if err != nil {
		return Blame(ctx, object.Source, err)
	}
	isCRD, name := kube.IsCRD(answer), answer.GetName() // the answer is the observer's from here on
	if b.Track != nil {
		b.Track(resource, answer, timeline.Created{Requested: requested, Goal: c.plan.Rules.Goal(object.Object)})
	}
	if isCRD {
		c.lastCRD.Store(int64(c.observer.Now()))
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
	if c.plan.Nodes != nil {
		fleet.Confine(object.Unstructured, names.Owner, c.Fleet.Owner)
	} else {
		fleet.Confine(object.Unstructured, names.Node, names.Fake)
	}
	kind := object.GroupVersionKind()
	if c.Real && !input.IsBuiltin(kind) && c.plan.Rules.Kind(kind.GroupKind()).HasRules && !fleet.HasPodTemplate(object.Unstructured) {
		c.Warn("%s has no pod template that scalesim can find, so nothing keeps its pods off real nodes", object.GetKind())
	}
	return c.CheckNodeNames(object.Source, object.Unstructured)
}

// CheckNodeNames refuses an object whose pods are bound by name to a node that is not a fake one.
func (c *Cluster) CheckNodeNames(source string, object *unstructured.Unstructured) error {
	for _, name := range fleet.NamedNodes(object) {
		if !c.hasNode(name) {
			return outcome.BadInput("%s: %s sets nodeName %q, which is not one of scalesim's fake nodes", source, kube.Describe(object), name)
		}
	}
	return nil
}

func setLabel(object *unstructured.Unstructured, key, value string) {
	set := object.GetLabels()
	if set == nil {
		set = map[string]string{}
	}
	set[key] = value
	object.SetLabels(set)
}
