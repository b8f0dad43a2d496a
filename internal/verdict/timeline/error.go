package timeline

import (
	"cmp"
	"errors"

	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// Error is something that went wrong outside the judge, such as a request that was refused.
type Error struct {
	Err *Cause `json:",omitempty"`
}

// ErrorOf holds an error, which may be nil.
func ErrorOf(err error) Error {
	if err == nil {
		return Error{}
	}
	cause := &Cause{Text: err.Error(), Interrupted: errors.Is(err, outcome.ErrInterrupted), SiblingEnded: errors.Is(err, outcome.ErrSiblingEnded), live: err}
	cause.Failure, _ = errors.AsType[*outcome.Failure](err)
	cause.Deadline, _ = errors.AsType[*outcome.Deadline](err)
	_, cause.BadInput = errors.AsType[*outcome.InputError](err)
	return Error{cause}
}

// Cause is the error, or nil.
func (e Error) Cause() error {
	if e.Err == nil {
		return nil
	}
	return cmp.Or(e.Err.live, error(e.Err))
}

// Cause is an error as it is saved: its text, and which of outcome's classes it has.
type Cause struct {
	Text                                string
	Failure                             *outcome.Failure  `json:",omitempty"`
	Deadline                            *outcome.Deadline `json:",omitempty"`
	BadInput, Interrupted, SiblingEnded bool              `json:",omitempty"`

	// live lets the run that made the error get it back whole.
	live error
}

func (c *Cause) Error() string { return c.Text }

// Unwrap gives the classes.
func (c *Cause) Unwrap() (classes []error) {
	add := func(has bool, class error) {
		if has {
			classes = append(classes, class)
		}
	}
	add(c.Failure != nil, c.Failure)
	add(c.Deadline != nil, c.Deadline)
	add(c.BadInput, outcome.BadInput("%s", c.Text))
	add(c.Interrupted, outcome.ErrInterrupted)
	add(c.SiblingEnded, outcome.ErrSiblingEnded)
	return classes
}
