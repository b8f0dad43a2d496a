package engine

import (
	"context"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/sim/fleet"
)

func (s *step) apply(ctx context.Context, action *scenario.Apply) error {
	s.group = &observe.Group{}
	s.mu.Lock()
	s.targets[s.spec.Name] = s.group
	s.mu.Unlock()
	if len(action.PodSelector) > 0 {
		s.observer.Do(func() { s.observer.SelectPods(s.group, action.PodSelector, s.maySelect) })
	}
	if err := s.prepare(ctx, action); err != nil {
		return err
	}
	s.began = s.observer.Now()
	err := s.paced(ctx, action.Pace, action.Count, func(ctx context.Context, index int) error {
		objects, err := copyAt(action, s.out.Name, index)
		if err != nil {
			return err
		}
		return s.applyObjects(ctx, batch{
			objects: objects, namespace: s.namespaceName(index % action.Namespaces),
			step: s.spec.Name, group: s.group, paced: action.Pace.Rate > 0,
		})
	})
	s.out.Objects = len(s.objects())
	if err != nil {
		return err
	}
	return s.settle(ctx, &goal{requested: true})
}

// maySelect keeps a podSelector off the pods of a cluster's other users.
func (r *Runner) maySelect(pod *observe.Pod) bool {
	node := r.observer.Nodes[pod.Node]
	return !r.env.Confined || r.usesNamespace(pod.Namespace) || node != nil && node.Mine
}

// prepare makes the namespaces and starts the watches before the clock does.
func (s *step) prepare(ctx context.Context, action *scenario.Apply) error {
	if action.Count == 0 {
		return nil
	}
	objects, err := copyAt(action, s.out.Name, 0)
	if err != nil {
		return err
	}
	needsNamespace := false
	for _, object := range objects {
		// A kind that is not served yet may come with this step's own CRDs.
		if resource, err := s.env.Client.Resource(ctx, object.GroupVersionKind()); err == nil {
			needsNamespace = needsNamespace || resource.Namespaced && object.GetNamespace() == ""
			if err := s.observer.WatchOwned(resource); err != nil {
				return err
			}
		}
	}
	if !needsNamespace {
		return nil
	}
	return each(ctx, min(action.Namespaces, action.Count), func(ctx context.Context, i int) error {
		_, err := s.ensureNamespace(ctx, s.namespaceName(i))
		return err
	})
}

// copyAt expands one copy of an apply step. Objects that ask for a generated
// name get one that depends only on their place, so that a repeated request
// cannot make a duplicate.
func copyAt(action *scenario.Apply, stepName string, index int) ([]input.Object, error) {
	objects, err := action.Objects(index)
	if err != nil {
		return nil, &outcome.InputError{Err: err}
	}
	for i, object := range objects {
		if object.GetName() == "" {
			hash := fnv.New64a()
			_, _ = fmt.Fprint(hash, stepName, "/", index, "/", i)
			prefix := object.GetGenerateName()
			object.SetName(prefix[:min(len(prefix), 42)] + strconv.FormatUint(hash.Sum64()>>13, 36))
		}
	}
	return objects, nil
}

// batch is objects that are applied together.
type batch struct {
	objects []input.Object
	// namespace takes those that name none.
	namespace string
	// step and group are set if the objects are to be waited for.
	step  string
	group *observe.Group
	paced bool
}

// applyObjects applies namespaces and CRDs first, wherever they stand.
func (r *Runner) applyObjects(ctx context.Context, b batch) error {
	return kube.InWaves(ctx, concurrency, b.objects, func(ctx context.Context, object input.Object) error {
		if !b.paced {
			r.requests <- struct{}{}
			defer func() { <-r.requests }()
		}
		return r.applyObject(ctx, b, object)
	})
}

func (r *Runner) applyObject(ctx context.Context, b batch, object input.Object) error {
	resource, err := r.env.Client.Resource(ctx, object.GroupVersionKind())
	if err != nil {
		return blame(ctx, object.Source, err)
	}
	mayExist := !r.env.Empty || resource.Kind == "Namespace"
	if !resource.Namespaced {
		object.SetNamespace("")
	} else {
		if object.GetNamespace() == "" {
			object.SetNamespace(b.namespace)
		}
		made, err := r.ensureNamespace(ctx, object.GetNamespace())
		if err != nil {
			return blame(ctx, object.Source, err)
		}
		mayExist = !made && (mayExist || object.GetNamespace() == metav1.NamespaceSystem)
	}
	if mayExist || !resource.Namespaced {
		if borrowed, err := r.checkOwner(ctx, resource, object); borrowed || err != nil {
			return err
		}
	}
	if err := r.adapt(object, b.step); err != nil {
		return err
	}
	if b.group != nil {
		if err := r.observer.WatchOwned(resource); err != nil {
			return err
		}
	}
	requested := r.observer.Now()
	answer, err := r.env.Client.Apply(ctx, object.Unstructured)
	if err != nil {
		return blame(ctx, object.Source, err)
	}
	if b.group != nil {
		r.observer.Track(b.group, resource, answer, r.plan.Rules.Goal(object.Object), requested)
	}
	if kube.IsCRD(answer) {
		r.lastCRD.Store(int64(r.observer.Now()))
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		return r.env.Client.AwaitCRD(ctx, answer.GetName())
	}
	return nil
}

