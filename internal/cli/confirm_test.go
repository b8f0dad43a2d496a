package cli

import (
	"errors"
	"strings"
	"testing"
)

func TestOnlyAYesGoesOnAndItIsAskedForOnce(t *testing.T) {
	for answer, agreed := range map[string]bool{"y\n": true, " Yes \r\n": true, "\n": false, "no\n": false, "": false} {
		var shown strings.Builder
		a := &app{Streams: Streams{In: strings.NewReader(answer), Err: &shown}, progress: newProgress(&shown)}
		ask := a.askOnce()
		err := ask(t.Context())
		if agreed {
			err = errors.Join(err, ask(t.Context()))
		}
		if agreed != (err == nil) || !agreed && exitCode(err) != exitInterrupted || strings.Count(shown.String(), "[y/N]") != 1 {
			t.Errorf("%q gave %v after %q", answer, err, shown.String())
		}
		if a.interactive() {
			t.Error("a pipe is taken for a terminal")
		}
	}
}
