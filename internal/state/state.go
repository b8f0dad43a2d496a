// Package state reads a Kubernetes object and says whether it is ready,
// finished or failed, and why. The knowledge of each kind is CEL rules kept as
// data. The package does no I/O.
package state

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// State is where an object stands in its life.
type State string

// The states.
const (
	// Initializing is not yet at the desired state, and not failed.
	Initializing State = "Initializing"
	// Running is a service with enough members ready, or a job executing.
	Running State = "Running"
	// Degraded was available and now reports a problem that can clear.
	Degraded State = "Degraded"
	// Suspended was stopped on request.
	Suspended State = "Suspended"
	// Completed finished its work.
	Completed State = "Completed"
	// Failed gave up.
	Failed State = "Failed"
	// Terminating is being deleted.
	Terminating State = "Terminating"
	// Undefined is a gap in the rules. It is never a goal.
	Undefined State = "Undefined"
)

// All lists every state, in the order of an object's life.
func All() []State {
	return []State{Initializing, Running, Degraded, Suspended, Completed, Failed, Terminating, Undefined}
}

// Reading is an object's state with the reason for it.
type Reading struct {
	State State
	// Reason is one line of bounded length, without tabs or control characters.
	Reason string
}

// Kind says how to wait for objects of one kind.
type Kind struct {
	// Goal is the usual goal. Classifier.Goal gives that of one object.
	Goal    State
	Timeout time.Duration
	// Passive kinds have nothing to wait for.
	Passive bool
	// HasRules is false for passive kinds and for those read by their Ready condition.
	HasRules bool
}

// checkDefined refuses what a rule cannot name: Undefined and unknown words.
func checkDefined(s State) error {
	if s != Undefined && slices.Contains(All(), s) {
		return nil
	}
	return fmt.Errorf("got %q, want one of %s", s, listStates(func(s State) bool { return s != Undefined }))
}

func listStates(keep func(State) bool) string {
	var names []string
	for _, s := range All() {
		if keep(s) {
			names = append(names, string(s))
		}
	}
	return strings.Join(names, ", ")
}