// checkOwner keeps scalesim from taking over, and so from later deleting, what
// it did not create. Others' namespaces and CRDs are borrowed as they are.
func (r *Runner) checkOwner(ctx context.Context, resource kube.Resource, object input.Object) (borrowed bool, err error) {
	var existing *metav1.PartialObjectMetadata
	err = kube.Retry(ctx, func() (err error) {
		existing, err = r.env.Client.Metadata.Resource(resource.GroupVersionResource).Namespace(object.GetNamespace()).
			Get(ctx, object.GetName(), metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, blame(ctx, object.Source, err)
	}
	what, owner := kube.Describe(object.Unstructured), existing.Labels[labels.Owner]
	switch {
	case owner == r.env.Fleet.Owner:
		return false, nil
	case strings.HasPrefix(owner, RunPrefix):
		return false, outcome.BadInput("%s: %s belongs to %s, a run that is under way or whose cleanup was blocked: give it another name, wait, or delete it", object.Source, what, owner)
	case resource.Kind == "Namespace" || kube.IsCRD(object.Unstructured):
		r.warn("%s already exists and is used as it is", what)
		return true, nil
	case isAutomatic(resource.Kind, object.GetName()):
		// Exports hold these, and the cluster has made its own.
		return true, nil
	}
	return false, outcome.BadInput("%s: %s already exists and was not created by this scalesim, so it is left alone: delete it or use another name", object.Source, what)
}

// RunPrefix begins the owner id of every scenario run.
const RunPrefix = "run-"

// isAutomatic knows the objects that Kubernetes puts into a namespace by itself.
func isAutomatic(kind, name string) bool {
	return kind == "ServiceAccount" && name == "default" || kind == "ConfigMap" && name == "kube-root-ca.crt" ||
		kind == "Service" && name == "kubernetes"
}

// adapt marks an object as this owner's and keeps it off anything real.
func (r *Runner) adapt(object input.Object, stepName string) error {
	setLabel(object.Unstructured, labels.Owner, r.env.Fleet.Owner)
	if stepName != "" {
		setLabel(object.Unstructured, labels.Step, stepName)
	}
	// A StatefulSet leaves its claims behind, and only a label lets down find them.
	if claims, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "volumeClaimTemplates"); object.GetKind() == "StatefulSet" {
		templates, _ := claims.([]any)
		for _, template := range templates {
			if claim, ok := template.(map[string]any); ok {
				setLabel(&unstructured.Unstructured{Object: claim}, labels.Owner, r.env.Fleet.Owner)
			}
		}
	}
	if r.env.Real {
		fleet.SimulateStorage(object.Unstructured)
	}
	if !r.env.Confined {
		return nil
	}
	if len(r.plan.Nodes) > 0 {
		fleet.Confine(object.Unstructured, labels.Owner, r.env.Fleet.Owner)
	} else {
		fleet.Confine(object.Unstructured, labels.Node, labels.Fake)
	}
	kind := object.GroupVersionKind()
	if r.env.Real && !input.IsBuiltin(kind) && r.plan.Rules.Kind(kind.GroupKind()).HasRules && !fleet.HasPodTemplate(object.Unstructured) {
		r.warn("%s has no pod template that scalesim can find, so nothing keeps its pods off real nodes", object.GetKind())
	}
	return r.checkNodeNames(object.Source, object.Unstructured)
}

func (r *Runner) checkNodeNames(source string, object *unstructured.Unstructured) (err error) {
	for _, name := range fleet.NamedNodes(object) {
		r.observer.Do(func() {
			if r.observer.Nodes[name] == nil {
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

func (r *Runner) namespaceName(i int) string {
	if i == 0 {
		return r.env.Namespace
	}
	return fmt.Sprintf("%s-%d", r.env.Namespace, i)
}

// namespace is one that the plan uses.
type namespace struct {
	once sync.Once
	made bool
	err  error
}

// ensureNamespace creates a namespace if it is missing, and waits for its
// default ServiceAccount, without which every pod is refused.
func (r *Runner) ensureNamespace(ctx context.Context, name string) (made bool, err error) {
	r.mu.Lock()
	ns := r.namespaces[name]
	if ns == nil {
		ns = &namespace{}
		r.namespaces[name] = ns
	}
	r.mu.Unlock()
	ns.once.Do(func() {
		core := r.env.Client.Typed.CoreV1()
		ns.err = kube.Retry(ctx, func() error {
			_, err := core.Namespaces().Get(ctx, name, metav1.GetOptions{})
			return err
		})
		if ns.made = apierrors.IsNotFound(ns.err); ns.made {
			object := &unstructured.Unstructured{}
			object.SetAPIVersion("v1")
			object.SetKind("Namespace")
			object.SetName(name)
			setLabel(object, labels.Owner, r.env.Fleet.Owner)
			_, ns.err = r.env.Client.Apply(ctx, object)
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

func (r *Runner) usesNamespace(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return name == r.env.Namespace || r.namespaces[name] != nil
}
