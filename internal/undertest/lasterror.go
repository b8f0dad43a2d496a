package undertest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/cluster/proc"
)

// errorLines go from the surest sign of an error to the weakest, so that a stack
// trace or a later mention of the word does not displace the error itself.
var errorLines = []*regexp.Regexp{
	regexp.MustCompile(`^(panic|fatal error): |^[EF]\d{4} \d\d:|(^|[\s\[])(ERROR|FATAL|CRITICAL)[\s\]:]|` +
		`(?i:\b(level|lvl|severity)"?[=:] ?"?(err|fatal|d?panic|critical))`),
	regexp.MustCompile(`(?i)(error|exception)\b`),
	regexp.MustCompile(`\S`),
}

// guardsNote is what a restart leaves in the log. Any other exit is reported by itself.
var guardsNote = regexp.MustCompile(`^Error: .*: signal: [a-z]+$`)

// LastError is the last line of the process's log that looks like an error, or
// else the last line, shortened. It is empty if the log is.
func (p *Process) LastError() string { return lastError(proc.LogLines(p.env.Dir, p.spec.Name)) }

func lastError(lines []string) string {
	for _, pattern := range errorLines {
		for _, line := range slices.Backward(lines) {
			if pattern.MatchString(line) && !guardsNote.MatchString(line) {
				return strings.TrimSpace(line)
			}
		}
	}
	return ""
}
