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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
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
	var strays []*pod
	for _, p := range slices.Concat(t.pods.sorted(), only(t.leaving.sorted(), t.isStranded)) {
		if t.isStranded(p) {
			t.note(strandedNote, p.String())
			p = new(*p)
			p.node = ""
		}
		if w := copies[t.workloadOf(p)]; w != nil {
			w.pods = append(w.pods, p)
		} else {
			strays = append(strays, p)
		}
		if p.node != "" && p.unready {
			t.note(unreadyNote, p.String())
		}
	}
	for _, w := range t.workloads {
		strays = append(strays, t.followPods(w)...)
	}
	t.addStandIns(strays)
	for _, w := range t.workloads {
		t.expect(w)
	}
}

// isStranded finds a pod whose node is down, and whose rules or volumes allow it no other.
func (t *translation) isStranded(p *pod) bool {
	if node := t.nodes[key{name: p.node}]; node == nil || !isDown(node) || p.isDaemon() {
		return false
	}
	rules := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: p.spec})
	for _, node := range t.nodes {
		allowed, _ := rules.Match(node) // a rule that cannot be read matches nothing
		for _, name := range claimsOf(p.namespace, &p.spec) {
			if claim := t.claims[name]; claim != nil && t.volumes[key{name: claim.Spec.VolumeName}] != nil {
				allowed = allowed && volume.CheckNodeAffinity(t.volumes[key{name: claim.Spec.VolumeName}], node.Labels) == nil
			}
		}
		if allowed && !node.Spec.Unschedulable {
			return false
		}
	}
	return true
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

// followPods brings a workload's template in line with its pods, and returns those that it cannot stand for.
func (t *translation) followPods(w *workload) (strays []*pod) {
	if len(w.pods) == 0 {
		return nil
	}
	w.rolling = w.rolling || slices.ContainsFunc(w.pods, func(p *pod) bool { return revisionOf(p) != revisionOf(w.pods[0]) })
	placed, pending := only(w.pods, isPlaced), only(w.pods, isPending)
	spec := &w.template.Spec
	if w.kind == deploymentKind && w.rolling && len(placed) > 0 && len(pending) > 0 {
		t.note(stuckRolloutNote, w.String())
		running := newest(placed).spec.DeepCopy()
		// The pod's rules about other pods name its own revision, so the template's stay.
		spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
		spec.Affinity.NodeAffinity = ptr.Deref(running.Affinity, corev1.Affinity{}).NodeAffinity
		running.Affinity, running.TopologySpreadConstraints = spec.Affinity, spec.TopologySpreadConstraints
		*spec, w.pods, w.replicas = *running, placed, min(w.replicas, len(placed))
		return pending
	}
	if w.rolling {
		t.note(rolloutNote, w.String())
	}
	example := newest(w.pods).spec.DeepCopy()
	if w.kind == daemonSetKind && example.Affinity != nil {
		example.Affinity.NodeAffinity = nil // it names the one node that the pod is for
	}
	addAdmitted(spec, example, !w.rolling)
	if w.kind == jobKind {
		w.replicas = len(w.pods)
	}
	return nil
}

// addStandIns makes workloads for the pods whose controller the copy lacks. Equal pods of one owner share one.
func (t *translation) addStandIns(strays []*pod) {
	selected := t.selectedPodLabels()
	groups, taken := map[string]*workload{}, map[string]nameSet{}
	var standIns []*workload
	for _, p := range strays {
		w := &workload{key: p.key, kind: podKind, template: corev1.PodTemplateSpec{Spec: *p.spec.DeepCopy()}}
		// The API server has merged these into the pod's selectors, and refuses to do so twice.
		podRules(&w.template.Spec, func(_ *string, _ *metav1.LabelSelector, moreKeys ...*[]string) {
			for _, keys := range moreKeys {
				*keys = nil
			}
		})
		w.template.Labels = map[string]string{}
		for label, value := range p.labels {
			if selected[label] || p.owner == "" {
				w.template.Labels[label] = value
			}
		}
		switch {
		case p.owner == "":
			w.pods, w.replicas, t.workloads = []*pod{p}, 1, append(t.workloads, w)
			continue
		case p.isDaemon():
			w.kind, w.template.Spec.Affinity, w.template.Spec.Tolerations = daemonSetKind, nil, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		default:
			w.kind = replicaSetKind
		}
		w.template.Spec.RestartPolicy = ""
		likeness, _ := json.Marshal([]any{p.namespace, p.ownerKind, p.owner, w.template}) // API types always encode
		if groups[string(likeness)] == nil {
			if taken[p.namespace] == nil {
				taken[p.namespace] = nameSet{}
			}
			w.name = taken[p.namespace].unique(dnsLabel(p.owner) + "-stand-in")
			w.template.Labels[standInLabel] = w.name
			w.selector = &metav1.LabelSelector{MatchLabels: map[string]string{standInLabel: w.name}}
			groups[string(likeness)], standIns = w, append(standIns, w)
		}
		group := groups[string(likeness)]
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
				hosts = append(hosts, cmp.Or(p.node, p.target))
			}
			w.template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodesWith(corev1.LabelHostname, hosts...)}}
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

