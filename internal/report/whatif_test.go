package report

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestASweepNamesTheLargestSizeThatFits(t *testing.T) {
	passed, failed := result.Passed, result.Failed
	for want, verdicts := range map[string][]result.Verdict{
		"Every size fits, up to the largest that was tried, factor=3":                       {passed, passed, passed},
		"the largest size that fits is factor=2; factor=3 does not":                         {passed, passed, failed},
		"the largest size that fits is factor=1; factor=2 does not, though factor=3 passed": {passed, failed, passed},
		"the largest size that fits is factor=1; factor=2 has no verdict":                   {passed, result.Error, failed},
		"the smallest size is not shown to fit: factor=1 does not":                          {failed, failed, failed},
	} {
		var runs []result.Stored
		for i, verdict := range verdicts {
			runs = append(runs, result.Stored{Result: &result.Result{Verdict: verdict, Sweep: "factor", Params: map[string]any{"factor": float64(i + 1)}, SetupSeconds: 1}})
		}
		var text bytes.Buffer
		if err := HistoryText(&text, runs); err != nil || !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			t.Errorf("%v: no %q in\n%s", err, want, &text)
		}
	}
}

func TestACopyThatFailedSaysNothingAboutItsSize(t *testing.T) {
	unlike := result.Step{Name: "copy", Verdict: result.Failed, Likeness: []result.Total{{Name: "podsRunning", Source: 2, Copy: 1}}}
	runs := []result.Stored{
		{Result: &result.Result{Verdict: result.Passed, Params: map[string]any{"factor": 1.0}}},
		{Result: &result.Result{Verdict: result.Failed, Params: map[string]any{"factor": 2.0}, Steps: []result.Step{unlike}}},
	}
	levels, _ := sweepLevels(runs, "factor")
	if got, _ := largestPassing(runs, levels, "factor"); !strings.HasSuffix(got, "factor=2 has no verdict") {
		t.Errorf("got %q", got)
	}
}

func TestEveryReportHasTheWhatIfTables(t *testing.T) {
	r := &result.Result{Verdict: result.Failed, Steps: []result.Step{
		{Name: "copy", Verdict: result.Passed, Likeness: []result.Total{{Name: "requests.memory", Source: 4 << 30, Copy: 3 << 30}}},
		{Name: "lose", Verdict: result.Failed, Domains: []string{"zone=a"}, Fault: &result.Fault{WorkloadsOmitted: 7, Workloads: []result.Recovery{
			{Workload: "Deployment/web", Wanted: 3, Reasons: []string{result.NoRoom}, Lacks: map[string]string{"cpu": "6"}},
			{Workload: "Deployment/api", Recovered: true, Seconds: new(12.0)},
		}}},
	}}
	for name, write := range map[string]func(io.Writer, *result.Result) error{
		"text": func(w io.Writer, r *result.Result) error { return Text(w, r, false) }, "Markdown": Markdown, "HTML": HTML,
	} {
		var text bytes.Buffer
		if err := write(&text, r); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"1Gi", "25.0%", "zone=a", "no room", "6 cpu", "after 12", "and 7 more"} {
			if !strings.Contains(strings.ReplaceAll(text.String(), `\`, ""), want) {
				t.Errorf("%s lacks %q", name, want)
			}
		}
	}
}
