package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Disturbs says whether a control plane that gave no answer for a time has had a
// say in a step of some length. Its failure is then not the workload's, and its
// having held shows nothing.
func Disturbs(silence, step time.Duration) bool {
	return silence >= max(3*time.Second, min(10*time.Second, step/3))
}

// Starved returns the share of the machine that other programs took, in percent,
// if they took so much that timings say more of them than of the run. The load
// average would not tell: a large run fills the machine by itself.
func Starved(m timeline.MachineTime, period time.Duration) (others float64, starved bool) {
	if period < time.Second || m.Total <= 0 {
		return 0, false
	}
	others = 100 * (m.Total - m.Idle - m.Ours) / m.Total
	return others, others > 50 && m.Idle < m.Total/10
}

// OnOthersNodes is an error if some of a group's pods have found room on nodes that the scenario does not have.
func OnOthersNodes(w *world.World, group *world.Group) error {
	var strays []string
	for _, object := range group.Workloads() {
		object.EachPod(func(pod *world.Pod) {
			if node := w.Nodes[pod.Node]; node != nil && !node.Mine {
				strays = append(strays, pod.Name+" on "+pod.Node)
			}
		})
	}
	slices.Sort(strays)
	if strays = slices.Compact(strays); len(strays) == 0 {
		return nil
	}
	return fmt.Errorf("%s ran on nodes of the cluster's other users (%s), so nothing shows that the scenario's nodes would do: "+
		"run it on a cluster of its own, or leave out its nodes", text.Plural(len(strays), "pod"), text.Few(strays))
}

// Operators follows the pods of operators that were in the cluster before the run.
type Operators map[*world.Pod]int

// FindOperators fails if one of them has no pod.
func FindOperators(w *world.World, installed []plan.InstalledOperator) (Operators, error) {
	restarts := Operators{}
	for _, operator := range installed {
		selector, found := labels.SelectorFromSet(operator.Selector), false
		w.EachPod(func(pod *world.Pod) {
			if pod.Namespace == operator.Namespace && selector.Matches(labels.Set(pod.Labels)) && !pod.Ended() && !pod.Deleting {
				restarts[pod], found = pod.Restarts, true
			}
		})
		if !found {
			return nil, outcome.Failf("no pod of the installed operator runs: none in namespace %s matches %s", operator.Namespace, selector)
		}
	}
	return restarts, nil
}

// Check fails if one of the pods has restarted or gone.
func (o Operators) Check() error {
	for pod, before := range o {
		if pod.Restarts > before {
			return outcome.Failf("the installed operator's pod %s/%s restarted (%s)", pod.Namespace, pod.Name, cmp.Or(pod.Message, text.Plural(pod.Restarts, "restart")))
		} else if pod.Deleting || pod.Ended() {
			return outcome.Failf("the installed operator's pod %s/%s was stopped", pod.Namespace, pod.Name)
		}
	}
	return nil
}

// Doubts lists what the world, and the gaps in the watches, show against trusting the run's timings.
func Doubts(w *world.World, gaps int) (doubts []string) {
	if gaps > 0 {
		doubts = append(doubts, fmt.Sprintf("watches had %s: counts are exact, but samples marked late are upper bounds", text.Plural(gaps, "gap")))
	}
	return append(doubts, LostNodes(w.Flapped, w.Vanished)...)
}

// LostNodes lists what has happened to the run's nodes with no fault step.
func LostNodes(flapped, vanished []string) (doubts []string) {
	if len(flapped) > 0 {
		doubts = append(doubts, fmt.Sprintf("nodes flapped %s (%s)", text.Plural(len(flapped), "time"), text.Few(flapped)))
	}
	if len(vanished) > 0 {
		doubts = append(doubts, fmt.Sprintf("%s vanished (%s): something else deletes fake nodes, such as a cloud controller",
			text.Plural(len(vanished), "node"), text.Few(vanished)))
	}
	return doubts
}

// longReplay is the length beyond which a trace is allowed no more lag. A
// rate can be made up for later, but a trace's bursts are its point.
const longReplay = 20 * time.Second

// FellBehind says whether the worst lag of a step's requests is enough to change what was measured.
func FellBehind(pace timeline.FellBehind) bool {
	if pace.Trace {
		pace.Planned = min(pace.Planned, longReplay)
	}
	return pace.Lag > max(500*time.Millisecond, pace.Planned/10)
}
