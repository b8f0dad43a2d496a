// Package clone turns a cluster's objects into a scenario. ReadCluster and
// ReadExport fill a Source, and Translate, which is pure, makes files of it.
//
// Whatever enters a Source is built anew from the fields that scheduling needs.
// Nothing is copied whole and then cleaned, so a field that this package has
// never heard of cannot reach the output.
package clone

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/text"
)

// MaxObjects is how many objects of the kinds that are read a source may have.
const MaxObjects = 500_000

// Source is what scheduling depends on in one cluster. The zero value is empty.
type Source struct {
	// forbidden names the resources that could not be listed.
	forbidden []string
	// exported says that somebody chose what is in it, and may have chosen a part.
	exported bool
	// passedOver names the files of a bundle that hold no object.
	passedOver []string
	// realNodes says that a kubelet has reported on some node, and newerRules that some pod has rules that are not copied.
	realNodes, newerRules bool
	// leftOut counts the objects that are not copied, by what they are.
	leftOut map[string]int
	objects int

	nodes      table[corev1.Node]
	namespaces table[corev1.Namespace]
	pods       table[pod]
	// leaving holds the terminating pods of StatefulSets, which stay for as long as their node is down.
	leaving table[pod]
	// workloads is keyed by kind. revisions names the Deployment of each of its ReplicaSets.
	workloads map[string]table[workload]
	revisions table[string]

	budgets         table[policyv1.PodDisruptionBudget]
	quotas          table[corev1.ResourceQuota]
	limitRanges     table[corev1.LimitRange]
	priorityClasses table[schedulingv1.PriorityClass]
	runtimeClasses  table[nodev1.RuntimeClass]

	claims         table[corev1.PersistentVolumeClaim]
	volumes        table[corev1.PersistentVolume]
	storageClasses table[storagev1.StorageClass]
	defaultClass   string
	drivers        table[storagev1.CSIDriver]
	// volumeLimits is keyed by node, and capacities by the classes whose driver reports how much is left.
	volumeLimits table[corev1.ResourceList]
	capacities   table[struct{}]

	slices          table[resourcev1.ResourceSlice]
	deviceTaints    table[resourcev1.DeviceTaintRule]
	deviceClasses   table[resourcev1.DeviceClass]
	deviceClaims    table[resourcev1.ResourceClaim]
	deviceTemplates table[resourcev1.ResourceClaimTemplate]
}

// key names an object among those of its kind.
type key struct{ namespace, name string }

func keyOf(object metav1.Object) key { return key{object.GetNamespace(), object.GetName()} }

func (k key) String() string { return strings.TrimPrefix(k.namespace+"/"+k.name, "/") }

func (k key) meta() metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: k.namespace, Name: k.name} }

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.namespace, other.namespace), cmp.Compare(k.name, other.name))
}

// table holds the objects of one kind. One that is given twice counts once.
type table[T any] map[key]*T

func (t *table[T]) put(k key, value *T) {
	if *t == nil {
		*t = table[T]{}
	}
	(*t)[k] = value
}

func (t table[T]) sorted() (values []*T) {
	for _, k := range slices.SortedFunc(maps.Keys(t), key.compare) {
		values = append(values, t[k])
	}
	return values
}

// kind is one that a clone reads.
type kind struct {
	resource   schema.GroupVersionResource
	name       string
	namespaced bool
	add        func(*Source, []byte) error
}

func reads[T any](apiVersion, name, resource string, namespaced bool, add func(*Source, *T)) kind {
	version := schema.FromAPIVersionAndKind(apiVersion, name).GroupVersion()
	return kind{version.WithResource(resource), name, namespaced, func(s *Source, data []byte) error {
		var object T
		if err := json.Unmarshal(data, &object); err != nil {
			return err
		}
		add(s, &object)
		return nil
	}}
}

