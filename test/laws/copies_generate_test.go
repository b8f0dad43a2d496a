//go:build laws

package laws

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// source is a cluster, and a change to try both on it and on its clone.
//
// The two have their pods on the same nodes when the change begins, so that much may be left to
// the scheduler's lots. Where the change's own pods go must not matter. So each pod has one pool,
// those that need room there are of one size, and those with any other rule request nothing.
type source struct {
	seed, nodes  int
	pools, setup []mapping
	// change is the source's steps. The clone gets params, or else the same steps.
	change []mapping
	params map[string]string
	kind   string
}

// The kinds of change.
const grows, loses, drains = "factor", "loss", "drain"

// owner is also the run's namespace, and begins the names of its nodes.
func (s source) owner() string { return fmt.Sprintf("copies-%d-source", s.seed) }

// exportProbe is where the source holds still to be exported.
const exportProbe = "after-setup"

func (s source) String() string {
	text := fmt.Sprintf("apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: source}\nnodes: %s\nsteps:\n", toJSON(s.pools))
	return text + stepLines(slices.Concat(s.setup, []mapping{probe(exportProbe).written()}, s.change))
}

// stepLines ends with a probe.
func stepLines(steps []mapping) string {
	var text strings.Builder
	for _, step := range append(slices.Clip(steps), probe(lastProbe).written()) {
		fmt.Fprintf(&text, "- %s\n", toJSON(step))
	}
	return text.String()
}

type sourceGenerator struct {
	*generator
	source
	// factor is 1 for the other changes, and kept is the share of a pool that a change leaves.
	factor, kept float64
	// grown counts the pods that there are to be after the change.
	grown int
}

const largeSourceEvery = 13

// generateSource returns the same for the same seed.
func generateSource(seed int) source {
	g := &sourceGenerator{generator: &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 2))}, source: source{seed: seed}, factor: 1, kept: 1}
	size := oneOf(g.generator, 2, 3, 3, 4, 6)
	if seed%largeSourceEvery == 0 {
		size += largeCluster
	}
	g.kind = oneOf(g.generator, grows, grows, loses, loses, drains)
	label, domain := corev1.LabelTopologyZone, fmt.Sprint("zone-", g.IntN(min(size, 3)))
	switch {
	case g.kind == grows:
		g.factor = oneOf(g.generator, 0.5, 1.2, 1.5, 1.5, 2, 2, 3)
	case g.chance(50):
		g.kept = 1 - 1/float64(min(size, 3))
	default:
		label, domain, g.kept = corev1.LabelHostname, fmt.Sprintf("%s-%s-%d", g.owner(), pool, g.IntN(size)), 1-1/float64(size)
	}
	g.apply("class", mapping{"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": mapping{"name": g.owner()}, "value": 100})

	// A second pool has room to spare, which only a taint or a selector keeps the first one's pods from.
	first, second := placement{}, placement{"nodeSelector": mapping{"use": "other"}}
	other := mapping{"name": "other", "count": 3, "resources": mapping{"cpu": 16}, "labels": mapping{"use": "other"}}
	if g.chance(50) {
		other["taints"], second["tolerations"] = []any{mapping{"key": "other", "effect": "NoSchedule"}}, []any{mapping{"key": "other", "operator": "Exists"}}
	} else {
		first["nodeSelector"] = mapping{"use": pool}
	}
	g.fill(size, first)
	if g.chance(50) {
		g.pools, g.nodes = append(g.pools, other), g.nodes+3
		g.apply("elsewhere", g.service("elsewhere", "Deployment", 2, second.requesting(3)))
	}
	for _, i := range g.Perm(len(rules))[:oneOf(g.generator, 0, 1, 1, 2)] {
		rules[i](g, size, first)
	}
	if g.chance(15) {
		g.setup = append(g.setup, mapping{"name": "cordon", "cordon": mapping{"pool": pool, "count": 1}})
	}
	switch picked := (mapping{"domain": label, "labels": mapping{label: domain}}); g.kind {
	case grows:
		g.grow()
	case loses:
		g.change, g.params = []mapping{{"name": "lose", "failNodes": picked}}, map[string]string{"lose": label, "domain": domain}
	case drains:
		g.change = []mapping{{"name": "lose", "drain": picked}}
	}
	return g.source
}

