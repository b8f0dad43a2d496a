package undertest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

// errorLines go from the surest sign of an error to the weakest, so that a stack
// trace or a later mention of the word does not displace the error itself.
var errorLines = []*regexp.Regexp{
	regexp.MustCompile(`^(panic|fatal error): |^[EF]\d{4} \d\d:|(^|[\s\[])(ERROR|FATAL|CRITICAL)[\s\]:]|` +
		`(?i:\b(level|lvl|severity)"?[=:] ?"?(err|fatal|d?panic|critical))`),
	regexp.MustCompile(`(?i)(error|exception)\b`),
	regexp.MustCompile(`\S`),
}

// ownDoing matches what scalesim itself causes in the log: the guard's note of a
// restart's signal, and controller-runtime's answers to the check of a webhook.
var ownDoing = regexp.MustCompile(`^Error: .*: signal: [a-z]+$|request body is empty|failed to read conversion request.*EOF`)

// LastError is the last line of the process's log that looks like an error, or
// else the last line, shortened. It is empty if the log is.
func (p *Process) LastError() string { return lastError(proc.LogLines(p.env.Dir, p.spec.Name)) }

func lastError(lines []string) string {
	for _, pattern := range errorLines {
		for _, line := range slices.Backward(lines) {
			if pattern.MatchString(line) && !ownDoing.MatchString(line) {
				return strings.TrimSpace(line)
			}
		}
	}
	return ""
}
