package check

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

const (
	// maxCauses is how many causes a failure lists, and maxShort how many workloads.
	maxCauses = 8
	maxShort  = 5
	// mayClear is the patience for a cause that something could still remove.
	mayClear = time.Duration(math.MaxInt64)
)

// class is why something is stuck. Code tells causes apart by it, never by their text.
type class struct{ label string }

// The classes. Their labels are the kinds of a result's causes.
var (
	unschedulable     = &class{"unschedulable"}
	unboundClaim      = &class{"unbound claim"}
	volumeInUse       = &class{"waiting for a volume"}
	schedulerError    = &class{"not scheduled after an error"}
	deviceClaim       = &class{"waiting for a device claim"}
	gated             = &class{"gated"}
	unpullable        = &class{"cannot pull image"}
	unanswered        = &class{"not scheduled"}
	queued            = &class{"waiting for the scheduler"}
	delayed           = &class{"starting"}
	untouched         = &class{"bound but untouched by KWOK"}
	notReady          = &class{"not Ready"}
	stillRunning      = &class{"still running"}
	nodeGone          = &class{"on a node that is gone or is not scalesim's"}
	nodeDown          = &class{"on a node that is down, and not evicted yet"}
	stranded          = &class{"terminating on a node that is down"}
	terminating       = &class{"terminating"}
	stuckTerminating  = &class{"stuck terminating"}
	neverCreated      = &class{"never created"}
	notCreatedYet     = &class{"not created yet"}
	deleted           = &class{"deleted"}
	conditionUnmet    = &class{"without the condition"}
	staleStatus       = &class{"not followed up"}
	backingOff        = &class{"backing off"}
	deadlinePassed    = &class{string(state.Failed)}
	notEvicted        = &class{"not evicted"}
	orphaned          = &class{"orphaned"}
	leaked            = &class{"leaked"}
	refused           = &class{"refused"}
	createdMeanwhile  = &class{"created meanwhile"}
	stoppedBeingReady = &class{"stopped being Ready"}
)

// forcedOut says why a pod was deleted, if Kubernetes marked it.
var forcedOut = map[timeline.Disruption]string{timeline.Preemption: "preempted", timeline.Eviction: "evicted"}

// cause is one reason for being stuck.
type cause struct {
	// subject, such as a kind, stands before the class, or alone if there is none.
	subject string
	*class
	message string
}

// Diagnosis groups what is stuck by cause.
type Diagnosis struct {
	Hint string
	// BlamesKWOK says that the hint is no better than what KWOK's log may tell.
	BlamesKWOK bool
	// Untouched lists bound pods that KWOK should have started, removed or made Ready again.
	Untouched []*world.Pod

	short  []result.Shortfall
	causes map[cause]*result.Cause
	// patience is how long everything must have been quiet before the causes are final.
	patience time.Duration
}

// add notes n things that are stuck for one reason, which is final after a quiet time.
func (d *Diagnosis) add(n int, why cause, example string, patience time.Duration) {
	if d.causes == nil {
		d.causes = map[cause]*result.Cause{}
	}
	entry := d.causes[why]
	if entry == nil {
		entry = &result.Cause{Kind: why.subject, Message: why.message}
		if why.class != nil {
			entry.Kind = strings.TrimSpace(why.subject + " " + why.label)
		}
		d.causes[why] = entry
	}
	entry.Count += n
	if example != "" {
		entry.Examples = append(entry.Examples, example)
		slices.Sort(entry.Examples)
		entry.Examples = entry.Examples[:min(len(entry.Examples), text.Examples)]
	}
	d.patience = max(d.patience, patience)
}

// Final says whether nothing can move any more. It is false with no cause at
// all, since what is not understood may yet clear, and while a step beside this
// one may yet add nodes or free some room.
func (d *Diagnosis) Final(quiet time.Duration, env Environment) bool {
	return len(d.causes) > 0 && quiet >= d.patience && !env.Siblings
}

// ranked lists the largest causes first.
func (d *Diagnosis) ranked() []cause {
	return slices.SortedFunc(maps.Keys(d.causes), func(x, y cause) int {
		a, b := d.causes[x], d.causes[y]
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Message, b.Message))
	})
}

// Failure gives the diagnosis as a step's failure.
func (d *Diagnosis) Failure(reason string) *outcome.Failure {
	failure := &outcome.Failure{Reason: reason, Hint: d.Hint, Short: slices.Clone(d.short[:min(len(d.short), maxShort)])}
	if len(d.short) > maxShort {
		failure.Short[maxShort-1].Others = len(d.short) - maxShort
	}
	rest := result.Cause{Kind: "for other reasons"}
	for i, why := range d.ranked() {
		if i < maxCauses-1 || len(d.causes) == maxCauses {
			failure.Causes = append(failure.Causes, *d.causes[why])
		} else {
			rest.Count += d.causes[why].Count
		}
	}
	if rest.Count > 0 {
		failure.Causes = append(failure.Causes, rest)
	}
	return failure
}

// Denials is the failure of a process whose requests RBAC turned down, counted by what they were.
func Denials(process, user string, denied map[string]int) *outcome.Failure {
	d := Diagnosis{Hint: "grant it to " + user + " in the process's manifests"}
	for request, count := range denied {
		d.add(count, cause{class: refused, message: request}, "", 0)
	}
	return d.Failure(fmt.Sprintf("process %s lacks a permission: its requests are forbidden", process))
}