// placement is a pod's spec.
type placement mapping

func (p placement) with(key string, value any) placement {
	p = maps.Clone(p)
	p[key] = value
	return p
}

func (p placement) container(more mapping) placement {
	container := mapping{"name": "main", "image": "app:1"}
	maps.Copy(container, more)
	return p.with("containers", []any{container})
}

func (p placement) requesting(cpu int) placement {
	return p.container(mapping{"resources": mapping{"requests": mapping{"cpu": cpu}}})
}

// apply returns the step, for more keys to be set.
func (g *sourceGenerator) apply(name string, objects ...mapping) mapping {
	g.setup = append(g.setup, mapping{"name": name, "apply": mapping{"objects": objects}})
	return g.setup[len(g.setup)-1]
}

// fixed is a workload that the factor leaves alone.
func (g *sourceGenerator) fixed(name, kind string, replicas int, pod placement) mapping {
	labels := mapping{"app": name}
	spec := mapping{"replicas": replicas, "selector": mapping{"matchLabels": labels}, "template": mapping{"metadata": mapping{"labels": labels}, "spec": pod}}
	if g.grown += replicas; kind == "DaemonSet" {
		delete(spec, "replicas")
	}
	return mapping{"apiVersion": "apps/v1", "kind": kind, "metadata": mapping{"name": name}, "spec": spec}
}

func (g *sourceGenerator) service(name, kind string, replicas int, pod placement) mapping {
	object := g.fixed(name, kind, replicas, pod)
	object["metadata"].(mapping)["labels"], g.grown = mapping{grows: "true"}, g.grown+g.added(replicas)
	return object
}

func (g *sourceGenerator) added(pods int) int {
	return int(math.Ceil(float64(pods)*g.factor-1e-9)) - pods
}

// fill makes the first pool, with about as many pods as the change leaves room for.
func (g *sourceGenerator) fill(nodes int, where placement) {
	size, each := oneOf(g.generator, 1, 2, 3), oneOf(g.generator, 2, 3, 4)
	if nodes > largeCluster {
		each = 1
	}
	cpu, room := size*each+g.IntN(size), nodes*each
	if nodes < largeCluster && g.chance(40) {
		cpu++
		g.apply("daemon", g.fixed("daemon", "DaemonSet", nodes, where.requesting(1)))
	}
	g.pools, g.nodes = []mapping{{"name": pool, "count": nodes, "resources": mapping{"cpu": cpu}, "labels": mapping{"use": pool}}}, nodes
	taken := 0
	if g.chance(40) {
		// A factor moves no pod, so there it may be of another size.
		own := size
		if taken = 1; g.kind == grows {
			own = 1 + g.IntN(size)
		}
		addOn := g.fixed("add-on", "Deployment", 1, where.requesting(own))
		addOn["metadata"].(mapping)["labels"] = mapping{"addonmanager.kubernetes.io/mode": "Reconcile"}
		g.apply("add-on", addOn)
	}
	pods := max(1, min(room-taken, int((float64(room)*g.kept-float64(taken))/g.factor)+oneOf(g.generator, -2, -1, -1, 0, 0, 1)))
	sized := where.requesting(size)
	if pods > 3 && g.chance(20) {
		pods -= 2
		g.apply("bare", barePods("bare", 2, sized)...)
		if more := g.added(2); more > 0 {
			g.change, g.grown = []mapping{{"name": "added", "apply": mapping{"objects": barePods("added", more, sized)}}}, g.grown+more
		}
		g.grown += 2
	}
	if pods > 1 && g.chance(50) {
		some, pod := 1+g.IntN(min(3, pods-1)), sized
		if pods -= some; g.chance(40) {
			pod = pod.with("priorityClassName", g.owner())
		}
		g.apply("back", g.service("back", oneOf(g.generator, "Deployment", "ReplicaSet", "StatefulSet"), some, pod))
	}
	g.apply("front", g.service("front", "Deployment", pods, sized))
	if g.kind == drains && nodes < largeCluster && g.chance(40) {
		budget := mapping{"maxUnavailable": oneOf(g.generator, 0, 1, 1), "selector": mapping{"matchLabels": mapping{"app": "front"}}}
		g.apply("budget", mapping{"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": mapping{"name": "front"}, "spec": budget})
	}
}

