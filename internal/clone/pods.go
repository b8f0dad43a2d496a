package clone

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// accountForPods gives every pod of the source a workload of the copy, and says how each workload is to stand.
func (t *translation) accountForPods() {
	copies := map[*workload]*workload{}
	for _, kind := range slices.Sorted(maps.Keys(t.Source.workloads)) {
		for _, original := range t.Source.workloads[kind].sorted() {
			w := *original
			w.template, w.statefulSet = *w.template.DeepCopy(), *w.statefulSet.DeepCopy()
			copies[original], t.workloads = &w, append(t.workloads, &w)
		}
	}
	held := only(t.leaving.sorted(), func(p *pod) bool { return t.node(p.node) != nil && isDown(t.node(p.node)) })
	var strays []*pod
	for _, original := range slices.Concat(t.pods.sorted(), held) {
		p := new(*original)
		p.spec = *p.spec.DeepCopy()
		if t.isStranded(p) {
			t.note(strandedNote, p.String())
			p.node = ""
		}
		switch w := copies[t.workloadOf(p)]; {
		case p.isDaemon() && t.node(p.host()) == nil && (w == nil || len(t.nodes) > 0): // it goes with its node
		case w != nil:
			w.pods = append(w.pods, p)
		default:
			strays = append(strays, p)
		}
		if p.node != "" && p.unready {
			t.note(unreadyNote, p.String())
		}
	}
	for _, w := range t.workloads {
		strays = append(strays, t.followPods(w)...)
	}
	t.selected = t.selectedPodLabels()
	t.addStandIns(strays)
	for _, w := range t.workloads {
		t.identify(w)
		t.expect(w)
	}
}

// isStranded finds a pod whose node is down, and whose rules or volumes allow it no other.
func (t *translation) isStranded(p *pod) bool {
	if node := t.node(p.node); node == nil || !isDown(node) || p.isDaemon() {
		return false
	}
	return !slices.ContainsFunc(t.nodesFor(&p.spec), func(node *corev1.Node) bool { return t.reaches(node, p.namespace, &p.spec) })
}

// reaches says that a node takes pods, and can mount the bound volumes of one.
func (t *translation) reaches(node *corev1.Node, namespace string, spec *corev1.PodSpec) bool {
	return !node.Spec.Unschedulable && !slices.ContainsFunc(claimsOf(namespace, spec), func(name key) bool {
		bound := t.volumeOf(name)
		return bound != nil && volume.CheckNodeAffinity(bound, node.Labels) != nil
	})
}

// isDisplaced finds a pod that needs another node: its own is not there, or is down and about to lose it.
func (t *translation) isDisplaced(p *pod) bool {
	node := t.node(p.node)
	return p.node != "" && (node == nil || isDown(node) && !p.isDaemon() && p.owner != "" && p.ownerKind != statefulSetKind)
}

func (t *translation) workloadOf(p *pod) *workload {
	owner := key{p.namespace, p.owner}
	if w := t.Source.workloads[p.ownerKind][owner]; w != nil || p.ownerKind != replicaSetKind {
		return w
	}
	deployments := t.Source.workloads[deploymentKind]
	if name := t.revisions[owner]; name != nil {
		return deployments[key{p.namespace, *name}]
	}
	// `kubectl get deployments,pods` leaves out the ReplicaSet between them.
	w := deployments[key{p.namespace, p.owner[:max(0, strings.LastIndex(p.owner, "-"))]}]
	if w == nil {
		return nil
	}
	if selector, err := metav1.LabelSelectorAsSelector(w.selector); err != nil || !selector.Matches(labels.Set(p.labels)) {
		return nil
	}
	return w
}

func revisionOf(p *pod) string {
	return p.labels[appsv1.DefaultDeploymentUniqueLabelKey] + p.labels[appsv1.ControllerRevisionHashLabelKey] + p.owner
}

func isPending(p *pod) bool { return p.node == "" }
func isPlaced(p *pod) bool  { return p.node != "" }

func only(pods []*pod, keep func(*pod) bool) []*pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !keep(p) })
}

func newest(pods []*pod) *pod {
	return slices.MaxFunc(pods, func(a, b *pod) int { return a.created.Compare(b.created) })
}

