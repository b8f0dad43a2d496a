package result

import (
	"strings"
	"testing"
)

func TestMetricsAreNamedAsLimitsNameThem(t *testing.T) {
	r, err := Load("testdata/v1.json")
	check(t, err)
	got := map[string]string{}
	for _, step := range r.Steps {
		for _, metric := range step.Metrics() {
			if unit, ok := UnitOf(metric.Name); !ok || unit != metric.Unit {
				t.Errorf("UnitOf(%q) = %q, %v, but the metric has unit %q", metric.Name, unit, ok, metric.Unit)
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

func TestUnitOf(t *testing.T) {
	for _, name := range MetricNames() {
		if _, ok := UnitOf(name); !ok {
			t.Errorf("%s is listed but has no unit", name)
		}
	}
	for _, name := range strings.Fields("podReady podReady.p95 api.writes api.x.reads cpu. metric.x metric.x. speed") {
		if _, ok := UnitOf(name); ok {
			t.Errorf("%s has a unit", name)
		}
	}
}

func TestNumber(t *testing.T) {
	for n, want := range map[int]string{0: "0", 999: "999", 1000: "1,000", -100: "-100", -100000: "-100,000", 1234567: "1,234,567"} {
		if got := Number(n); got != want {
			t.Errorf("Number(%d) = %s, want %s", n, got, want)
		}
	}
}
