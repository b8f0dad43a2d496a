package proc

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ExitError says that a child ended when it should have kept running.
type ExitError struct {
	Name    string
	Status  string
	LogTail string
	// Success says that it exited with code 0.
	Success bool
}

func (e *ExitError) Error() string {
	if e.LogTail == "" {
		return e.Name + " " + e.Status + " and its log is empty"
	}
	return e.Name + " " + e.Status + QuoteTail("; its log", e.LogTail)
}

// QuoteTail writes "SUBJECT ends:" and, indented below that, the tail of a log. It is empty if the tail is.
// The lines are two spaces further in than the subject's last.
func QuoteTail(subject, tail string) string {
	if tail == "" {
		return ""
	}
	last := subject[strings.LastIndex(subject, "\n")+1:]
	indent := "\n  " + strings.TrimSuffix(last, strings.TrimLeft(last, " "))
	return subject + " ends:" + strings.ReplaceAll("\n"+tail, "\n", indent)
}

const (
	tailBytes     = 256 << 10
	tailLines     = 12
	tailLineWidth = 400
)

// LogTail returns the last lines of a child's log or, if it ended in a Go
// panic, the first lines of that, which say more than the last stack does.
func LogTail(dir, name string) string {
	lines := LogLines(dir, name)
	first := max(0, len(lines)-tailLines)
	for i, line := range slices.Backward(lines) {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			first = min(first, i)
			break
		}
	}
	return strings.Join(lines[first:min(len(lines), first+tailLines)], "\n")
}

// LogLines returns the end of a child's log, with long lines shortened.
func LogLines(dir, name string) []string {
	lines := strings.Split(strings.TrimSpace(strings.ToValidUTF8(string(LogEnd(dir, name)), "?")), "\n")
	for i, line := range lines {
		if len(line) > tailLineWidth {
			lines[i] = strings.ToValidUTF8(line[:tailLineWidth], "") + "..."
		}
	}
	return lines
}

// LogEnd returns a child's log since MarkRestart, or its end if it is long.
func LogEnd(dir, name string) []byte {
	file, err := os.Open(LogPath(dir, name))
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-tailBytes, io.SeekEnd) // a shorter file is read whole
	text, _ := io.ReadAll(file)
	parts := bytes.Split(text, []byte(restartMark))
	return parts[len(parts)-1]
}

const restartMark = "\n--- scalesim restarted the control plane ---\n"

// MarkRestart keeps what the logs in dir hold so far from being quoted as the cause of a later failure.
func MarkRestart(dir string) {
	for _, name := range Logs(dir) {
		// A log that cannot be written to is reported when its child starts.
		if log, err := create(LogPath(dir, name), os.O_APPEND); err == nil {
			_, _ = log.WriteString(restartMark)
			_ = log.Close()
		}
	}
}

// Logs names the children that have a log in dir.
func Logs(dir string) []string { return NamesIn(filepath.Join(dir, "logs"), ".log") }

// NamesIn lists the files in dir that have a suffix, without it.
func NamesIn(dir, suffix string) []string {
	entries, _ := os.ReadDir(dir) // no directory, no names
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), suffix); ok {
			names = append(names, name)
		}
	}
	return names
}
