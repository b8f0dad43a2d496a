package report

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/html"

	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		check(t, atomicfile.Write(path, []byte(got)))
	}
	want, err := os.ReadFile(path)
	check(t, err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (-want +got; -update rewrites it):\n%s", path, diff)
	}
}

func TestGolden(t *testing.T) {
	r := failedRun(t)
	golden(t, "failed.txt", rendered(t, plainText, r))
	golden(t, "failed.md", rendered(t, Markdown, r))
	golden(t, "failed.xml", rendered(t, JUnit, r))
}

func TestEvidenceIsShown(t *testing.T) {
	r := &result.Result{Scenario: "s", Verdict: result.Failed, Steps: []result.Step{{
		Name: "drain", Verdict: result.Failed, Reason: "not recovered",
		Short: []result.Shortfall{{Workload: "StatefulSet/db", Working: 2, Wanted: 3}},
		Fault: &result.Fault{Victims: 1, Pods: new(4321)},
	}}}
	if err := json.Unmarshal([]byte(`[{"name": "recovery", "verdict": "failed", "saw": 8765}]`), &r.Steps[0].Checks); err != nil {
		t.Fatal(err)
	}
	for name, write := range map[string]func(io.Writer, *result.Result) error{"text": plainText, "JUnit": JUnit, "Markdown": Markdown, "HTML": HTML} {
		for _, want := range []string{"StatefulSet/db falls short", "4,321", "8,765"} {
			if !strings.Contains(rendered(t, write, r), want) {
				t.Errorf("%s lacks %q", name, want)
			}
		}
	}
}

func TestReportsDeriveFromTheSavedResultAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	r := failedRun(t)
	r.Params["replicas"] = int64(2000000)
	check(t, WriteAll(dir, r))
	saved, err := result.Load(filepath.Join(dir, "result.json"))
	check(t, err)
	for name, write := range map[string]func(io.Writer, *result.Result) error{"junit.xml": JUnit, "summary.md": Markdown, "report.html": HTML} {
		got, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		if string(got) != rendered(t, write, saved) {
			t.Errorf("%s differs when made from result.json", name)
		}
	}
}

func TestOneUnwritableReportDoesNotStopTheOthers(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "junit.xml"), 0o755))
	if err := WriteAll(dir, failedRun(t)); err == nil || !strings.Contains(err.Error(), "junit.xml") {
		t.Errorf("got %v", err)
	}
	for _, name := range []string{"result.json", "report.html"} {
		_, err := os.Stat(filepath.Join(dir, name))
		check(t, err)
	}
}

func TestJUnitAgreesWithTheVerdict(t *testing.T) {
	for _, verdict := range []result.Verdict{result.Passed, result.Failed, result.Error, result.Interrupted} {
		for _, steps := range [][]result.Step{nil, {{Name: "a", Verdict: result.Passed}}, {{Name: "a", Verdict: result.Skipped}}} {
			r := &result.Result{Scenario: "s", Verdict: verdict, Reason: "etcd exited", Steps: steps}
			var root junitRoot
			text := rendered(t, JUnit, r)
			check(t, xml.Unmarshal([]byte(text), &root))
			failures, errs := strings.Count(text, "<failure "), strings.Count(text, "<error ")
			if root.Tests == 0 || root.Tests != len(root.Suite.Cases) || root.Failures != failures || root.Errors != errs ||
				(failures == 1) != (verdict == result.Failed) || (failures+errs == 0) != (verdict == result.Passed) ||
				strings.Contains(text, "etcd exited") == (verdict == result.Passed) {
				t.Errorf("%s with steps %v:\n%s", verdict, steps, text)
			}
		}
	}
}

func TestDiagnosisSaysEachThingOnce(t *testing.T) {
	r := failedRun(t)
	step := r.Steps[4].Diagnosis()
	for reason, want := range map[string]string{"": step, r.Reason: step, step: step, "etcd exited": "etcd exited\n" + step} {
		r.Reason = reason
		if got := diagnosis(r); got != want {
			t.Errorf("with reason %q got:\n%s", reason, got)
		}
	}
}

