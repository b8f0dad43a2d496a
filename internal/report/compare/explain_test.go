package compare

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestWhatAccountsForAChangeIsNamed(t *testing.T) {
	phases := func(created, bound float64) edit {
		return deploy(func(s *result.Step) {
			s.Latency.PodCreated, s.Latency.PodBound = &result.Distribution{Count: 100, Mean: created}, &result.Distribution{Count: 100, Mean: bound}
		})
	}
	patching := deploy(func(s *result.Step) {
		s.API = append(s.API, result.ClientCost{Client: "newcomer", Requests: 900, Calls: []result.Call{{Verb: "get", Resource: "nodes", Count: 100}, {Verb: "patch", Resource: "pods", Count: 800}}})
		s.API[0].Requests, s.Components[1].CPUSeconds = 600, 4
	})
	reconciling := func(seconds float64) edit {
		return deploy(func(s *result.Step) {
			s.Controllers = []result.Controller{{Process: "operator", Name: "steady", Seconds: new(5.0)}, {Process: "operator", Name: "widget", Seconds: &seconds}}
		})
	}
	uncounted := deploy(func(s *result.Step) { s.API = nil })
	for name, test := range map[string]struct {
		base, head []edit
		want       []string
	}{
		"a slower phase, beside one that got faster by more": {[]edit{phases(3, 0.2)}, []edit{phases(1, 1.2), lasting(4)},
			[]string{"deploy: the phase created to bound, in which a pod waits for the scheduler, went from 200ms to 1.20s; a pod's whole start moved by -1.00s"}},
		"a faster phase": {[]edit{phases(3, 0.2)}, []edit{phases(1, 1.2), lasting(1)},
			[]string{"deploy: the phase request to created, in which a pod waits for its controller, went from 3.00s to 1.00s; a pod's whole start moved by -1.00s"}},
		"a client and a process": {nil, []edit{patching}, []string{
			"deploy: the client newcomer went from 0 to 900 requests, led by patch pods (+800); all clients together moved by +1,000",
			"deploy: the process operator went from 1.00s to 4.00s of CPU time; all processes together moved by +3.00s",
		}},
		"a metric that is missing comes first": {nil, []edit{uncounted, lasting(1)}, nil},
		"a client that hardly moved":           {nil, []edit{lasting(4), deploy(func(s *result.Step) { s.API[0].Requests = 560 })}, nil},
		"a process that only ran for longer":   {nil, []edit{lasting(12), deploy(func(s *result.Step) { s.Components[1].CPUSeconds = 1.8 })}, nil},
		"a controller":                         {[]edit{reconciling(1)}, []edit{reconciling(3), lasting(4)}, []string{"deploy: the controller widget of operator went from 1.00s to 3.00s of reconciling"}},
		"nothing moved with it":                {[]edit{phases(1, 1)}, []edit{phases(1.01, 1), lasting(4)}, nil},
		"nothing gated changed":                {[]edit{phases(1, 1)}, []edit{phases(3, 1)}, nil},
		"one side did not measure":             {[]edit{uncounted}, []edit{phases(3, 1), lasting(4)}, nil},
	} {
		if diff := cmp.Diff(test.want, Compare(side("base", 5, test.base...), side("head", 5, test.head...), Options{}).explain()); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
