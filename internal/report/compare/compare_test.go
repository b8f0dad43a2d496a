package compare

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

type edit func(run int, r *result.Result)

// side makes n runs that differ by a percent or two.
func side(name string, n int, edits ...edit) []result.Stored {
	var runs []result.Stored
	for i := range n {
		noise := 1 + float64(i%3-1)/100
		r := &result.Result{
			Scenario: "web", Verdict: result.Passed, Nodes: 10, Params: map[string]any{"pods": 1000000},
			Environment: result.Environment{Profile: "fast", Machine: result.Machine{OS: "linux", Arch: "amd64", Cores: 2}},
			Steps: []result.Step{{
				Name: "deploy", Verb: "apply", Verdict: result.Passed, Objects: 4, Seconds: 2 * noise,
				Latency:    result.Latency{PodReady: &result.Distribution{Count: 100, P50: 0.1 * noise, P99: 1.5 * noise}},
				Fault:      &result.Fault{Availability: new(90.0)},
				API:        []result.ClientCost{{Client: "operator", Requests: 500, Writes: 400}},
				Components: []result.Usage{{Name: "etcd", CPUSeconds: noise}, {Name: "operator", CPUSeconds: noise, PeakMemoryBytes: 100 << 20}},
			}, {Name: "idle", Verb: "hold", Verdict: result.Passed, Seconds: 10}},
		}
		for _, e := range edits {
			e(i, r)
		}
		runs = append(runs, result.Stored{Path: fmt.Sprintf("%s/%d", name, i), Result: r})
	}
	return runs
}

func deploy(change func(*result.Step)) edit {
	return func(_ int, r *result.Result) { change(&r.Steps[0]) }
}

func lasting(seconds ...float64) edit {
	return func(run int, r *result.Result) { r.Steps[0].Seconds = seconds[run%len(seconds)] }
}

func failing(which int, verdict result.Verdict) edit {
	return func(run int, r *result.Result) {
		if run == which {
			r.Verdict, r.Reason = verdict, "etcd exited\nits log"
		}
	}
}

// repeating adds a repeat whose last kept iteration differs from run to run.
func repeating(seconds float64) edit {
	return func(run int, r *result.Result) {
		r.Steps = append(r.Steps, result.Step{Name: "cycle", Verb: "repeat", Verdict: result.Passed, Seconds: 60})
		for _, i := range []int{0, 1, int(100/seconds) + run} {
			r.Steps = append(r.Steps, result.Step{Name: fmt.Sprintf("cycle/%d/up", i), Verdict: result.Passed, Seconds: seconds})
		}
	}
}

func heartbeats(seconds int) edit {
	return deploy(func(s *result.Step) {
		s.Seconds, s.API = float64(seconds), []result.ClientCost{{Client: "kwok", Writes: 100 * seconds}}
	})
}

// queue has no waits if wait is 0.
func queue(utilization, wait float64) edit {
	return deploy(func(s *result.Step) {
		s.History, s.Utilization = &result.History{}, map[string]float64{"nvidia.com/gpu": utilization}
		if wait > 0 {
			s.Workloads = &result.Workloads{WorkloadStats: result.WorkloadStats{Count: 4, Wait: &result.Distribution{Count: 4, Mean: wait}}}
		}
	})
}

func versus(pods int) edit {
	return func(_ int, r *result.Result) { r.Params["pods"], r.Versus = pods, []string{"pods"} }
}

func render(t *testing.T, c *Comparison) (text, markdown string) {
	t.Helper()
	var a, b strings.Builder
	if err := errors.Join(c.AllText(&a, false), c.Markdown(&b)); err != nil {
		t.Fatal(err)
	}
	return a.String(), b.String()
}

