// Package outcome holds the classes of error that decide a verdict and an exit
// code. An error of no class is the environment's fault.
package outcome

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Failure says that the system under test did not do what the plan expects.
type Failure struct {
	// Step is filled in by the step that the failure ends.
	Step   string
	Reason string
	Short  []result.Shortfall
	Causes []result.Cause
	Hint   string
}

func (f *Failure) Error() string {
	step := result.Step{Name: f.Step, Reason: f.Reason, Short: f.Short, Causes: f.Causes, Hint: f.Hint}
	return strings.TrimPrefix(step.Diagnosis(), ": ")
}

// Failf returns a failure that has a reason and no further diagnosis.
func Failf(format string, args ...any) *Failure {
	return &Failure{Reason: fmt.Sprintf(format, args...)}
}

// InputError is a fault in the user's input.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// BadInput returns an InputError.
func BadInput(format string, args ...any) error { return &InputError{fmt.Errorf(format, args...)} }

// ErrInterrupted is the cause to give a context that Ctrl-C ends.
var ErrInterrupted = errors.New("interrupted")

// ErrSiblingEnded stops the other branches of a parallel step.
var ErrSiblingEnded = errors.New("stopped because a parallel step failed")

// Deadline is the cause with which a time limit ends a context. A step that it
// ends explains what it was still waiting for.
type Deadline struct {
	// When completes "not finished ...".
	When string
}

func (d *Deadline) Error() string { return "not finished " + d.When }

// Timeout is the cause to give a context that bounds a whole command.
func Timeout(limit time.Duration) error {
	return &Deadline{When: fmt.Sprintf("when --timeout %s ran out", limit)}
}

// VerdictOf is the verdict of a run or step that ended with err.
func VerdictOf(err error) result.Verdict {
	_, failed := errors.AsType[*Failure](err)
	switch {
	case err == nil:
		return result.Passed
	case failed:
		return result.Failed
	case errors.Is(err, ErrInterrupted), errors.Is(err, ErrSiblingEnded):
		return result.Interrupted
	default:
		return result.Error
	}
}
