package check

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestLatencyIsNoDoubtOfWhatARunTimeAccountsFor(t *testing.T) {
	for limit, want := range map[plan.Limit]result.Verdict{
		{Metric: "completion.max", Value: 200, Lower: true}:          result.Passed,
		{Metric: "groups.a.completion.max", Value: 200, Lower: true}: result.Passed,
		{Metric: "completion.max", Value: 201, Lower: true}:          result.Error,
		{Metric: "completion.max", Value: 199}:                       result.Failed,
		{Metric: "completion.max", Value: 201}:                       result.Error,
	} {
		f := newGPUCluster(1)
		s := f.begin(nil, limit)
		s.TimeScale = 60
		f.submit(s, "Job", "a1", "{}")
		// Its start is seen late, so less than its 200s are seen to pass until its end.
		f.at(1).show("a1-a", "n0", "Pending Ready")
		ended := podEvents("a1-a", "a1", "Succeeded", "n0")
		ended[0].(*corev1.Pod).Annotations = map[string]string{names.RunTime: "3.333s"}
		f.at(4).now(ended...)
		f.edit("a1", "status", `{"conditions":[{"type":"Complete","status":"True"}]}`)
		step := s.end()
		if got := Limits(step, s.Limits, []Doubt{Scaled(step.Workloads, s.AtLeast()...)})[0].Verdict(); got != want {
			t.Errorf("%+v: got %s, want %s", limit, got, want)
		}
	}
}
