package check

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Autoscalers waits until all the autoscalers of a group's pods are at rest at once,
// since each one's move changes the others' share of a load.
type Autoscalers struct {
	World *world.World
	Group *world.Group
	// Load lists the resources that a load was set on. With none, the wait is only for growth, and cannot fail.
	Load  []corev1.ResourceName
	Began time.Duration
	// Read is how they stand, or nil before the first look.
	Read *timeline.AutoscalersRead
}

// twoLooks is the time in which an autoscaler reads its metrics twice.
const twoLooks = 35 * time.Second

func (a *Autoscalers) read() timeline.AutoscalersRead {
	return ptr.Deref(a.Read, timeline.AutoscalersRead{})
}

// Reached implements Wait.
func (a *Autoscalers) Reached() bool {
	return a.Read != nil && (len(a.Read.Pending) == 0 && !a.Hopeless() || a.Load == nil && a.World.Now-a.Began > twoLooks)
}

// Hopeless implements Wait.
func (a *Autoscalers) Hopeless() bool { return a.Load != nil && len(a.read().Broken) > 0 }

// Progress implements Wait.
func (a *Autoscalers) Progress() Progress {
	read := a.read()
	return Progress{read.Count - len(read.Pending) - len(read.Broken), read.Count, "autoscalers at rest"}
}

// Patience implements Wait.
func (a *Autoscalers) Patience() time.Duration { return DefaultPatience + a.read().Longest }

// Explain implements Wait.
func (a *Autoscalers) Explain(Environment) (d Diagnosis) {
	for name, why := range a.read().Pending {
		d.add(1, cause{subject: "HorizontalPodAutoscaler not at rest", message: why}, name, mayClear)
	}
	for name, why := range a.read().Broken {
		d.add(1, cause{subject: "HorizontalPodAutoscaler with no metrics that it can act on", message: why}, name, 0)
	}
	return d
}
