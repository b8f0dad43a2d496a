package report

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/report/compare"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestAComparisonOverlaysAndLinksItsRuns(t *testing.T) {
	page := func(suffix string) string {
		var sides [2][]result.Stored
		for i, name := range []string{"base", "head"} {
			r := largeRun(t, 2)
			r.Steps[0].API[0].Writes *= 1 + i
			r.Steps[0].API[0].Requests *= 1 + i
			appendToStrings(reflect.ValueOf(r), suffix)
			sides[i] = []result.Stored{{Path: name, Result: r}}
		}
		return rendered(t, func(w io.Writer, c *compare.Comparison) error {
			return ComparisonHTML(w, c, func(run result.Stored) string { return run.Path + "/report.html" })
		}, compare.Compare(sides[0], sides[1], compare.Options{}))
	}
	_, rest, _ := strings.Cut(page(""), "<body>")
	for _, part := range []string{
		"the client operator went from 420 to 840", "Pods Ready or completed", "line c0", "line c1", "podReady, cumulative", "line c0", "line c1",
		`href="base/report.html"`, `href="head/report.html"`, "Equal on both sides",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order", part)
		}
	}
	if diff := cmp.Diff(markup(page("x")), markup(page(`"><script x=1></svg>`))); diff != "" {
		t.Errorf("text changed the markup:\n%s", diff)
	}
}

func TestThePartsOfARunsTimeAddUp(t *testing.T) {
	r := &result.Result{Seconds: 20, SetupSeconds: 4, Steps: []result.Step{
		{Name: "both", Seconds: 10}, {Name: "both/a", Seconds: 10}, {Name: "both/b", Seconds: 9}, {Name: "brief", Seconds: 0.5}, {Name: "never", Verdict: result.Skipped},
	}}
	want := []string{"both: 10.00s (50%)", "outside the steps: 5.50s (28%)", "setup: 4.00s (20%)"}
	if diff := cmp.Diff(want, whereTheTimeWent(view{Result: r}).Items); diff != "" {
		t.Error(diff)
	}
	r.Steps[0].Start, r.Steps[3].Start = 4, 19
	if got := whereTheTimeWent(view{Result: r}).Items[1]; got != "between both and brief: 5.00s (25%)" {
		t.Errorf("a gap reads %q", got)
	}
	if s := whereTheTimeWent(view{Result: &result.Result{Seconds: 3}, format: asHTML}); !s.Empty() {
		t.Errorf("a run that never began has %+v", s)
	}
}

func TestIdleControllersAreNotListed(t *testing.T) {
	r := failedRun(t)
	r.Steps[0].Controllers = []result.Controller{
		{Process: "op", Name: "working", Reconciles: new(3.0)}, {Process: "op", Name: "stuck", Reconciles: new(0.0), QueueDepth: new(9.0)},
		{Process: "op", Name: "resting", Reconciles: new(0.0), Errors: new(0.0), Seconds: new(0.0), QueueDepth: new(0.0)},
	}
	if text := rendered(t, plainText, r); !strings.Contains(text, "working") || !strings.Contains(text, "stuck") || strings.Contains(text, "resting") {
		t.Error(text)
	}
}

func TestATerminalListsAFewOfManyControllers(t *testing.T) {
	r := failedRun(t)
	r.Steps[0].Controllers = []result.Controller{{Process: "op", Name: "failing", Reconciles: new(1.0), Errors: new(1.0)}}
	for i := range 20 {
		r.Steps[0].Controllers = append(r.Steps[0].Controllers, result.Controller{Process: "op", Name: fmt.Sprint("busy-", i), Reconciles: new(1.0), Seconds: new(float64(i))})
	}
	text := rendered(t, plainText, r)
	if strings.Count(text, "busy-") != 4 || !strings.Contains(text, "busy-19") || !strings.Contains(text, "failing") || !strings.Contains(text, "(16 more)") {
		t.Error(text)
	}
	if n := strings.Count(rendered(t, HTML, r), "busy-"); n != 20 {
		t.Errorf("the page lists %d", n)
	}
}

func TestAPercentileInAWideBucketIsShownAsABound(t *testing.T) {
	for want, e := range map[string]result.Estimate{
		"750ms": {Value: 0.75, Above: 0.5, AtMost: new(1.0)}, "≤100.00s": {Value: 89, Above: 10, AtMost: new(100.0)},
		"≤2.5ms": {Value: 0.002, AtMost: new(0.0025)}, ">16.384s": {Value: 16.384, Above: 16.384},
	} {
		if got := formatEstimate(e, metric.Seconds); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
