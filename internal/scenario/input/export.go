package input

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/text"
)

// identity is what makes two objects the same one to an API server.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func identityOf(object Object) identity {
	return identity{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

// ForApply returns copies of the objects that are fit to apply. From `kubectl
// get` exports it removes what the old cluster added, including whole objects
// that a controller will make again. It refuses an object given twice, and
// unknown or mistyped fields of built-in kinds. Errors are Problems.
func ForApply(objects []Object) ([]Object, error) { return ForApplyWarning(objects, func(string) {}) }

// ForApplyWarning is ForApply, and says what it has left out that the user may miss.
func ForApplyWarning(objects []Object, warn func(string)) ([]Object, error) {
	var problems Problems
	sources := make(map[identity]string, len(objects))
	for _, object := range objects {
		id := identityOf(object)
		if first, repeated := sources[id]; repeated && id.name != "" {
			problems.Add(object.Position(), "%s %q is given twice, first at %s", id.kind.Kind, id.name, first)
			continue
		}
		sources[id] = object.Source
	}
	wanted := slices.DeleteFunc(slices.Clone(objects), func(object Object) bool { return isExport(object) && isMadeAgain(object, sources) })
	var kept []Object
	var ended, newer []string
	for _, object := range wanted {
		exported := isExport(object)
		if hasEnded(object) && !isTemplateJob(object, wanted) {
			ended = append(ended, object.GetKind()+" "+object.GetName())
			continue
		}
		object.Unstructured = object.DeepCopy()
		removeServerFields(object)
		// Checked before list items are removed, while indexes still match the file.
		checked := checkFields(object, exported)
		problems, newer = append(append(problems, checked.problems...), checkMetadata(object)...), append(newer, checked.leftOut...)
		if exported {
			removeAllocations(object)
		}
		kept = append(kept, object)
	}
	if len(kept) == 0 && len(ended) > 0 {
		problems.Add(wanted[0].Position(), "nothing is left to apply: the pods and Jobs had ended when they were exported; remove their status to run them again")
	} else if len(kept) == 0 && len(objects) > 0 {
		problems.Add(objects[0].Position(), "nothing is left to apply: every object is one that a cluster makes by itself")
	}
	if len(problems) > 0 {
		return nil, problems.Err()
	}
	if len(ended) > 0 {
		warn("these had ended when they were exported, and are not started again: " + text.Few(ended))
	}
	if slices.Sort(newer); len(newer) > 0 {
		warn("the export has fields that are newer than this Kubernetes, which are left out: " + text.Few(slices.Compact(newer)))
	}
	return kept, nil
}

// hasEnded knows a pod or Job that had finished, or was being deleted. Without its status it would run again.
func hasEnded(object Object) bool {
	status := mapAt(object.Object, "status")
	switch object.GroupVersionKind().GroupKind().String() {
	case "Pod":
		return status["phase"] == "Succeeded" || status["phase"] == "Failed" || object.GetDeletionTimestamp() != nil
	case "Job.batch":
		return object.GetDeletionTimestamp() != nil || slices.ContainsFunc(mapsIn(status, "conditions"), func(condition map[string]any) bool {
			return condition["status"] == "True" && slices.Contains([]any{"Complete", "SuccessCriteriaMet", "Failed", "FailureTarget"}, condition["type"])
		})
	}
	return false
}

// isTemplateJob knows a Job that was exported by itself, to be run, and not as part of a picture of a cluster.
func isTemplateJob(job Object, all []Object) bool {
	return job.GetKind() == "Job" && !slices.ContainsFunc(all, func(other Object) bool {
		if other.Unstructured == job.Unstructured {
			return false
		}
		runsPods := other.GetKind() == "Node"
		manifest.PodTemplates(other.DeepCopy().Object, func(_, _ map[string]any) { runsPods = true })
		return runsPods
	})
}

// isExport tells a stored object from a written one, in which a nodeName or
// clusterIP is meant.
func isExport(object Object) bool {
	metadata := mapAt(object.Object, "metadata")
	return slices.ContainsFunc([]string{"uid", "resourceVersion", "creationTimestamp", "managedFields"}, func(key string) bool {
		return metadata[key] != nil && metadata[key] != ""
	})
}

// isMadeAgain reports whether the new cluster will make an exported object by
// itself, or has no use for it.
func isMadeAgain(object Object, input map[identity]string) bool {
	id := identityOf(object)
	switch id.kind.String() {
	case "Endpoints":
		// They have no owner. Those of a Service without a selector are written by hand, and have neither mark.
		if object.GetLabels()["endpoints.kubernetes.io/managed-by"] != "" || object.GetAnnotations()[corev1.EndpointsLastChangeTriggerTime] != "" {
			return true
		}
	case "PersistentVolume":
		// Its claim gets a new one, which is not tied to the old cluster's disks and zones.
		claim := identity{schema.GroupKind{Kind: "PersistentVolumeClaim"}, textAt(object.Object, "spec", "claimRef", "namespace"), textAt(object.Object, "spec", "claimRef", "name")}
		if input[claim] != "" && object.GetAnnotations()["pv.kubernetes.io/provisioned-by"] != "" {
			return true
		}
	}
	return IsClusterMade(id.kind, object) || hasControllerIn(object, input)
}

func hasControllerIn(object Object, input map[identity]string) bool {
	for _, owner := range object.GetOwnerReferences() {
		if owner.Controller == nil || !*owner.Controller {
			continue
		}
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		candidates := []identity{{kind, object.GetNamespace(), owner.Name}, {kind, "", owner.Name}}
		// `kubectl get deployments,pods` leaves out the ReplicaSet between them.
		if deployment, found := strings.CutSuffix(owner.Name, "-"+object.GetLabels()["pod-template-hash"]); found && owner.Kind == "ReplicaSet" {
			candidates = append(candidates, identity{schema.GroupKind{Group: "apps", Kind: "Deployment"}, object.GetNamespace(), deployment})
		}
		for _, candidate := range candidates {
			if _, found := input[candidate]; found {
				return true
			}
		}
	}
	return false
}

func removeServerFields(object Object) {
	// A Node's capacity is in its status, and is accepted when it is created.
	if object.GetAPIVersion() != "v1" || object.GetKind() != "Node" {
		delete(object.Object, "status")
	}
	deleteKeys(mapAt(object.Object, "metadata"), "uid", "resourceVersion", "generation", "selfLink", "managedFields",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "ownerReferences")
	deleteEntries(mapAt(object.Object, "metadata"), "annotations", "kubectl.kubernetes.io/last-applied-configuration")
}

// removeAllocations removes what tied an export to its old cluster.
func removeAllocations(object Object) {
	metadata, spec := mapAt(object.Object, "metadata"), mapAt(object.Object, "spec")
	deleteEntries(metadata, "labels", names.Release)
	switch object.GroupVersionKind().GroupKind().String() {
	case "Service":
		if spec["clusterIP"] != "None" {
			deleteKeys(spec, "clusterIP", "clusterIPs")
		}
		delete(spec, "healthCheckNodePort")
		for _, port := range mapsIn(spec, "ports") {
			delete(port, "nodePort")
		}
	case "Deployment.apps":
		deleteEntries(metadata, "annotations", "deployment.kubernetes.io/revision")
	case "DaemonSet.apps":
		deleteEntries(metadata, "annotations", "deprecated.daemonset.template.generation")
	case "Job.batch":
		if spec["manualSelector"] != true {
			delete(spec, "selector")
			for _, owner := range []map[string]any{metadata, mapAt(spec, "template", "metadata")} {
				deleteEntries(owner, "labels", "controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")
			}
		}
	case "Pod":
		// Admission fills in the last three, and refuses values that differ from its own.
		deleteKeys(spec, "nodeName", "ephemeralContainers", "priority", "preemptionPolicy", "overhead")
		deleteItems(metadata, "finalizers", func(item any) bool { return item == "batch.kubernetes.io/job-tracking" })
		deleteItems(spec, "volumes", isTokenVolume)
		for _, container := range slices.Concat(mapsIn(spec, "containers"), mapsIn(spec, "initContainers")) {
			deleteItems(container, "volumeMounts", isTokenVolume)
		}
	case "PersistentVolumeClaim":
		delete(spec, "volumeName")
		deleteEntries(metadata, "annotations", "pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller",
			"volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")
	case "PersistentVolume":
		deleteKeys(mapAt(spec, "claimRef"), "uid", "resourceVersion")
	}
}

func isTokenVolume(item any) bool {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return strings.HasPrefix(name, "kube-api-access-")
}

func mapAt(object map[string]any, path ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	fields, _ := value.(map[string]any)
	return fields
}

func mapsIn(parent map[string]any, key string) []map[string]any {
	items, _ := parent[key].([]any)
	var found []map[string]any
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}

func deleteKeys(fields map[string]any, keys ...string) {
	maps.DeleteFunc(fields, func(key string, _ any) bool { return slices.Contains(keys, key) })
}

// deleteEntries deletes from the mapping under key, and then the mapping if it is empty.
func deleteEntries(parent map[string]any, key string, entries ...string) {
	if fields := mapAt(parent, key); fields != nil {
		deleteKeys(fields, entries...)
		if len(fields) == 0 {
			delete(parent, key)
		}
	}
}

// deleteItems deletes from the list under key, and then the list if it is empty.
func deleteItems(parent map[string]any, key string, unwanted func(any) bool) {
	items, _ := parent[key].([]any)
	items = slices.DeleteFunc(items, unwanted)
	if len(items) == 0 {
		delete(parent, key)
	} else {
		parent[key] = items
	}
}
