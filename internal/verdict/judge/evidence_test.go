package judge_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// rewritten replays a recording of an embedded cluster in which each event is replaced.
func rewritten(t *testing.T, name string, replace func(timeline.Event) []timeline.Event) *result.Result {
	t.Helper()
	saved, _ := recording(t, name)
	var edited bytes.Buffer
	writer := timeline.NewWriter(&edited, nil)
	check(t, timeline.Read(name, bytes.NewReader(saved), func(entry timeline.Entry) error {
		events := entry.Events
		entry.Events = nil
		for _, event := range events {
			if run, is := event.(timeline.RunStarted); is {
				run.Embedded = true
				event = run
			}
			entry.Events = append(entry.Events, replace(event)...)
		}
		writer.Write(entry)
		return nil
	}))
	check(t, writer.Flush())
	res, err := judge.Replay(name, &edited)
	if res == nil {
		t.Fatal(err)
	}
	return res
}

// withFlap has one of the run's nodes flap as each step begins.
func withFlap(t *testing.T, name string, stages bool) *result.Result {
	t.Helper()
	var owner string
	var node timeline.NodeSeen
	return rewritten(t, name, func(event timeline.Event) []timeline.Event {
		switch e := event.(type) {
		case timeline.RunStarted:
			e.Stages, owner = stages, e.Owner
			event = e
		case timeline.NodeSeen:
			if e.Labels[names.Owner] == owner {
				node = e
			}
		case timeline.StepStarted:
			if down := node; !e.Setup {
				down.Ready = false
				return []timeline.Event{event, down, node}
			}
		}
		return []timeline.Event{event}
	})
}

func TestAPassOnTheNodesOfOthersIsNotShown(t *testing.T) {
	for _, shared := range []bool{false, true} {
		res := rewritten(t, "rollback", func(event timeline.Event) []timeline.Event {
			switch e := event.(type) {
			case timeline.RunStarted:
				e.SharedNodes = shared
				return []timeline.Event{e, timeline.NodeSeen{UID: "other", Name: "other", Ready: true, Usable: true}}
			case timeline.PodSeen:
				if e.Node != "" {
					e.Node = "other"
				}
				event = e
			}
			return []timeline.Event{event}
		})
		if shared && res.Verdict != result.Passed || !shared && (res.Verdict != result.Error || !strings.Contains(res.Reason, "other users")) {
			t.Errorf("with shared nodes %v: %s: %s", shared, res.Verdict, res.Reason)
		}
	}
}

func TestATimeoutIsNotBlamedOnWorkloadsThatOtherProgramsHeldUp(t *testing.T) {
	for _, tt := range []struct {
		name   string
		moves  bool
		stuck  bool
		others float64
		want   result.Verdict
	}{
		{"half done on a third of the machine", true, false, 67, result.Error},
		{"half done on a quiet machine", true, false, 10, result.Failed},
		{"at a standstill", false, false, 67, result.Failed},
		{"beside a pod that cannot be scheduled", true, true, 67, result.Failed},
	} {
		var pod timeline.PodSeen
		var namespace string
		res := rewritten(t, "timeout", func(event timeline.Event) []timeline.Event {
			switch e := event.(type) {
			case timeline.RunStarted:
				namespace = e.Namespace
			case timeline.PodSeen:
				if e.Namespace == namespace {
					pod = e
				}
			case timeline.TimedOut:
				if refused := pod; tt.moves {
					pod.Phase, pod.IsReady, pod.Blocker = "Running", true, timeline.PodSeen{}.Blocker
					if tt.stuck {
						refused.UID, refused.Name, refused.Node, refused.Blocker = "refused", "refused", "", timeline.Unschedulable
					}
					return []timeline.Event{refused, pod, e}
				}
			case timeline.Metered:
				e.Machine = timeline.MachineTime{Total: 100, Ours: 100 - tt.others}
				event = e
			}
			return []timeline.Event{event}
		})
		if res.Verdict != tt.want {
			t.Errorf("%s: %s, want %s: %s", tt.name, res.Verdict, tt.want, res.Reason)
		}
	}
}

func TestAFailureAfterAFlapIsNotShown(t *testing.T) {
	if res := withFlap(t, "limit", false); res.Verdict != result.Error || !strings.Contains(res.Reason, "flapped") {
		t.Errorf("after a flap: %s: %s", res.Verdict, res.Reason)
	}
	if res := withFlap(t, "limit", true); res.Verdict != result.Failed {
		t.Errorf("after a flap that the user's stage may have caused: %s: %s", res.Verdict, res.Reason)
	}
}

func TestFaultsSideBySideEachSampleTheirOwnReplacement(t *testing.T) {
	res := rewritten(t, "faults-side-by-side-pick-apart", func(event timeline.Event) []timeline.Event { return []timeline.Event{event} })
	for _, step := range res.Steps[2:4] {
		if ready := step.Latency.PodReady; ready == nil || ready.Count != 1 {
			t.Errorf("step %s has the samples %+v, want one", step.Name, ready)
		}
	}
}
