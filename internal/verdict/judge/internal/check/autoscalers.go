package check

import (
	"time"

	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Autoscalers waits until all the autoscalers of some pods are at rest at once,
// since each one's move changes the others' share of a load.
type Autoscalers struct{ timeline.AutoscalersRead }

// Reached implements Wait.
func (a *Autoscalers) Reached() bool { return len(a.Pending) == 0 }

// Hopeless implements Wait.
func (a *Autoscalers) Hopeless() bool { return false }

// Progress implements Wait.
func (a *Autoscalers) Progress() Progress {
	return Progress{a.Count - len(a.Pending), a.Count, "autoscalers at rest"}
}

// Patience implements Wait.
func (a *Autoscalers) Patience() time.Duration { return DefaultPatience + a.Longest }

// Explain implements Wait.
func (a *Autoscalers) Explain(Environment) (d Diagnosis) {
	for name, why := range a.Pending {
		d.add(1, cause{subject: "HorizontalPodAutoscaler not at rest", message: why}, name, mayClear)
	}
	return d
}
