package metric

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestAHistogramsGrowth(t *testing.T) {
	const before = "h_bucket{a=x,le=1} 100 h_bucket{a=x,le=2} 100 h_bucket{a=x,le=+Inf} 100"
	for name, test := range map[string]struct{ after, selector, want string }{
		"only the step's":    {"h_bucket{a=x,le=1} 100 h_bucket{a=x,le=2} 110 h_bucket{a=x,le=+Inf} 110", "h", "10: 1.5 1.99 in (1, 2]"},
		"past the last":      {"h_bucket{a=x,le=1} 109 h_bucket{a=x,le=2} 109 h_bucket{a=x,le=+Inf} 110", "h", "10: 0.555556 2 in (2, +Inf]"},
		"series are added":   {before + " h_bucket{a=y,le=4} 3 h_bucket{a=y,le=+Inf} 3", "h", "3: 2 3.96 in (0, 4]"},
		"another series":     {before + " h_bucket{a=y,le=4} 3 h_bucket{a=y,le=+Inf} 3", "h{a=x}", ""},
		"idle":               {before, "h", ""},
		"no finite bound":    {before + " h_bucket{a=y,le=+Inf} 3", "h", ""},
		"counts that shrink": {"h_bucket{a=x,le=1} 110 h_bucket{a=x,le=2} 105 h_bucket{a=x,le=+Inf} 110", "h", ""},
	} {
		counters := func(text string) []Sample {
			samples := scrape(t, text)
			for i := range samples {
				samples[i].Counter = true
			}
			return samples
		}
		began, got := Totals{}.After(counters(before)), ""
		for _, h := range Histograms("op", began.After(counters(test.after)).Since(began), []string{test.selector, test.selector}) {
			got += fmt.Sprintf("%d: %g %g in (%g, %g]", h.Count, h.P50.Value, h.P99.Value, h.P99.Above, atMost(h.P99))
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func atMost(e result.Estimate) float64 {
	if e.AtMost == nil {
		return math.Inf(1)
	}
	return *e.AtMost
}

func TestTheTruePercentileIsInItsBucket(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		var h Histogram
		var values []float64
		for range 1 + random.IntN(200) {
			// Two series with different bounds.
			value, width := 0.01+10*random.Float64(), []float64{1, 2.5}[random.IntN(2)]
			bound := math.Ceil(value/width) * width
			h, values = append(h, Bucket{bound - width, bound, 1}), append(values, value)
		}
		slices.Sort(values)
		p := h.Percentiles()
		for percent, e := range map[int]result.Estimate{50: p.P50, 90: p.P90, 99: p.P99} {
			if exact := values[(percent*len(values)+99)/100-1]; exact <= e.Above || exact > atMost(e) || e.Value < e.Above || e.Value > atMost(e) {
				t.Fatalf("p%d is %g, and was put at %g in (%g, %g]", percent, exact, e.Value, e.Above, atMost(e))
			}
		}
	}
}

func TestTheWorstHistogramIsNamed(t *testing.T) {
	worst := result.Worst(map[string]*result.Percentiles{
		"busy": Histogram{{0, 1, 1000}}.Percentiles(), "slow": Histogram{{2, 3, 1}}.Percentiles(), "idle": nil,
	})
	if e := worst.P99; e.Of != "slow" || e.Above != 2 || atMost(e) != 3 || worst.Count != 1001 {
		t.Errorf("got %+v", worst)
	}
}

func TestWhichObjectsCount(t *testing.T) {
	object := func(name string, took time.Duration, passive bool) Arrival {
		return Arrival{Subject: Subject{Name: name}, Ready: took * time.Second, Passive: passive}
	}
	samples := Samples{Arrived: []Arrival{object("map", 0, true), object("retimed", 1, false), object("retimed", 9, false)}}
	for i := range 7 {
		samples.Arrived = append(samples.Arrived, object(fmt.Sprint("w", i), time.Duration(i/2+1), false))
	}
	var names []string
	for _, slow := range samples.Slowest() {
		names = append(names, slow.Name)
	}
	if d := samples.Latency().ObjectReady; d.Count != 8 || d.Min != 1 || fmt.Sprint(names) != "[retimed w6 w4 w5 w2]" {
		t.Errorf("got %+v, the slowest being %v", d, names)
	}
}

func TestEveryNameIsLookedUpAsItsOwnEntry(t *testing.T) {
	for _, entry := range catalogue {
		if found, _ := Lookup(entry.NameFor("op", "op")); found != entry {
			t.Errorf("%s is looked up as %s", entry.Name, found.Name)
		}
	}
}
