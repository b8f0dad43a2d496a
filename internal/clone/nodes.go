package clone

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/plan"
)

// conditionTaints follow from a node's state. People give taints of their own the same prefix.
var conditionTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeOutOfService,
	corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable,
}

func (s *Source) addNode(given *corev1.Node) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: given.Name, Labels: given.Labels}}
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
	node.Status.Allocatable = corev1.ResourceList{}
	for name, amount := range offered {
		_, standard := plan.DefaultResources()[name]
		if standard || !amount.IsZero() && (strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)) {
			node.Status.Allocatable[name] = amount
		}
	}
	s.nodes.put(keyOf(given), node)
}

// isDown reads the only condition that addNode keeps.
func isDown(node *corev1.Node) bool { return len(node.Status.Conditions) > 0 }

// pool has the keys of a scenario's pool.
type pool struct {
	Name      string            `yaml:"name"`
	Count     int               `yaml:"count"`
	Resources map[string]string `yaml:"resources,flow,omitempty"`
	Labels    map[string]string `yaml:"labels,omitempty"`
	Taints    []taint           `yaml:"taints,flow,omitempty"`
	Topology  []level           `yaml:"topology,flow,omitempty"`
	Devices   []devices         `yaml:"devices,omitempty"`

	offered corev1.ResourceList
}

type taint struct {
	Key    string `yaml:"key"`
	Value  string `yaml:"value,omitempty"`
	Effect string `yaml:"effect"`
}

type level struct {
	Label string `yaml:"label"`
	Count int    `yaml:"count"`
}

// The values of cordonLabel. A node that holds pods is cordoned once the copy's have their places.
const (
	cordonedEmpty    = "empty"
	cordonedOccupied = "occupied"
)

// makePools groups the nodes that scheduling cannot tell apart, and points every rule at their new names.
func (t *translation) makePools() {
	used := map[string]bool{}
	t.nodeRules(func(label string, _ []string) string {
		used[label] = true
		return label
	})
	keeps, held, devicesOf := t.labelFilter(used), t.heldOnCordoned(), t.devicesByNode()
	pools, taken, renamed := map[string]*pool{}, nameSet{}, map[string]string{}
	for _, node := range t.nodes.sorted() {
		p := t.poolOf(node, keeps, held[node.Name])
		p.Devices = devicesOf[node.Name]
		likeness, _ := json.Marshal([]any{p, roughly(p.offered)}) // plain data always encodes
		if pools[string(likeness)] == nil {
			p.Name = taken.unique(poolName(p.Labels))
			pools[string(likeness)], t.pools = p, append(t.pools, p)
		}
		group := pools[string(likeness)]
		for name, amount := range p.offered {
			if amount.Cmp(group.offered[name]) < 0 {
				group.offered[name] = amount
			}
		}
		name := fmt.Sprintf("%s-%d", group.Name, group.Count)
		renamed[node.Name], renamed[cmp.Or(node.Labels[corev1.LabelHostname], node.Name)] = name, name
		group.Count, group.Resources = group.Count+1, amounts(group.offered)
	}
	slices.SortFunc(t.pools, func(a, b *pool) int { return cmp.Compare(a.Name, b.Name) })
	t.nodeRules(func(label string, values []string) string {
		if label == corev1.LabelHostname || label == metav1.ObjectNameField {
			for i, name := range values {
				values[i] = cmp.Or(renamed[name], "absent-node")
			}
		}
		return labelInCopy(label)
	})
}

func (t *translation) poolOf(node *corev1.Node, keeps func(*corev1.Node, string) bool, held corev1.ResourceList) *pool {
	p := &pool{Labels: map[string]string{}, offered: node.Status.Allocatable.DeepCopy()}
	for label, value := range node.Labels {
		if keeps(node, label) {
			p.Labels[labelInCopy(label)] = value
		}
	}
	if _, zoned := p.Labels[corev1.LabelTopologyZone]; !zoned {
		// A pool would otherwise be given three zones, and might outlive the loss of one.
		p.Topology, p.Labels[zonelessLabel] = []level{{corev1.LabelTopologyZone, 1}}, "true"
		t.note(zonelessNote, "")
	}
	for _, given := range node.Spec.Taints {
		p.Taints = append(p.Taints, taint{given.Key, given.Value, string(given.Effect)})
	}
	slices.SortFunc(p.Taints, func(a, b taint) int { return cmp.Compare(a.Key+" "+a.Effect, b.Key+" "+b.Effect) })
	switch {
	case held != nil:
		p.Labels[cordonLabel] = cordonedOccupied
		for name, amount := range p.offered {
			if amount.Cmp(held[name]) > 0 {
				p.offered[name] = held[name]
			}
		}
		t.note(occupiedNote, "")
	case node.Spec.Unschedulable:
		p.Labels[cordonLabel] = cordonedEmpty
		t.note(cordonedNote, "")
	}
	return p
}

