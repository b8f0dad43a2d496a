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
		timed := value.Unit == metric.Seconds && value.Needs&(metric.Usage|metric.Controllers) == 0
		return timed && holds == bound.Lower || value.Unit == metric.PerSecond && holds != bound.Lower
	}}
}

// Eased is for a step that made its requests more slowly than it was asked to, which may be why a limit holds.
func Eased(why string) Doubt {
	return Doubt{why, result.Error, func(_ plan.Limit, _ metric.Value, holds bool) bool { return holds }}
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
func Scaled(measured *result.Workloads) Doubt {
	if measured == nil || measured.TimeScale <= 1 || measured.ControllerLatency == nil {
		return Doubt{}
	}
	added := measured.ControllerLatency.Max * (1 - 1/measured.TimeScale)
	why := fmt.Sprintf("timeScale %g adds up to %s of the controllers' own latency; use a lower one", measured.TimeScale, metric.Seconds.Format(added))
	return Doubt{why, result.Error, func(bound plan.Limit, value metric.Value, holds bool) bool {
		if value.Needs&(metric.Waits|metric.Completions) != 0 {
			return holds != within(bound, value.Value-added)
		}
		return value.Needs&metric.Capacity != 0 && !holds && Distortion(measured) != ""
	}}
}
