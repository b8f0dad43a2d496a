package report

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

type params = map[string]any

func TestHistory(t *testing.T) {
	runs := []result.Stored{runAt(3, nil, 15), runAt(0, nil, 10), runAt(1, nil, 10), runAt(2, nil, 1)}
	runs[3].Verdict, runs[3].Reason, runs[3].Steps[0].Verdict = result.Failed, "deploy: 8 of 10 pods Ready", result.Failed
	golden(t, "history.txt", rendered(t, HistoryText, runs))
	if HistoryText(io.Discard, nil) == nil || HistoryHTML(io.Discard, nil) == nil {
		t.Error("no runs gave a report")
	}
}

func TestSweep(t *testing.T) {
	runs := []result.Stored{
		runAt(0, params{"nodes": 5000}, 120), runAt(1, params{"nodes": 100}, 2),
		runAt(2, params{"nodes": 1000}, 9), runAt(3, params{"nodes": 1000.0}, 11),
	}
	golden(t, "sweep.txt", rendered(t, HistoryText, runs))
	if page := rendered(t, HistoryHTML, runs); strings.Count(page, "<svg") != 2 || !strings.Contains(page, "line guide") {
		t.Error("want two charts, one with the linear guide")
	}
}

func TestRunsAreOnlyReadTogetherWhenAlike(t *testing.T) {
	edited := func(run result.Stored, edit func(*result.Result)) result.Stored { edit(run.Result); return run }
	swept := func(r *result.Result) { r.Sweep = "mode" }
	for want, runs := range map[string][]result.Stored{
		"history web, history db":  {runAt(0, nil, 1), edited(runAt(1, nil, 1), func(r *result.Result) { r.Scenario = "db" })},
		"sweep web by a":           {runAt(0, params{"a": 1, "b": 1}, 1), runAt(1, params{"a": 2, "b": 1}, 1)},
		"history web, history web": {runAt(0, params{"a": 1, "b": 1}, 1), runAt(1, params{"a": 2, "b": 2}, 1)},
		"sweep web by mode":        {edited(runAt(0, params{"mode": "x"}, 1), swept), edited(runAt(1, params{"mode": "y"}, 1), swept)},
		"history web":              {edited(runAt(0, params{"mode": 1}, 1), swept)},
		"history web, history web, history web": {
			runAt(0, params{"a": "x"}, 1), runAt(1, params{"a": "y"}, 1),
			edited(runAt(2, params{"a": "y"}, 1), func(r *result.Result) { r.Environment.Profile = "stock" }),
		},
	} {
		var got []string
		for _, p := range historyPages(runs) {
			title, _, _ := strings.Cut(p.Subject, " (")
			got = append(got, p.Verdict.Text+" "+title)
		}
		if diff := cmp.Diff(want, strings.Join(got, ", ")); diff != "" {
			t.Error(diff)
		}
		rendered(t, HistoryHTML, runs)
	}
}

func TestGrowth(t *testing.T) {
	for costs, want := range map[[3]float64]string{
		{1, 10, 50}:       "linear or slower",
		{1, 11, 58}:       "linear or slower",
		{21, 30, 70}:      "linear or slower",
		{0.001, 0.1, 1}:   "linear or slower", // too small to scale up from
		{5, 5.2, 5.1}:     "flat",
		{0, 0, 0}:         "flat",
		{9, 5, 2}:         "falls",
		{1, 100, 2500}:    "faster than linear after 100",
		{5, 10, 100}:      "faster than linear after 1,000",
		{1, 12, 12 * 5.8}: "faster than linear after 1,000", // neither interval would do alone
	} {
		shape, _ := growth([]sample{
			{level{label: "100", x: 100}, costs[0]}, {level{label: "1,000", x: 1000}, costs[1]}, {level{label: "5,000", x: 5000}, costs[2]},
		}, 0.25)
		if shape.Text != want {
			t.Errorf("%v: got %q, want %q", costs, shape.Text, want)
		}
	}
}
