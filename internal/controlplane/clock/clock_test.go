package clock

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func rung(c <-chan time.Time) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestAJumpReachesEveryClockAndRingsOnlyWhatIsDue(t *testing.T) {
	path := filepath.Join(t.TempDir(), File)
	if err := Create(path); err != nil {
		t.Fatal(err)
	}
	var clocks [2]*Clock
	for i := range clocks {
		var err error
		if clocks[i], err = Open(path); err != nil {
			t.Fatal(err)
		}
	}
	run, kwok := clocks[0], clocks[1]
	kwok.NewTimer(time.Hour).Stop()
	soon, later := kwok.After(2*time.Hour), kwok.After(4*time.Hour)
	for _, want := range []<-chan time.Time{soon, later} {
		asleep := time.Now().Add(time.Millisecond)
		state := kwok.Look(asleep)
		by := state.Next.Sub(run.Now())
		if state.Busy != "" || by.Round(time.Hour) != 2*time.Hour || rung(want) {
			t.Fatalf("before the jump: %+v, due in %s", state, by)
		}
		asleep = time.Now()
		run.Skip(by + time.Millisecond)
		if state := kwok.Look(asleep); state.Busy == "" || !rung(want) {
			t.Fatalf("after the jump: %+v", state)
		}
	}
	if state := kwok.Look(time.Now()); !state.Next.IsZero() {
		t.Errorf("a timer is left: %+v", state)
	}
}

type answering func() int

func (a answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: a()}, nil
}

func TestRequestsHoldTheClock(t *testing.T) {
	for _, test := range []struct {
		method string
		code   int
		holds  time.Duration
	}{
		{http.MethodPut, 200, 0}, {http.MethodDelete, 404, 0}, {http.MethodGet, 503, 0},
		{http.MethodPut, 409, afterConflict}, {http.MethodPost, 403, afterFailure}, {http.MethodPost, 500, afterFailure},
	} {
		c, began := New(), time.Now()
		response, err := c.HoldForRequests(answering(func() int {
			if c.Look(began.Add(time.Hour)).Busy == "" {
				t.Errorf("%+v: the clock is free before the answer", test)
			}
			return test.code
		})).RoundTrip(&http.Request{Method: test.method})
		if err != nil || response.StatusCode != test.code {
			t.Fatal(response, err)
		}
		if c.holds > 0 || c.active.Before(began.Add(test.holds)) || c.active.After(time.Now().Add(test.holds)) || c.Look(began).Busy == "" {
			t.Errorf("%+v: the clock is held for %s", test, c.active.Sub(began))
		}
	}
}

func TestOnlyAProcessThatCannotRunSleeps(t *testing.T) {
	if err := Possible(); runtime.GOOS != "linux" {
		if err == nil {
			t.Error("a system without /proc is accepted")
		}
		return
	}
	// It waits for a line, and then works for ever.
	child := exec.CommandContext(t.Context(), "sh", "-c", "read line; while :; do :; done")
	input, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() }) // it is killed
	processes := follow(nil, map[int]string{child.Process.Pid: "child"})
	for awake(processes) != "" {
		time.Sleep(time.Millisecond)
	}
	// The message alone wakes it, however long the machine takes to let it run.
	if _, err := input.Write([]byte("\n")); err != nil {
		t.Fatal(err)
	}
	for range 100 {
		if awake(processes) != "child" {
			t.Fatal("a process with work in hand sleeps")
		}
	}
	processes = follow(processes, map[int]string{os.Getpid(): "test"})
	for range 100 {
		if awake(processes) != "test" {
			t.Fatal("a process that looks at itself sleeps")
		}
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add("sh")
	f.Add("a) R (b")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat([]byte(name))
		if state, threads := parseStat([]byte("7 (" + name + ") S" + strings.Repeat(" 1", 16) + " 12 0 5\n")); state != "S" || threads != 12 {
			t.Errorf("got state %q and %d threads", state, threads)
		}
	})
}
