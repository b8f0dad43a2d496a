package check

import (
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// progressRange tells a slow step from a stuck one. No single count does for every
// step: a rollout keeps the Ready count level, and one custom object can stand
// for thousands of pods. So progress is any of several counts leaving the range
// that it has had, which pods that are replaced for ever soon stop doing.
type progressRange struct {
	low, high []int
	// at is when progress was last seen.
	at time.Duration
}

func (h *progressRange) note(counts []int, now time.Duration) {
	for i, count := range counts {
		if i == len(h.low) {
			h.low, h.high, h.at = append(h.low, count), append(h.high, count), now
		} else if count < h.low[i] || count > h.high[i] {
			h.low[i], h.high[i], h.at = min(h.low[i], count), max(h.high[i], count), now
		}
	}
}

const (
	// DefaultPatience is how long a wait may go without progress if it does not say otherwise.
	DefaultPatience = 5 * time.Minute
	// looksPerPatience keeps the search for progress, which visits every pod, rare.
	looksPerPatience = 20
)

// Stall watches a wait for a lack of progress.
type Stall struct {
	Patience time.Duration
	World    *world.World
	Group    *world.Group
	Expect   plan.Expect
	Began    time.Duration

	way      progressRange
	nextLook time.Duration
	// moves follows the whole run's queue while the group is in it: those ahead may be another step's.
	moves int
}

// Stalled reports whether nothing has made progress for longer than the patience.
func (v *Stall) Stalled(now time.Duration, progress Progress) bool {
	if now < v.nextLook {
		return false
	}
	pods, renewed, ended, piled := v.Group.Pods, 0, 0, 0
	v.Group.EachPod(func(pod *world.Pod, _ *world.Object) {
		if pod.IsReady && pod.Ready >= v.Began {
			renewed++
		}
		// Pods that name a dead node are evicted and replaced for ever, and none of them goes.
		if node := v.World.Nodes[pod.Node]; pod.Live() && pod.Deleting && node != nil && !node.Ready {
			piled++
		}
	})
	queued := pods.Blocked > 0 || v.Group.States[state.Suspended] > 0
	if queued {
		v.moves = v.World.QueueMoves
	}
	// A CronJob's pods go on ending for ever, so only those of jobs count.
	for _, object := range v.Group.Workloads() {
		if object.Goal == state.Completed || object.IsSelection() || v.Expect.PodsCompleted != nil || v.Expect.PodsFailed != nil {
			ended += object.Counted().Completed + object.Counted().Failed
		}
	}
	v.way.note([]int{progress.Done, pods.Exist - piled, pods.Bound - piled, pods.Ready, pods.Blocked, renewed, ended, v.moves}, now)
	v.nextLook = now + v.Patience/looksPerPatience
	return now-v.way.at > v.Patience
}
