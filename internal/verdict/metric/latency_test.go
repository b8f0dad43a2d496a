package metric

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/result"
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