func TestCompare(t *testing.T) {
	base := func(edits ...edit) []result.Stored { return side("base", 5, edits...) }
	head := func(edits ...edit) []result.Stored { return side("head", 5, edits...) }
	run := func(change func(*result.Result)) edit { return func(_ int, r *result.Result) { change(r) } }
	starved := run(func(r *result.Result) { r.Unreliable = []string{"starved"} })
	elsewhere := run(func(r *result.Result) { r.Environment.Machine.Cores = 1 })
	for name, tc := range map[string]struct {
		base, head []result.Stored
		want       Outcome
		says       string
	}{
		"unchanged":              {base(), head(), Same, "5 head runs against 5 base runs"},
		"slower":                 {base(), head(lasting(3, 3.1)), Regressed, "deploy duration: 2.00s to 3.00s (+50%)"},
		"faster":                 {base(), head(lasting(1, 1.1)), Same, "improved"},
		"exactly the threshold":  {base(lasting(3.5)), head(lasting(4.2)), Same, "+20%"},
		"under the floor":        {base(), head(deploy(func(s *result.Step) { s.Latency.PodReady.P50 *= 3 })), Same, "+200%"},
		"within the noise":       {base(lasting(1, 2, 4)), head(lasting(1.2, 3, 4)), Inconclusive, "within the noise"},
		"tripled, but noisy":     {base(lasting(2, 3, 4, 9, 20)), head(lasting(6, 9, 12, 27, 60)), Inconclusive, "more runs a side would settle it"},
		"only the median rose":   {base(lasting(1, 1, 1, 90, 90)), head(lasting(0.5, 0.5, 2, 2, 2)), Inconclusive, "not even 1,000 runs"},
		"one slow head run":      {base(), head(lasting(2, 2, 20, 2, 2)), Same, ""},
		"one slow base run":      {base(lasting(2, 2.1, 20, 2, 1.9)), head(lasting(3, 3.1)), Regressed, "deploy duration"},
		"more writes, no noise":  {base(), head(deploy(func(s *result.Step) { s.API[0].Writes = 500 })), Regressed, "api.operator.writes: 400 to 500"},
		"operator stops calling": {base(), head(run(func(r *result.Result) { r.Steps[0].API[0].Client = "kwok" })), Same, "improved"},
		"writes while idle": {base(run(func(r *result.Result) { r.Steps[1].API = []result.ClientCost{{Client: "kwok"}} })), head(run(func(r *result.Result) {
			r.Steps[1].API = []result.ClientCost{{Client: "operator", Writes: 50}}
		})), Regressed, "idle api.operator.writes: 0 to 50 (from 0)"},
		"operator's CPU":     {base(), head(deploy(func(s *result.Step) { s.Components[1].CPUSeconds *= 2 })), Regressed, "cpu.operator"},
		"operator's memory":  {base(), head(deploy(func(s *result.Step) { s.Components[1].PeakMemoryBytes *= 2 })), Regressed, "memory.operator"},
		"etcd is not gated":  {base(), head(deploy(func(s *result.Step) { s.Components[0].CPUSeconds *= 2 })), Same, "higher"},
		"lower availability": {base(), head(deploy(func(s *result.Step) { *s.Fault.Availability = 50 })), Regressed, "availability: 90.0% to 50.0%"},
		"a few points lower": {base(), head(deploy(func(s *result.Step) { *s.Fault.Availability = 85 })), Regressed, "(-5.0 points)"},
		"half a point lower": {base(), head(deploy(func(s *result.Step) { *s.Fault.Availability = 89.5 })), Same, ""},
		"repeats are pooled": {base(repeating(1)), head(repeating(2)), Regressed, "cycle/*/up duration: 1.00s to 2.00s"},
		"one run, slower":    {side("base", 1), side("head", 1, lasting(3)), Inconclusive, "too few runs to tell"},
		"three runs, same":   {base(), side("head", 3), Same, "too few runs"},

		"head failed":        {base(), head(failing(2, result.Failed)), HeadFailed, "head/2: failed: etcd exited"},
		"head interrupted":   {nil, head(failing(0, result.Interrupted)), HeadFailed, "interrupted"},
		"a base run failed":  {base(failing(1, result.Error), lasting(2, 90, 2, 2, 2)), head(), Same, "left out of the base: base/1"},
		"no base run passed": {side("base", 1, failing(0, result.Error)), head(), Incomparable, "no base run that passed"},
		"no head":            {base(), nil, Incomparable, "no head run"},

		"other scenario":   {base(), head(run(func(r *result.Result) { r.Scenario = "db" })), Incomparable, "web in base, db in head"},
		"other profile":    {base(), head(run(func(r *result.Result) { r.Environment.Profile = "stock" })), Incomparable, "the profile differs"},
		"other time scale": {base(), head(run(func(r *result.Result) { r.TimeScale = 30 })), Incomparable, "the time scale differs: 1 in base, 30 in head"},
		"time scale of 1":  {base(), head(run(func(r *result.Result) { r.TimeScale = 1 })), Same, ""},
		"other parameter":  {base(), head(run(func(r *result.Result) { r.Params["pods"] = 5 })), Incomparable, "parameter pods differs: 1000000 in base, 5 in head"},
		"mixed parameters": {base(func(i int, r *result.Result) { r.Params["pods"] = i % 2 }), head(), Incomparable, "0 and 1 in base"},
		"loaded parameter": {base(run(func(r *result.Result) { r.Params["pods"] = 1e6 })), head(), Same, ""},
		"fewer objects":    {base(), head(deploy(func(s *result.Step) { s.Objects = 1 })), Incomparable, "apply of 1 object in head"},
		"step missing":     {base(), head(run(func(r *result.Result) { r.Steps = r.Steps[:1] })), Incomparable, "step idle is in every base run"},
		"step skipped":     {base(), head(deploy(func(s *result.Step) { s.Verdict = result.Skipped })), Incomparable, "missing from 5 of 5"},
		"metric missing": {base(), head(func(i int, r *result.Result) {
			if i == 3 {
				r.Steps[0].Latency.PodReady = nil
			}
		}), Incomparable, "deploy podReady.p99 is in every base run, but missing from 1 of 5 head runs"},
		"requests not counted":  {base(), head(deploy(func(s *result.Step) { s.API = nil })), Incomparable, "api.operator.writes is in every base run"},
		"missing from base":     {base(deploy(func(s *result.Step) { s.Fault = nil })), head(), Incomparable, "availability is in every head run"},
		"no duration":           {base(), head(lasting(0)), Incomparable, "deploy duration is missing"},
		"no base duration":      {base(lasting(0)), head(), Incomparable, "deploy duration is missing"},
		"one negative duration": {base(), head(lasting(2, 2, -2, 2, 2)), Incomparable, "head/2 is damaged: deploy duration is -2"},
		"not a number":          {base(lasting(math.NaN())), head(), Incomparable, "duration is NaN"},
		"infinite":              {base(), head(lasting(math.Inf(1))), Incomparable, "duration is +Inf"},
		"over 100%":             {base(), head(deploy(func(s *result.Step) { *s.Fault.Availability = 120 })), Incomparable, "availability is 120"},
		"negative pods":         {base(), head(deploy(func(s *result.Step) { s.Pods.Ready = -1 })), Incomparable, "-1 pods"},
		"a negative gauge":      {base(), head(deploy(func(s *result.Step) { s.Scraped = []result.Scraped{{Process: "operator", Name: "skew", Value: -1}} })), Same, ""},
		"no steps":              {base(run(func(r *result.Result) { r.Steps = nil })), head(), Incomparable, "share no gated metric"},

		"versus":                  {base(versus(1)), head(versus(2)), Same, "head: pods=2"},
		"versus, slower":          {base(versus(1)), head(versus(2), lasting(3, 3.1)), Regressed, "deploy duration"},
		"versus, too few":         {side("base", 3, versus(1)), side("head", 3, versus(2)), Inconclusive, "too few runs"},
		"versus, few but slower":  {side("base", 1, versus(1)), side("head", 1, versus(2), lasting(3)), Inconclusive, "too few runs to tell"},
		"versus, base failed":     {base(versus(1), failing(1, result.Failed)), head(versus(2)), Incomparable, "a base run did not pass: base/1"},
		"versus, head failed":     {base(versus(1)), head(versus(2), failing(1, result.Failed)), HeadFailed, "head/1"},
		"versus, never began":     {side("base", 1, versus(1), failing(0, result.Error)), nil, Incomparable, "etcd exited"},
		"versus on one side":      {base(), head(versus(2)), Incomparable, "parameter pods differs"},
		"versus, sides mixed":     {append(base(versus(1)), side("stray", 5, versus(2))...), head(versus(2)), Incomparable, "1 and 2 in base"},
		"versus, another differs": {base(versus(1)), head(versus(2), run(func(r *result.Result) { r.Params["n"] = 1 })), Incomparable, "parameter n differs"},
		"versus, other work":      {base(versus(1)), head(versus(2), deploy(func(s *result.Step) { s.Objects = 1 })), Incomparable, "apply of 1 object"},

		"one run, more CPU":        {side("base", 1), side("head", 1, deploy(func(s *result.Step) { s.Components[1].CPUSeconds *= 9 })), Inconclusive, "cpu.operator"},
		"one run, more writes":     {side("base", 1), side("head", 1, deploy(func(s *result.Step) { s.API[0].Writes = 800 })), Regressed, "api.total.writes: 400 to 800"},
		"one run, more heartbeats": {side("base", 1, heartbeats(2)), side("head", 1, heartbeats(5)), Inconclusive, "api.total.writes"},
		"one run, faster":          {side("base", 1), side("head", 1, lasting(1)), Same, "improved"},
		"two steady runs, slower":  {side("base", 2), side("head", 2, lasting(3, 3.1)), Regressed, "deploy duration"},
		"two noisy runs, slower":   {side("base", 2, lasting(0.5, 1.5)), side("head", 2, lasting(1.6, 2.9)), Inconclusive, "deploy duration"},
		"one run against five":     {base(), side("head", 1, lasting(3)), Regressed, "deploy duration"},
		"one run among five":       {base(lasting(1, 2, 4)), side("head", 1, lasting(3)), Inconclusive, "deploy duration"},

		"more GPUs, shorter waits": {base(queue(90, 10)), head(queue(40, 1)), Same, "lower"},
		"more GPUs, no queue":      {base(queue(50, 0.1)), head(queue(25, 0.2)), Same, "lower"},
		"idle GPUs, longer waits":  {base(queue(90, 10)), head(queue(70, 11)), Regressed, "utilization.nvidia.com/gpu: 90.0% to 70.0%"},
		"idle GPUs, unknown waits": {base(queue(90, 0)), head(queue(70, 0)), Inconclusive, "no wait.mean"},

		"slower elsewhere":          {base(), head(elsewhere, lasting(3)), Incomparable, "different machines"},
		"more writes elsewhere":     {base(), head(elsewhere, deploy(func(s *result.Step) { s.API[0].Writes = 500 })), Regressed, "api.operator.writes"},
		"slower while starved":      {base(), head(starved, lasting(3)), Incomparable, "head's timings are unreliable"},
		"as slow as a starved base": {base(starved, lasting(3)), head(lasting(3)), Inconclusive, "could be hidden"},
		"versus, slower and behind": {base(versus(1)), head(versus(2), starved, lasting(3)), Regressed, "deploy duration"},
		"head's folder holds base":  {base(), append(base(), side("head", 4, lasting(3))...), Regressed, "4 head runs against 5"},
		"base's folder holds head":  {append(base(), head(lasting(3))...), head(lasting(3)), Regressed, "5 head runs against 5"},

		"step added":    {base(), head(repeating(1)), Same, "cycle duration is not judged"},
		"other machine": {base(), head(run(func(r *result.Result) { r.Environment.Machine.Cores = 8 })), Inconclusive, "the machine differs"},
		"unreliable":    {base(), head(run(func(r *result.Result) { r.Unreliable = []string{"a gap"} })), Same, "head/0 is unreliable: a gap"},
		"same files":    {base(), base(), Inconclusive, "on both sides"},
	} {
		t.Run(name, func(t *testing.T) {
			c := Compare(tc.base, tc.head, Options{})
			text, _ := render(t, c)
			if c.Outcome != tc.want || !strings.Contains(text, tc.says) || (c.Outcome == Same) != (len(c.Reasons) == 0) {
				t.Errorf("want %q and the words %q, got:\n%s", tc.want, tc.says, text)
			}
		})
	}
}

