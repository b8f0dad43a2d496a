package undertest

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

const maxDenials = 10

var (
	// Structured loggers escape the message's quotes, once for each layer.
	escapedQuote = regexp.MustCompile(`\\+"`)
	denial       = regexp.MustCompile(`([a-z0-9.-]+)(?: "[^"]*")? is forbidden: (User "([^"]+)" cannot [a-z]+ resource "[^"]+" ` +
		`in API group "[^"]*"(?: in the namespace "[^"]+"| at the cluster scope)?)`)
)

// denialLog is what has been found in the log up to offset.
type denialLog struct {
	mu     sync.Mutex
	offset int64
	found  []string
}

// Denials lists the first few distinct refusals by RBAC that the process has
// logged, without the objects' names.
func (p *Process) Denials() []string {
	p.denials.mu.Lock()
	defer p.denials.mu.Unlock()
	if file, err := os.Open(p.logPath()); err == nil { // no log, no denials
		defer file.Close()
		if _, err := file.Seek(p.denials.offset, io.SeekStart); err == nil {
			p.denials.scan(file, p.User())
		}
	}
	return slices.Clone(p.denials.found)
}

// scan leaves an unfinished last line for the next time.
func (d *denialLog) scan(log io.Reader, user string) {
	lines := bufio.NewReader(log)
	for len(d.found) < maxDenials {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		d.offset += int64(len(line))
		if !bytes.Contains(line, []byte(" is forbidden: ")) {
			continue
		}
		for _, match := range denial.FindAllStringSubmatch(escapedQuote.ReplaceAllString(string(line), `"`), -1) {
			message := match[1] + " is forbidden: " + match[2]
			if match[3] == user && len(d.found) < maxDenials && !slices.Contains(d.found, message) {
				d.found = append(d.found, message)
			}
		}
	}
}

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