// markup lists a page's distinct tags and attributes.
func markup(text string) []string {
	var names []string
	for tokens := html.NewTokenizer(strings.NewReader(text)); tokens.Next() != html.ErrorToken; {
		if token := tokens.Token(); token.Type != html.TextToken {
			names = append(names, token.Data)
			for _, attribute := range token.Attr {
				names = append(names, token.Data+" "+attribute.Key)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestAwkwardTextStaysText(t *testing.T) {
	const awkward = "\"'><script x=1>]]>&lt;|`\x1b[2J\x00\u202e\xff日本\r\n::error::</svg></title></pre><img>"
	both := func(text string) (*result.Result, []result.Stored) {
		var runs []result.Stored
		for i := range 4 {
			r := failedRun(t)
			r.Sweep = []string{"", "image"}[i/2]
			r.Params["image"] = []string{"a", "a", "b" + text, "c" + text}[i]
			sweep := r.Sweep
			appendToStrings(reflect.ValueOf(r), text)
			r.Sweep = sweep
			runs = append(runs, result.Stored{Path: text, Result: r})
		}
		return runs[0].Result, runs
	}
	r, runs := both(awkward)
	tame, tameRuns := both("x")

	outputs := map[string]string{
		"text": rendered(t, plainText, r), "history text": rendered(t, HistoryText, runs),
		"markdown": rendered(t, Markdown, r), "history markdown": rendered(t, HistoryMarkdown, runs),
		"html": rendered(t, HTML, r), "history html": rendered(t, HistoryHTML, runs), "junit": rendered(t, JUnit, r),
	}
	for name, text := range outputs {
		if strings.ContainsAny(text, "\x1b\x00\r\u202e\ufffd") || !strings.Contains(text, "日本") {
			t.Errorf("%s has a control character or lost the text", name)
		}
	}
	if strings.Contains(outputs["text"]+outputs["history text"], "\n::") {
		t.Error("a line of text is a CI command")
	}
	if strings.Contains(outputs["history markdown"], "<script") {
		t.Error("the Markdown has a tag")
	}
	for name, want := range map[string]string{"html": rendered(t, HTML, tame), "history html": rendered(t, HistoryHTML, tameRuns)} {
		if diff := cmp.Diff(markup(want), markup(outputs[name])); diff != "" {
			t.Errorf("text changed the markup of %s:\n%s", name, diff)
		}
	}
	var root junitRoot
	check(t, xml.Unmarshal([]byte(outputs["junit"]), &root))
	if name := root.Suite.Cases[0].Name; !strings.HasPrefix(name, `deploy"'><script x=1>]]>&lt;|`) {
		t.Errorf("the first case is named %q", name)
	}
}

func TestHTMLIsSelfContainedAndInOrder(t *testing.T) {
	text := rendered(t, HTML, failedRun(t))
	for _, banned := range []string{"://", "<script", "href=", "src=", "url(", "@import", "ZgotmplZ", "NaN"} {
		if strings.Contains(text, banned) {
			t.Errorf("the page contains %q", banned)
		}
	}
	_, rest, _ := strings.Cut(text, "<body>")
	for _, part := range []string{
		"failed", "Insufficient cpu", "Where the time went", "scheduler 500ms", "Pods over time", "shade problem", "shade fault", "Steps", "Faults", "Latency", "<svg",
		"memory by iteration", "API cost", "400 patch pods", "CPU and memory", "410Mi", "reconcile_total",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		if !found {
			t.Fatalf("%q is missing or out of order", part)
		}
	}
}

func TestLargeRunsGiveSmallReports(t *testing.T) {
	r := largeRun(t, 600)
	last := &r.Steps[599]
	last.Verdict, last.Seconds = result.Failed, 0.01
	page, text := rendered(t, HTML, r), rendered(t, plainText, r)
	t.Logf("report.html is %d bytes", len(page))
	if len(page) > 300<<10 || strings.Count(text, "\n") > 110 {
		t.Errorf("the page has %d bytes and the text %d lines", len(page), strings.Count(text, "\n"))
	}
	for _, report := range []string{page, text} {
		if !strings.Contains(report, last.Name) || !strings.Contains(report, "of 600 steps") {
			t.Error("the failed step, or the note that others were left out, is missing")
		}
	}
}

func TestThinKeepsABriefDip(t *testing.T) {
	var l line
	for i := range 100000 {
		l.add(float64(i), 100)
	}
	l.y[54321] = 3
	x, y := thin(l.x, l.y)
	if len(x) > maxLinePoints || !slices.IsSorted(x) || x[0] != 0 || x[len(x)-1] != 99999 || x[slices.Index(y, 3)] != 54321 {
		t.Errorf("kept %v, %v", x, y)
	}
}

func TestAppendGitHubSummary(t *testing.T) {
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	check(t, AppendGitHubSummary([]byte("nowhere")))
	path := filepath.Join(t.TempDir(), "summary")
	t.Setenv("GITHUB_STEP_SUMMARY", path)
	check(t, errors.Join(AppendGitHubSummary([]byte("one\n")), AppendGitHubSummary(make([]byte, 1<<20)), AppendGitHubSummary([]byte("two\n"))))
	got, err := os.ReadFile(path)
	check(t, err)
	if want := "\none\n\nA scalesim report is too large for this summary; see the run's results.\n\ntwo\n"; string(got) != want {
		t.Errorf("got %.200q", got)
	}
}

// FuzzReports checks that any result that can be read can be rendered, however odd its numbers.
func FuzzReports(f *testing.F) {
	f.Add(`{"steps":[{"name":"a","verdict":"passed","seconds":3.2,"latency":{"podReady":{"count":200,"p50":1.1,"p99":2.9,"max":3}}}]}`)
	f.Add(`{"series":[{}],"components":[{}],"steps":[{"fault":{},"cycles":[{},{}],"latency":{"podReady":{"count":1,"histogram":[1]}}}]}`)
	f.Add(`{"series":[{"at":-1e308,"ready":-5},{"at":1e308}],"steps":[{"verdict":"passed","seconds":-1e308,"start":1e308}]}`)
	f.Add(`{"sweep":"x","steps":[{"latency":{"podDeleted":{"count":1,"min":1e300,"max":-1e308,"histogram":[-1]}}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var r result.Result
		if json.Unmarshal([]byte(text), &r) != nil {
			return
		}
		rendered(t, plainText, &r)
		rendered(t, Markdown, &r)
		rendered(t, HTML, &r)
		check(t, xml.Unmarshal([]byte(rendered(t, JUnit, &r)), new(junitRoot)))
		rendered(t, HistoryHTML, []result.Stored{{Result: &r}})
	})
}
