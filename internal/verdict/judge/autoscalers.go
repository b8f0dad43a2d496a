package judge

import "time"

// Autoscalers waits until all the autoscalers of some pods are at rest at once,
// since each one's move changes the others' share of a load.
type Autoscalers struct {
	Count int
	// Pending says, by name, what those that are not at rest have yet to do.
	Pending map[string]string
	// Capped names those that want more than their maxReplicas.
	Capped []string
	// Longest is how long their own settings may keep them from acting.
	Longest time.Duration
}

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
func (a *Autoscalers) Explain(Scene) (d Diagnosis) {
	for name, why := range a.Pending {
		d.add(1, cause{subject: "HorizontalPodAutoscaler not at rest", message: why}, name, mayClear)
	}
	return d
}
