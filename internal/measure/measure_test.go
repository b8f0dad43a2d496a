package measure

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
)

func deletions(milliseconds ...int) (s Samples) {
	for _, ms := range milliseconds {
		s.Deleted = append(s.Deleted, Deletion{Took: time.Duration(ms) * time.Millisecond})
	}
	return s
}

func TestPercentilesAreNearestRank(t *testing.T) {
	hundred := rand.New(rand.NewPCG(1, 1)).Perm(100)
	for want, samples := range map[string]Samples{
		"0.007 0.007 0.007 0.007": deletions(7),
		"0.001 0.002 0.002 0.002": deletions(2, 1),
		"0.049 0.089 0.098 0.099": deletions(hundred...),
	} {
		if d := samples.Latency().PodDeleted; fmt.Sprint(d.P50, d.P90, d.P99, d.Max) != want {
			t.Errorf("got %+v, want %s", d, want)
		}
	}
	if latency := (Samples{}).Latency(); latency != (result.Latency{}) {
		t.Errorf("no samples gave %+v", latency)
	}
}

func TestDistributionsAccountForEverySample(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		values := make([]int, 1+random.IntN(400))
		for i := range values {
			values[i] = random.IntN(1 + random.IntN(5000))
		}
		d, binned, atOrBelow := deletions(values...).Latency().PodDeleted, 0, 0
		for _, n := range d.Histogram {
			binned += n
		}
		for _, ms := range values {
			if float64(ms)/1000 <= d.P90 {
				atOrBelow++
			}
		}
		if binned != len(values) || 10*atOrBelow < 9*len(values) || !slices.IsSorted([]float64{d.Min, d.P50, d.P90, d.P99, d.Max}) {
			t.Fatalf("%v gave %+v", values, d)
		}
	}
}

func TestLimits(t *testing.T) {
	step := &result.Step{Seconds: 2, PodsPerSecond: 50}
	for _, test := range []struct {
		limit scenario.Limit
		want  result.Verdict
	}{
		{scenario.Limit{Metric: "duration", Value: 2}, result.Passed},
		{scenario.Limit{Metric: "duration", Value: 2, Strict: true}, result.Failed},
		{scenario.Limit{Metric: "duration", Value: 1.9}, result.Failed},
		{scenario.Limit{Metric: "podsPerSecond", Value: 49, Lower: true}, result.Passed},
		{scenario.Limit{Metric: "podsPerSecond", Value: 51, Lower: true}, result.Failed},
		{scenario.Limit{Metric: "podReady.p99", Value: 1e9}, result.Failed},
		{scenario.Limit{Metric: "api.operator.writes", Value: 1e9}, result.Failed},
	} {
		if got := CheckLimits(step, []scenario.Limit{test.limit})[0]; got.Verdict != test.want {
			t.Errorf("%+v gave %+v", test.limit, got)
		}
	}
}

func dueTimes(pace scenario.Pace, n int, seed uint64) (times []time.Duration) {
	for _, due := range Schedule(pace, n, rand.New(rand.NewPCG(seed, 0))) {
		times = append(times, due.Round(time.Millisecond))
	}
	return times
}

func TestSchedule(t *testing.T) {
	for want, pace := range map[string]scenario.Pace{
		"[0s 0s 0s 0s]":          {},
		"[0s 250ms 500ms 750ms]": {Rate: 4},
		"[0s 1s 1.5s 1.833s]":    {Rate: 1, RampTo: 3},
	} {
		if got := fmt.Sprint(dueTimes(pace, 4, 1)); got != want {
			t.Errorf("%+v gave %s, want %s", pace, got, want)
		}
	}
	poisson := scenario.Pace{Rate: 100, Poisson: true}
	times := dueTimes(poisson, 10001, 7)
	if last := times[10000].Seconds(); math.Abs(last-100) > 5 {
		t.Errorf("10,000 gaps at 100/s took %v s", last)
	}
	if !slices.Equal(times, dueTimes(poisson, 10001, 7)) || slices.Equal(times, dueTimes(poisson, 10001, 8)) {
		t.Error("the seed alone must decide the gaps")
	}
	if FellBehind(100*time.Millisecond, time.Second) || FellBehind(2*time.Second, time.Minute) || !FellBehind(2*time.Second, 10*time.Second) {
		t.Error("lag must be judged against both the floor and the planned time")
	}
}

