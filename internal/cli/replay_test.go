package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

func TestReplayExitsAsTheRunDid(t *testing.T) {
	saved := func(text string) string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, timeline.FileName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	// endedBy is a run of one step, whose action ends with an error.
	endedBy := func(err error) string {
		var text strings.Builder
		writer := timeline.NewWriter(&text, nil)
		var step timeline.StepStarted
		step.Spec.Name = "act"
		writer.Write(timeline.Entry{Events: []timeline.Event{timeline.RunStarted{}}})
		for _, event := range []timeline.Event{step, timeline.ActionEnded{Error: timeline.ErrorOf(err)}, timeline.Synced{}, timeline.StepEnded{}} {
			writer.Write(timeline.Entry{Step: 1, Events: []timeline.Event{event}})
		}
		writer.Write(timeline.Entry{Events: []timeline.Event{timeline.Metered{}, timeline.RunEnded{Result: result.Result{Verdict: outcome.VerdictOf(err)}}}})
		if err := writer.Flush(); err != nil {
			t.Fatal(err)
		}
		return saved(text.String())
	}
	for _, test := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{endedBy(nil)}, 0, "PASSED"},
		{[]string{filepath.Join(endedBy(nil), timeline.FileName), "-o", "json"}, 0, `"verdict": "passed"`},
		{[]string{endedBy(outcome.Failf("too few pods"))}, 1, "too few pods"},
		{[]string{endedBy(outcome.Failf("too few pods")), "-o", "json"}, 1, `"verdict": "failed"`},
		{[]string{endedBy(outcome.BadInput("no such field"))}, 2, "no such field"},
		{[]string{endedBy(errors.New("connection refused"))}, 3, "connection refused"},
		{[]string{endedBy(outcome.ErrInterrupted)}, 130, "interrupted"},
		{[]string{t.TempDir()}, 2, "made with --record"},
		{[]string{saved(`{"format":"scalesim-timeline","schemaVersion":999}`)}, 2, "timeline.jsonl:1: the timeline has version 999"},
		{[]string{endedBy(nil), "-o", "xml"}, 2, "xml"},
		// This file is kept as a scalesim of that version wrote it.
		{[]string{"../verdict/timeline/testdata/v1.jsonl"}, 1, "podReady.p99: want <="},
	} {
		var output strings.Builder
		if code := Main(append([]string{"replay"}, test.args...), Streams{Out: &output, Err: &output}); code != test.code || !strings.Contains(output.String(), test.says) {
			t.Errorf("exit %d, want %d and %q:\n%s", code, test.code, test.says, &output)
		}
	}
}
