package verb

import (
	"cmp"
	"math"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

type amountKeys struct {
	Count   int             `json:"count" jsonschema:"minimum=1,maximum=1000000"`
	Percent *scenario.Share `json:"percent"`
}

// amount is how many of a fault's candidates to pick. The zero value is all of them.
type amount struct {
	Count   int
	Percent float64
}

func readAmount(d *scenario.Draft, keys amountKeys, w scenario.Written) amount {
	d.Exclusive("a fault", w, false, "count", "percent")
	if keys.Percent == nil {
		return amount{Count: keys.Count}
	}
	if *keys.Percent == 0 {
		d.Problem(w.At("percent"), "percent must be above 0")
	}
	return amount{Percent: float64(*keys.Percent)}
}

func (a amount) of(candidates int) int {
	if a.Percent > 0 {
		return max(1, int(math.Ceil(float64(candidates)*a.Percent/100-1e-9)))
	}
	return cmp.Or(a.Count, candidates)
}

// pick draws an amount of the candidates, which are in a stable order.
func pick[T any](s *engine.Step, candidates []T, howMany amount, noun string) ([]T, error) {
	n := howMany.of(len(candidates))
	if len(candidates) == 0 || n > len(candidates) {
		return nil, outcome.Failf("%s needs %s, and %s of the run's match", s.Spec.Verb, text.Plural(max(n, 1), noun), text.Number(len(candidates)))
	}
	s.Random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	return candidates[:n], nil
}
