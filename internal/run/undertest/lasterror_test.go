package undertest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/scenario"
)

func TestLastError(t *testing.T) {
	p := Process{env: Env{Dir: t.TempDir()}, spec: scenario.Process{Name: "op"}}
	if got := p.LastError(); got != "" {
		t.Errorf("without a log: got %q", got)
	}
	if err := os.MkdirAll(filepath.Dir(p.logPath()), 0o700); err != nil {
		t.Fatal(err)
	}
	const noise = "\nI0102 10:00:01.000000 1 a.go:1] will retry on error\n"
	for _, test := range []struct{ before, want, after string }{
		{"ERROR earlier\n", `{"level":"error","msg":"no quota"}`, noise},
		{"", `time=now level=ERROR msg="no quota"`, noise},
		{"", "2026-01-02T10:00:00Z\tERROR\tReconciler failed", "\nmain.handleError\n\t/src/error.go:12\n"},
		{"", "E0102 10:00:00.000000 1 a.go:1] no quota", noise},
		{"", "ERROR no quota", "\nERROR bad request: request body is empty\nERROR failed to read conversion request: EOF\n"},
		{"", "panic: nil map", "\n\ngoroutine 1 [running]:\nmain.main()\n"},
		{"Traceback:\n", "KeyError: 'spec'", "\nsleeping\n"},
		{"started\n", "0 errors so far", "\r\n\n"},
		{"", strings.Repeat("x", 400) + "...", "and on"},
	} {
		if err := os.WriteFile(p.logPath(), []byte(test.before+test.want+test.after), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := p.LastError(); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
