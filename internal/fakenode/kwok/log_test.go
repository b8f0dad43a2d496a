package kwok

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"sigs.k8s.io/kwok/pkg/log"
)

func TestLastError(t *testing.T) {
	var text bytes.Buffer
	logger, before := log.NewLogger(quietWriter{&text}, log.LevelWarn), time.Now().Add(-time.Hour)
	logger.Error("Cannot renew a lease", "err", errors.New("earlier"))
	logger.Error("failed to apply stage", "err", errors.New("refused\nand its output"), "stage", "mine")
	logger.Error("failed to apply stage", "err", errObsolete, "stage", "pod-ready")
	text.WriteString("W0102 a line of client-go's\n")
	for since, want := range map[time.Time]string{before: `stage "mine": refused`, time.Now().Add(time.Hour): ""} {
		if got := LastError(text.Bytes(), since); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
