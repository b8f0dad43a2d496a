package engine

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/meter"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// closePeriod meters what the step has cost. One that failed or was interrupted
// is the one whose cost matters most, so this is tried whatever the verdict.
func (s *Step) closePeriod(ctx context.Context, period *meter.Period, verdict error) {
	patience := 2 * time.Minute
	if ctx.Err() != nil || outcome.VerdictOf(verdict) == result.Error {
		patience = time.Second
	}
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	r := s.runner
	var err error
	// A step that only ran others ends with the last of them, and what follows is the next one's.
	if s.last == s.in.last || s.Spec.Expect.Any() {
		s.last, err = r.meter.Read(reading)
	}
	cost := r.meter.Close(period, s.last, s.Spec.Limits)
	cost.Error = News(cluster.CauseOr(ctx, cmp.Or(err, period.Unread(s.last, s.Spec.Limits))))
	s.Append(cost)
	if r.env.OutDir != "" {
		s.saveEvidence(reading, period)
	}
}

func (s *Step) saveEvidence(ctx context.Context, period *meter.Period) {
	if err := s.saveStuck(ctx); err != nil {
		s.Cluster.Warn("the stuck objects were not saved: %v", err)
	}
	dir := filepath.Join(s.runner.env.OutDir, result.ProfilesDir)
	for _, process := range s.Processes.All {
		err := process.SaveCPU(dir, s.Spec.Name, period.CPUProfile(process))
		// Snapshots cannot be merged, so steps inside others would leave a set for every iteration.
		if s.in.id == 0 {
			err = errors.Join(err, process.SaveProfiles(ctx, dir, s.Spec.Name))
		}
		if err != nil {
			s.Cluster.Warn("no profile of %s: %v", process.Name(), err)
		}
	}
}
