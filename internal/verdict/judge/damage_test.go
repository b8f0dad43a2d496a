package judge_test

import (
	"bytes"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

func TestEveryEventIsHandled(t *testing.T) {
	// Some events make sense only after others.
	before := []timeline.Event{timeline.StepStarted{}, timeline.FaultStarted{}, timeline.AutoscalersRead{}, timeline.SequenceStarted{Sequence: 2}}
	apply := func(event timeline.Event) error {
		j := judge.New()
		check(t, j.Apply(timeline.Entry{Events: []timeline.Event{timeline.RunStarted{}}}))
		check(t, j.Apply(timeline.Entry{Step: 1, Events: before}))
		return j.Apply(timeline.Entry{Step: 1, Events: []timeline.Event{event}})
	}
	for _, event := range timeline.Events {
		switch event.(type) {
		case timeline.SequenceStarted:
			event = timeline.SequenceStarted{Sequence: 3}
		case timeline.SequenceEnded:
			event = timeline.SequenceEnded{Sequence: 2}
		}
		if err := apply(event); err != nil {
			t.Error(err)
		}
	}
	if apply(struct{}{}) == nil {
		t.Error("an unknown event was taken")
	}
}

var namesALine = regexp.MustCompile(`^saved:\d+: `)

// replay returns the verdict, or nothing for a timeline that is refused as it should be.
func replay(t *testing.T, saved string) string {
	t.Helper()
	res, err := judge.Replay("saved", strings.NewReader(saved))
	if res != nil {
		if res.Verdict != outcome.VerdictOf(err) {
			t.Errorf("the verdict is %s, with the error %v", res.Verdict, err)
		}
		return string(res.Verdict)
	}
	if _, input := errors.AsType[*outcome.InputError](err); !input || !namesALine.MatchString(err.Error()) {
		t.Errorf("got %v, want bad input with the file and the line", err)
	}
	return ""
}

// linesOf leaves out the lines that are only a tick.
func linesOf(t testing.TB, name string) []string {
	saved, _ := recording(t, name)
	return slices.DeleteFunc(slices.Collect(strings.Lines(string(saved))), func(line string) bool { return strings.Contains(line, `[{"Tick":{}}]`) })
}

func TestATimelineThatIsCutOrOutOfOrderIsRefused(t *testing.T) {
	lines := linesOf(t, "pod-exits-0")
	last := len(lines) - 1
	if got := replay(t, strings.Join(lines, "")); got != string(passed) {
		t.Fatalf("the whole timeline gives %q", got)
	}
	refused := func(what string, i int, damaged ...[]string) {
		if got := replay(t, strings.Join(slices.Concat(damaged...), "")); got != "" {
			t.Errorf("%s line %d: the verdict is %s", what, i+1, got)
		}
	}
	at := func(line string) string { return line[:strings.Index(line, ",")] }
	for i, line := range lines {
		refused("cut before", i, lines[:i])
		refused("cut inside", i, lines[:i], []string{line[:len(line)/2]})
		if i < last {
			refused("only the end after", i, lines[:min(i, slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, "SetupEnded") })+1)], lines[last:])
			if at(line) != at(lines[i+1]) {
				refused("swapped after", i, lines[:i], []string{lines[i+1], line}, lines[i+2:])
			}
		}
	}
}

func TestNoEditMakesAFailedRunPass(t *testing.T) {
	lines := linesOf(t, "limit")
	edits := []string{strings.ReplaceAll(strings.Join(lines, ""), `"Limits"`, `"Gone"`)}
	for i := range lines {
		edits = append(edits, strings.Join(slices.Concat(lines[:i], lines[i+1:]), ""), strings.Join(slices.Concat(lines[:i+1], lines[i:]), ""))
	}
	for i, edited := range edits {
		if replay(t, edited) == string(passed) {
			t.Errorf("edit %d passes", i)
		}
	}
}

// Owners that own each other are the one way in which a timeline could lead round in a circle.
func TestOwnersInACircle(t *testing.T) {
	seen := func(uid, owner string) string {
		return `{"OwnerSeen":{"UID":"` + uid + `","Kind":"ReplicaSet","Name":"x","Owner":{"UID":"` + owner + `","Kind":"ReplicaSet"}}}`
	}
	saved, _ := recording(t, "rollback")
	owners := regexp.MustCompile(`"Owner":\{"UID":"([^"]+)"`).FindAllSubmatch(saved, -1)
	if len(owners) == 0 {
		t.Fatal("the recording has no owners")
	}
	var circles string
	for _, owner := range owners {
		uid := string(owner[1])
		circles += seen(uid, string(owners[len(owners)-1][1])) + "," + seen(uid, "other") + "," + seen("other", uid) + ","
	}
	replay(t, strings.ReplaceAll(string(saved), `{"ActionEnded"`, circles+`{"ActionEnded"`))
	replay(t, strings.ReplaceAll(string(saved), `{"AwaitGoal"`, circles+`{"AwaitGoal"`))
}

func FuzzReplay(f *testing.F) {
	whole := strings.Join(linesOf(f, "limit"), "")
	f.Add([]byte(whole))
	// This would end the sequence of the scenario's own steps.
	f.Add([]byte(strings.ReplaceAll(whole, `{"ActionEnded"`, `{"SequenceStarted":{}},{"SequenceEnded":{}},{"ActionEnded"`)))
	f.Fuzz(func(t *testing.T, saved []byte) { replay(t, string(saved)) })
}

// Changing bytes seldom gets past JSON, so this moves whole events about, and adds empty ones.
func FuzzReplayOfMovedEvents(f *testing.F) {
	var runs [][]timeline.Entry
	for i, name := range slices.Sorted(maps.Keys(verdicts)) {
		saved, _ := recording(f, name)
		var entries []timeline.Entry
		check(f, timeline.Read(name, bytes.NewReader(saved), func(entry timeline.Entry) error {
			entries = append(entries, entry)
			return nil
		}))
		runs = append(runs, entries)
		f.Add(uint8(i), []byte{200, 100, 1, 150, byte(i), 2, 180, 0, 0})
	}
	f.Fuzz(func(t *testing.T, run uint8, moves []byte) {
		entries := slices.Clone(runs[int(run)%len(runs)])
		place := func(b byte) *timeline.Entry { return &entries[int(b)*len(entries)/256] }
		for ; len(moves) >= 3; moves = moves[3:] {
			switch to, from := place(moves[0]), place(moves[1]); moves[2] % 3 {
			case 0:
				to.Events = nil
			case 1:
				to.Step, to.Events = from.Step, from.Events
			case 2:
				to.Events = append(slices.Clone(to.Events), timeline.Events[int(moves[1])%len(timeline.Events)])
			}
		}
		var saved strings.Builder
		writer := timeline.NewWriter(&saved, nil)
		for _, entry := range entries {
			writer.Write(entry)
		}
		check(t, writer.Flush())
		replay(t, saved.String())
	})
}
