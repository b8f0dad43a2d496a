package check

import (
	"time"

	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// AtLeast gives the completions that the pods' run times alone account for, at any time scale.
func (s Queues) AtLeast() []metric.Value {
	if s.TimeScale <= 1 || len(s.Limits) == 0 {
		return nil
	}
	of := func(some *subset) result.WorkloadStats {
		var times []time.Duration
		for _, life := range some.lives {
			if s.Set.Lifecycles[life].Completion {
				// Scaling has rounded the run time to a millisecond.
				times = append(times, time.Duration(min(float64(life.RunTime+time.Millisecond/2)*s.TimeScale, float64(forEver))))
			}
		}
		return result.WorkloadStats{Count: len(some.lives), Completion: metric.Distribute(times)}
	}
	all, groups := s.subsets()
	least := &result.Workloads{WorkloadStats: of(all), GroupBy: s.GroupBy, Groups: map[string]result.WorkloadStats{}}
	for value, group := range groups {
		least.Groups[value] = of(group)
	}
	return metric.Of(&result.Step{Workloads: least})
}
