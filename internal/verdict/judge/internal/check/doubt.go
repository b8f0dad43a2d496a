package check

import (
	"fmt"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Doubt is known bad evidence. A limit whose verdict it may have decided is neither passed nor failed, but not shown.
type Doubt struct {
	Why string
	// Verdict is Error if the environment is the cause, and otherwise Failed.
	Verdict result.Verdict
	// decides reports whether a limit on a value, which holds or not, may owe its verdict to this.
	decides func(bound plan.Limit, value metric.Value, holds bool) bool
}

// Slowed is for something in the environment that can only have added to a step's times.
func Slowed(why string) Doubt {
	return Doubt{why, result.Error, func(bound plan.Limit, value metric.Value, holds bool) bool {
		return isWaited(value) && holds == bound.Lower || value.Unit == metric.PerSecond && holds != bound.Lower
	}}
}

// Crowded is for a machine of which other programs took a share, in percent. A time can have grown by that share at most.
func Crowded(why string, others float64) Doubt {
	left := 1 - others/100
	return Doubt{why, result.Error, func(bound plan.Limit, value metric.Value, holds bool) bool {
		if value.Unit == metric.PerSecond {
			return !holds && bound.Lower && within(bound, value.Value/left)
		}
		return !holds && !bound.Lower && isWaited(value) && within(bound, value.Value*left)
	}}
}

// Backlogged is for a step that fell behind its rate on such a machine. Its work has queued up, so no share bounds what a time has grown by.
func Backlogged(why string) Doubt {
	return Slowed(why + ", and the step fell behind its rate")
}

// isWaited tells a time on the clock from one that a process has spent working. One reconcile's time includes its requests'.
func isWaited(value metric.Value) bool {
	return value.Unit == metric.Seconds && (value.Needs&(metric.Usage|metric.Controllers) == 0 || value.Needs&metric.Bucketed != 0)
}

// Missed is for a gap in a watch, in which a pod may have gone down and come back unseen.
func Missed(why string) Doubt {
	return Doubt{why, result.Error, func(bound plan.Limit, value metric.Value, holds bool) bool {
		return value.Name == metric.Availability && holds == bound.Lower || value.Needs&metric.Disruptions != 0 && holds != bound.Lower
	}}
}

// Lagged is for a trace whose rows were requested late, by up to some of the scenario's seconds that their times then lack.
func Lagged(why string, seconds float64) Doubt {
	return Doubt{why, result.Error, func(bound plan.Limit, value metric.Value, holds bool) bool {
		return value.Needs&(metric.Waits|metric.Completions) != 0 && value.Unit == metric.Seconds && holds != within(bound, value.Value+seconds)
	}}
}

// Eased is for a step that made its requests more slowly than it was asked to, which may be why a limit holds.
func Eased(why string) Doubt {
	return Doubt{why, result.Error, func(_ plan.Limit, _ metric.Value, holds bool) bool { return holds }}
}

// Harmed is for something in the environment that may be why a limit does not hold.
func Harmed(why string) Doubt {
	return Doubt{why, result.Error, func(_ plan.Limit, _ metric.Value, holds bool) bool { return !holds }}
}

// Idle is for a process that has never reached the API server as itself, and so passes any upper limit on its cost.
func Idle(process string, usage result.Usage) Doubt {
	why := "process " + process + " has made no request as its ServiceAccount since it started"
	return Doubt{why, result.Failed, func(bound plan.Limit, value metric.Value, holds bool) bool {
		// One that only serves, as a webhook does, has used some CPU.
		costless := value.Needs&metric.Requests != 0 || value.Needs&metric.Usage != 0 && usage.CPUSeconds == 0
		return value.Owner == process && costless && holds && !bound.Lower
	}}
}

// Untested is for a step whose limits are about something that did not take part in it.
func Untested(why string) Doubt {
	return Doubt{why, result.Failed, func(_ plan.Limit, _ metric.Value, holds bool) bool { return holds }}
}

// Scaled is for the controllers' latency, which a time scale multiplies into the times of workloads.
// atLeast has what some metrics would be with no latency at all.
func Scaled(measured *result.Workloads, atLeast ...metric.Value) Doubt {
	if measured == nil || measured.TimeScale <= 1 || measured.ControllerLatency == nil {
		return Doubt{}
	}
	added := measured.ControllerLatency.Max * (1 - 1/measured.TimeScale)
	piled := piledUp(measured)
	why := fmt.Sprintf("timeScale %g adds up to %s of the controllers' own latency; use a lower one", measured.TimeScale, metric.Seconds.Format(added+piled))
	return Doubt{why, result.Error, func(bound plan.Limit, value metric.Value, holds bool) bool {
		if value.Needs&(metric.Waits|metric.Completions) != 0 {
			least, _ := valueOf(atLeast, bound)
			without := value.Value - added
			// That is only an estimate, so it takes no pass away.
			if !holds {
				without -= piled
			}
			return holds != within(bound, max(without, min(least.Value, value.Value)))
		}
		return value.Needs&metric.Capacity != 0 && !holds && Distortion(measured) != ""
	}}
}