// keepPods leaves a workload the pods that pass a test, and returns the others.
func (w *workload) keepPods(keep func(*pod) bool) (others []*pod) {
	w.pods = only(w.pods, func(p *pod) bool {
		kept := keep(p)
		if !kept {
			others = append(others, p)
		}
		return kept
	})
	return others
}

// followPods brings a workload in line with its pods, and returns those that its controller would not keep.
func (t *translation) followPods(w *workload) (strays []*pod) {
	if len(w.pods) == 0 {
		return nil
	}
	spec, mixed := &w.template.Spec, slices.ContainsFunc(w.pods, func(p *pod) bool { return revisionOf(p) != revisionOf(w.pods[0]) })
	if w.rolling = w.rolling || mixed; w.rolling {
		t.note(rolloutNote, w.String())
	}
	if t.hasOtherDefaults(w) {
		t.doubt(otherDefaults, w)
	}
	if w.kind == deploymentKind && mixed {
		return t.keepOneRevision(w)
	}
	w.example = newest(w.pods)
	example := w.example.spec.DeepCopy()
	if w.kind == daemonSetKind && example.Affinity != nil {
		example.Affinity.NodeAffinity = nil // it names the one node that the pod is for
	}
	asked := requestsOf(spec)
	addAdmitted(spec, example, !w.rolling)
	if changed := !equality.Semantic.DeepEqual(asked, requestsOf(spec)); changed && w.example.edited && w.kind != daemonSetKind {
		t.doubt(resized, w)
	}
	if w.rolling && w.kind == deploymentKind && !equality.Semantic.DeepEqual(requestsOf(example), requestsOf(spec)) {
		t.doubt(rollingOut, w)
	}
	if !w.rolling {
		for _, p := range w.pods {
			complete(&p.spec, spec)
		}
	}
	switch w.kind {
	case jobKind:
		w.replicas = len(w.pods)
	case daemonSetKind:
		return t.keepDaemons(w)
	case statefulSetKind:
		first := int(ptr.Deref(w.statefulSet.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
		return w.keepPods(func(p *pod) bool {
			ordinal, err := strconv.ParseUint(strings.TrimPrefix(p.name, w.name+"-"), 10, 20)
			if err != nil || int(ordinal) < first {
				return false
			}
			w.replicas = max(w.replicas, int(ordinal)-first+1)
			w.mountClaims(p)
			return true
		})
	}
	w.replicas = max(w.replicas, len(w.pods))
	return nil
}

// keepOneRevision stops a rollout where it stands. The Deployment becomes its revision with the most pods on nodes.
func (t *translation) keepOneRevision(w *workload) (strays []*pod) {
	placed, goesOn := map[string]int{}, !slices.ContainsFunc(w.pods, isPending)
	for _, p := range only(w.pods, isPlaced) {
		placed[revisionOf(p)]++
	}
	kept := revisionOf(slices.MaxFunc(w.pods, func(a, b *pod) int { return placed[revisionOf(a)] - placed[revisionOf(b)] }))
	strays = w.keepPods(func(p *pod) bool { return revisionOf(p) == kept })
	w.example, w.replicas = newest(w.pods), max(len(w.pods), w.replicas-len(strays))
	if goesOn && slices.ContainsFunc(strays, func(p *pod) bool { return !equality.Semantic.DeepEqual(p.requests, w.example.requests) }) {
		t.doubt(rollingOut, w)
	}
	w.template.Spec = *w.example.spec.DeepCopy()
	unmergeLabelKeys(&w.template.Spec)
	return strays
}

// mountClaims gives a StatefulSet's pod the volumes without which its controller would try to change it for ever.
func (w *workload) mountClaims(p *pod) {
	for _, claim := range w.statefulSet.VolumeClaimTemplates {
		p.spec.Volumes = append(slices.DeleteFunc(p.spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }), mount(claim.Name, claim.Name+"-"+p.name))
	}
}

// keepDaemons has a DaemonSet want pods exactly where it has them. Those on nodes that it no longer selects or tolerates are strays.
func (t *translation) keepDaemons(w *workload) (strays []*pod) {
	if len(t.nodes) == 0 {
		return nil
	}
	lacking := map[string]bool{}
	for _, node := range t.nodesFor(&w.template.Spec) {
		lacking[node.Name] = true
	}
	strays = w.keepPods(func(p *pod) bool {
		defer delete(lacking, p.host())
		return lacking[p.host()]
	})
	if len(lacking) > 0 {
		t.keepToHosts(&w.template.Spec, corev1.NodeSelectorOpNotIn, slices.Sorted(maps.Keys(lacking)))
	}
	return strays
}

// keepToHosts narrows a spec's nodes to some, or to all but those.
func (t *translation) keepToHosts(spec *corev1.PodSpec, operator corev1.NodeSelectorOperator, nodes []string) {
	hosts := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: operator}
	for _, name := range nodes {
		hosts.Values = append(hosts.Values, t.node(name).Labels[corev1.LabelHostname])
	}
	required := cmp.Or(requiredNodes(spec), &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}})
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, *hosts.DeepCopy())
	}
	nodeAffinityOf(spec).RequiredDuringSchedulingIgnoredDuringExecution = required
}

