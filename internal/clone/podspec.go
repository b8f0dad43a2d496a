package clone

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

// image stands for every image: none is pulled, and a name can give a private registry away.
const image = "example.com/stand-in"

// How long pods stay on a node that is down: in the copy, and by Kubernetes' default.
const tolerationSeconds, usualTolerationSeconds = 2, 300

// specOf is the list of what is copied from a pod spec.
func specOf(given *corev1.PodSpec) corev1.PodSpec {
	spec := corev1.PodSpec{
		InitContainers: containersOf(given.InitContainers, given.HostNetwork), Containers: containersOf(given.Containers, given.HostNetwork),
		NodeName: given.NodeName, NodeSelector: given.NodeSelector, Affinity: given.Affinity, TopologySpreadConstraints: given.TopologySpreadConstraints,
		PriorityClassName: given.PriorityClassName, RuntimeClassName: given.RuntimeClassName, ResourceClaims: given.ResourceClaims,
		SchedulerName: unless(given.SchedulerName, corev1.DefaultSchedulerName), ServiceAccountName: unless(given.ServiceAccountName, "default"),
		RestartPolicy: unless(given.RestartPolicy, corev1.RestartPolicyAlways), Tolerations: slices.DeleteFunc(slices.Clone(given.Tolerations), isNewerToleration),
	}
	if given.Resources != nil {
		spec.Resources = &corev1.ResourceRequirements{Requests: given.Resources.Requests, Limits: given.Resources.Limits}
	}
	for _, volume := range given.Volumes {
		var source corev1.VolumeSource
		switch {
		case volume.PersistentVolumeClaim != nil:
			source.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volume.PersistentVolumeClaim.ClaimName}
		case volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil:
			template := &corev1.PersistentVolumeClaimTemplate{Spec: claimSpecOf(&volume.Ephemeral.VolumeClaimTemplate.Spec)}
			source.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}
		default:
			continue
		}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: source})
	}
	return spec
}

func mount(name, claim string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}
}

// takeActualSizes has a pod that is being resized request what the scheduler counts: the larger of its old and its new size, or the old if the new can never fit.
func takeActualSizes(pod *corev1.Pod) {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == containers[i].Name && s.Resources != nil })
			if at < 0 {
				continue
			}
			resources, held := &containers[i].Resources, larger(statuses[at].Resources.Requests, statuses[at].AllocatedResources)
			for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
				amount, holds := held[name]
				if asked, asks := resources.Requests[name]; !holds || !asks || amount.Cmp(asked) <= 0 && !resourcehelper.IsPodResizeInfeasible(pod) {
					continue
				}
				resources.Requests[name] = amount
				if limit, limited := resources.Limits[name]; limited && limit.Cmp(amount) < 0 {
					resources.Limits[name] = amount
				}
			}
		}
	}
}

// complete gives a pod what an export that was written by hand, or trimmed, may have left to its template.
func complete(pod, template *corev1.PodSpec) {
	from := template.DeepCopy()
	pod.PriorityClassName, pod.Affinity = cmp.Or(pod.PriorityClassName, from.PriorityClassName), cmp.Or(pod.Affinity, from.Affinity)
	if len(pod.NodeSelector) == 0 {
		pod.NodeSelector = from.NodeSelector
	}
	pod.Tolerations, pod.TopologySpreadConstraints = orElse(pod.Tolerations, from.Tolerations), orElse(pod.TopologySpreadConstraints, from.TopologySpreadConstraints)
	pod.Volumes, pod.ResourceClaims = orElse(pod.Volumes, from.Volumes), orElse(pod.ResourceClaims, from.ResourceClaims)
	pod.Containers = orElse(pod.Containers, from.Containers)
}

func orElse[T any](own, other []T) []T {
	if len(own) == 0 {
		return other
	}
	return own
}

