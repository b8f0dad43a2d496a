package cli

import (
	"bufio"
	"context"
	"fmt"
	"time"

	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/text"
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
