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
	hideCost := func(cost *result.ClientCost) {
		for _, call := range cost.Calls {
			for i := range call.Reads {
				hide(&call.Reads[i].LabelSelector, &call.Reads[i].FieldSelector)
			}
		}
	}
	hideStartup := func(startup *result.Startup) {
		if startup != nil && startup.API != nil {
			hideCost(startup.API)
		}
	}
	for _, process := range res.Processes {
		hideStartup(process.Startup)
	}
	for i := range res.Steps {
		step := &res.Steps[i]
		hideStartup(step.Startup)
		for i := range step.API {
			hideCost(&step.API[i])
		}
		hide(&step.Reason, &step.Hint)
		for i := range step.Causes {
			hide(&step.Causes[i].Message)
		}
		for i, check := range step.Checks {
			step.Checks[i] = check.Redacted(secrets)
		}
	}
}
