package installer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// sharedLabel marks an object of the shared installation. An object without it
// is somebody else's, and is never written or deleted. The value is its part.
const (
	sharedLabel = "scalesim/installation"

	partCRD        = "crd"
	partAccess     = "access"
	partController = "controller"
	partRenewal    = "token-renewal"
	partStages     = "stages"
	// partInClusterStages goes with the Deployments, or with a foreign KWOK.
	partInClusterStages = "in-cluster-stages"
)

const (
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	// servingPatience is how long the servers may take to serve a new kind.
	servingPatience = 2 * time.Minute
	// parallelism bounds the requests in flight.
	parallelism = 32
)

// each calls do for the items, several at a time, and stops at the first error.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	return kube.Each(ctx, parallelism, len(items), func(ctx context.Context, i int) error { return do(ctx, items[i]) })
}

func isShared(object metav1.Object) bool {
	return object.GetLabels()[sharedLabel] != ""
}

func labelled(object *unstructured.Unstructured, part string) *unstructured.Unstructured {
	object = object.DeepCopy()
	object.SetLabels(with(object.GetLabels(), sharedLabel, part))
	return object
}

// with sets a key in a map that may be nil.
func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

var errTerminating = errors.New("an earlier one is still being deleted")

// ensure applies an object unless somebody else has one of that name, and
// reports whether the object is ours.
func (in *install) ensure(ctx context.Context, object *unstructured.Unstructured, part string) (bool, error) {
	resource, err := in.client.Resource(ctx, object.GroupVersionKind())
	if err != nil {
		return false, fmt.Errorf("apply %s: %w", kube.Describe(object), err)
	}
	object = labelled(object, part)
	if resource.Namespaced && object.GetNamespace() == "" {
		object.SetNamespace(namespace)
	}
	foreign := false
	again := func(err error) bool { return errors.Is(err, errTerminating) || kube.Transient(err) }
	err = kube.RetryWhile(ctx, 30*time.Second, again, func() error {
		existing, err := in.client.Existing(ctx, resource, object)
		if existing == nil {
			return err
		}
		if existing.DeletionTimestamp != nil {
			return errTerminating
		}
		foreign = !isShared(existing)
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("apply %s: %w", kube.Describe(object), err)
	}
	if foreign {
		return false, nil
	}
	_, err = in.client.Apply(ctx, object)
	return true, err
}

// ensureAll applies objects in parallel, one wave after another.
func (in *install) ensureAll(ctx context.Context, all objects, part string) error {
	return kube.InWaves(ctx, parallelism, all, func(ctx context.Context, object *unstructured.Unstructured) error {
		_, err := in.ensure(ctx, object, part)
		if err != nil && ctx.Err() == nil && object.GetKind() == "FlowSchema" {
			in.warn("KWOK's requests will queue with other clients', so nodes may flap under load: %v", err)
			return nil
		}
		return err
	})
}

// applyCRDs returns once their kinds are served.
func (in *install) applyCRDs(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, servingPatience, fmt.Errorf("gave up after %s", servingPatience))
	defer cancel()
	return each(ctx, in.bundle.crds, func(ctx context.Context, crd *unstructured.Unstructured) error {
		ours, err := in.ensure(ctx, crd, partCRD)
		if err != nil {
			return err
		}
		if crd.GetName() == stageCRD {
			in.foreignCRD = !ours
		}
		return in.client.AwaitCRD(ctx, crd.GetName())
	})
}

// whileUnserved repeats a request for Stages. With several API servers, one
// may answer 404 after another has begun to serve the kind.
func whileUnserved(ctx context.Context, request func() error) error {
	return kube.RetryWhile(ctx, servingPatience, func(err error) bool { return apierrors.IsNotFound(err) || kube.IsNotServed(err) }, request)
}

