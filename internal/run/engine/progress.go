package engine

import (
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

// PodStages counts a step's pods that exist, those that a scheduling gate holds, and those that have a node.
type PodStages struct{ Created, Gated, Bound int }

// reportWait adds how far the pods have come, since a healthy operator can work for minutes before the first is Ready.
func (s *Step) reportWait(progress judge.Progress) {
	var pods PodStages
	if traits := s.Spec.Traits; traits.Has(scenario.TimesPods) && !traits.Has(scenario.Removes) {
		s.View(func(*world.World) { pods = podStages(s.Group) })
	}
	s.Cluster.Progress.Update(Status{Step: s.Result.Name, Progress: progress, Elapsed: s.Elapsed(), Pods: pods})
}

func podStages(group *world.Group) PodStages {
	pods := PodStages{Created: group.Pods.Exist, Bound: group.Pods.Bound}
	// Gated pods are among the held ones, so most steps are spared the search.
	if group.Pods.Held > 0 {
		group.EachPod(func(pod *world.Pod, _ *world.Object) {
			if pod.Hold == world.Gated && pod.Live() {
				pods.Gated++
			}
		})
	}
	return pods
}