func TestOptions(t *testing.T) {
	for o, want := range map[Options]Outcome{
		{Threshold: new(0.4), FloorSeconds: new(0.9)}: Regressed,
		{Threshold: new(0.6)}:                         Same,
		{FloorSeconds: new(1.1)}:                      Same,
		{Threshold: new(math.NaN())}:                  Incomparable,
		{FloorSeconds: new(-1.0)}:                     Incomparable,
		{}:                                            Regressed,
	} {
		if got := Compare(side("base", 5), side("head", 5, lasting(3)), o).Outcome; got != want {
			t.Errorf("%+v: got %q, want %q", o, got, want)
		}
	}
}

func TestThresholdLeavesPercentagesAlone(t *testing.T) {
	head := side("head", 5, deploy(func(s *result.Step) { *s.Fault.Availability = 85 }))
	if got := Compare(side("base", 5), head, Options{Threshold: new(0.5)}).Outcome; got != Regressed {
		t.Errorf("got %q", got)
	}
}

func TestAdvisedRunsSettleIt(t *testing.T) {
	compare := func(runs int) *Comparison {
		return Compare(side("base", runs, lasting(2, 3, 4, 9, 20)), side("head", runs, lasting(6, 9, 12, 27, 60)), Options{})
	}
	var runs int
	_, advice, _ := strings.Cut(compare(5).Reasons[0], "--repeat ")
	if _, err := fmt.Sscanf(advice, "%d", &runs); err != nil {
		t.Fatal(err)
	}
	if half, all := compare(runs/2).Outcome, compare(runs).Outcome; half != Inconclusive || all != Regressed {
		t.Errorf("%d runs were advised: half of them give %q and all give %q", runs, half, all)
	}
}

