package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// pause returns at Enter, Ctrl-C or the end of stdin, so a job without input
// never hangs. --timeout ends it too, unless somebody is there to end it.
func (a *app) pause(ctx, untimed context.Context, paused lifecycle.Paused, results string) {
	if a.interactive() {
		ctx = untimed
		a.skipTypedAhead()
	}
	a.progress.print(fmt.Sprintf(`
Paused, with the cluster and the processes as the failure left them. In another terminal:

  export KUBECONFIG=%s
  kubectl get pods -n %s

Results are in %s, and live logs in %s.
Press Enter or Ctrl-C to clean up.`, text.ShellQuote(paused.Kubeconfig), paused.Namespace, results, paused.LogDir))
	select {
	case _, open := <-a.enters():
		if !open {
			a.progress.Warn("stdin is closed, so the pause ends at once; --keep leaves a cluster for later")
		}
	case <-ctx.Done():
	}
	a.resumed = untimed.Err() != nil
}

// skipTypedAhead keeps an Enter that was pressed during the run from ending the pause.
func (a *app) skipTypedAhead() {
	for waiting := true; waiting; {
		select {
		case _, waiting = <-a.enters():
		case <-time.After(200 * time.Millisecond):
			waiting = false
		}
	}
}

// enters delivers once for each line of stdin, and is closed at its end. All
// pauses share it, since a read cannot be taken back.
func (a *app) enters() <-chan struct{} {
	if a.lines == nil {
		lines := make(chan struct{})
		a.lines = lines
		go func() {
			defer close(lines)
			for scanner := bufio.NewScanner(a.In); scanner.Scan(); {
				lines <- struct{}{}
			}
		}()
	}
	return a.lines
}

var errDeclined = fmt.Errorf("%w before any node was created", outcome.ErrInterrupted)

// interactive says that somebody can see a question and answer it.
func (a *app) interactive() bool {
	in, _ := a.In.(*os.File)
	err, _ := a.Err.(*os.File)
	return in != nil && err != nil && term.IsTerminal(int(in.Fd())) && term.IsTerminal(int(err.Fd()))
}

// askOnce returns a question whose yes holds for all the runs of a command.
func (a *app) askOnce() func(context.Context) error {
	agreed := false
	return func(ctx context.Context) error {
		if agreed {
			return nil
		}
		a.progress.clear()
		fmt.Fprint(a.Err, "Create the fake nodes anyway? (--yes skips this question) [y/N] ")
		answers := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(a.In).ReadString('\n') // no answer is a no
			answers <- strings.ToLower(strings.TrimSpace(line))
		}()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case answer := <-answers:
			agreed = answer == "y" || answer == "yes"
		}
		if !agreed {
			return errDeclined
		}
		return nil
	}
}