func barePods(name string, count int, spec placement) (pods []mapping) {
	for i := range count {
		pods = append(pods, mapping{"apiVersion": "v1", "kind": "Pod", "metadata": mapping{"name": fmt.Sprint(name, "-", i)}, "spec": spec})
	}
	return pods
}

func selecting(app string) mapping { return mapping{"matchLabels": mapping{"app": app}} }

// rules each add a workload that needs no room, and that something else may keep from a node.
var rules = []func(g *sourceGenerator, nodes int, where placement){
	func(g *sourceGenerator, nodes int, where placement) {
		apart := []any{mapping{"topologyKey": corev1.LabelHostname, "labelSelector": selecting("apart")}}
		pod := where.container(nil).with("affinity", mapping{"podAntiAffinity": mapping{"requiredDuringSchedulingIgnoredDuringExecution": apart}})
		replicas := 1 + g.IntN(min(nodes+1, 7))
		if step := g.apply("apart", g.service("apart", "Deployment", replicas, pod)); replicas > nodes {
			step["expect"] = mapping{"podsReady": nodes, "podsPending": 1}
		}
	},
	func(g *sourceGenerator, nodes int, where placement) {
		pod := where.container(mapping{"ports": []any{mapping{"containerPort": 80, "hostPort": 80}}})
		g.apply("port", g.service("port", "Deployment", 1+g.IntN(min(nodes, 4)), pod))
	},
	func(g *sourceGenerator, _ int, where placement) {
		spread := mapping{
			"maxSkew": 1, "topologyKey": corev1.LabelTopologyZone, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selecting("spread"),
			"nodeTaintsPolicy": oneOf(g.generator, "Honor", "Ignore"), "matchLabelKeys": []string{"pod-template-hash"},
		}
		g.apply("spread", g.service("spread", "Deployment", 1+g.IntN(2), where.container(nil).with("topologySpreadConstraints", []any{spread})))
	},
	func(g *sourceGenerator, _ int, where placement) {
		set := g.service("disk", "StatefulSet", 1+g.IntN(2), where.container(nil))
		claim := mapping{"accessModes": []string{"ReadWriteOnce"}, "resources": mapping{"requests": mapping{"storage": "1Gi"}}}
		set["spec"].(mapping)["volumeClaimTemplates"] = []any{mapping{"metadata": mapping{"name": "data"}, "spec": claim}}
		g.apply("disk", set)
	},
	func(g *sourceGenerator, _ int, where placement) {
		zone := []any{mapping{"matchExpressions": []any{mapping{"key": corev1.LabelTopologyZone, "operator": "In", "values": []string{"zone-1"}}}}}
		pod := where.container(nil).with("affinity", mapping{"nodeAffinity": mapping{"requiredDuringSchedulingIgnoredDuringExecution": mapping{"nodeSelectorTerms": zone}}})
		g.apply("zonal", g.service("zonal", "Deployment", 1, pod))
	},
	func(g *sourceGenerator, _ int, where placement) {
		g.apply("never", g.fixed("never", "Deployment", 1, where.container(nil).with("nodeSelector", mapping{"use": "none"})))["expect"] = mapping{"podsReady": 0, "podsPending": 1}
	},
}

func (g *sourceGenerator) grow() {
	// A smaller count frees its quota only some time later.
	if g.factor > 1 && g.chance(25) {
		hard := mapping{"pods": g.grown - g.IntN(2)}
		g.apply("quota", mapping{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": mapping{"name": "pods"}, "spec": mapping{"hard": hard}})
		g.setup = append(g.setup, mapping{"name": "in-force", "wait": mapping{"target": "quota", "condition": "has(self.status) && has(self.status.hard)"}})
	}
	g.change = append(g.change, mapping{"name": "scale", "scale": mapping{"labels": mapping{grows: "true"}, "factor": g.factor}})
	g.params = map[string]string{"factor": fmt.Sprintf("%.1f", g.factor)}
}
