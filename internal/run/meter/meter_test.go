package meter

import (
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/latency"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestMeansAreWeightedByTimeAndABurstIsNotOneTick(t *testing.T) {
	p := &Period{courses: map[string]*course{}}
	for _, now := range []look{{0, 5, 100}, {time.Millisecond, 5.01, 100}, {time.Second, 7, 100}, {4 * time.Second, 7, 500}} {
		p.follow("op", now)
	}
	usages := []result.Usage{{Name: "op", CPUSeconds: 2}, {Name: "unseen"}}
	p.addCourses(usages, 4*time.Second)
	if u := usages[0]; *u.MeanCores != 0.5 || *u.PeakCores != 2 || *u.MeanMemoryBytes != 250 || usages[1].MeanCores != nil {
		t.Errorf("got %g and %g cores, and %g bytes", *u.MeanCores, *u.PeakCores, *u.MeanMemoryBytes)
	}
}

func TestARareSlowRequestIsNotHiddenByAFrequentOne(t *testing.T) {
	series := func(source latency.Source, verb, name string, atMost float64, count int) latency.Series {
		in := latency.Range{Above: atMost / 2, AtMost: atMost}
		return latency.Series{Key: latency.Key{Source: source, Verb: verb, Name: name, Scope: "resource"}, Buckets: []latency.Bucket{{Range: in, Count: count}}}
	}
	got := controlPlane([]latency.Series{
		series(latency.Request, "create", "pods", 0.002, 10000), series(latency.Request, "patch", "nodes/status", 2, 5), series(latency.Request, "deletecollection", "pods", 60, 1),
		series(latency.Webhook, "", "mine.example.com", 0.1, 1), series(latency.Webhook, "", "other.example.com", 10, 1),
	}, map[string][]string{"op": {"mine.example.com", "unused.example.com"}, "plain": nil})
	if p99 := got.Writes.P99; p99.Of != "patch nodes/status" || *p99.AtMost != 2 || got.Calls[0].Resource != "nodes/status" {
		t.Errorf("the writes' p99 is %+v", p99)
	}
	if got.Reads != nil || got.Attempts != nil || len(got.Webhooks) != 1 || *got.Webhooks["op"].P99.AtMost != 0.1 {
		t.Errorf("got %+v", got)
	}
}
