package metric

import (
	"cmp"
	"slices"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// controller-runtime's metrics.
const (
	reconciles       = "controller_runtime_reconcile_total"
	reconcileErrors  = "controller_runtime_reconcile_errors_total"
	reconcileTime    = "controller_runtime_reconcile_time_seconds"
	reconcileSeconds = reconcileTime + "_sum"
	queueWait        = "workqueue_queue_duration_seconds"
	queueDepth       = "workqueue_depth"
	queueAdds        = "workqueue_adds_total"
)

// DescribesControllers reports whether ControllersOf or NoteDepths needs a metric.
func DescribesControllers(name string) bool {
	return slices.Contains([]string{reconciles, reconcileErrors, reconcileSeconds, queueDepth, queueAdds, reconcileTime + BucketSuffix, queueWait + BucketSuffix}, name)
}

// NoteDepths raises each queue's peak to its depth in one scrape. A priority
// queue has a series for each priority that it has held, and so none at first.
func NoteDepths(peaks map[string]float64, scrape []Sample) {
	for _, sample := range scrape {
		if name := sample.Labels["name"]; sample.Name == queueDepth || sample.Name == queueAdds {
			depth := cmp.Or(sum(scrape, Selector{queueDepth, map[string]string{"name": name}}), new(0.0))
			peaks[name] = max(peaks[name], *depth)
		}
	}
}

// ControllersOf reads a step's samples of a controller-runtime operator.
func ControllersOf(process string, samples []Sample, peaks map[string]float64) (controllers []result.Controller) {
	var names []string
	for _, sample := range samples {
		if name := sample.Labels["controller"]; sample.Name == reconciles && name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		of := func(metric string) *float64 {
			return sum(samples, Selector{metric, map[string]string{"controller": name}})
		}
		c := result.Controller{Process: process, Name: name, Reconciles: of(reconciles), Errors: of(reconcileErrors), Seconds: of(reconcileSeconds)}
		c.Time = histogramOf(samples, Selector{reconcileTime, map[string]string{"controller": name}}).Percentiles()
		c.QueueWait = histogramOf(samples, Selector{queueWait, map[string]string{"name": name}}).Percentiles()
		// The histogram appears with the first reconcile.
		if c.Seconds == nil && c.Reconciles != nil && *c.Reconciles == 0 {
			c.Seconds = new(0.0)
		}
		if peak, seen := peaks[name]; seen {
			c.QueueDepth = &peak
		}
		controllers = append(controllers, c)
	}
	return controllers
}

func ofControllers(field func(result.Controller) *float64) func(*result.Step) []reading {
	return func(step *result.Step) (readings []reading) {
		for _, c := range step.ControllersWithTotals() {
			if value := field(c); value != nil {
				readings = append(readings, reading{words: []string{c.Process, c.Name}, value: *value, saw: 1})
			}
		}
		return readings
	}
}
