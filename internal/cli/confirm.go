package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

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