// listStages is used in place of a get, whose 404 could mean either that a
// name is free or that the kind is not served yet.
func (in *install) listStages(ctx context.Context) (map[string]*metav1.PartialObjectMetadata, error) {
	var list *metav1.PartialObjectMetadataList
	err := whileUnserved(ctx, func() (err error) {
		list, err = kube.List(ctx, in.client.Metadata.Resource(stageResource).List, metav1.ListOptions{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the Stages: %w", err)
	}
	byName := map[string]*metav1.PartialObjectMetadata{}
	for i := range list.Items {
		byName[list.Items[i].Name] = &list.Items[i]
	}
	return byName, nil
}

// applyStages adds or updates stages, leaves others' alone, and reads them back.
func (in *install) applyStages(ctx context.Context, all objects, part string) error {
	if len(all) == 0 {
		return nil
	}
	before, err := in.listStages(ctx)
	if err != nil {
		return err
	}
	err = each(ctx, all, func(ctx context.Context, object *unstructured.Unstructured) error {
		if !isStage(object) {
			_, err := in.ensure(ctx, in.withDefaultClass(object), part)
			return err
		}
		if existing := before[object.GetName()]; existing != nil && !isShared(existing) {
			return nil
		}
		return whileUnserved(ctx, func() error {
			_, err := in.client.Apply(ctx, labelled(object, part))
			return err
		})
	})
	if err != nil {
		return err
	}
	after, err := in.listStages(ctx)
	if err != nil {
		return err
	}
	var missing []string
	for _, object := range all {
		switch name := object.GetName(); {
		case !isStage(object):
		case after[name] == nil:
			missing = append(missing, name)
		case before[name] == nil || before[name].ResourceVersion != after[name].ResourceVersion:
			in.stagesChanged = true
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return fmt.Errorf("the cluster accepted these Stages but does not have them: %s", abridge(missing))
	}
	return nil
}

// withDefaultClass makes a StorageClass the default on a cluster that scalesim
// started, and on no other.
func (in *install) withDefaultClass(object *unstructured.Unstructured) *unstructured.Unstructured {
	if object.GetKind() != "StorageClass" {
		return object
	}
	object = object.DeepCopy()
	annotations := with(object.GetAnnotations(), defaultClassAnnotation, "true")
	if !in.record.Dedicated {
		delete(annotations, defaultClassAnnotation)
	}
	object.SetAnnotations(annotations)
	return object
}

// prune deletes what an earlier version of a part had and this one has not.
func (in *install) prune(ctx context.Context, part string, wanted objects) error {
	t, err := newTeardown(ctx, in.client, in.progress)
	if err != nil {
		return err
	}
	found, err := t.find(ctx, t.kinds, sharedLabel+"="+part)
	if err != nil {
		return err
	}
	return t.delete(ctx, slices.DeleteFunc(found, func(old item) bool {
		return old.kind.Kind == "Namespace" || slices.ContainsFunc(wanted, func(object *unstructured.Unstructured) bool {
			return object.GetKind() == old.kind.Kind && object.GetName() == old.Name
		})
	}))
}

const renewalRole = "scalesim-token-renewal"

// allowRenewal lets KWOK's account ask for its own tokens, so that a local
// controller outlives the login that started it. It is no part of the manifest,
// which may be upstream's, and a pod gets its tokens from its kubelet.
func (in *install) allowRenewal(ctx context.Context) {
	// The embedded cluster's login never expires.
	if in.record.Dedicated {
		return
	}
	home, account, _ := strings.Cut(in.record.ServiceAccount, "/")
	meta := metav1.ObjectMeta{Namespace: home, Name: renewalRole}
	kind := func(name string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: name}
	}
	var grant objects
	for _, object := range []any{
		&rbacv1.Role{TypeMeta: kind("Role"), ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, ResourceNames: []string{account}, Verbs: []string{"create"},
		}}},
		&rbacv1.RoleBinding{
			TypeMeta: kind("RoleBinding"), ObjectMeta: meta,
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: home, Name: account}},
		},
	} {
		content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // These types convert.
		grant = append(grant, &unstructured.Unstructured{Object: content})
	}
	if err := in.ensureAll(ctx, grant, partRenewal); err != nil && ctx.Err() == nil {
		in.warn("The local controller cannot renew its own token, so it stops working within an hour of your login expiring: %v", err)
	}
}

// wakeAfter is how long a canary may lack its lease before KWOK is woken. A
// working one answers sooner, so that a repeated install writes nothing.
const wakeAfter = time.Second

// wake makes stock KWOK read its stages again, by annotating one of ours. It
// caches them under the version that its watch has reached, which can be ahead
// of what it has stored. So it can overlook the latest changes, or on starting
// all stages, and it starts a kind's controller only when a Stage changes.
func (in *install) wake(ctx context.Context) error {
	if in.result.Mode == Local {
		return nil
	}
	stages, err := in.listStages(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(stages)) {
		if !isShared(stages[name]) {
			continue
		}
		err := kube.MergePatch(ctx, in.client.Metadata.Resource(stageResource).Patch, name, nudgePatch())
		if err != nil {
			return fmt.Errorf("annotate Stage %s so that KWOK reads its stages again: %w", name, err)
		}
		return nil
	}
	return nil
}

// nudgePatch changes an object in a way that only makes KWOK look at it.
func nudgePatch() []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, names.Nudge, time.Now().UnixNano())
}

// withNodeWrites lets a user's stage label, taint and delete nodes. It is for a
// cluster with no real ones, since RBAC cannot tell those from the fake.
func withNodeWrites(access objects) objects {
	access = slices.Clone(access)
	for i, object := range access {
		if rules, ok := object.Object["rules"].([]any); ok && object.GetKind() == "ClusterRole" {
			access[i] = object.DeepCopy()
			access[i].Object["rules"] = append(slices.Clone(rules),
				map[string]any{"apiGroups": []any{""}, "resources": []any{"nodes"}, "verbs": []any{"patch", "delete"}})
		}
	}
	return access
}
