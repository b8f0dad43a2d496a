package kwok

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// quietWriter drops log lines about errObsolete. KWOK's logger takes no handler.
type quietWriter struct{ io.Writer }

func (w quietWriter) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(errObsolete.Error())) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}

// LastError returns the last error or warning in a controller's log, or nothing
// if there has been none since the given time.
func LastError(log []byte, since time.Time) string {
	for _, line := range slices.Backward(bytes.Split(log, []byte("\n"))) {
		var entry struct {
			Time            time.Time
			Msg, Err, Stage string
		}
		// client-go's lines are not JSON.
		if json.Unmarshal(line, &entry) != nil || entry.Err == "" || entry.Time.Before(since) {
			continue
		}
		switch {
		case entry.Stage != "":
			entry.Msg = fmt.Sprintf("stage %q", entry.Stage)
		case strings.HasPrefix(entry.Msg, "Failed to preprocess"):
			entry.Msg = "an expression in a stage"
		}
		// A template's error goes on with its whole output.
		cause, _, _ := strings.Cut(entry.Err, "\n")
		return fmt.Sprintf("%s: %.300s", entry.Msg, cause)
	}
	return ""
}