// kinds is all that is ever read. Secrets and ConfigMaps are not among them.
var kinds = []kind{
	reads("v1", "Node", "nodes", false, (*Source).addNode),
	reads("v1", "Namespace", "namespaces", false, (*Source).addNamespace),
	reads("apps/v1", "Deployment", "deployments", true, (*Source).addDeployment),
	reads("apps/v1", "ReplicaSet", "replicasets", true, (*Source).addReplicaSet),
	reads("apps/v1", "StatefulSet", "statefulsets", true, (*Source).addStatefulSet),
	reads("apps/v1", "DaemonSet", "daemonsets", true, (*Source).addDaemonSet),
	reads("batch/v1", "Job", "jobs", true, (*Source).addJob),
	reads("v1", "Pod", "pods", true, (*Source).addPod),
	reads("batch/v1", "CronJob", "cronjobs", true, counts("CronJob")),
	reads("autoscaling/v2", autoscalerKind, "horizontalpodautoscalers", true, counts(autoscalerKind)),
	reads("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true, (*Source).addBudget),
	reads("v1", "ResourceQuota", "resourcequotas", true, (*Source).addQuota),
	reads("v1", "LimitRange", "limitranges", true, (*Source).addLimitRange),
	reads("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", false, (*Source).addPriorityClass),
	reads("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false, (*Source).addRuntimeClass),
	reads("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true, (*Source).addClaim),
	reads("v1", "PersistentVolume", "persistentvolumes", false, (*Source).addVolume),
	reads("storage.k8s.io/v1", "StorageClass", "storageclasses", false, (*Source).addStorageClass),
	reads("storage.k8s.io/v1", "CSIDriver", "csidrivers", false, (*Source).addDriver),
	reads("storage.k8s.io/v1", "CSINode", "csinodes", false, (*Source).addCSINode),
	reads("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", true, (*Source).addCapacity),
	reads("resource.k8s.io/v1", "DeviceTaintRule", "devicetaintrules", false, (*Source).addDeviceTaint),
	reads("resource.k8s.io/v1", "ResourceSlice", "resourceslices", false, (*Source).addSlice),
	reads("resource.k8s.io/v1", "DeviceClass", "deviceclasses", false, (*Source).addDeviceClass),
	reads("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", true, (*Source).addDeviceClaim),
	reads("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", true, (*Source).addDeviceTemplate),
}

const autoscalerKind = "HorizontalPodAutoscaler"

// counts is for a kind whose absence from the copy the user should hear of.
func counts(noun string) func(*Source, *struct{}) {
	return func(s *Source, _ *struct{}) { s.leaveOut(noun) }
}

func (s *Source) leaveOut(noun string) {
	if s.leftOut == nil {
		s.leftOut = map[string]int{}
	}
	s.leftOut[noun]++
}

// add takes what is needed of an object. One of any other kind is only counted.
func (s *Source) add(object *unstructured.Unstructured) error {
	given := object.GroupVersionKind()
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == given.Kind && k.resource.Group == given.Group })
	// Devices had another shape before their API was stable.
	if i < 0 || given.Group == resourcev1.GroupName && given.Version != kinds[i].resource.Version {
		s.leaveOut(given.Kind)
		return nil
	}
	s.objects++
	if s.objects > MaxObjects {
		return fmt.Errorf("there are more than the limit of %s objects to clone", text.Number(MaxObjects))
	}
	if kinds[i].namespaced {
		object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	} else {
		object.SetNamespace("")
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "managedFields") // often half of an object
	s.newerRules = s.newerRules || hasNewerRules(object.Object)
	data, err := json.Marshal(object.Object)
	if err == nil {
		err = kinds[i].add(s, data)
	}
	if err != nil {
		return fmt.Errorf("%s %s cannot be read: %s", given.Kind, keyOf(object), withoutValues(err.Error()))
	}
	return nil
}

// ReadCluster lists a cluster's objects, one page at a time, and makes no other
// request. A kind that it may not list is noted and skipped.
func ReadCluster(ctx context.Context, client dynamic.Interface) (s *Source, err error) {
	// A list expires if its pages take too long, so the next try has fewer. What was read until then may have gone since.
	for _, pageSize := range []int64{500, 5000, 50_000} {
		if s, err = readCluster(ctx, client, pageSize); !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			break
		}
	}
	return s, err
}

func readCluster(ctx context.Context, client dynamic.Interface, pageSize int64) (*Source, error) {
	s := &Source{}
	for _, k := range kinds {
		err := kube.Visit(ctx, client.Resource(k.resource).List, metav1.ListOptions{Limit: pageSize}, s.add)
		switch {
		case apierrors.IsForbidden(err):
			s.forbidden = append(s.forbidden, k.resource.GroupResource().String())
		case apierrors.IsNotFound(err) && k.resource.Group != "": // an older cluster
		case err != nil:
			return nil, fmt.Errorf("list %s: %w", k.resource.GroupResource(), err)
		}
	}
	return s, nil
}
