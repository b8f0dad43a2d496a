package lifecycle

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

func TestAutoRefusesAClusterThatItCannotKnow(t *testing.T) {
	auto := &scenario.Plan{SkipsIdleTime: true}
	limited := &scenario.Plan{SkipsIdleTime: true, Cluster: scenario.Cluster{Flags: map[string]map[string]string{controlplane.ControllerManager: {"kube-api-qps": "20"}}}}
	for want, err := range map[string]error{
		"leave out --name": Target{}.checkClock(auto, &controlplane.Cluster{}, false),
		"--kubeconfig":     Target{Existing: &controlplane.Existing{}}.checkClock(auto, nil, false),
		"leave out --keep": Target{}.checkClock(auto, nil, true),
		"a qps or burst":   Target{}.checkClock(limited, nil, false),
		"<nil>":            Target{}.checkClock(&scenario.Plan{}, &controlplane.Cluster{}, true),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReplayTimes(t *testing.T) {
	arrivals := make([]time.Duration, 3000)
	arrivals[len(arrivals)-1] = 5 * time.Hour
	steps := []plan.Step{{Name: "jobs", Action: &verb.Apply{Pace: plan.Pace{Times: arrivals}}}, {Name: "untimed", Action: &verb.Apply{}}}
	queue := []scenario.Process{{ReactsWithin: time.Second}}
	for want, planned := range map[string]scenario.Plan{
		"6 days, which takes 5 hours, and then until the last workload is done":      {TimeScale: 30},
		"5 hours, which takes about " + roughly(3000*timePerArrival):                 {TimeScale: 1, SkipsIdleTime: true},
		"5 hours, which takes about " + roughly(3000*(timePerArrival+2*time.Second)): {TimeScale: 1, SkipsIdleTime: true, Processes: queue},
	} {
		planned.Steps = steps
		if got := strings.Join(ReplayTimes(&planned), "\n"); got != "step jobs replays 3,000 rows over "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
