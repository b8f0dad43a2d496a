package result

import (
	"bytes"
	"encoding/json"
	"reflect"

	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/internal/sealed"
)

// Check is one expectation or limit, with both sides ready to print. The judge makes it, and nothing edits it.
type Check struct{ content sealed.Check }

// NewCheck is for the judge.
func NewCheck(content sealed.Check) Check { return Check{content} }

// Name is the scenario's key, such as "podsReady" or "podReady.p99".
func (c Check) Name() string { return c.content.Name }

// Kind is "expect" or "limit".
func (c Check) Kind() string { return c.content.Kind }

// Want is what the scenario asked for.
func (c Check) Want() string { return c.content.Want }

// Got is what the run showed.
func (c Check) Got() string { return c.content.Got }

// Verdict says whether the check passed.
func (c Check) Verdict() Verdict { return Verdict(c.content.Verdict) }

// Saw counts the pods, objects, groups or samples that the check rests on. Older results lack it.
func (c Check) Saw() *int {
	if c.content.Saw == nil {
		return nil
	}
	return new(*c.content.Saw)
}

// Equal lets results be compared with go-cmp.
func (c Check) Equal(other Check) bool { return reflect.DeepEqual(c, other) }

// Redacted returns the check with the input's secret values hidden.
func (c Check) Redacted(secrets *redact.Secrets) Check {
	c.content.Want, c.content.Got = secrets.Hide(c.content.Want), secrets.Hide(c.content.Got)
	return c
}

// MarshalJSON leaves the "<" of a limit as it is.
func (c Check) MarshalJSON() ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(c.content)
	return buf.Bytes(), err
}

// UnmarshalJSON reads a stored check.
func (c *Check) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &c.content); err != nil {
		return malformedCheck{err, string(data)}
	}
	return nil
}

// malformedCheck keeps the check's text, since the error's offset counts from there.
type malformedCheck struct {
	error
	text string
}
