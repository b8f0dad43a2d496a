package judge

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// copied is what is known of the cluster that the run is a copy of.
type copied struct {
	// restored holds the pods that have been put on their nodes, until a match has seen that they are still there.
	restored []*world.Pod
	// unlike bears on whatever is asked of the workloads since the match.
	unlike  []plan.Unlike
	matched time.Duration
}

func (s *step) awaitRestored(names []string) {
	w, wanted := s.world, sets.New(names...)
	s.require(Barrier, w.Now, func() {
		var pods []*world.Pod
		w.EachPod(func(pod *world.Pod) {
			if wanted.Has(pod.Namespace + "/" + pod.Name) {
				pods = append(pods, pod)
			}
		})
		s.await(&waiting{Wait: check.Restored(pods), closed: func() {
			var counts world.Counts
			for _, pod := range pods {
				if counts = counts.Plus(pod.Counts()); pod.Node != "" {
					s.judge.copy.restored = append(s.judge.copy.restored, pod)
				}
			}
			if !s.spec.Expect.Any() {
				s.record(counts, nil)
			}
		}})
	})
}

func (s *step) awaitMatch(source plan.Source) {
	j := s.judge
	likeness, err := check.NewLikeness(s.world, source, j.run.Namespace, s.began)
	if err != nil {
		s.fail(outcome.BadInput("step %s: %w", s.result.Name, err))
		return
	}
	likeness.Restored = j.copy.restored
	s.atActionEnd = append(s.atActionEnd, func() {
		s.checks, s.result.Likeness = append(s.checks, likeness.Check()), likeness.Totals()
		likeness.Close()
		j.copy = copied{unlike: source.Unlike, matched: s.world.Now}
		if failure := s.failure(); failure != nil {
			s.err = notShown(failure, "the copy is not like its source")
		}
	})
	s.await(&waiting{Wait: likeness, reached: func() { s.awaitGoal(likeness.Criteria, func() {}) }})
}

// weighCopy lets no verdict stand that the copy's source might not have given.
func (s *step) weighCopy() {
	j, failure := s.judge, s.failure()
	if len(j.copy.unlike) == 0 || s.spec.NoWait || s.err != nil && (failure == nil || check.Certain(failure, s.result.Fault)) {
		return
	}
	bearing := slices.DeleteFunc(slices.Clone(j.copy.unlike), func(u plan.Unlike) bool {
		return failure == nil && !u.Kinder || failure != nil && !u.Harsher
	})
	why := check.Bearing(s.world, bearing, j.run.Namespace, j.copy.matched, s.fault != nil)
	if why == "" {
		return
	}
	if failure == nil {
		failure = outcome.Failf("the copy passed")
	}
	s.checks = check.Unlike(s.checks, why)
	s.err = notShown(failure, why)
}

// notShown keeps the diagnosis, which is true of the copy.
func notShown(failure *outcome.Failure, why string) error {
	doubted := *failure
	doubted.Reason = "not shown: " + why + " (" + failure.Reason + ")"
	return &doubted
}
