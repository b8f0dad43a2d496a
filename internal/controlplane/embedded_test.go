package controlplane

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

func TestAStartThatTimesOutQuotesTheComponentsLog(t *testing.T) {
	c := Home{}.newCluster(t.TempDir(), Record{})
	const cause = "no serializers registered for nonsense"
	log := proc.LogPath(c.Dir, ControllerManager)
	if err := errors.Join(c.writeCredentials(), os.MkdirAll(filepath.Dir(log), 0o700), os.WriteFile(log, []byte(cause+"\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	// The scheduler never says that it is ready, so no request is sent.
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	if err := c.AwaitControllers(late); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), ControllerManager+" ends:\n  "+cause) {
		t.Errorf("after the deadline: %v", err)
	}
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	if err := c.AwaitControllers(interrupted); !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), cause) {
		t.Errorf("after an interrupt: %v", err)
	}
}
