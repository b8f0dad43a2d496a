package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// phase orders a teardown.
type phase int

const (
	// Admission rules and aggregated APIs go first, as their backends are about to.
	phaseAdmission phase = iota
	phaseWorkloads
	// Support is what an operator may need in order to finalize its workloads.
	phaseSupport
	phaseVolumes
	phaseNamespaces
	phaseNodes
	phaseDefinitions
)

func phaseOf(kind kube.Resource) phase {
	switch group, name := kind.Group, kind.Resource; {
	case group == "admissionregistration.k8s.io", group == "apiregistration.k8s.io":
		return phaseAdmission
	case group == "rbac.authorization.k8s.io", group == "" && (name == "serviceaccounts" || name == "configmaps" || name == "secrets"):
		return phaseSupport
	case kind == volumeKind:
		return phaseVolumes
	case group == "" && name == "namespaces":
		return phaseNamespaces
	case kind == nodeKind:
		return phaseNodes
	case group == kube.CRDs.Group, group == stageKind.Group:
		return phaseDefinitions
	}
	return phaseWorkloads
}

// ownerTeardown removes one owner's objects.
type ownerTeardown struct {
	*teardown
	owner, selector string
	// fakeNodes and ownNamespaces are the names of the owner's.
	fakeNodes, ownNamespaces sets.Set[string]
	// doomed holds the owner's objects and their dependents.
	doomed sets.Set[types.UID]
}

