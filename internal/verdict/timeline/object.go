package timeline

import (
	"fmt"
	"hash/fnv"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/state"
)

// The events of objects of any kind.
type (
	// ObjectSeen is one of the run's objects or, in a step's entry, one that its query matches.
	ObjectSeen struct{ Object }
	// ObjectGone says that an object was deleted or, in a step's entry, no longer matches.
	ObjectGone struct{ UID types.UID }
	// OwnerSeen is an object of a kind that owns others.
	OwnerSeen struct{ Metadata }
	// ConditionRead is what a condition says of one version of an object.
	ConditionRead struct {
		// Step is the Asks of the steps that have the condition.
		Step    ID
		UID     types.UID
		Version string
		Holds   bool `json:",omitempty"`
		// Error says why it could not be evaluated.
		Error string `json:",omitempty"`
		// NeedsStatus says that the object without its status would give another answer.
		NeedsStatus bool `json:",omitempty"`
	}
	// ConditionEnded says that no step will ask for a condition any more.
	ConditionEnded struct{ Asks ID }
	// Refused says why an object's controller could not create a pod.
	Refused struct {
		UID     types.UID
		Message string
	}
)

// Resource is how the server serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind                            string
	Namespaced, Scalable, HasStatus bool `json:",omitempty"`
}

// Owner is the owner reference that counts. The zero value is none.
type Owner struct {
	UID        types.UID
	Kind, Name string
}

// Metadata places an object in the tree of owners.
type Metadata struct {
	UID                   types.UID
	Kind, Namespace, Name string
	Owner                 Owner    `json:",omitzero"`
	Finalizers            []string `json:",omitempty"`
	// Revision is a Deployment's current one, or the one that a ReplicaSet stands for.
	Revision string `json:",omitempty"`
}

// Object is one version of an object.
type Object struct {
	Metadata
	Resource Resource
	// BuiltIn says that Kubernetes itself has the kind, and so a controller for it.
	BuiltIn    bool `json:",omitempty"`
	Version    string
	Generation int64             `json:",omitempty"`
	Labels     map[string]string `json:",omitempty"`
	// Reading, Rules and Asks are what the state rules make of it. Asks is the state that its spec asks for.
	state.Reading
	Rules state.Kind
	Asks  state.State
	// Status stands for the status of a custom kind, and is 0 if there is none.
	Status uint64 `json:",omitempty"`

	// Replicas is how many Ready pods a built-in service, or a Pod, stands for.
	Replicas *int `json:",omitempty"`
	// ReadyPods is how many Ready pods the status of a built-in workload counts.
	ReadyPods int `json:",omitempty"`
	// Parallel is how many pods a Job runs at once, or a JobSet starts with.
	Parallel *int `json:",omitempty"`
	// Completions and Succeeded are a Job's.
	Completions *int `json:",omitempty"`
	Succeeded   int  `json:",omitempty"`
	// Behind says that the controller of a built-in service has not seen its latest spec.
	Behind bool `json:",omitempty"`
	// Ordered is for a StatefulSet that starts its pods one by one.
	Paused, Ordered, HasDeadline bool   `json:",omitempty"`
	Scales                       Scales `json:",omitzero"`
	// Remaining is what a Namespace that is being deleted says that it waits for.
	Remaining string `json:",omitempty"`
	// Volume is the one that a claim is bound to, and VolumeNodes those that can reach a volume.
	Volume      string               `json:",omitempty"`
	VolumeNodes *corev1.NodeSelector `json:",omitempty"`
	Template    Template             `json:",omitzero"`
}

// Scales is the target of a HorizontalPodAutoscaler, and its bounds.
type Scales struct {
	Kind, Name string
	Min, Max   int
}

// Template is what a workload's pods are made from. It is empty unless there is exactly one.
type Template struct {
	Requests corev1.ResourceList `json:",omitempty"`
	// HasOverhead says that a RuntimeClass may add to the requests.
	HasOverhead bool `json:",omitempty"`
	// ToleratesOutage says that its pods are never evicted from a node that has fallen silent.
	ToleratesOutage bool `json:",omitempty"`
	// Claims names the volume claims that all pods share, and ClaimTemplates those that each gets.
	Claims, ClaimTemplates []string `json:",omitempty"`
}

func ownerOf(owned metav1.Object) Owner {
	if owner := manifest.Owner(owned); owner != nil {
		return Owner{owner.UID, owner.Kind, owner.Name}
	}
	return Owner{}
}

// MetadataOf reads an object's metadata.
func MetadataOf(kind string, source metav1.Object) Metadata {
	return Metadata{
		UID: source.GetUID(), Kind: kind, Namespace: source.GetNamespace(), Name: source.GetName(), Owner: ownerOf(source),
		Finalizers: source.GetFinalizers(), Revision: source.GetAnnotations()["deployment.kubernetes.io/revision"],
	}
}

