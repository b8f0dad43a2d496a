package clone

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/plan"
)

// conditionTaints follow from a node's state.
var conditionTaints = append(slices.Clone(fleet.HealthTaints), corev1.TaintNodeUnschedulable)

func (s *Source) addNode(given *corev1.Node) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: given.Name, Labels: labels.Merge(labels.Set{corev1.LabelHostname: given.Name}, given.Labels)}}
	// A node that is unwell takes no more pods than a cordoned one.
	node.Spec.Unschedulable = given.Spec.Unschedulable
	for _, taint := range given.Spec.Taints {
		if slices.Contains(conditionTaints, taint.Key) {
			node.Spec.Unschedulable = node.Spec.Unschedulable || taint.Effect != corev1.TaintEffectPreferNoSchedule
		} else {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	for _, condition := range given.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			node.Spec.Unschedulable, node.Status.Conditions = true, []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
		}
	}
	offered := given.Status.Allocatable
	if len(offered) == 0 {
		offered = given.Status.Capacity
	}
	node.Status.Allocatable = plan.DefaultResources()
	for name, amount := range offered {
		_, standard := node.Status.Allocatable[name]
		if standard || !amount.IsZero() && (strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)) {
			node.Status.Allocatable[name] = amount
		}
	}
	s.realNodes = s.realNodes || len(given.Status.Images) > 0
	s.nodes.put(keyOf(given), node)
}

// isDown reads the only condition that addNode keeps.
func isDown(node *corev1.Node) bool { return len(node.Status.Conditions) > 0 }

func (s *Source) node(name string) *corev1.Node { return s.nodes[key{name: name}] }

// nodesFor lists the nodes that a spec's selectors and tolerations allow, whether or not they are cordoned.
func (s *Source) nodesFor(spec *corev1.PodSpec) []*corev1.Node {
	rules := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)
	return slices.DeleteFunc(s.nodes.sorted(), func(node *corev1.Node) bool {
		selected, _ := rules.Match(node) // a rule that cannot be read matches nothing
		_, tainted := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, spec.Tolerations, func(taint *corev1.Taint) bool {
			return taint.Effect != corev1.TaintEffectPreferNoSchedule
		}, false)
		return !selected || tainted || cmp.Or(spec.NodeName, node.Name) != node.Name
	})
}

var (
	address     = regexp.MustCompile(`\d{1,3}([.-]\d{1,3}){3}`)
	identityKey = regexp.MustCompile(`(?i)(instance|machine|provider|vm|node|server)[-_.]?id$`)
)

// copyNodes makes the nodes of the copy, and points every rule at their labels.
func (t *translation) copyNodes() (nodes []runtime.Object) {
	used := map[string]bool{corev1.LabelHostname: true}
	t.nodeRules(func(label string) string {
		used[label] = true
		return labelInCopy(label)
	})
	held := map[string]corev1.ResourceList{}
	for _, w := range t.workloads {
		for _, p := range w.pods {
			held[p.node] = plus(plus(held[p.node], requestsOf(&p.spec), 1), p.overhead, 1)
		}
	}
	for _, given := range t.nodes.sorted() {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: given.Name, Labels: map[string]string{}}, Spec: given.Spec}
		for label, value := range given.Labels {
			private := label != labelInCopy(label) || identityKey.MatchString(label) || address.MatchString(value)
			if used[label] || !private || strings.HasPrefix(label, "topology.kubernetes.io/") {
				node.Labels[labelInCopy(label)] = value
			}
		}
		offered := t.volumeSlots(node.Name)
		maps.Copy(offered, given.Status.Allocatable)
		for name, amount := range held[node.Name] {
			// A kubelet keeps the pods that it has when its resources shrink, and a fake one would refuse them. Either is full.
			if now, has := offered[name]; has && amount.Cmp(now) > 0 {
				offered[name] = amount
			}
		}
		// It is up in the copy, and a pod that tolerates a cordon must not find room there.
		if isDown(given) && len(t.pods) > 0 {
			offered[corev1.ResourcePods] = held[node.Name][corev1.ResourcePods]
		}
		if node.Spec.Unschedulable {
			t.note(cordonedNote, node.Name)
		}
		node.Status.Allocatable, nodes = offered, append(nodes, node)
	}
	return nodes
}

// labelInCopy moves aside the labels that scalesim sets, which a source with fake nodes has.
func labelInCopy(label string) string {
	if name, reserved := strings.CutPrefix(label, "scalesim/"); reserved {
		return labelPrefix + "source-" + name
	}
	return label
}

func (s *Source) zones() int {
	zones := map[string]bool{}
	for _, node := range s.nodes {
		zones[node.Labels[corev1.LabelTopologyZone]] = true
	}
	delete(zones, "")
	return len(zones)
}

// nodeRule sees a node label that something selects by, and returns the label to use.
type nodeRule func(label string) string

func (visit nodeRule) labels(selector map[string]string) map[string]string {
	visited := map[string]string{}
	for label, value := range selector {
		visited[visit(label)] = value
	}
	return visited
}

func (visit nodeRule) selector(selector *corev1.NodeSelector) {
	visit.terms(ptr.Deref(selector, corev1.NodeSelector{}).NodeSelectorTerms...)
}

func (visit nodeRule) terms(terms ...corev1.NodeSelectorTerm) {
	for _, term := range terms {
		for i := range term.MatchExpressions {
			term.MatchExpressions[i].Key = visit(term.MatchExpressions[i].Key)
		}
	}
}

func (visit nodeRule) spec(spec *corev1.PodSpec) {
	spec.NodeSelector = visit.labels(spec.NodeSelector)
	visit.selector(requiredNodes(spec))
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		for _, preferred := range spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			visit.terms(preferred.Preference)
		}
	}
	podRules(spec, func(topologyKey *string, _ *metav1.LabelSelector, _ ...*[]string) { *topologyKey = visit(*topologyKey) })
}

// nodeRules visits everything in the copy that refers to nodes.
func (t *translation) nodeRules(visit nodeRule) {
	for _, w := range t.workloads {
		visit.spec(&w.template.Spec)
		for _, p := range w.pods {
			visit.spec(&p.spec)
		}
	}
	for _, object := range t.setup {
		visit.object(object)
	}
}
