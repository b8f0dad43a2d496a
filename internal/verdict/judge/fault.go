package judge

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// fault follows a disruption until the workloads recover.
type fault struct {
	recovery     check.Criteria
	availability *check.Availability
	recoveries   *check.Recoveries
	// hit holds the run's pods that it was aimed at, and pods counts those and any others that it took.
	hit  map[*world.Pod]bool
	pods int
	// touched holds the workloads of those pods.
	touched map[*world.Object]bool
	// evicted holds the pods whose eviction has been granted.
	evicted   sets.Set[types.UID]
	evictions *check.Evictions
	// whole says that every workload had recovered when the step's goal was reached.
	whole bool
}

func (f *fault) touch(workload *world.Object) {
	for ; workload != nil; workload = workload.Selection {
		f.touched[workload] = true
		delete(f.recovery.Bystanders, workload)
	}
}

// applyFault reports whether an event is about what a verb does with nodes and pods.
func (s *step) applyFault(event timeline.Event) bool {
	w := s.world
	switch e := event.(type) {
	case timeline.NodesPicked:
		s.result.Objects, s.result.Domains = len(e.Nodes), e.Domains
		for _, name := range e.Nodes {
			if node := w.Nodes[name]; node != nil {
				s.nodes = append(s.nodes, node)
			}
		}
	case timeline.NodesChanged:
		s.changeNodes(e.Change)
	case timeline.DevicesPublished:
		// The scheduler may have refused pods between a node's coming and its devices'.
		w.LastRoom, w.LastNode = w.Now, w.Now
	case timeline.FaultStarted:
		s.startFault(e)
	default:
		return s.fault != nil && s.applyHit(event)
	}
	return true
}

func (s *step) applyHit(event timeline.Event) bool {
	w, f := s.world, s.fault
	switch e := event.(type) {
	case timeline.PodsHit:
		for _, pod := range s.pods(e.Pods) {
			s.hit(pod)
		}
	case timeline.HitAtOnce:
		f.availability.HitAtOnce(s.pods(e.Pods))
	case timeline.PodChurned:
		s.churn(w.Pod(e.UID))
	case timeline.Evicted:
		f.evicted.Insert(e.UID)
		delete(f.evictions.Left, e.UID)
		if pod := w.Pod(e.UID); pod != nil && e.Requested > 0 {
			s.askToReplace(pod, e.Requested)
			if w.Unexpect(pod) {
				w.Expect(pod, world.Request{At: e.Requested, By: s.requester})
			}
		}
	case timeline.EvictionRefused:
		f.evictions.Refusal = e.Message
	case timeline.FaultDetected:
		s.result.Fault.Detection = new(metric.InSeconds(w.Now - s.began))
	default:
		return false
	}
	return true
}

