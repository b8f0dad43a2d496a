package compare

import (
	"cmp"
	"encoding/json"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// schemaVersion changes only when an older reader would misread the JSON.
const schemaVersion = 1

type document struct {
	SchemaVersion int      `json:"schemaVersion"`
	Scenario      string   `json:"scenario"`
	Outcome       Outcome  `json:"outcome"`
	Reasons       []string `json:"reasons"`
	Explanations  []string `json:"explanations"`
	Warnings      []string `json:"warnings"`
	// Base and Head are the paths of the results.
	Base    []string     `json:"base"`
	Head    []string     `json:"head"`
	Metrics []metricJSON `json:"metrics"`
}

type metricJSON struct {
	Step   string      `json:"step"`
	Metric string      `json:"metric"`
	Unit   metric.Unit `json:"unit"`
	Gated  bool        `json:"gated"`
	Status status      `json:"status"`
	Base   *sideJSON   `json:"base,omitempty"`
	Head   *sideJSON   `json:"head,omitempty"`
	P      *float64    `json:"p,omitempty"`
}

type sideJSON struct {
	Median float64   `json:"median"`
	Values []float64 `json:"values"`
}

// MarshalJSON gives every metric, and never null for a list, which scripts iterate over.
func (c *Comparison) MarshalJSON() ([]byte, error) {
	list := func(items []string) []string { return append([]string{}, items...) }
	paths := func(runs []result.Stored) []string {
		all := list(nil)
		for _, run := range runs {
			all = append(all, run.Path)
		}
		return all
	}
	side := func(values []float64) *sideJSON {
		if len(values) == 0 {
			return nil
		}
		return &sideJSON{digest.Median(values), values}
	}
	d := document{schemaVersion, c.scenario, c.Outcome, list(c.Reasons), list(c.explain()), list(c.warnings), paths(c.Base), paths(c.Head), []metricJSON{}}
	for _, ch := range c.changes {
		row := metricJSON{ch.Step, ch.Metric, ch.Unit, ch.Gated, cmp.Or(ch.status, "unchanged"), side(ch.base), side(ch.head), nil}
		if ch.tested {
			row.P = &ch.p
		}
		d.Metrics = append(d.Metrics, row)
	}
	return json.Marshal(d)
}
