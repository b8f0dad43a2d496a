package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
)

// plainInterval spaces progress lines where they cannot be redrawn.
const plainInterval = 5 * time.Second

// progress writes one line for each phase and, on a terminal, a live line below them.
type progress struct {
	out      io.Writer
	terminal bool
	// quiet leaves only warnings and errors.
	quiet bool

	mu        sync.Mutex
	live      bool
	lastPlain time.Time
	// recent holds the last few seconds of updates of one step, for its rate.
	recent []judge.Status
}

func newProgress(out io.Writer) *progress { return &progress{out: out, terminal: isTerminal(out)} }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func useColor(w io.Writer) bool { return isTerminal(w) && os.Getenv("NO_COLOR") == "" }

func (p *progress) Phase(text string) {
	if !p.quiet {
		p.print("- " + text)
	}
}

func (p *progress) Warn(text string) { p.print("Warning: " + text) }

func (p *progress) warnOf(texts []string) {
	for _, text := range texts {
		p.Warn(text)
	}
}

// workflowCommand matches what a CI runner would take for an order and not for output.
var workflowCommand = regexp.MustCompile(`(?m)(^\s*:)(:)|(##)(\[|vso\[)`)

// asText keeps users' words from steering a terminal or a CI runner.
func asText(text string) string {
	return workflowCommand.ReplaceAllString(page.Lines(text), "$1$3 $2$4")
}

func (p *progress) print(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintln(p.out, asText(text))
}

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
}

func (p *progress) erase() {
	if p.live {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.live = false
	}
}

func (p *progress) Update(status judge.Status) {
	if p.quiet {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.recent); n > 0 && (p.recent[n-1].Step != status.Step || p.recent[n-1].Noun != status.Noun) {
		p.recent = nil
	}
	p.recent = append(p.recent, status)
	for status.Elapsed-p.recent[0].Elapsed > 2*plainInterval {
		p.recent = p.recent[1:]
	}
	line := asText(describe(p.recent[0], status))
	if p.terminal {
		width, _, err := term.GetSize(int(p.out.(*os.File).Fd()))
		if err != nil || width < 20 {
			width = 80
		}
		if len(line) > width-3 {
			line = asText(describe(status, status)) // the counts matter more than the rate
		}
		fmt.Fprint(p.out, "\r\x1b[K  ", page.Shorten(line, width-3))
		p.live = true
	} else if time.Since(p.lastPlain) >= plainInterval && status.Elapsed >= plainInterval {
		p.lastPlain = time.Now()
		fmt.Fprintln(p.out, " ", line)
	}
}

// describe gives the counts, and the rate and time left since an earlier update.
func describe(earlier, now judge.Status) string {
	line := fmt.Sprintf("%s: %s%s, %s", now.Step, now.Progress, describePods(now.Pods), now.Elapsed.Round(time.Second))
	span := now.Elapsed - earlier.Elapsed
	if span < time.Second || now.Done <= earlier.Done || now.Done >= now.Total || now.Noun == judge.SecondsHeld {
		return line
	}
	rate := float64(now.Done-earlier.Done) / span.Seconds()
	left := time.Duration(float64(now.Total-now.Done) / rate * float64(time.Second))
	decimals := 0
	if rate < 10 {
		decimals = 1
	}
	return fmt.Sprintf("%s, %.*f/s, about %s left", line, decimals, rate, max(time.Second, left.Round(time.Second)))
}

// describePods shows the work that comes before a pod is Ready.
func describePods(pods judge.PodStages) string {
	if pods.Created == 0 {
		return ""
	}
	gated := ""
	if pods.Gated > 0 {
		gated = text.Number(pods.Gated) + " gated, "
	}
	return fmt.Sprintf(" (%s created, %s%s bound)", text.Number(pods.Created), gated, text.Number(pods.Bound))
}