func TestEveryMetricIsShownAndNamesStayText(t *testing.T) {
	rename := deploy(func(s *result.Step) { s.Name = "<b>a|b\x1b[2J" })
	head := side("head", 5, rename, lasting(3))
	text, markdown := render(t, Compare(side("base", 5, rename), head, Options{}))
	for _, metric := range metric.Of(&head[0].Steps[0]) {
		if metric.Value != 0 && !strings.Contains(text, metric.Name) {
			t.Errorf("%s is not shown", metric.Name)
		}
	}
	if strings.Contains(text+markdown, "\x1b") || strings.Contains(markdown, "<b>") || strings.Contains(markdown, "a|b") {
		t.Errorf("a name became markup:\n%s\n%s", text, markdown)
	}
}

func TestWhatChangedComesFirst(t *testing.T) {
	base := side("base", 5, deploy(func(s *result.Step) { s.Scraped = []result.Scraped{{Process: "operator", Name: "idle"}} }))
	head := side("head", 5, lasting(1), deploy(func(s *result.Step) {
		s.API[0].Writes, s.Components[0].CPUSeconds = 500, 3
		s.Scraped = []result.Scraped{{Process: "operator", Name: "idle"}, {Process: "operator", Name: "idleToo"}}
	}), func(run int, r *result.Result) { r.Steps[0].API[0].Conflicts = 50 * run })
	c := Compare(base, head, Options{})
	var text strings.Builder
	if err := c.Text(&text, false); err != nil {
		t.Fatal(err)
	}
	all, markdown := render(t, c)
	open, folded, _ := strings.Cut(markdown, "<details>")
	for _, lead := range []string{text.String(), open} {
		if !regexp.MustCompile(`(?s)What changed.*operator.writes.*regressed.*duration.*improved.*cpu.etcd.*higher`).MatchString(lead) ||
			strings.Contains(lead, "podReady") || strings.Contains(lead, "conflicts") {
			t.Errorf("got:\n%s", lead)
		}
	}
	if !strings.Contains(folded, "operator.conflicts") || strings.Contains(markdown, "podReady.p99") || strings.Contains(markdown, "operator.idle") ||
		!strings.Contains(folded, "Equal on both sides") || !strings.Contains(all, "podReady.p99") || strings.Contains(all, "operator.idle") {
		t.Errorf("got:\n%s", markdown)
	}
}

