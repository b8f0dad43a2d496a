package clone

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// difference is a way in which a copy may answer otherwise than its source. It has the keys of an entry in match's unlike.
type difference struct {
	Why        string `yaml:"why"`
	Doubts     string `yaml:"doubts,omitempty"`
	FaultsOnly bool   `yaml:"faultsOnly,omitempty"`
}

// A copy that is kinder than its source casts doubt on a pass, and one that is harsher on a failure.
const kinder, harsher = "pass", "failure"

// These are about the whole copy.
var (
	missingPods   = difference{Why: "the source's workloads had pods that were not found, so their places and sizes are not known"}
	missingNodes  = difference{Why: "some pods' nodes were not found, so the copy may lack room that the source has", Doubts: harsher}
	missingLimits = difference{Why: "the source's ResourceQuotas or LimitRanges could not be listed", Doubts: kinder}
	partialExport = difference{Why: "the export seems to have only some namespaces, so the copy may have room that the source lacks", Doubts: kinder}
	nodesOnDemand = difference{Why: "the source adds nodes on demand, and the copy does not", Doubts: harsher}
	newerRules    = difference{Why: "the source's pods have placement rules that the copy's Kubernetes lacks"}
)

// These are about some workloads.
var (
	otherScheduler    = difference{Why: "another scheduler places their pods in the source"}
	queued            = difference{Why: "a queue or a gate admits their pods in the source", Doubts: kinder}
	refusedPods       = difference{Why: "the source refuses their new pods, for a reason that the copy lacks", Doubts: kinder}
	rollingOut        = difference{Why: "their requests are changing in a rollout"}
	resized           = difference{Why: "their pods may have been resized in place, so the size of a new one is not known"}
	otherDefaults     = difference{Why: "a LimitRange now gives other default requests than their pods have, so the size of a new one is not known"}
	unknownController = difference{Why: "it is not known whether their controller replaces a pod on a dead node", Doubts: kinder, FaultsOnly: true}
	patient           = difference{Why: "their pods stay on a dead node for over 5 minutes in the source", Doubts: kinder, FaultsOnly: true}
	missingClaims     = difference{Why: "their volume claims were not found", Doubts: kinder}
	missingVolumes    = difference{Why: "their volumes were not found, so it is not known which nodes can reach those", FaultsOnly: true}
	storageCapacity   = difference{Why: "their new volumes need storage capacity, which has no limit in the copy", Doubts: kinder}
	partitioned       = difference{Why: "their devices may be partitions, and other ones in the copy than in the source"}
)

// doubt takes no workload for a difference that is about the whole copy.
func (t *translation) doubt(d difference, w *workload) {
	switch {
	case w == nil:
		t.unlike[d] = nil
	case w.replicas+w.beside > 0 && w.kind != daemonSetKind: // no what-if gives the others a pod
		t.unlike[d] = append(t.unlike[d], w)
	}
}

// nodeProvisioners label the nodes of autoscalers, and of clouds that have one for each pod.
var nodeProvisioners = []string{"karpenter.sh/nodepool", "karpenter.sh/provisioner-name", "eks.amazonaws.com/compute-type"}

// doubtTheWhole looks for signs that the source is more than what was read of it.
func (t *translation) doubtTheWhole() {
	all, users, onDemand := map[string]bool{}, map[string]bool{}, false
	for _, w := range t.workloads {
		all[w.namespace], onDemand = true, onDemand || w.running > 0 && strings.Contains(w.name, "cluster-autoscaler")
		if !isAddOnNamespace(w.namespace) {
			users[w.namespace] = true
		}
	}
	for _, node := range t.nodes {
		onDemand = onDemand || slices.ContainsFunc(nodeProvisioners, func(label string) bool { return node.Labels[label] != "" && node.Labels[label] != "ec2" })
	}
	// These are what kubectl get, must-gather and cluster-info dump give unless they are asked for all.
	some := len(all) == 1 || len(users) == 0 || len(users) == 1 && users[metav1.NamespaceDefault] && len(t.namespaces) == 0
	for d, applies := range map[difference]bool{
		partialExport: t.exported && t.realNodes && some, nodesOnDemand: onDemand, newerRules: t.newerRules,
		missingPods:   slices.Contains(t.forbidden, "pods"),
		missingLimits: slices.Contains(t.forbidden, "resourcequotas") || slices.Contains(t.forbidden, "limitranges"),
	} {
		if applies {
			t.doubt(d, nil)
		}
	}
	if t.exported && len(all) == 1 && !t.realNodes {
		t.note(oneNamespaceNote, t.workloads[0].namespace)
	}
}

// hasOtherDefaults finds a request that a workload's template leaves to a LimitRange, and that its newest pod has otherwise.
// Either the range has changed since, or a webhook overrides it.
func (t *translation) hasOtherDefaults(w *workload) bool {
	defaults := corev1.ResourceList{}
	for k, limits := range t.limitRanges {
		for _, item := range limits.Spec.Limits {
			if k.namespace == w.namespace && item.Type == corev1.LimitTypeContainer {
				maps.Copy(defaults, item.Default)
				maps.Copy(defaults, item.DefaultRequest)
			}
		}
	}
	template, example := w.template.Spec, newest(w.pods).spec
	asked := map[string]corev1.ResourceRequirements{}
	for _, container := range slices.Concat(template.InitContainers, template.Containers) {
		asked[container.Name] = container.Resources
	}
	for _, container := range slices.Concat(example.InitContainers, example.Containers) {
		own, inTemplate := asked[container.Name]
		for name, amount := range container.Resources.Requests {
			_, requested := own.Requests[name]
			_, limited := own.Limits[name]
			if given, defaulted := defaults[name]; inTemplate && defaulted && !requested && !limited && !given.Equal(amount) {
				return true
			}
		}
	}
	return false
}

// hasNewerRules finds in a pod or a template what would steer the source's scheduler, and not the copy's.
func hasNewerRules(object map[string]any) bool {
	for _, path := range [][]string{{"spec"}, {"spec", "template", "spec"}} {
		found, _, _ := unstructured.NestedFieldNoCopy(object, path...)
		given, _ := found.(map[string]any)
		if given["containers"] == nil {
			continue
		}
		rules := map[string]any{"affinity": given["affinity"], "tolerations": given["tolerations"], "topologySpreadConstraints": given["topologySpreadConstraints"]}
		var spec corev1.PodSpec
		err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(rules, &spec, true)
		return runtime.IsStrictDecodingError(err) || slices.ContainsFunc(spec.Tolerations, isNewerToleration) || given["schedulingGroup"] != nil || given["workloadRef"] != nil
	}
	return false
}

func isNewerToleration(t corev1.Toleration) bool {
	return !slices.Contains([]corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists}, t.Operator)
}

type unlikeKeys struct {
	difference `yaml:",inline"`
	Workloads  []string `yaml:"workloads,omitempty"`
}

// differences lists them as the scenario has them.
func (t *translation) differences() (all []unlikeKeys) {
	for _, d := range slices.SortedFunc(maps.Keys(t.unlike), func(a, b difference) int { return cmp.Compare(a.Why, b.Why) }) {
		var names []string
		for _, w := range t.unlike[d] {
			if names = append(names, w.title()); w.more != nil {
				names = append(names, w.more.title())
			}
		}
		slices.Sort(names)
		all = append(all, unlikeKeys{d, slices.Compact(names)})
	}
	return all
}
