package server

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/scalesim/scalesim/internal/controlplane/server/spread"
)

// Below both sizes, upstream's scoring costs too little to save on.
const (
	largeNodes = 100
	largePods  = 2000
)

// cheapScoringProfile is upstream's default scheduling profile, with cheaper scoring
// while the cluster is large and no run has asked for the full one. The
// scheduler scores one pod at a time, so it needs no lock.
type cheapScoringProfile struct {
	framework.Framework
	fullRequested func() bool
	services      corelisters.ServiceLister
	tally         spread.Tally
	// spreading is the controller of the pod being scored, if the tally is to spread it.
	spreading *metav1.OwnerReference
}

func newCheapScoringProfile(profile framework.Framework, fullRequested func() bool) *cheapScoringProfile {
	return &cheapScoringProfile{Framework: profile, fullRequested: fullRequested, services: profile.SharedInformerFactory().Core().V1().Services().Lister()}
}

func (p *cheapScoringProfile) allNodes() []fwk.NodeInfo {
	nodes, _ := p.SnapshotSharedLister().NodeInfos().List() // a snapshot's never fails
	return nodes
}

func (p *cheapScoringProfile) saves() bool { return isLarge(p.allNodes()) && !p.fullRequested() }

func isLarge(nodes []fwk.NodeInfo) bool {
	if len(nodes) >= largeNodes {
		return true
	}
	pods := 0
	for _, node := range nodes {
		pods += len(node.GetPods())
	}
	return pods >= largePods
}

// PercentageOfNodesToScore of 1 gives upstream's least sample, 100 feasible nodes, up to 10,000 nodes.
func (p *cheapScoringProfile) PercentageOfNodesToScore() *int32 {
	if p.saves() {
		return new(int32(1))
	}
	return p.Framework.PercentageOfNodesToScore()
}

// hardConstraint keeps upstream from applying its default constraints to a pod,
// and is itself no concern of scoring.
var hardConstraint = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.DoNotSchedule}}

func (p *cheapScoringProfile) RunPreScorePlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	p.spreading = nil
	if !p.saves() {
		return p.Framework.RunPreScorePlugins(ctx, state, pod, nodes)
	}
	if p.isSpreadByDefault(pod) {
		p.spreading = metav1.GetControllerOfNoCopy(pod)
		constrained := *pod
		constrained.Spec.TopologySpreadConstraints = hardConstraint
		pod = &constrained
	}
	status := p.Framework.RunPreScorePlugins(ctx, state, pod, nodes)
	state.GetSkipScorePlugins().Insert(names.ImageLocality, names.NodeResourcesBalancedAllocation)
	return status
}

// isSpreadByDefault finds the controllers' pods that upstream's default constraints apply to.
func (p *cheapScoringProfile) isSpreadByDefault(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || len(pod.Spec.TopologySpreadConstraints) > 0 {
		return false
	}
	if slices.Contains([]string{"apps/v1 ReplicaSet", "apps/v1 StatefulSet", "v1 ReplicationController"}, controller.APIVersion+" "+controller.Kind) {
		return true
	}
	services, _ := helper.GetPodServices(p.services, pod) // a lister's never fails
	return len(services) > 0
}

func (p *cheapScoringProfile) RunScorePlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) ([]fwk.NodePluginScores, *fwk.Status) {
	scores, status := p.Framework.RunScorePlugins(ctx, state, pod, nodes)
	if p.spreading == nil || len(scores) == 0 {
		return scores, status
	}
	p.tally.Update(p.allNodes())
	for i, score := range p.tally.Scores(p.spreading.UID, nodes) {
		scores[i].TotalScore += score
	}
	return scores, status
}