// pods leaves out those that have gone and been forgotten.
func (s *step) pods(uids []types.UID) (pods []*world.Pod) {
	for _, uid := range uids {
		if pod := s.world.Pod(uid); pod != nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (s *step) changeNodes(change timeline.NodeChange) {
	for _, node := range s.nodes {
		switch change {
		case timeline.NodesFailed:
			node.FailedBy, node.Hit = []string{s.spec.Name}, nil
		case timeline.NodesCordoned:
			node.CordonedBy, node.Drained = append(node.CordonedBy, s.spec.Name), node.Drained || s.fault != nil
		case timeline.NodesUncordoned:
			node.CordonedBy, node.Drained = nil, false
		}
	}
	if change == timeline.NodesFailed || change == timeline.NodesDeleted || change == timeline.NodesHealed {
		s.world.SetFaulted(s.nodes, change != timeline.NodesHealed)
	}
}

func (s *step) startFault(e timeline.FaultStarted) {
	f := &fault{hit: map[*world.Pod]bool{}, touched: map[*world.Object]bool{}, evicted: sets.New[types.UID](), evictions: &check.Evictions{}}
	f.recovery, f.availability = check.Recovery(s.group, s.spec.Expect, e.Restores), check.NewAvailability(s.world, s.group)
	if outer := s.outerExpect(); outer.HasCounts() {
		f.recovery.CountsOnly = check.Recovery(s.world.All, outer, e.Restores).CountsOnly
	}
	// Until it is hit, a workload is a bystander if another step has set it going, or may do so at any moment.
	f.recovery.Bystanders = map[*world.Object]bool{}
	for _, object := range s.group.Workloads() {
		by := object.Unawaited()
		f.recovery.Bystanders[object] = by != nil && (!by.Fault || !e.Restores) || s.environment().Siblings && !e.Restores
	}
	f.recoveries = check.NewRecoveries(s.world, f.recovery)
	if e.Restores {
		for _, node := range s.nodes {
			f.pods += len(node.Hit)
			for _, workload := range node.Hit {
				f.touch(workload)
			}
		}
	}
	s.fault, s.began, s.atActionEnd = f, s.world.Now, append(s.atActionEnd, s.closeFault)
	s.result.Fault = &result.Fault{Victims: len(e.Victims), Examples: e.Victims[:min(text.Examples, len(e.Victims))]}
}

// hit times a pod's replacement from the start of the step.
func (s *step) hit(pod *world.Pod) {
	f := s.fault
	f.recoveries.Hit(pod)
	if !s.askToReplace(pod, s.began) || pod.Deleting || f.hit[pod] {
		return
	}
	f.hit[pod], pod.Picked = true, pod.ReportsReady
	f.pods++
	s.world.Unexpect(pod)
	// Another request may come before the replacement does.
	if len(s.nodes) == 0 && (s.spec.NoWait || s.environment().Siblings) {
		s.world.Expect(pod, world.Request{At: s.began, By: s.requester})
		if !s.spec.NoWait {
			s.atActionEnd = append(s.atActionEnd, func() { s.world.Unexpect(pod) })
		}
	}
	if node := s.world.Nodes[pod.Node]; node != nil && slices.Contains(node.FailedBy, s.spec.Name) {
		node.Hit = append(node.Hit, pod.Workload())
	}
}

// askToReplace reports whether the pod has a workload that the run still wants.
func (s *step) askToReplace(pod *world.Pod, at time.Duration) bool {
	workload := pod.Workload()
	if workload == nil || workload.DeleteRequested {
		return false
	}
	s.fault.touch(workload)
	s.world.Ask(workload, world.Request{At: at, By: s.requester})
	return true
}

func (s *step) churn(pod *world.Pod) {
	// Of the pods that have been replaced so far, only the samples are kept.
	if s.world.PruneDue() {
		s.takeSamples()
		s.world.PruneWhileRunning()
	}
	s.fault.pods++
	s.result.Fault.Victims++
	if pod != nil {
		pod.Picked = true
		s.fault.touch(pod.Workload())
		s.world.Remove(pod, s.request())
	}
}

func (s *step) closeFault() {
	f, out := s.fault, s.result.Fault
	out.Pods, s.result.Objects = &f.pods, out.Victims
	// A daemon goes down with its node and is not meant to run elsewhere, so it counts only where nothing else does.
	touched := func(object *world.Object) bool { return f.touched[object] }
	service := func(object *world.Object) bool {
		return !f.recovery.Bystanders[object] && (len(s.nodes) == 0 || object.Kind != "DaemonSet")
	}
	availability := cmp.Or(f.availability.Close(service), f.availability.Close(touched))
	workloads, omitted := f.recoveries.Close(s.environment(), s.failure())
	if within, exceeded := check.RecoveryBound(s.spec.Limits); s.failure() != nil && within > 0 && s.ended-s.began >= within {
		s.checks = append(s.checks, exceeded)
	}
	if f.pods == 0 && s.err == nil {
		s.judge.warn("step %s hit no pod of the run, so it shows nothing about recovery", s.spec.Name)
	}
	if s.spec.NoWait {
		return
	}
	out.Workloads, out.WorkloadsOmitted = workloads, omitted
	if f.pods == 0 {
		return
	}
	out.Availability = availability
	if f.whole && s.err == nil {
		out.Recovery = new(metric.InSeconds(s.ended - s.began))
	}
}

// RecoveryLimit is the time after which a fault cannot pass whatever happens, or 0.
func RecoveryLimit(limits []plan.Limit) time.Duration {
	within, _ := check.RecoveryBound(limits)
	return within
}
