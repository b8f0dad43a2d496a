package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestTimeoutEndsACommandThatWaitsForInput(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("SCALESIM_HOME", t.TempDir())
	if err := syscall.Mkfifo("fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		"validate fifo", "run fifo", "run smoke --baseline fifo", "up -f -", "up -f fifo", "up --values fifo", "up --rules fifo",
		"install --stages fifo", "status --kubeconfig fifo", "state -f -", "clone -f - --out copy", "report fifo", "compare fifo fifo",
	} {
		silent, _ := io.Pipe()
		var output strings.Builder
		code := Main(append(strings.Fields(line), "--timeout", "20ms"), Streams{In: silent, Out: io.Discard, Err: &output})
		if code != exitEnvironment || !strings.Contains(output.String(), "--timeout 20ms ran out") {
			t.Errorf("%s: exit %d: %s", line, code, &output)
		}
	}
}

func TestFilesWithoutEndAreRefused(t *testing.T) {
	t.Setenv("SCALESIM_HOME", t.TempDir())
	zeros, err := os.Open("/dev/zero")
	if err != nil {
		t.Fatal(err)
	}
	defer zeros.Close()
	for _, line := range []string{"validate /dev/zero", "up -f -", "up --values /dev/zero", "state -f /dev/zero", "clone -f - --out " + t.TempDir(), "report /dev/zero"} {
		var output strings.Builder
		code := Main(strings.Fields(line), Streams{In: zeros, Out: io.Discard, Err: &output})
		if code != exitBadInput || !strings.Contains(output.String(), "limit of 32 MiB") {
			t.Errorf("%s: exit %d: %s", line, code, &output)
		}
	}
}

func TestWorkIsAbandonedOnlyBeforeItsChanges(t *testing.T) {
	a, cleanedUp := &app{changes: make(chan struct{})}, errors.New("cleaned up")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := a.bounded(ctx, 1<<40, func() error {
		a.beginChanges()
		cancel()
		return cleanedUp
	})
	if !errors.Is(err, cleanedUp) {
		t.Errorf("after its changes began: %v", err)
	}

	err = a.bounded(t.Context(), 1<<20, func() error {
		held := make([]byte, memoryInUse()+2<<20)
		<-t.Context().Done()
		return errors.New(string(held[:1]))
	})
	if exitCode(err) != exitBadInput || !strings.Contains(err.Error(), "more memory than the limit of 1 MiB") {
		t.Errorf("past the limit on memory: %v", err)
	}
}