// replacingOwners are the kinds that are known to replace a pod as soon as it is being deleted.
var replacingOwners = []string{replicaSetKind, deploymentKind, "ReplicationController", "CloneSet.apps.kruise.io", "Rollout.argoproj.io"}

// addStandIns makes workloads for the pods whose controller the copy lacks. Equal pods of one owner share one.
func (t *translation) addStandIns(strays []*pod) {
	groups, onHost := map[string]*workload{}, map[string]int{}
	var standIns []*workload
	for _, p := range strays {
		w := &workload{key: p.key, kind: podKind, template: corev1.PodTemplateSpec{Spec: *p.spec.DeepCopy()}, example: p, queued: p.queued}
		dropLabelKeys(&w.template.Spec)
		if p.owner == "" {
			w.template.Labels, w.pods, w.replicas, t.workloads = p.labels, []*pod{p}, 1, append(t.workloads, w)
			continue
		}
		w.kind, w.standsFor, w.template.Labels, w.template.Spec.RestartPolicy = replicaSetKind, p.ownerKind, t.selectedOf(p.labels), ""
		if spec := &w.template.Spec; p.isDaemon() {
			w.kind, spec.NodeSelector, spec.Affinity, spec.Tolerations = daemonSetKind, nil, nil, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}
		encoded, _ := json.Marshal([]any{p.namespace, p.ownerKind, p.owner, w.template}) // API types always encode
		likeness := string(encoded)
		if p.isDaemon() {
			onHost[likeness+p.host()]++
			likeness += strconv.Itoa(onHost[likeness+p.host()]) // a DaemonSet keeps only one on a node
		}
		if groups[likeness] == nil {
			w.name = t.names.unique(p.namespace, dnsLabel(p.owner)+"-stand-in")
			groups[likeness], standIns = w, append(standIns, w)
		}
		group := groups[likeness]
		group.pods, group.replicas = append(group.pods, p), group.replicas+1
		if p.ownerKind == mirrorOwner {
			t.note(mirrorNote, p.owner)
		} else {
			t.note(standInNote, p.ownerKind+" "+key{p.namespace, p.owner}.String())
		}
	}
	for _, w := range standIns {
		if w.kind == daemonSetKind && len(w.pods) != len(t.nodes) {
			var hosts []string
			for _, p := range w.pods {
				hosts = append(hosts, p.host())
			}
			t.keepToHosts(&w.template.Spec, corev1.NodeSelectorOpIn, hosts)
		} else if w.kind != daemonSetKind && !slices.Contains(replacingOwners, w.standsFor) {
			t.doubt(unknownController, w)
		}
	}
	t.workloads = append(t.workloads, standIns...)
}

// selectedPodLabels has the keys of the labels by which anything in the copy picks pods.
func (t *translation) selectedPodLabels() map[string]bool {
	selected := map[string]bool{}
	note := func(_ *string, selector *metav1.LabelSelector, moreKeys ...*[]string) {
		given := ptr.Deref(selector, metav1.LabelSelector{})
		for label := range given.MatchLabels {
			selected[label] = true
		}
		for _, requirement := range given.MatchExpressions {
			selected[requirement.Key] = true
		}
		for _, keys := range moreKeys {
			for _, label := range *keys {
				selected[label] = true
			}
		}
	}
	for _, budget := range t.budgets {
		note(nil, budget.Spec.Selector)
	}
	for _, w := range t.workloads {
		podRules(&w.template.Spec, note)
	}
	for _, p := range t.pods {
		podRules(&p.spec, note)
	}
	return selected
}