// removeOwned removes everything that carries an owner's label. It goes on past
// objects that are stuck, and reports them all.
func (t *teardown) removeOwned(ctx context.Context, owner string, others claims) error {
	o := &ownerTeardown{
		teardown: t, owner: owner, selector: names.Owner + "=" + owner,
		fakeNodes: sets.New[string](), ownNamespaces: sets.New[string](), doomed: sets.New[types.UID](),
	}
	if all, err := listMetadata(ctx, t.client, coreKind("namespaces", "Namespace", false), o.selector); err == nil {
		for _, own := range all {
			t.namespaces = append(t.namespaces, own.Name)
		}
	}
	found, err := t.find(ctx, t.kinds, o.selector)
	if err == nil {
		found, err = o.transferShared(ctx, found, others)
	}
	if err != nil || len(found) == 0 {
		return err
	}
	kinds := map[phase][]kube.Resource{}
	for _, kind := range kindsOf(found) {
		kinds[phaseOf(kind)] = append(kinds[phaseOf(kind)], kind)
	}
	for _, i := range found {
		o.doomed.Insert(i.UID)
		if i.kind == nodeKind && (i.Annotations[names.KWOKNode] == names.Fake || i.Labels[names.Node] == names.Fake) {
			o.fakeNodes.Insert(i.Name)
		} else if phaseOf(i.kind) == phaseNamespaces {
			o.ownNamespaces.Insert(i.Name)
		}
	}
	labelled := func(what string, p phase) func() error {
		return func() error { return t.drainLabelled(ctx, what, kinds[p], o.selector) }
	}
	var errs []error
	for _, step := range []func() error{
		labelled("admission rules", phaseAdmission),
		func() error { return o.removeWorkloads(ctx, kinds[phaseWorkloads]) },
		labelled("accounts and configuration", phaseSupport),
		func() error { return o.removeNamespaces(ctx, kinds[phaseNamespaces]) },
		func() error { return t.drain(ctx, "volumes", func() ([]item, error) { return o.volumes(ctx) }) },
		func() error { return o.removeNodes(ctx, kinds[phaseNodes]) },
		func() error { return o.restoreStages(ctx, found) },
		labelled("CRDs and stages", phaseDefinitions),
	} {
		err := step()
		errs = append(errs, err)
		if _, stuck := errors.AsType[*stuckError](err); err != nil && (!stuck || ctx.Err() != nil) {
			break
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// Controllers copy labels, and may have done so since the first look.
	return t.drainLabelled(ctx, "the last objects", t.kinds, o.selector)
}

// transferShared hands a namespace or CRD that another user has objects in to that
// user, as deleting it would delete them. It returns the rest.
func (o *ownerTeardown) transferShared(ctx context.Context, found []item, others claims) ([]item, error) {
	container := func(i item) bool { return phaseOf(i.kind) == phaseNamespaces || i.kind.Group == kube.CRDs.Group }
	if len(others) == 0 || !slices.ContainsFunc(found, container) {
		return found, nil
	}
	theirs, err := o.find(ctx, o.kinds, fmt.Sprintf("%s in (%s)", names.Owner, others))
	if err != nil {
		return nil, err
	}
	var rest []item
	for _, i := range found {
		user := -1
		if container(i) && i.DeletionTimestamp == nil {
			user = slices.IndexFunc(theirs, func(t item) bool {
				if i.kind.Group == kube.CRDs.Group {
					return t.kind.GroupResource().String() == i.Name
				}
				return t.Namespace == i.Name
			})
		}
		if user < 0 {
			rest = append(rest, i)
			continue
		}
		successor := theirs[user].Labels[names.Owner]
		o.progress("Leaving %s to %s, which uses it too", i, successor)
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, names.Owner, successor)
		err := kube.MergePatch(ctx, o.client.Metadata.Resource(i.kind.GroupVersionResource).Patch, i.Name, patch)
		if err != nil {
			return nil, fmt.Errorf("leave %s to %s: %w", i, successor, err)
		}
	}
	return rest, nil
}

// removeWorkloads deletes from the top down, so that no controller replaces
// what is deleted. It does not leave dependents to the garbage collector, which
// by default makes 20 requests a second.
func (o *ownerTeardown) removeWorkloads(ctx context.Context, kinds []kube.Resource) error {
	kinds = slices.DeleteFunc(kinds, func(kind kube.Resource) bool { return kind == podKind })
	parents := slices.DeleteFunc(slices.Clone(o.kinds), func(kind kube.Resource) bool {
		name := kind.GroupResource().String()
		return name != "replicasets.apps" && name != "jobs.batch"
	})
	return o.drain(ctx, "workloads", func() ([]item, error) {
		items, err := o.find(ctx, kinds, o.selector)
		if err != nil {
			return nil, err
		}
		for _, i := range items {
			o.doomed.Insert(i.UID)
		}
		// Listed before their owners go: the collector would take them, and with
		// them the only record of whose their pods are.
		dependents, err := o.find(ctx, parents, "")
		if err != nil {
			return nil, err
		}
		dependents = slices.DeleteFunc(dependents, func(i item) bool { return !o.owns(&i.ObjectMeta) })
		for _, i := range dependents {
			o.doomed.Insert(i.UID)
		}
		if err := o.delete(ctx, slices.DeleteFunc(slices.Clone(items), func(i item) bool { return len(i.OwnerReferences) > 0 })); err != nil {
			return nil, err
		}
		if err := o.delete(ctx, dependents); err != nil {
			return nil, err
		}
		pods, err := o.pods(ctx, func(pod *corev1.Pod) bool {
			// A pod whose owners went earlier is known by the nodes that it was kept to.
			return o.owns(&pod.ObjectMeta) || pod.DeletionTimestamp != nil && pod.Spec.NodeSelector[names.Owner] == o.owner
		})
		return append(items, pods...), err
	})
}

// owns reports whether an object is the owner's, or depends only on what is.
func (o *ownerTeardown) owns(object *metav1.ObjectMeta) bool {
	if owner, labelled := object.Labels[names.Owner]; labelled {
		return owner == o.owner
	}
	return len(object.OwnerReferences) > 0 &&
		!slices.ContainsFunc(object.OwnerReferences, func(r metav1.OwnerReference) bool { return !o.doomed.Has(r.UID) })
}

// pods lists the pods that match. Those on the owner's fake nodes have no
// containers to stop, so they are forced, and go whether or not KWOK lives.
// So are those whose node has been deleted, which nothing would confirm.
func (o *ownerTeardown) pods(ctx context.Context, match func(*corev1.Pod) bool) (items []item, err error) {
	elsewhere := map[string][]int{}
	err = visit(ctx, o.client.Typed.CoreV1().Pods("").List, "", func(pod *corev1.Pod) {
		if match(pod) {
			if node := pod.Spec.NodeName; node != "" && !o.fakeNodes.Has(node) {
				elsewhere[node] = append(elsewhere[node], len(items))
			}
			pod.ManagedFields = nil
			items = append(items, item{ObjectMeta: pod.ObjectMeta, kind: podKind, force: o.force || o.fakeNodes.Has(pod.Spec.NodeName)})
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	if len(elsewhere) == 0 {
		return items, nil
	}
	nodes, err := listMetadata(ctx, o.client, nodeKind, "")
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	for _, node := range nodes {
		delete(elsewhere, node.Name)
	}
	for _, orphans := range elsewhere {
		for _, i := range orphans {
			items[i].force = true
		}
	}
	return items, nil
}

func (o *ownerTeardown) removeNamespaces(ctx context.Context, kinds []kube.Resource) error {
	return o.drain(ctx, "namespaces", func() ([]item, error) {
		namespaces, err := o.find(ctx, kinds, o.selector)
		if err != nil || len(namespaces) == 0 {
			return nil, err
		}
		pods, err := o.pods(ctx, func(pod *corev1.Pod) bool { return o.ownNamespaces.Has(pod.Namespace) })
		return append(namespaces, slices.DeleteFunc(pods, func(pod item) bool { return !pod.force })...), err
	})
}

// volumes lists the owner's volumes, and the simulated ones of its claims.
func (o *ownerTeardown) volumes(ctx context.Context) ([]item, error) {
	return listVolumes(ctx, o.client, func(v *corev1.PersistentVolume) bool {
		return v.Labels[names.Owner] == o.owner ||
			simulated(v) && (o.doomed.Has(v.Spec.ClaimRef.UID) || o.ownNamespaces.Has(v.Spec.ClaimRef.Namespace))
	})
}

func simulated(v *corev1.PersistentVolume) bool {
	return v.Spec.StorageClassName == names.StorageClass && v.Spec.ClaimRef != nil
}

func listVolumes(ctx context.Context, c *kube.Client, match func(*corev1.PersistentVolume) bool) (items []item, err error) {
	err = visit(ctx, c.Typed.CoreV1().PersistentVolumes().List, "", func(volume *corev1.PersistentVolume) {
		if match(volume) {
			items = append(items, item{ObjectMeta: volume.ObjectMeta, kind: volumeKind})
		}
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("list volumes: %w", err)
	}
	return items, nil
}

// removeNodes ends with the pods that others had put on the nodes, such as a
// DaemonSet's, which would be replaced as long as the nodes were there.
func (o *ownerTeardown) removeNodes(ctx context.Context, kinds []kube.Resource) error {
	if err := o.drainLabelled(ctx, "nodes", kinds, o.selector); err != nil || len(o.fakeNodes) == 0 {
		return err
	}
	leaseKind := kube.Resource{GroupVersionResource: coordinationv1.SchemeGroupVersion.WithResource("leases"), Kind: "Lease", Namespaced: true}
	var nodeLeases []item
	for name := range o.fakeNodes {
		nodeLeases = append(nodeLeases, item{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name}, kind: leaseKind})
	}
	if err := o.delete(ctx, nodeLeases); err != nil {
		return err
	}
	return o.drain(ctx, "pods left on the nodes", func() ([]item, error) {
		return o.pods(ctx, func(pod *corev1.Pod) bool { return o.fakeNodes.Has(pod.Spec.NodeName) })
	})
}
