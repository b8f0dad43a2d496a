package undertest

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"regexp"
	"slices"
	"sync"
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