func TestEachMeasureIsJudgedInItsDirection(t *testing.T) {
	// Every figure of this step is in proportion to size.
	sized := func(size float64) []result.Stored {
		return side(fmt.Sprint(size), 5, deploy(func(s *result.Step) {
			times, figure := &result.Distribution{Count: 10, Mean: size, P99: size}, &size
			stats := result.WorkloadStats{Count: 10, Wait: times, Completion: times, Preemptions: int(size)}
			s.Workloads = &result.Workloads{WorkloadStats: stats, GroupBy: "team", Groups: map[string]result.WorkloadStats{"a": stats}}
			s.Utilization = map[string]float64{"nvidia.com/gpu": size, "cpu": size}
			s.NodeUse = result.NodeUse{PeakNodes: new(int(size)), NodeHours: figure}
			s.Controllers = []result.Controller{{Process: "operator", Name: "widget", Reconciles: figure, Errors: figure, Seconds: figure, QueueDepth: figure}}
		}))
	}
	for onRiseAndFall, names := range map[[2]status][]string{
		{regressed, improved}: {"wait.mean", "wait.p99", "completion.p99", "preemptions", "groups.a.wait.p99"},
		{higher, lower}: {
			"groups.a.completion.p99", "groups.a.preemptions", "utilization.cpu", "utilization.nvidia.com/gpu", "nodeHours", "peakNodes", "controller.operator.widget.reconciles",
			"controller.operator.widget.errors", "controller.operator.widget.time", "controller.operator.widget.queueDepth",
		},
	} {
		for i, c := range []*Comparison{Compare(sized(40), sized(80), Options{}), Compare(sized(80), sized(40), Options{})} {
			got := map[string]status{}
			for _, ch := range c.changes {
				got[ch.Metric] = ch.status
			}
			for _, name := range names {
				if got[name] != onRiseAndFall[i] {
					t.Errorf("%s is %q, want %q", name, got[name], onRiseAndFall[i])
				}
			}
		}
	}
}

func TestHolm(t *testing.T) {
	got := holm([]float64{0.01, 0.04, 0.03, 0.005, 0.9})
	if diff := cmp.Diff([]float64{0.04, 0.09, 0.09, 0.025, 0.9}, got, cmpopts.EquateApprox(0, 1e-12)); diff != "" {
		t.Error(diff)
	}
}
