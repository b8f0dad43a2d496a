package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/result"
)

const (
	// examples is how many names a cause lists, and maxCauses how many causes a failure does.
	examples  = 3
	maxCauses = 8

	// mayClear is the patience for a cause that something could still remove.
	mayClear = time.Duration(math.MaxInt64)
	// schedulerBackoff is a little over the longest that the scheduler waits
	// before it tries a pod again after room appears.
	schedulerBackoff = 12 * time.Second

	neverCreated = "never created"
)

// diagnosis groups what is stuck by cause.
type diagnosis struct {
	causes map[[2]string]*result.Cause
	hint   string
	// patience is how long everything must have been quiet before the causes are final.
	patience time.Duration
	// untouched lists bound pods that KWOK should have started, removed or made Ready again.
	untouched []podRef
}

// add notes n things that are stuck for one reason, which is final after a
// quiet time.
func (d *diagnosis) add(n int, kind, message, example string, patience time.Duration) {
	if d.causes == nil {
		d.causes = map[[2]string]*result.Cause{}
	}
	cause := d.causes[[2]string{kind, message}]
	if cause == nil {
		cause = &result.Cause{Kind: kind, Message: message}
		d.causes[[2]string{kind, message}] = cause
	}
	cause.Count += n
	if example != "" {
		cause.Examples = append(cause.Examples, example)
		slices.Sort(cause.Examples)
		cause.Examples = cause.Examples[:min(len(cause.Examples), examples)]
	}
	d.patience = max(d.patience, patience)
}

// isFinal is false with no cause at all: what is not understood may yet clear.
func (d *diagnosis) isFinal(quiet time.Duration) bool {
	return len(d.causes) > 0 && quiet >= d.patience
}

// summary lists the largest causes first.
func (d *diagnosis) summary() []result.Cause {
	var causes []result.Cause
	for _, cause := range d.causes {
		causes = append(causes, *cause)
	}
	slices.SortFunc(causes, func(a, b result.Cause) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Message, b.Message))
	})
	if len(causes) <= maxCauses {
		return causes
	}
	rest := result.Cause{Kind: "for other reasons"}
	for _, cause := range causes[maxCauses-1:] {
		rest.Count += cause.Count
	}
	return append(causes[:maxCauses-1], rest)
}
