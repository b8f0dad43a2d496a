package lifecycle

import (
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Webhooks, controllers and commands may repeat the input's values in their own
// words. Those are hidden here, after every decision and before any output.

type redactedProgress struct {
	engine.Progress
	secrets *redact.Secrets
}

func (p redactedProgress) Phase(text string) { p.Progress.Phase(p.secrets.Hide(text)) }
func (p redactedProgress) Warn(text string)  { p.Progress.Warn(p.secrets.Hide(text)) }

type redactedError struct {
	error
	secrets *redact.Secrets
}

func (e redactedError) Error() string { return e.secrets.Hide(e.error.Error()) }
func (e redactedError) Unwrap() error { return e.error }

func hideInError(secrets *redact.Secrets, err error) error {
	if err == nil {
		return nil
	}
	return redactedError{err, secrets}
}

func hideInResult(secrets *redact.Secrets, res *result.Result) {
	hide := func(texts ...*string) {
		for _, text := range texts {
			*text = secrets.Hide(*text)
		}
	}
	hide(&res.Reason)
	for i := range res.Warnings {
		hide(&res.Warnings[i])
	}
	for i := range res.Steps {
		step := &res.Steps[i]
		hide(&step.Reason, &step.Hint)
		for i := range step.Causes {
			hide(&step.Causes[i].Message)
		}
		for i, check := range step.Checks {
			step.Checks[i] = check.Redacted(secrets)
		}
	}
}
