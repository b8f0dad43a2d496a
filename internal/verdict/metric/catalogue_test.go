package metric

import (
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestMetricsAreNamedAsLimitsNameThem(t *testing.T) {
	r, err := result.Load("../result/testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, step := range r.Steps {
		for _, metric := range Of(&step) {
			if entry, _ := Lookup(metric.Name); entry != metric.Entry {
				t.Errorf("%s is of entry %s, but is looked up as %v", metric.Name, metric.Entry.Name, entry)
			}
			got[step.Name+" "+metric.Name] = metric.Unit.Format(metric.Value)
		}
	}
	for name, want := range map[string]string{
		"deploy duration":                        "3.20s",
		"deploy podsPerSecond":                   "62.5/s",
		"deploy podBound.p50":                    "500ms",
		"deploy api.total.writesPerPod":          "2",
		"deploy memory.operator":                 "60Mi",
		"deploy metric.operator.reconcile_total": "212",
		"cycle/0/kill availability":              "90.0%",
		"grow podReady.p99":                      "", // not measured, so absent
	} {
		if got[name] != want {
			t.Errorf("%s = %q, want %q", name, got[name], want)
		}
	}
}

func TestLookupRefusesOtherNames(t *testing.T) {
	for _, name := range strings.Fields("podReady podReady.p95 api.writes api.x.reads cpu. metric.x metric.x. speed") {
		if entry, _ := Lookup(name); entry != nil {
			t.Errorf("%s has an entry", name)
		}
	}
}