// shortenTolerations has pods leave a dead node soon, unless they never would. It returns the longest time that it cut.
func shortenTolerations(spec *corev1.PodSpec) (longest int64) {
	var kept []corev1.Toleration
	for _, toleration := range spec.Tolerations {
		if toleration.TolerationSeconds != nil && slices.Contains([]string{"", corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}, toleration.Key) {
			longest = max(longest, *toleration.TolerationSeconds)
			if toleration.Key != "" {
				continue // the scenario's short default takes its place
			}
			toleration.TolerationSeconds = new(min(*toleration.TolerationSeconds, tolerationSeconds))
		}
		kept = append(kept, toleration)
	}
	spec.Tolerations = kept
	return longest
}

func containersOf(given []corev1.Container, hostNetwork bool) (containers []corev1.Container) {
	type hostPort struct {
		number   int32
		protocol corev1.Protocol
	}
	taken := map[hostPort]bool{}
	for _, from := range given {
		container := corev1.Container{
			Name: from.Name, Image: image, Resources: corev1.ResourceRequirements{Requests: from.Resources.Requests, Limits: from.Resources.Limits},
		}
		if from.RestartPolicy != nil && *from.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			container.RestartPolicy = from.RestartPolicy // a sidecar's requests add to the pod's
		}
		for _, port := range from.Ports {
			wanted := hostPort{port.HostPort, unless(port.Protocol, corev1.ProtocolTCP)}
			if hostNetwork {
				wanted.number = port.ContainerPort
			}
			if wanted.number != 0 && !taken[wanted] {
				taken[wanted] = true
				container.Ports = append(container.Ports, corev1.ContainerPort{ContainerPort: wanted.number, HostPort: wanted.number, Protocol: wanted.protocol})
			}
		}
		containers = append(containers, container)
	}
	return containers
}

// unless leaves out a value that is the default.
func unless[T comparable](value, usual T) (kept T) {
	if value != usual {
		return value
	}
	return kept
}

// requestsOf is what a pod of a spec asks of its node, itself included as one of "pods".
func requestsOf(spec *corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			// A limit alone is also the request, but only pods get that default, not templates.
			resources := &containers[i].Resources
			requests := corev1.ResourceList{}
			maps.Copy(requests, resources.Limits)
			maps.Copy(requests, resources.Requests)
			resources.Requests = requests
		}
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = one
	return requests
}

// addAdmitted adds to a template what admission gave its pods, since the copy
// has no webhooks: injected containers and, if the pod is of this very template,
// other requests and its way onto certain nodes.
func addAdmitted(template, pod *corev1.PodSpec, current bool) {
	template.InitContainers = mergeContainers(template.InitContainers, pod.InitContainers, current)
	template.Containers = mergeContainers(template.Containers, pod.Containers, current)
	if !current {
		return
	}
	if len(pod.NodeSelector) > len(template.NodeSelector) {
		template.NodeSelector = pod.NodeSelector
	}
	template.PriorityClassName = cmp.Or(template.PriorityClassName, pod.PriorityClassName)
	template.Resources = cmp.Or(pod.Resources, template.Resources)
	template.RuntimeClassName = cmp.Or(template.RuntimeClassName, pod.RuntimeClassName)
	addAdmittedRules(template, pod)
	for _, toleration := range pod.Tolerations {
		// The copy's own controllers add those of Kubernetes.
		if !slices.Contains(conditionTaints, toleration.Key) && !slices.ContainsFunc(template.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			template.Tolerations = append(template.Tolerations, toleration)
		}
	}
}

// dropLabelKeys is for a pod that is to select what it did. The API server has merged its keys into its selectors, and refuses to do so twice.
func dropLabelKeys(pod *corev1.PodSpec) {
	podRules(pod, func(_ *string, _ *metav1.LabelSelector, moreKeys ...*[]string) {
		for _, keys := range moreKeys {
			*keys = nil
		}
	})
}

// unmergeLabelKeys is for a pod that becomes a template, into whose selectors the API server will merge each new pod's values.
func unmergeLabelKeys(pod *corev1.PodSpec) {
	podRules(pod, func(_ *string, selector *metav1.LabelSelector, moreKeys ...*[]string) {
		if selector != nil {
			selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
				return slices.ContainsFunc(moreKeys, func(keys *[]string) bool { return slices.Contains(*keys, r.Key) })
			})
		}
	})
}