func TestPlacement(t *testing.T) {
	nodes := map[string]map[string]string{"a1": {"zone": "a"}, "a2": {"zone": "a"}, "b1": {"zone": "b"}, "c1": {"zone": "c"}, "bare": {}}
	on := func(names ...string) (pods []Placed) {
		for _, name := range names {
			pods = append(pods, Placed{Group: "g", Node: name})
		}
		return pods
	}
	whole, within, spread := scenario.Placement{AllOrNothing: true}, scenario.Placement{Within: "zone"}, scenario.Placement{Spread: "zone", MaxSkew: 1}
	for name, test := range map[string]struct {
		rule scenario.Placement
		pods []Placed
		pass bool
	}{
		"all bound":                {whole, on("a1", "b1"), true},
		"none bound":               {whole, on("", ""), true},
		"half bound":               {whole, on("a1", ""), false},
		"no pods":                  {whole, nil, false},
		"one zone":                 {within, on("a1", "a2"), true},
		"a zone for each group":    {within, append(on("a1"), Placed{"h", "b1"}), true},
		"two zones":                {within, on("a1", "b1"), false},
		"a node without the label": {within, on("bare"), false},
		"nothing bound to judge":   {within, on(""), false},
		"even":                     {spread, on("a1", "a2", "b1", "c1"), true},
		"an empty zone counts":     {spread, on("a1", "a2", "b1", "b1"), false},
	} {
		if got := CheckPlacement(test.rule, test.pods, nodes)[0]; (got.Verdict == result.Passed) != test.pass {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestThinnedIsBoundedEvenAndKeepsBothEnds(t *testing.T) {
	for _, n := range []int{1, 2, maxKept, maxKept + 1, maxKept + 2, 100_003} {
		var thinned Thinned[int]
		for i := range n {
			thinned.Add(i)
		}
		items := thinned.Items()
		if items[0] != 0 || items[len(items)-1] != n-1 || len(items) > maxKept+1 || len(items) < min(n, maxKept/2) {
			t.Fatalf("%d items gave %v", n, items)
		}
		for i := 2; i < len(items)-1; i++ {
			if items[i]-items[i-1] != items[1] {
				t.Fatalf("%d items are unevenly spaced: %v", n, items)
			}
		}
	}
}

func TestSoak(t *testing.T) {
	for want, change := range map[string]func(i int, c *result.Cycle){
		"[]": func(i int, c *result.Cycle) { // a slow warm-up, and one odd late cycle
			if i == 0 || i == 8 {
				c.Seconds, c.Objects, c.MemoryBytes["operator"] = 100, 500, 1<<30
			}
		},
		"[soak.slowdown]":              func(i int, c *result.Cycle) { c.Seconds += float64(i) },
		"[soak.memoryGrowth.operator]": func(i int, c *result.Cycle) { c.MemoryBytes["operator"] += uint64(i) * 10 << 20 },
		"[soak.leakedObjects]":         func(i int, c *result.Cycle) { c.Objects += i },
	} {
		cycles := make([]result.Cycle, 10)
		for i := range cycles {
			cycles[i] = result.Cycle{Seconds: 2, Objects: 50, MemoryBytes: map[string]uint64{"operator": 50 << 20}}
			change(i, &cycles[i])
		}
		failed := []string{}
		for _, check := range CheckSoak(scenario.Soak{MaxSlowdown: 50, MaxMemoryGrowth: 25}, cycles, []string{"operator"}) {
			if check.Verdict != result.Passed {
				failed = append(failed, check.Name)
			}
		}
		if fmt.Sprint(failed) != want {
			t.Errorf("failed %v, want %s", failed, want)
		}
	}
	if checks := CheckSoak(scenario.Soak{}, make([]result.Cycle, 3), nil); checks[0].Verdict != result.Failed {
		t.Errorf("three cycles gave %+v", checks)
	}
}

func TestThroughput(t *testing.T) {
	const s = time.Second
	started := Samples{Started: []Start{{Requested: 1 * s, Ready: 4 * s}, {Requested: 2 * s, Ready: 5 * s}}, Deleted: make([]Deletion, 7)}
	deleted := Samples{Deleted: []Deletion{{Requested: 1 * s, Took: 2 * s}}}
	for _, test := range []struct {
		name         string
		samples      Samples
		began, ended time.Duration
		onlyWaited   bool
		want         float64
	}{
		{"its own pods", started, 1 * s, 9 * s, false, 0.25},
		{"pods that it released", started, 3 * s, 5 * s, false, 1},
		{"a wait for pods under way", started, 3 * s, 5 * s, true, 0.5},
		{"pods that were Ready before it", started, 8 * s, 8*s + time.Microsecond, false, 0.5},
		{"pods that were gone before it", deleted, 8 * s, 9 * s, false, 0.5},
		{"no pods", Samples{}, 1 * s, 2 * s, true, 0},
	} {
		if got := test.samples.Throughput(test.began, test.ended, test.onlyWaited); got != test.want {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}
