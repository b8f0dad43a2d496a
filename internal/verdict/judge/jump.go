package judge

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// The timeline's clock is the one that jumps, so every time in a result is what it would be had the idle
// time been waited out. Only patience is real: nothing is silent, quiet or stalled for time that was skipped.

func (j *Judge) jump(by time.Duration) {
	j.world.Jump(by)
	j.result.Jumps, j.result.SkippedSeconds = j.result.Jumps+1, metric.InSeconds(j.world.Skipped)
	// Every process had just answered.
	j.silences = slices.DeleteFunc(j.silences, func(s silence) bool { return s.To == world.Never })
}

// skippedBy is the time that an entry says the clock has skipped.
func skippedBy(entry timeline.Entry) (by time.Duration) {
	for _, event := range entry.Events {
		if jump, is := event.(timeline.Jumped); is {
			by += jump.By
		}
	}
	return by
}

// StepsWait reports whether every step waits for workloads or, as paces says, for its next arrival.
// Any other, such as a hold or a command, is there for what happens in real time.
func (j *Judge) StepsWait(paces func(timeline.ID) bool) bool {
	waiting := 0
	for _, s := range j.running {
		if paces(s.id) || s.awaitsWorkloads() {
			waiting++
		}
	}
	return waiting >= j.leaves
}

func (s *step) awaitsWorkloads() bool {
	w := s.wait
	if w == nil || !w.watched || s.need != Time || w.timed || w.polls || s.awaitsSilence() {
		return false
	}
	_, isGoal := w.Wait.(*check.Goal)
	return isGoal || s.spec.Traits.Has(plan.Creates|plan.OnlyWaits)
}

// awaitsSilence finds a step that may end once some pods count as pending, which they do after some real seconds without news.
func (s *step) awaitsSilence() bool {
	counts := s.spec.Settles || s.orOuter(func(s *step) bool { return ptr.Deref(s.spec.Expect.PodsPending, 0) > 0 })
	return counts && s.world.MayYetCountAsPending()
}

// OnRealTimer names something that one of Kubernetes' controllers will act on after a real time, if there is such a thing.
func (j *Judge) OnRealTimer() string { return j.world.OnRealTimer() }

// LastNodeChange is when a node last came, went or changed in more than a heartbeat.
func (j *Judge) LastNodeChange() time.Duration { return j.world.LastNodeChange }