// ObjectOf reads an object. An earlier version of it, which may be zero, saves reading the same spec again.
func ObjectOf(resource Resource, builtIn bool, source *unstructured.Unstructured, rules *state.Classifier, earlier Object) Object {
	content := source.Object
	o := Object{
		Metadata: MetadataOf(resource.Kind, source), Resource: resource, BuiltIn: builtIn, Version: source.GetResourceVersion(),
		Generation: source.GetGeneration(), Labels: source.GetLabels(), Template: earlier.Template,
		Reading: rules.Classify(content), Rules: rules.Kind(source.GroupVersionKind().GroupKind()), Asks: rules.Goal(content),
	}
	if o.Generation == 0 || o.Generation != earlier.Generation {
		o.Template = templateOf(source)
	}
	if status := content["status"]; status != nil && !builtIn {
		digest := fnv.New64a()
		_, _ = fmt.Fprint(digest, status) // which sorts keys
		o.Status = digest.Sum64()
	}
	o.Paused, _, _ = unstructured.NestedBool(content, "spec", "paused")
	o.HasDeadline = number(content, 0, "spec", "activeDeadlineSeconds") > 0
	o.readKind(content)
	return o
}

func (o *Object) readKind(content map[string]any) {
	switch kind := (schema.GroupKind{Group: o.Resource.Group, Kind: o.Kind}).String(); kind {
	case "Pod":
		o.Replicas = new(1)
		return
	case "ReplicationController", "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps":
		policy, _, _ := unstructured.NestedString(content, "spec", "podManagementPolicy")
		o.Replicas = new(number(content, 1, "spec", "replicas"))
		o.Ordered = kind == "StatefulSet.apps" && policy != string(appsv1.ParallelPodManagement)
	case "DaemonSet.apps":
		o.Replicas = new(number(content, 0, "status", "desiredNumberScheduled"))
	case "Job.batch":
		o.Parallel, o.Succeeded = new(jobPodsAtOnce(content)), number(content, 0, "status", "succeeded")
		if completions := number(content, -1, "spec", "completions"); completions >= 0 {
			o.Completions = &completions
		}
	case "JobSet.jobset.x-k8s.io":
		o.Parallel = new(jobSetPodsAtStart(content))
	case "HorizontalPodAutoscaler.autoscaling":
		o.Scales = Scales{Min: number(content, 1, "spec", "minReplicas"), Max: number(content, 0, "spec", "maxReplicas")}
		o.Scales.Kind, _, _ = unstructured.NestedString(content, "spec", "scaleTargetRef", "kind")
		o.Scales.Name, _, _ = unstructured.NestedString(content, "spec", "scaleTargetRef", "name")
	case "Namespace":
		for _, condition := range items(content, "status", "conditions") {
			if message, _ := condition["message"].(string); condition["status"] == "True" {
				o.Remaining = strings.TrimPrefix(o.Remaining+"; "+message, "; ")
			}
		}
	case "PersistentVolumeClaim":
		o.Volume, _, _ = unstructured.NestedString(content, "spec", "volumeName")
	case "PersistentVolume":
		var volume corev1.PersistentVolume
		if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &volume) == nil && volume.Spec.NodeAffinity != nil {
			o.VolumeNodes = volume.Spec.NodeAffinity.Required
		}
	}
	o.ReadyPods = number(content, 0, "status", "readyReplicas") + number(content, 0, "status", "numberReady") + number(content, 0, "status", "ready")
	o.Behind = o.Replicas != nil && int64(number(content, 0, "status", "observedGeneration")) < o.Generation
}

// ConditionOf evaluates a step's condition on an object.
func ConditionOf(step ID, condition *state.Condition, source *unstructured.Unstructured) ConditionRead {
	read := ConditionRead{Step: step, UID: source.GetUID(), Version: source.GetResourceVersion()}
	holds, err := condition.Holds(source.Object)
	if err != nil {
		read.Error = err.Error()
		return read
	}
	withoutStatus := maps.Clone(source.Object)
	delete(withoutStatus, "status")
	anyway, err := condition.Holds(withoutStatus)
	read.Holds, read.NeedsStatus = holds, err != nil || anyway != holds
	return read
}

// PresumedPassive is for a custom kind that has no place for a status, and so is configuration, like a ConfigMap.
func (o Object) PresumedPassive() bool {
	return !o.Rules.Passive && !o.Rules.HasRules && !o.Resource.HasStatus && o.Status == 0
}

// IsPassive says that there is nothing to wait for.
func (o Object) IsPassive() bool {
	// A fake node that a step applied is part of the fleet, where a fault may take it down.
	inFleet := o.Kind == "Node" && o.Labels[names.Node] == names.Fake && o.Labels[names.Step] != ""
	return o.Rules.Passive || o.PresumedPassive() || inFleet
}

// NotAfter reports whether a resource version is known to be no newer than another.
func NotAfter(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order <= 0
}
