package lifecycle

import (
	"errors"
	"fmt"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
)

// checkClock refuses timeScale: auto where it cannot be known that the cluster has nothing in hand.
func (t Target) checkClock(planned *scenario.Plan, host *controlplane.Cluster, keep bool) error {
	switch {
	case !planned.SkipsIdleTime:
		return nil
	case t.Existing != nil || host != nil:
		return errors.New("timeScale: auto needs a cluster of the run's own, since nothing tells when another has work in hand: leave out --name, --kubeconfig and --context, or use a fixed timeScale")
	case keep:
		return errors.New("timeScale: auto leaves the cluster's clock ahead, so it cannot be kept: leave out --keep, or use a fixed timeScale")
	case settingsFor(planned).LimitsClients():
		return errors.New("timeScale: auto cannot be used with a qps or burst for the scheduler or the controller manager, because a client waits for those in real time: use a fixed timeScale")
	case len(t.Stages)+len(t.KWOKManifest) > 0:
		return errors.New("timeScale: auto needs the bundled KWOK and stages, since only they are known to follow its clock: use a fixed timeScale")
	}
	if err := clock.Possible(); err != nil {
		return fmt.Errorf("timeScale: auto cannot be used here, because %w: use a fixed timeScale", err)
	}
	return nil
}

// timePerArrival is what a Job of one pod takes under timeScale: auto. docs/batch.md has the measurement.
const timePerArrival = 50 * time.Millisecond

// ReplayTimes says, for each step that replays a trace, how long that will take.
func ReplayTimes(planned *scenario.Plan) (lines []string) {
	var reaction time.Duration
	for _, process := range planned.Processes {
		reaction = max(reaction, process.ReactsWithin)
	}
	plan.Walk(planned.Steps, func(step plan.Step) {
		apply, applies := step.Action.(*verb.Apply)
		if !applies || len(apply.Pace.Times) == 0 {
			return
		}
		arrivals := apply.Pace.Times
		span := arrivals[len(arrivals)-1]
		takes := fmt.Sprintf("%s, and then until the last workload is done", roughly(span))
		if planned.SkipsIdleTime {
			// A process is waited for after each arrival and each end, unless the next comes sooner.
			waited := min(2*float64(len(arrivals))*float64(reaction), float64(span+2*reaction))
			takes = "about " + roughly(time.Duration(len(arrivals))*timePerArrival+time.Duration(waited))
		}
		lines = append(lines, fmt.Sprintf("step %s replays %s over %s, which takes %s",
			step.Name, text.Plural(len(arrivals), "row"), roughly(time.Duration(float64(span)*planned.TimeScale)), takes))
	})
	return lines
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}} {
		if d >= 2*unit.length {
			return text.Plural(int(d.Round(unit.length)/unit.length), unit.name)
		}
	}
	return text.Plural(int(d.Round(time.Second)/time.Second), "second")
}
