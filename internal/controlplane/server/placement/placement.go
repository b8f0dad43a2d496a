// Package placement makes the default scheduler cheaper without changing any of its choices. Upstream
// still picks the nodes to look at, and its plugins still judge them; what they have said about
// a node is remembered until the node changes.
package placement

import (
	"context"
	"hash/maphash"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/util/feature"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// These plugins read nothing but a pod's shape and one node. The scores are not normalized either.
var (
	localFilters = sets.New(names.NodeName, names.NodeUnschedulable, names.TaintToleration, names.NodeAffinity, names.NodePorts, names.NodeResourcesFit)
	localScores  = sets.New(names.NodeResourcesFit, names.NodeResourcesBalancedAllocation)
)

// profile needs no lock: the scheduler places one pod at a time, and filters each node on one goroutine.
type profile struct {
	framework.Framework
	// otherFilters and otherScores are the plugins whose answers cannot be remembered.
	otherFilters []string
	otherScores  sets.Set[string]
	weights      map[string]int64
	nodes        nodes
	spreader     *spreader
	cycle        cycle
}

// cycle is what is known of the pod that is being placed.
type cycle struct {
	// pod is nil if all of the work is left to upstream.
	pod   *corev1.Pod
	shape shape
	// filtersAreLocal says that no other filter has anything to say about the pod.
	filtersAreLocal bool
}

// Cheaper wraps a scheduling profile that has upstream's default plugins and arguments.
func Cheaper(upstream framework.Framework) framework.Framework {
	// The pods of a group are tried on nodes without a change of their generations.
	if feature.DefaultFeatureGate.Enabled(features.GenericWorkload) {
		return upstream
	}
	p := &profile{Framework: upstream, otherScores: sets.New[string](), weights: map[string]int64{}, spreader: newSpreader(upstream.SharedInformerFactory())}
	plugins := upstream.ListPlugins()
	for _, plugin := range plugins.Filter.Enabled {
		if !localFilters.Has(plugin.Name) {
			p.otherFilters = append(p.otherFilters, plugin.Name)
		}
	}
	for _, plugin := range plugins.Score.Enabled {
		p.weights[plugin.Name] = int64(plugin.Weight)
		if !localScores.Has(plugin.Name) {
			p.otherScores.Insert(plugin.Name)
		}
	}
	return p
}

// RunPreFilterPlugins begins each pod's cycle.
func (p *profile) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	result, status, rejectors := p.Framework.RunPreFilterPlugins(ctx, state, pod)
	p.cycle = cycle{}
	// The requests of a pod that has a node or devices depend on its status too.
	if status.IsSuccess() && pod.Spec.NodeName == "" && len(pod.Spec.ResourceClaims) == 0 {
		all, _ := p.SnapshotSharedLister().NodeInfos().List() // a snapshot's never fails
		p.nodes.update(all)
		p.cycle = cycle{pod, shapeOf(pod), state.GetSkipFilterPlugins().HasAll(p.otherFilters...)}
	}
	return result, status, rejectors
}

func (p *profile) RunFilterPluginsWithNominatedPods(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, info fwk.NodeInfo) *fwk.Status {
	candidate := p.nodes.of(info)
	if pod != p.cycle.pod || !p.cycle.filtersAreLocal || len(p.NominatedPodsForNode(candidate.name)) > 0 {
		return p.Framework.RunFilterPluginsWithNominatedPods(ctx, state, pod, info)
	}
	known := candidate.answerFor(p.cycle.shape)
	if !known.filtered {
		known.status = p.RunFilterPlugins(ctx, state, pod, info)
		known.filtered = known.status.IsSuccess() || known.status.IsRejected()
	}
	return known.status
}

// hardConstraint keeps upstream from applying its default constraints to a pod,
// and is itself no concern of scoring.
var hardConstraint = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.DoNotSchedule}}

func (p *profile) RunPreScorePlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, candidates []fwk.NodeInfo) *fwk.Status {
	if pod == p.cycle.pod && len(pod.Spec.TopologySpreadConstraints) == 0 {
		pod = new(*pod)
		pod.Spec.TopologySpreadConstraints = hardConstraint
	}
	return p.Framework.RunPreScorePlugins(ctx, state, pod, candidates)
}

// RunScorePlugins gives upstream's totals, less an amount that is the same for every node.
func (p *profile) RunScorePlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, infos []fwk.NodeInfo) ([]fwk.NodePluginScores, *fwk.Status) {
	if pod != p.cycle.pod {
		return p.Framework.RunScorePlugins(ctx, state, pod, infos)
	}
	candidates := make([]*node, len(infos))
	for i, info := range infos {
		candidates[i] = p.nodes.of(info)
	}
	skipped := state.GetSkipScorePlugins()
	defer state.SetSkipScorePlugins(skipped)

	state.SetSkipScorePlugins(skipped.Union(localScores).Insert(indifferent(state, candidates)...))
	scores, status := p.Framework.RunScorePlugins(ctx, state, pod, infos)
	if !status.IsSuccess() {
		return nil, status
	}
	state.SetSkipScorePlugins(skipped.Union(p.otherScores))
	for i, candidate := range candidates {
		known := candidate.answerFor(p.cycle.shape)
		if !known.scored {
			raw, status := p.RunRawScorePlugins(ctx, state, pod, candidate.info)
			if !status.IsSuccess() {
				return nil, status
			}
			for _, score := range raw {
				known.score += p.weights[score.Name] * score.Score
			}
			known.scored = true
		}
		scores[i].TotalScore += known.score
	}
	if len(pod.Spec.TopologySpreadConstraints) == 0 {
		for i, score := range p.spreader.scores(pod, p.nodes.list, candidates) {
			scores[i].TotalScore += p.weights[names.PodTopologySpread] * score
		}
	}
	return scores, nil
}

// indifferent names the plugins that would give all of the candidates the same score.
func indifferent(state fwk.CycleState, candidates []*node) (plugins []string) {
	// These score what their filters have found, and so nothing for a pod without claims.
	for _, plugin := range []string{names.VolumeBinding, names.DynamicResources} {
		if state.GetSkipFilterPlugins().Has(plugin) {
			plugins = append(plugins, plugin)
		}
	}
	if !slices.ContainsFunc(candidates, func(n *node) bool { return n.hasSoftTaint }) {
		plugins = append(plugins, names.TaintToleration)
	}
	if !slices.ContainsFunc(candidates, func(n *node) bool { return n.hasImages }) {
		plugins = append(plugins, names.ImageLocality)
	}
	return plugins
}

// shape is the same for pods that the local plugins cannot tell apart.
type shape struct {
	spec unique.Handle[string]
	hash uint64
}

var seed = maphash.MakeSeed()

// shapeOf leaves out what often differs between pods and is no concern of those plugins.
// A field that it does not know is kept, and can cost only time.
func shapeOf(pod *corev1.Pod) shape {
	spec := pod.Spec
	spec.Volumes, spec.Hostname, spec.Subdomain = nil, "", ""
	for _, containers := range []*[]corev1.Container{&spec.InitContainers, &spec.Containers} {
		*containers = slices.Clone(*containers)
		for i := range *containers {
			c := &(*containers)[i]
			c.Name, c.Image, c.Command, c.Args, c.Env, c.VolumeMounts = "", "", nil, nil, nil, nil
		}
	}
	data, _ := spec.Marshal() // generated code, which has no way to fail
	return shape{unique.Make(string(data)), maphash.Bytes(seed, data)}
}