// expect works out how many of a workload's pods are to run, and how many to stay Pending.
func (t *translation) expect(w *workload) {
	placed, pending := only(w.pods, isPlaced), only(w.pods, isPending)
	spec := &w.template.Spec
	if shortenTolerations(spec) > usualTolerationSeconds && w.kind != daemonSetKind {
		t.note(patientNote, w.String())
	}
	if t.hasQuota[w.namespace] {
		// A pod on a dead node counts against its quota for twice its grace period.
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	// What kept all of its pods from a node must do so in the copy too.
	if len(placed) == 0 && len(pending) > 0 {
		spec.SchedulingGates = pending[0].gates
	} else if spec.SchedulerName != "" {
		t.note(schedulerNote, spec.SchedulerName)
		spec.SchedulerName = ""
	}
	if w.kind == daemonSetKind {
		t.expectOfDaemons(w, pending)
		return
	}
	t.selectNamedNode(spec)
	missing := w.replicas - len(w.pods)
	// Only a Deployment says that it was refused.
	refused := missing > 0 && t.hasQuota[w.namespace] && (w.refused || w.kind != deploymentKind && len(t.pods) > 0)
	w.running, w.first = w.replicas, w.replicas
	if len(placed) >= w.replicas || len(pending) == 0 && !refused {
		return
	}
	w.short, w.running, w.first, w.pending = true, len(placed), len(placed), w.replicas-len(placed)
	if w.kind == statefulSetKind && len(pending) > 0 {
		// Each of its pods may have a volume of its own, so it matters which ones run.
		for _, p := range pending {
			ordinal, _ := strconv.Atoi(p.name[strings.LastIndex(p.name, "-")+1:])
			w.first = max(0, min(w.first, ordinal-int(ptr.Deref(w.statefulSet.Ordinals, appsv1.StatefulSetOrdinals{}).Start)))
		}
		if len(w.pods) > w.first+1 {
			w.statefulSet.PodManagementPolicy = appsv1.ParallelPodManagement
		} else if w.statefulSet.PodManagementPolicy == "" {
			w.pending = 1 // and the rest wait for it
		}
	}
	if refused {
		w.pending = len(pending)
	}
}

// selectNamedNode has the scheduler place pods that name their node. Once it is
// down they are then Pending, and not evicted and made again for ever.
func (t *translation) selectNamedNode(spec *corev1.PodSpec) {
	node := t.nodes[key{name: spec.NodeName}]
	if node == nil {
		return
	}
	spec.NodeName, spec.NodeSelector = "", labels.Merge(spec.NodeSelector, map[string]string{corev1.LabelHostname: node.Name})
	for _, taint := range node.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoSchedule {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect})
		}
	}
}

// expectOfDaemons allows for their coming first: one stays Pending only if its node could not hold it when empty.
func (t *translation) expectOfDaemons(w *workload, pending []*pod) {
	for _, p := range pending {
		if node := t.nodes[key{name: p.target}]; node != nil && fits(p.requests, node.Status.Allocatable) && len(w.template.Spec.SchedulingGates) == 0 {
			t.note(pendingDaemonNote, w.String())
		} else {
			w.pending++
		}
	}
	w.running, w.short = cmp.Or(len(w.pods), w.replicas)-w.pending, w.pending > 0
}