// heldOnCordoned sums the requests on each cordoned node that is Ready and holds more than daemons.
func (t *translation) heldOnCordoned() map[string]corev1.ResourceList {
	held, occupied := map[string]corev1.ResourceList{}, map[string]bool{}
	for _, w := range t.workloads {
		for _, p := range w.pods {
			if node := t.nodes[key{name: p.node}]; node != nil && node.Spec.Unschedulable && !isDown(node) {
				held[p.node], occupied[p.node] = plus(held[p.node], p.requests, 1), occupied[p.node] || w.kind != daemonSetKind
			}
		}
	}
	maps.DeleteFunc(held, func(name string, _ corev1.ResourceList) bool { return !occupied[name] })
	return held
}

// roughly ignores the few pages by which machines of one type differ. Their pool gets the least.
func roughly(offered corev1.ResourceList) map[string]string {
	texts := amounts(offered)
	for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		if amount, found := offered[name]; found {
			texts[string(name)] = fmt.Sprint(math.Round(1000 * math.Log(amount.AsApproximateFloat64())))
		}
	}
	return texts
}

var (
	address     = regexp.MustCompile(`\d{1,3}([.-]\d{1,3}){3}`)
	identityKey = regexp.MustCompile(`(?i)(instance|machine|provider|vm|node|server)[-_.]?(id|name)$|hostname$`)
)

// manyNodes is how many must each have their own value of a label for it to be a name and not a rack.
const manyNodes = 10

// labelFilter keeps the labels that something selects, and those that could be a topology.
func (t *translation) labelFilter(used map[string]bool) func(node *corev1.Node, label string) bool {
	values, bearers := map[string]map[string]bool{}, map[string]int{}
	for _, node := range t.nodes {
		for label, value := range node.Labels {
			if values[label] == nil {
				values[label] = map[string]bool{}
			}
			values[label][value] = true
			bearers[label]++
		}
	}
	return func(node *corev1.Node, label string) bool {
		value := node.Labels[label]
		switch {
		case label == corev1.LabelHostname, label == "beta.kubernetes.io/os", label == "beta.kubernetes.io/arch":
			return false // every fake node has its own
		case used[label], strings.HasPrefix(label, "topology.kubernetes.io/"):
			return true
		}
		isName := bearers[label] >= manyNodes && len(values[label]) == bearers[label]
		return !isName && label == labelInCopy(label) && value != node.Name && !identityKey.MatchString(label) && !address.MatchString(value)
	}
}

// labelInCopy moves aside the labels that scalesim sets, which a source with fake nodes has.
func labelInCopy(label string) string {
	if name, reserved := strings.CutPrefix(label, "scalesim/"); reserved {
		return labelPrefix + "source-" + name
	}
	return label
}

// groupLabels name a node's group, the most telling first.
var groupLabels = []string{
	"eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool", "karpenter.sh/nodepool", corev1.LabelInstanceTypeStable,
}

func poolName(nodeLabels map[string]string) string {
	name := "nodes"
	if _, found := nodeLabels["node-role.kubernetes.io/control-plane"]; found {
		name = "control-plane"
	} else if i := slices.IndexFunc(groupLabels, func(label string) bool { return nodeLabels[label] != "" }); i >= 0 {
		name = nodeLabels[groupLabels[i]]
	}
	return dnsLabel(name + "-" + nodeLabels[corev1.LabelTopologyZone])
}

// nodeRule sees a node label that something selects by. It may change the values, and returns the label to use.
type nodeRule func(label string, values []string) string

func (visit nodeRule) labels(selector map[string]string) map[string]string {
	visited := map[string]string{}
	for label, value := range selector {
		values := []string{value}
		label = visit(label, values)
		visited[label] = values[0]
	}
	return visited
}

func (visit nodeRule) terms(terms ...corev1.NodeSelectorTerm) {
	for _, term := range terms {
		for _, requirements := range [][]corev1.NodeSelectorRequirement{term.MatchExpressions, term.MatchFields} {
			for i := range requirements {
				requirements[i].Key = visit(requirements[i].Key, requirements[i].Values)
			}
		}
	}
}

// nodeRules visits everything in the copy that refers to nodes.
func (t *translation) nodeRules(visit nodeRule) {
	for _, w := range t.workloads {
		spec := &w.template.Spec
		spec.NodeSelector = visit.labels(spec.NodeSelector)
		if spec.NodeName != "" {
			spec.NodeName = visit.labels(map[string]string{metav1.ObjectNameField: spec.NodeName})[metav1.ObjectNameField]
		}
		visit.terms(ptr.Deref(requiredNodes(spec), corev1.NodeSelector{}).NodeSelectorTerms...)
		if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
			for _, preferred := range spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
				visit.terms(preferred.Preference)
			}
		}
		podRules(spec, func(topologyKey *string, _ *metav1.LabelSelector, _ ...*[]string) {
			*topologyKey = visit(*topologyKey, nil)
		})
	}
	for _, object := range t.setup {
		visit.object(object)
	}
}