func (t *translation) selectedOf(podLabels map[string]string) map[string]string {
	kept := labels.Merge(nil, podLabels)
	maps.DeleteFunc(kept, func(label, _ string) bool { return !t.selected[label] })
	return kept
}

// identify gives a controller a label of its own. Selectors may overlap, and in the source it was ownership that kept the pods apart.
func (t *translation) identify(w *workload) {
	if w.kind == podKind {
		return
	}
	own := labels.Set{workloadLabel: t.ids.unique(w.namespace, dnsLabel(w.name))}
	w.selector = cmp.Or(w.selector.DeepCopy(), &metav1.LabelSelector{})
	w.selector.MatchLabels, w.template.Labels = labels.Merge(w.selector.MatchLabels, own), labels.Merge(w.template.Labels, own)
}

// expect works out how many of a workload's pods are to run, and how many to stay Pending.
func (t *translation) expect(w *workload) {
	spec, had := &w.template.Spec, len(w.pods)
	displaced := w.keepPods(func(p *pod) bool { return !t.isDisplaced(p) })
	for _, p := range displaced {
		if t.node(p.node) == nil && len(t.nodes) > 0 {
			t.doubt(missingNodes, nil)
		}
		t.note(displacedNote, p.String())
	}
	if t.hurry(w.namespace, spec) > usualTolerationSeconds && w.kind != daemonSetKind {
		t.doubt(patient, w)
	}
	for _, p := range w.pods {
		t.hurry(w.namespace, &p.spec)
	}
	if other := cmp.Or(spec.SchedulerName, ptr.Deref(w.example, pod{}).spec.SchedulerName); other != "" {
		t.note(schedulerNote, other)
		t.doubt(otherScheduler, w)
		spec.SchedulerName = ""
	}
	if w.queued {
		t.doubt(queued, w)
	}
	if had == 0 && w.ready > 0 && (t.exported || len(t.pods) == 0) {
		t.doubt(missingPods, nil)
	}
	w.pending = len(only(w.pods, isPending))
	w.running = len(w.pods) - w.pending
	if w.kind == daemonSetKind {
		if had == 0 {
			w.running = len(t.nodesFor(spec))
		}
		w.short = w.pending > 0
		return
	}
	t.selectNamedNode(spec)
	missing, limited := w.replicas-len(w.pods), t.hasQuota[w.namespace] || t.hasLimits[w.namespace]
	// Only a Deployment and a ReplicaSet say that they were refused.
	refused := w.replicas > had && (w.refused || t.hasQuota[w.namespace] && w.kind != deploymentKind && len(t.pods) > 0)
	switch {
	case refused && !limited:
		t.doubt(refusedPods, w)
		w.replicas, w.running = had, w.running+len(displaced)
	case refused:
		w.short = true
	case w.pending == 0:
		w.running += missing
	case w.kind != statefulSetKind || w.statefulSet.PodManagementPolicy != "": // or else the rest wait their turn
		w.pending += missing
	}
	w.short = w.short || w.pending > 0
}

// hurry has a pod on a dead node soon make way for its successor. It returns the longest toleration that it cut.
func (t *translation) hurry(namespace string, spec *corev1.PodSpec) int64 {
	if t.hasQuota[namespace] {
		// It counts against its quota for twice its grace period.
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	return shortenTolerations(spec)
}

// selectNamedNode has the scheduler place pods that name their node. Once it is
// down they are then Pending, and not evicted and made again for ever.
func (t *translation) selectNamedNode(spec *corev1.PodSpec) {
	node := t.node(spec.NodeName)
	if node == nil {
		return
	}
	spec.NodeName, spec.NodeSelector = "", labels.Merge(spec.NodeSelector, labels.Set{corev1.LabelHostname: node.Labels[corev1.LabelHostname]})
	spec.Tolerations = append(spec.Tolerations, passesTaints)
}
