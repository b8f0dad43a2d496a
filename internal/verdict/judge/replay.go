package judge

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Replay judges a saved timeline. If it cannot be read there is no result, and the error
// says why. Otherwise the error is why the verdict is not Passed.
func Replay(name string, saved io.Reader) (*result.Result, error) {
	r := replay{Judge: New()}
	if err := timeline.Read(name, saved, r.apply); err != nil {
		return nil, &outcome.InputError{Err: err}
	}
	lastLine := r.entries + 1
	if r.ended == nil || len(r.running) > 0 {
		return nil, outcome.BadInput("%s:%d: the timeline stops before the end of its run", name, lastLine)
	}
	// What went wrong around the steps, such as a component's death, comes before their verdict, as it did then.
	res, err := r.ended.Result, cmp.Or(r.ended.Cause(), r.sequences[0].err, r.abort)
	switch {
	case err == nil && !r.closed:
		return nil, outcome.BadInput("%s:%d: lines are missing before this one", name, lastLine)
	case err == nil && res.Verdict != result.Passed:
		return nil, outcome.BadInput("%s:%d: the run's verdict was %.20q, and the timeline shows no cause: it was edited, or the scalesim that made it judged otherwise", name, lastLine, res.Verdict)
	}
	r.Fill(&res)
	if res.Verdict, res.Reason = outcome.VerdictOf(err), ""; err != nil {
		res.Reason = err.Error()
	}
	return &res, err
}

// replay refuses an order that no run can have written.
type replay struct {
	*Judge
	entries int
	latest  time.Duration
	// closed says that the whole run has been metered, which follows its last step.
	started, closed bool
}

func (r *replay) apply(entry timeline.Entry) error {
	r.entries++
	for _, event := range entry.Events {
		_, starts := event.(timeline.RunStarted)
		_, meters := event.(timeline.Metered)
		// The end has no time. It is alone if the cluster never came up, and comes twice if cleaning up failed.
		switch _, ends := event.(timeline.RunEnded); {
		case ends:
		case r.ended != nil:
			return errors.New("the run has already ended")
		case starts == r.started:
			return errors.New("a timeline starts with its only RunStarted")
		case entry.At < r.latest:
			return fmt.Errorf("time runs backwards, from %s to %s", r.latest, entry.At)
		}
		r.started, r.closed, r.latest = true, r.closed || meters && entry.Step == 0, entry.At
	}
	return r.Apply(entry)
}