// addAdmittedRules takes a pod's spread, and each kind of its affinity, where the template has none.
func addAdmittedRules(template, pod *corev1.PodSpec) {
	unmergeLabelKeys(pod)
	template.TopologySpreadConstraints = orElse(template.TopologySpreadConstraints, pod.TopologySpreadConstraints)
	if pod.Affinity != nil {
		own := ptr.Deref(template.Affinity, corev1.Affinity{})
		template.Affinity = &corev1.Affinity{
			NodeAffinity: cmp.Or(own.NodeAffinity, pod.Affinity.NodeAffinity), PodAffinity: cmp.Or(own.PodAffinity, pod.Affinity.PodAffinity),
			PodAntiAffinity: cmp.Or(own.PodAntiAffinity, pod.Affinity.PodAntiAffinity),
		}
	}
}

func mergeContainers(template, pod []corev1.Container, current bool) []corev1.Container {
	for _, container := range pod {
		i := slices.IndexFunc(template, func(c corev1.Container) bool { return c.Name == container.Name })
		switch {
		case i < 0:
			template = append(template, container)
		case current && len(container.Resources.Requests)+len(container.Resources.Limits) > 0:
			template[i].Resources = container.Resources
		}
	}
	return template
}

// podRules visits the selectors by which a pod looks for other pods, each with its further label keys.
func podRules(spec *corev1.PodSpec, visit func(topologyKey *string, selector *metav1.LabelSelector, moreKeys ...*[]string)) {
	terms := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			term := &required[i]
			visit(&term.TopologyKey, term.LabelSelector, &term.MatchLabelKeys, &term.MismatchLabelKeys)
		}
		for i := range preferred {
			term := &preferred[i].PodAffinityTerm
			visit(&term.TopologyKey, term.LabelSelector, &term.MatchLabelKeys, &term.MismatchLabelKeys)
		}
	}
	if spec.Affinity != nil && spec.Affinity.PodAffinity != nil {
		terms(spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		terms(spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	for i := range spec.TopologySpreadConstraints {
		spread := &spec.TopologySpreadConstraints[i]
		visit(&spread.TopologyKey, spread.LabelSelector, &spread.MatchLabelKeys)
	}
}

// requiredNodes is a pod's required node affinity, or nil.
func requiredNodes(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// nodeAffinityOf gives a spec a node affinity if it has none.
func nodeAffinityOf(spec *corev1.PodSpec) *corev1.NodeAffinity {
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	return spec.Affinity.NodeAffinity
}

// nodesWith selects the nodes that have one of some values of a label.
func nodesWith(label string, values ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values}},
	}}}
}

var one = *resource.NewQuantity(1, resource.DecimalSI)

// plus returns a new list: a sum, with amounts added some number of times.
func plus(sum, amounts corev1.ResourceList, times int) corev1.ResourceList {
	total := corev1.ResourceList{}
	maps.Copy(total, sum)
	for name, amount := range amounts {
		amount = amount.DeepCopy()
		amount.Mul(int64(times))
		amount.Add(total[name])
		total[name] = amount
	}
	return total
}

// larger returns a new list with the larger of each amount, as a spells it if they are equal.
func larger(a, b corev1.ResourceList) corev1.ResourceList { return quota.Max(b, a) }

// share is the largest part that requests take of any one resource that is offered.
func share(requests, offered corev1.ResourceList) (largest float64) {
	for name, amount := range requests {
		if whole := offered[name]; !whole.IsZero() {
			largest = max(largest, amount.AsApproximateFloat64()/whole.AsApproximateFloat64())
		}
	}
	return largest
}

func fits(requests, offered corev1.ResourceList) bool {
	for name, amount := range requests {
		if amount.Cmp(offered[name]) > 0 {
			return false
		}
	}
	return true
}

// amounts writes a list as a scenario does.
func amounts(list corev1.ResourceList) map[string]string {
	texts := map[string]string{}
	for name, amount := range list {
		texts[string(name)] = amount.String()
	}
	return texts
}
