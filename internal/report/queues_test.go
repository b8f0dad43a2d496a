package report

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// queueRun has two groups on nodes in racks of ten, in two zones. The first node has no GPU.
func queueRun(nodes int) *result.Result {
	const gpu = "nvidia.com/gpu"
	waits := &result.Distribution{Count: 2, P50: 12, P99: 180, Max: 180, Histogram: []int{1, 0, 1}}
	course := func(values ...float64) result.Course {
		return result.Course{Utilization: map[string][]float64{gpu: values}, QueueDepth: []float64{0, 1}}
	}
	layout := &result.NodeMap{Topology: []result.NodeLabel{{Label: "zone"}, {Label: "rack"}}, Utilization: map[string][]int{}}
	for i := range nodes {
		layout.Names, layout.Utilization[gpu] = append(layout.Names, fmt.Sprint("node-", i)), append(layout.Utilization[gpu], i%10*10)
		layout.Topology[0].Values = append(layout.Topology[0].Values, fmt.Sprint("zone-", i*2/nodes))
		layout.Topology[1].Values = append(layout.Topology[1].Values, fmt.Sprint("rack-", i/10))
	}
	layout.Utilization[gpu][0] = result.NoCapacity
	return &result.Result{Scenario: "s", Verdict: result.Passed, Steps: []result.Step{{
		Name: "replay", Verdict: result.Passed, NodeMap: layout,
		Utilization: map[string]float64{gpu: 62.5, "pods": 1, "memory": 0}, IdleWhileWaiting: map[string]float64{gpu: 7},
		Workloads: &result.Workloads{
			TimeScale: 30, GroupBy: "team",
			WorkloadStats: result.WorkloadStats{Count: 4, Unstarted: 1, Wait: waits, Preemptions: 3, Wasted: map[string]float64{gpu: 4800}},
			Groups: map[string]result.WorkloadStats{
				"speech": {Count: 2, Unstarted: 1, Wait: waits, Share: map[string]float64{gpu: 25}},
				"vision": {Count: 2, Wait: waits, Preemptions: 3, Share: map[string]float64{gpu: 75}},
			},
		},
		History: &result.History{Interval: 60, Course: course(50, 75), Groups: map[string]result.Course{"speech": course(10, 20), "vision": course(40, 30)}},
	}}}
}

func TestQueuesAreInEveryReport(t *testing.T) {
	r := queueRun(20)
	for name, write := range map[string]func(io.Writer, *result.Result) error{"text": plainText, "Markdown": Markdown, "HTML": HTML} {
		text := rendered(t, write, r)
		for _, want := range []string{"speech", "≥ 3m0s", "75% of nvidia.com/gpu", "62.5%", "7.0%", "4,800", "30s to a real second"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q", name, want)
			}
		}
	}
	r.Steps[0].History, r.Steps[0].Workloads.GroupBy = nil, ""
	if text := rendered(t, plainText, r); strings.Contains(text, "62.5%") {
		t.Errorf("a step that is not about queues has their tables:\n%s", text)
	}
}

func TestAStepWithNoWorkloadsHasASectionOnlyIfPodsHeldSomething(t *testing.T) {
	for utilization, want := range map[float64]int{0: 0, 40: 1} {
		r := queueRun(20)
		r.Steps[0].Workloads, r.Steps[0].Utilization = nil, map[string]float64{"cpu": utilization}
		if got := strings.Count(rendered(t, HTML, r), "<h2>Queues and nodes"); got != want {
			t.Errorf("at %v%% there are %d sections, want %d", utilization, got, want)
		}
	}
}

func TestGroupsAreStacked(t *testing.T) {
	got := map[string][]float64{}
	charts := queueFigures(stepRows(queueRun(20)))
	for _, l := range charts[0].(*chart).Lines {
		got[l.Name] = l.y
	}
	want := map[string][]float64{"speech": {10, 10, 20, 20}, "vision": {50, 50, 50, 50}, "other pods": {50, 50, 75, 75}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if waits := charts[2].(*chart).Lines[0]; fmt.Sprint(waits.x, waits.y) != "[0 60 120 180] [0 50 50 100]" {
		t.Errorf("the waits are drawn as %v, %v", waits.x, waits.y)
	}
}

func TestNodeMap(t *testing.T) {
	for nodes, want := range map[int]string{
		20:   "large: 2 rows, the first of 1 blocks: rack-0 has 10 nodes at 50%",
		2000: "small: 2 rows, the first of 100 blocks: rack-0 has 10 nodes at 50%",
		5000: "small: 1 rows, the first of 2 blocks: zone-0 has 2500 nodes at 45%",
	} {
		r := queueRun(nodes)
		m := nodeMaps(r.Steps[0].NodeMap)[0]
		block := m.Rows[0].Blocks[0]
		got := fmt.Sprintf("%s: %d rows, the first of %d blocks: %s has %d nodes at %s", m.Size, len(m.Rows), len(m.Rows[0].Blocks), block.Name, len(block.Cells), block.Utilization())
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if text := rendered(t, HTML, r); strings.Count(text, `title="node-`) != nodes || len(text) > 400_000 {
			t.Errorf("the page of %d nodes has %d, in %d bytes", nodes, strings.Count(text, `title="node-`), len(text))
		}
	}
}

func TestAwkwardGroupsAndNodesStayText(t *testing.T) {
	page := func(text string) []string {
		r := queueRun(20)
		appendToStrings(reflect.ValueOf(r), text)
		return markup(rendered(t, HTML, r))
	}
	if diff := cmp.Diff(page("x"), page("\"'><script x=1></svg><img>\x00")); diff != "" {
		t.Error(diff)
	}
}

func TestAnEditedResultIsStillDrawn(t *testing.T) {
	r := queueRun(20)
	step := &r.Steps[0]
	step.NodeMap.Topology[1].Values, step.NodeMap.Utilization["cpu"] = nil, []int{1}
	step.History.QueueDepth, step.History.Groups["speech"] = []float64{1, 2, 3}, result.Course{}
	if text := rendered(t, HTML, r); !strings.Contains(text, "Workloads waiting") || !strings.Contains(text, "node-19") {
		t.Error("a plot is missing")
	}
}
