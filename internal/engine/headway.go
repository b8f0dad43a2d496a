package engine

import (
	"time"

	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/state"
)

// headway tells a slow step from a stuck one. No single count does for every
// step: a rollout keeps the Ready count level, and one custom object can stand
// for thousands of pods. So progress is any of several counts leaving the range
// that it has had, which pods that are replaced for ever soon stop doing.
type headway struct {
	low, high []int
	// at is when progress was last seen.
	at time.Duration
}

func (h *headway) note(counts []int, now time.Duration) {
	for i, count := range counts {
		if i == len(h.low) {
			h.low, h.high, h.at = append(h.low, count), append(h.high, count), now
		} else if count < h.low[i] || count > h.high[i] {
			h.low[i], h.high[i], h.at = min(h.low[i], count), max(h.high[i], count), now
		}
	}
}

// headwayCounts is called under the observer's lock, and visits every pod.
func (s *step) headwayCounts(done int) []int {
	pods, renewed, ended := s.group.Pods, 0, 0
	s.observer.EachPodIn(s.group, func(pod *observe.Pod, _ *observe.Object) {
		if pod.IsReady && pod.Ready >= s.began {
			renewed++
		}
	})
	// A CronJob's pods go on ending for ever, so only those of jobs count.
	for _, object := range s.group.Objects {
		if object.Goal == state.Completed {
			ended += object.Pods.Completed + object.Pods.Failed
		}
	}
	if s.group.Selects() || s.spec.Expect.PodsCompleted != nil || s.spec.Expect.PodsFailed != nil {
		ended = pods.Completed + pods.Failed
	}
	return []int{done, pods.Exist, pods.Bound, pods.Ready, pods.Held, renewed, ended}
}
