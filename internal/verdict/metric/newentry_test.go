package metric_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/report/compare"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestANewEntryNeedsNoOtherCode(t *testing.T) {
	file := filepath.Join(t.TempDir(), "scenario.yaml")
	const source = `{apiVersion: scalesim/v1, kind: Scenario, metadata: {name: s}, steps: [{name: act, exec: {command: ["true"]}, limits: {spare: 5}}]}`
	if err := os.WriteFile(file, []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	runs := func(spare float64) (runs []result.Stored) {
		for range compare.MinRuns {
			step := result.Step{Name: "act", Verdict: result.Passed, Seconds: 1, Start: spare}
			runs = append(runs, result.Stored{Result: &result.Result{Verdict: result.Passed, Steps: []result.Step{step}}})
		}
		return runs
	}
	if _, err := scenario.Load(file, nil, verb.Table); err == nil || !strings.Contains(err.Error(), "no measurement is named") {
		t.Fatalf("before there is an entry: %v", err)
	}
	for label, entry := range map[string]metric.Entry{"spare": {}, "left over": {Table: metric.StepTable, Column: "Left over"}} {
		t.Run(label, func(t *testing.T) {
			entry.Name, entry.Unit, entry.Gate, entry.Floor = "spare", metric.Count, metric.Gated, 1
			metric.AddEntry(t, entry, func(step *result.Step) float64 { return step.Start })

			if _, err := scenario.Load(file, nil, verb.Table); err != nil {
				t.Errorf("a limit on it is refused: %v", err)
			}
			base, head := runs(123), runs(789)
			var text, markdown, html, history strings.Builder
			r := head[0].Result
			if err := errors.Join(report.Text(&text, r, false), report.Markdown(&markdown, r), report.HTML(&html, r), report.HistoryText(&history, head)); err != nil {
				t.Fatal(err)
			}
			for _, got := range []string{text.String(), markdown.String(), html.String()} {
				if !strings.Contains(strings.ToLower(got), label) || !strings.Contains(got, "789") {
					t.Errorf("it is not in:\n%s", got)
				}
			}
			if !strings.Contains(history.String(), "spare") {
				t.Errorf("it is not in:\n%s", &history)
			}
			if c := compare.Compare(base, head, compare.Options{}); c.Outcome != compare.Regressed || !strings.Contains(c.Reasons[0], "act spare: 123 to 789") {
				t.Errorf("the comparison gives %s: %q", c.Outcome, c.Reasons)
			}
		})
	}
}
