package clone

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

func (s *Source) addNamespace(given *corev1.Namespace) {
	namespace := &corev1.Namespace{ObjectMeta: keyOf(given).meta()}
	namespace.Labels = given.Labels
	// Pod Security would refuse the copy's pods, which have no security context.
	maps.DeleteFunc(namespace.Labels, func(label, _ string) bool {
		return strings.HasPrefix(label, "pod-security.kubernetes.io/") || label == corev1.LabelMetadataName || label != labelInCopy(label)
	})
	s.namespaces.put(keyOf(given), namespace)
}

func (s *Source) addBudget(given *policyv1.PodDisruptionBudget) {
	s.budgets.put(keyOf(given), &policyv1.PodDisruptionBudget{ObjectMeta: keyOf(given).meta(), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: given.Spec.Selector, MinAvailable: given.Spec.MinAvailable, MaxUnavailable: given.Spec.MaxUnavailable,
		UnhealthyPodEvictionPolicy: given.Spec.UnhealthyPodEvictionPolicy,
	}})
}

func (s *Source) addQuota(given *corev1.ResourceQuota) {
	// The copy has controllers that the source lacks, and no what-if adds one.
	maps.DeleteFunc(given.Spec.Hard, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return strings.HasPrefix(string(name), "count/") && (strings.HasSuffix(string(name), ".apps") || strings.HasSuffix(string(name), ".batch"))
	})
	if len(given.Spec.Hard) > 0 {
		s.quotas.put(keyOf(given), &corev1.ResourceQuota{ObjectMeta: keyOf(given).meta(), Spec: corev1.ResourceQuotaSpec{
			Hard: given.Spec.Hard, Scopes: given.Spec.Scopes, ScopeSelector: given.Spec.ScopeSelector,
		}})
	}
}

func (s *Source) addLimitRange(given *corev1.LimitRange) {
	s.limitRanges.put(keyOf(given), &corev1.LimitRange{ObjectMeta: keyOf(given).meta(), Spec: corev1.LimitRangeSpec{Limits: given.Spec.Limits}})
}

func (s *Source) addPriorityClass(given *schedulingv1.PriorityClass) {
	s.priorityClasses.put(keyOf(given), &schedulingv1.PriorityClass{
		ObjectMeta: keyOf(given).meta(), Value: given.Value, GlobalDefault: given.GlobalDefault, PreemptionPolicy: given.PreemptionPolicy,
	})
}

func (s *Source) addRuntimeClass(given *nodev1.RuntimeClass) {
	s.runtimeClasses.put(keyOf(given), &nodev1.RuntimeClass{ObjectMeta: keyOf(given).meta(), Handler: handler, Overhead: given.Overhead, Scheduling: given.Scheduling})
}

// handler stands for every container runtime.
const handler = "stand-in"

// builtInPriorities are the classes that every cluster has.
var builtInPriorities = map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

// supply collects what must exist before the workloads do, and makes up what the source lacks of it.
func (t *translation) supply() {
	namespaces, accounts := table[corev1.Namespace]{}, table[corev1.ServiceAccount]{}
	priorities, runtimes := table[schedulingv1.PriorityClass]{}, table[nodev1.RuntimeClass]{}
	maps.Copy(priorities, t.priorityClasses)
	supplyClasses := func(spec *corev1.PodSpec, example *pod) {
		if name := (key{name: spec.PriorityClassName}); name.name != "" && priorities[name] == nil && builtInPriorities[name.name] == 0 {
			priorities[name] = &schedulingv1.PriorityClass{ObjectMeta: name.meta(), Value: example.priority, PreemptionPolicy: example.preemption}
			t.note(suppliedNote, "PriorityClass "+name.name)
		}
		if spec.RuntimeClassName != nil {
			t.supplyRuntime(runtimes, key{name: *spec.RuntimeClassName}, example.overhead)
		}
	}
	for _, w := range t.workloads {
		if name := (key{name: w.namespace}); namespaces[name] == nil {
			namespaces[name] = cmp.Or(t.namespaces[name], &corev1.Namespace{ObjectMeta: name.meta()})
		}
		if name := (key{w.namespace, w.template.Spec.ServiceAccountName}); name.name != "" {
			accounts[name] = &corev1.ServiceAccount{ObjectMeta: name.meta()}
		}
		for _, p := range w.pods {
			supplyClasses(&p.spec, p)
		}
		supplyClasses(&w.template.Spec, cmp.Or(w.example, &pod{}))
	}
	t.priorities = maps.Clone(builtInPriorities)
	for name, class := range priorities {
		t.priorities[name.name] = class.Value
	}
	// Every cluster has these.
	maps.DeleteFunc(priorities, func(name key, _ *schedulingv1.PriorityClass) bool { return builtInPriorities[name.name] != 0 })
	maps.DeleteFunc(namespaces, func(_ key, namespace *corev1.Namespace) bool {
		return input.IsClusterMade(schema.GroupKind{Kind: "Namespace"}, namespace)
	})
	t.setup = appendCopies(t.setup, namespaces)
	t.setup = appendCopies(t.setup, accounts)
	t.setup = appendCopies(t.setup, priorities)
	t.setup = appendCopies(t.setup, runtimes)
	t.setup = appendCopies(t.setup, t.budgets)
	t.supplyStorage()
	t.supplyDevices()
}

func (t *translation) supplyRuntime(runtimes table[nodev1.RuntimeClass], name key, overhead corev1.ResourceList) {
	runtimes[name] = cmp.Or(runtimes[name], t.runtimeClasses[name], &nodev1.RuntimeClass{ObjectMeta: name.meta(), Handler: handler})
	if t.runtimeClasses[name] != nil {
		return
	}
	t.note(suppliedNote, "RuntimeClass "+name.name)
	if len(overhead) > 0 {
		runtimes[name].Overhead = &nodev1.Overhead{PodFixed: overhead}
	}
}

// appendCopies leaves the source as it is, whatever is done to the objects afterwards.
func appendCopies[T any, P interface {
	*T
	runtime.Object
}](objects []runtime.Object, more table[T]) []runtime.Object {
	for _, object := range more.sorted() {
		objects = append(objects, P(object).DeepCopyObject())
	}
	return objects
}

// object visits the rules of one of the objects that are set up.
func (visit nodeRule) object(object runtime.Object) {
	switch object := object.(type) {
	case *nodev1.RuntimeClass:
		if object.Scheduling != nil {
			object.Scheduling.NodeSelector = visit.labels(object.Scheduling.NodeSelector)
		}
	case *corev1.PersistentVolume:
		object.Labels = visit.labels(object.Labels)
		if affinity := object.Spec.NodeAffinity; affinity != nil {
			visit.selector(affinity.Required)
		}
	case *resourcev1.ResourceSlice:
		visit.selector(object.Spec.NodeSelector)
		for _, device := range object.Spec.Devices {
			visit.selector(device.NodeSelector)
		}
	case *storagev1.StorageClass:
		for _, term := range object.AllowedTopologies {
			for i, requirement := range term.MatchLabelExpressions {
				term.MatchLabelExpressions[i].Key = visit(requirement.Key)
			}
		}
	}
}
