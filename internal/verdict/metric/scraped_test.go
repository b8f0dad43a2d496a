package metric

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// scrape reads pairs of a series and its value. Names that end in _total or _sum are counters.
func scrape(t *testing.T, text string) (samples []Sample) {
	t.Helper()
	fields := strings.Fields(text)
	for i := 0; i < len(fields); i += 2 {
		series, err := ParseSelector(fields[i])
		if err != nil {
			t.Fatal(err)
		}
		value, _ := strconv.ParseFloat(fields[i+1], 64)
		samples = append(samples, Sample{series, value, strings.HasSuffix(series.Name, "_total") || strings.HasSuffix(series.Name, "_sum")})
	}
	return samples
}

func TestAStepsShareOfScrapedMetrics(t *testing.T) {
	const restart, gap = "restart", "gap"
	selectors := []string{"n_total", "n_total{a=x}", "n_total{a=none}", "depth"}
	for _, test := range []struct {
		name    string
		scrapes []string
		want    string
	}{
		{"by label", []string{"n_total{a=x,b=1} 5 depth 9", "n_total{a=x,b=1} 7 n_total{a=x,b=2} 1 n_total{a=y} 4 depth 3"},
			`n_total 7, n_total{a="x",b="1"} 2, n_total{a="x",b="2"} 1, n_total{a="y"} 4, n_total{a=x} 3, depth 3`},
		{"idle", []string{"n_total 5", "n_total 5"}, "n_total 0"},
		{"a restart that overtakes the old count", []string{"n_total 5", "n_total 6", restart, "n_total 10"}, "n_total 11"},
		{"not read before a restart", []string{"n_total 5", gap, restart, "n_total 0"}, ""},
		{"one series is reset", []string{"n_total{a=y} 5 n_total{a=z} 5", "n_total{a=y} 1 n_total{a=z} 15"}, `n_total 11, n_total{a="y"} 1, n_total{a="z"} 10`},
		{"grew and went", []string{"n_total 5 depth 1", "n_total 6", restart, ""}, "n_total 1"},
		{"an upgrade lacks it", []string{"n_total 5", restart, ""}, ""},
		{"not a number", []string{"n_total 1", "n_total NaN depth{q=a} +Inf depth{q=b} 1"}, `depth{q="b"} 1`},
	} {
		began := Totals{}.After(scrape(t, test.scrapes[0]))
		now := began
		for _, text := range test.scrapes[1:] {
			switch text {
			case restart:
				now = now.Restarted()
			case gap:
				now = now.WithGap()
			default:
				now = now.After(scrape(t, text))
			}
		}
		var got []string
		for _, s := range Scraped("op", now.Since(began), selectors) {
			got = append(got, fmt.Sprint(s.Name, " ", s.Value))
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %q, want %s", test.name, got, test.want)
		}
	}
}

func TestAGapDoesNotSpoilLaterSteps(t *testing.T) {
	began := Totals{}.After(scrape(t, "n_total 5")).WithGap().Restarted().After(scrape(t, "n_total 1"))
	if got := began.After(scrape(t, "n_total 3")).Since(began); len(got) != 1 || got[0].Value != 2 {
		t.Errorf("got %v, want a growth of 2", got)
	}
}

func TestManySeriesAreOnlySummed(t *testing.T) {
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, "n_total{object=%d} 1 ", i)
	}
	if got := fmt.Sprint(Scraped("op", scrape(t, text.String()), []string{"n_total", "n_total{object=999}"})); got != "[{op n_total 1000} {op n_total{object=999} 1}]" {
		t.Errorf("got %.200s", got)
	}
}

func TestControllersAreReadAsLimitsNameThem(t *testing.T) {
	peaks := map[string]float64{}
	NoteDepths(peaks, scrape(t, "workqueue_depth{name=a.b,priority=0} 4 workqueue_depth{name=a.b,priority=-100} 3 workqueue_adds_total{name=idle} 0"))
	NoteDepths(peaks, scrape(t, "workqueue_depth{name=a.b,priority=0} 1"))
	step := result.Step{Controllers: ControllersOf("op", scrape(t, fmt.Sprintf(
		"%[1]s{controller=a.b,result=error} 2 %[1]s{controller=a.b,result=success} 8 %[2]s{controller=a.b} 2 %[3]s{controller=a.b} 1.5 %[1]s{controller=idle} 0",
		reconciles, reconcileErrors, reconcileSeconds)), peaks)}
	got := map[string]float64{}
	for _, value := range Of(&step)[1:] {
		if entry, words := Lookup(value.Name); entry != value.Entry || words[0] != "op" {
			t.Errorf("%s is looked up with %q", value.Name, words)
		}
		got[strings.TrimPrefix(value.Name, "controller.op.")] = value.Value
	}
	// The idle controller shows no errors, so neither it nor the total has any to pass a limit with.
	want := map[string]float64{
		"a.b.reconciles": 10, "a.b.errors": 2, "a.b.time": 1.5, "a.b.queueDepth": 7, "idle.reconciles": 0, "idle.time": 0, "idle.queueDepth": 0,
		"total.reconciles": 10, "total.time": 1.5, "total.queueDepth": 7,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSelectorsThatAreRefused(t *testing.T) {
	for _, text := range []string{"", "1a", "a{", "a{b}", `a{b=~"c"}`, `a{b!="c"}`, "a{b=1,b=2}", `a{b="\q"}`, "a{b=1 c=2}", "a{b=1}c"} {
		if got, err := ParseSelector(text); err == nil {
			t.Errorf("%s is read as %s", text, got)
		}
	}
}

func FuzzSelector(f *testing.F) {
	f.Add(`a{ b = "c,\"}", d=e.f, }`)
	f.Fuzz(func(t *testing.T, text string) {
		selector, err := ParseSelector(text)
		if err != nil {
			return
		}
		again, err := ParseSelector(selector.String())
		if err != nil || again.Name != BaseName(text) || !maps.Equal(again.Labels, selector.Labels) {
			t.Errorf("%q became %q, %v", text, again, err)
		}
	})
}
