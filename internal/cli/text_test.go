package cli

import (
	"os/exec"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
)

func TestUsersTextStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"a\n  ::error::b": "a\n  : :error::b",
		"x ##[group]y":    "x ## [group]y",
		"\x1b[2Jclear":    `\x1b[2Jclear`,
		"[::1]:443":       "[::1]:443",
	} {
		if got := asText(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	for _, word := range []string{"plain", "two words", `it's "$(false)"`, "", "*"} {
		if out, err := exec.Command("sh", "-c", "printf '<%s>' "+text.ShellQuote(word)).Output(); err != nil || string(out) != "<"+word+">" {
			t.Errorf("the shell read %q as %s (%v)", word, out, err)
		}
	}
}

func TestProgressGivesRateAndTimeLeft(t *testing.T) {
	at := func(done int, elapsed time.Duration) judge.Status {
		return judge.Status{Step: "deploy", Progress: judge.Progress{Done: done, Total: 10000, Noun: "pods Ready"}, Elapsed: elapsed}
	}
	early := at(0, time.Minute)
	early.Pods = judge.PodStages{Created: 6400, Gated: 5000, Bound: 1400}
	for want, pair := range map[string][2]judge.Status{
		"deploy: 0 of 10,000 pods Ready (6,400 created, 5,000 gated, 1,400 bound), 1m0s": {at(0, 0), early},
		"deploy: 3,000 of 10,000 pods Ready, 20s, 200/s, about 35s left":                 {at(1000, 10*time.Second), at(3000, 20*time.Second)},
		"deploy: 1,000 of 10,000 pods Ready, 20s":                                        {at(1000, 10*time.Second), at(1000, 20*time.Second)},
	} {
		if got := describe(pair[0], pair[1]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
