package result

import "slices"

// The subfolders of a result's folder that reports tell apart.
const (
	ProfilesDir = "profiles"
	StuckDir    = "stuck"
)

// Controller is the work of one of an operator's controllers during a step. What the operator did not show is absent.
type Controller struct {
	Process    string   `json:"process"`
	Name       string   `json:"name"`
	Reconciles *float64 `json:"reconciles,omitempty"`
	Errors     *float64 `json:"errors,omitempty"`
	// Seconds is the time spent in reconciles, over all workers.
	Seconds *float64 `json:"seconds,omitempty"`
	// QueueDepth is the most that was seen waiting.
	QueueDepth *float64 `json:"queueDepth,omitempty"`
	// Time is that of one reconcile, and QueueWait how long an item waited for a worker.
	Time      *Percentiles `json:"time,omitempty"`
	QueueWait *Percentiles `json:"queueWait,omitempty"`
}

// ControllersWithTotals is the step's controllers, followed by a total for each process.
// That has the deepest queue and the worst percentiles, and lacks any count that one of the controllers does.
func (s *Step) ControllersWithTotals() []Controller {
	join := func(a, b *float64, joined func(a, b float64) float64) *float64 {
		if a == nil || b == nil {
			return nil
		}
		return new(joined(*a, *b))
	}
	sum, most := func(a, b float64) float64 { return a + b }, func(a, b float64) float64 { return max(a, b) }
	var totals []Controller
	for _, c := range s.Controllers {
		i := slices.IndexFunc(totals, func(total Controller) bool { return total.Process == c.Process })
		if i < 0 {
			c.Name = AllClients
			c.Time, c.QueueWait = s.worstOf(c.Process)
			totals = append(totals, c)
			continue
		}
		t := &totals[i]
		t.Reconciles, t.Errors, t.Seconds = join(t.Reconciles, c.Reconciles, sum), join(t.Errors, c.Errors, sum), join(t.Seconds, c.Seconds, sum)
		t.QueueDepth = join(t.QueueDepth, c.QueueDepth, most)
	}
	return slices.Concat(s.Controllers, totals)
}

func (s *Step) worstOf(process string) (time, queueWait *Percentiles) {
	times, waits := map[string]*Percentiles{}, map[string]*Percentiles{}
	for _, c := range s.Controllers {
		if c.Process == process {
			times[c.Name], waits[c.Name] = c.Time, c.QueueWait
		}
	}
	return Worst(times), Worst(waits)
}

// Degraded is what a degradeAPI step hit.
type Degraded struct {
	Process string `json:"process"`
	// Requests counts those that the process made meanwhile, hit or not.
	Requests  int `json:"requests"`
	Delayed   int `json:"delayed"`
	Errors    int `json:"errors"`
	Conflicts int `json:"conflicts"`
	// LateEvents counts the watch events that were held back.
	LateEvents int `json:"lateEvents"`
}
