package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/result"
)

// Failure says that the system under test did not do what the plan expects.
type Failure struct {
	// Step is filled in by the step that the failure ends.
	Step   string
	Reason string
	Causes []result.Cause
	Hint   string
}

func (f *Failure) Error() string {
	diagnosis := (&result.Step{Name: f.Step, Reason: f.Reason, Causes: f.Causes, Hint: f.Hint}).Diagnosis()
	return strings.TrimPrefix(diagnosis, ": ")
}

func failf(format string, args ...any) *Failure {
	return &Failure{Reason: fmt.Sprintf(format, args...)}
}

// InputError is a fault in the user's input that only a cluster could show.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

func badInput(format string, args ...any) error { return &InputError{fmt.Errorf(format, args...)} }

// ErrInterrupted is the cause to give a context that Ctrl-C ends.
var ErrInterrupted = errors.New("interrupted")

// VerdictOf is the verdict of a run or step that ended with err.
func VerdictOf(err error) result.Verdict {
	_, failed := errors.AsType[*Failure](err)
	switch {
	case err == nil:
		return result.Passed
	case failed:
		return result.Failed
	case errors.Is(err, ErrInterrupted), errors.Is(err, errSiblingEnded):
		return result.Interrupted
	default:
		return result.Error
	}
}

var errSiblingEnded = errors.New("stopped because a parallel step failed")

// blame decides whose fault a refused write is: the input's, the system under
// test's (quota and admission), or else the environment's.
func blame(ctx context.Context, source string, err error) error {
	if err == nil || ctx.Err() != nil {
		return causeOr(ctx, err)
	}
	text := err.Error()
	contains := func(part string) bool { return strings.Contains(text, part) }
	unauthorized := apierrors.IsForbidden(err) && contains(`User "`) && (contains(" cannot ") || contains("escalat")) ||
		contains("is attempting to grant RBAC permissions")
	switch {
	case unauthorized:
	case apierrors.IsForbidden(err), contains("admission webhook"), contains("failed calling webhook"),
		contains("ValidatingAdmissionPolicy"):
		return &Failure{Reason: "the API server refused a request", Causes: []result.Cause{
			{Count: 1, Kind: neverCreated, Message: source + ": " + text},
		}}
	case kube.IsNotServed(err):
		return badInput("%s: %w: add its CRD to the input", source, err)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err),
		contains("failed to create typed patch object"):
		return badInput("%s: %w", source, err)
	}
	return fmt.Errorf("%s: %w", source, err)
}

// timeout is the cause with which a step's own timeout, or the command's, ends a context.
type timeout struct {
	step *step
	// limit is set for the command's.
	limit time.Duration
}

// Timeout is the cause to give a context that bounds a whole command. A step
// that it ends explains what it was still waiting for.
func Timeout(limit time.Duration) error { return &timeout{limit: limit} }

func (t *timeout) Error() string { return "not finished " + t.when() }

func (t *timeout) when() string {
	if t.step == nil {
		return fmt.Sprintf("when --timeout %s ran out", t.limit)
	}
	return fmt.Sprintf("when the %s timeout of %s ran out", t.step.spec.Timeout, t.step.spec.Name)
}
