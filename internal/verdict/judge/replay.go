package judge

import (
	"cmp"
	"io"

	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Replay judges a saved timeline. If it cannot be read there is no result, and the error
// says why. Otherwise the error is why the verdict is not Passed.
func Replay(name string, saved io.Reader) (*result.Result, error) {
	j := New()
	if err := timeline.Read(name, saved, j.Apply); err != nil {
		return nil, &outcome.InputError{Err: err}
	}
	if j.ended == nil || len(j.running) > 0 {
		return nil, outcome.BadInput("%s: the timeline stops before the end of its run", name)
	}
	// What went wrong around the steps, such as a component's death, comes before their verdict, as it did then.
	res, err := j.ended.Result, cmp.Or(j.ended.Cause(), j.sequences[0].err, j.abort)
	j.Fill(&res)
	if res.Verdict, res.Reason = outcome.VerdictOf(err), ""; err != nil {
		res.Reason = err.Error()
	}
	return &res, err
}
