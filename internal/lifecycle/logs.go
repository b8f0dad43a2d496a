package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// Logs writes one component's log, or each one's under a heading.
func Logs(ctx context.Context, t Target, component string, w io.Writer) error {
	state, err := t.open()
	var names []string
	if err == nil {
		names = proc.Logs(state.Dir)
	}
	// A local controller that has been replaced leaves its log behind.
	if t.Existing != nil && (component == "" || component == controlplane.KWOK) && (state == nil || len(state.Processes()) == 0) {
		if err := inClusterLogs(ctx, t.Existing, w); len(names) == 0 || err == nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	if component != "" {
		if !slices.Contains(names, state.LogOf(component)) {
			return outcome.BadInput("there is no log of %q; there are logs of %s", component, strings.Join(names, ", "))
		}
		names = []string{state.LogOf(component)}
	}
	for _, name := range names {
		if component == "" {
			fmt.Fprintf(w, "==> %s <==\n", name)
		}
		file, err := os.Open(proc.LogPath(state.Dir, name))
		if err != nil {
			return err
		}
		_, err = io.Copy(w, file)
		if errors.Join(err, file.Close()) != nil {
			return err
		}
	}
	return nil
}

func inClusterLogs(ctx context.Context, existing *controlplane.Existing, w io.Writer) error {
	client, err := existing.Client()
	if err != nil {
		return err
	}
	return installer.Logs(ctx, client, w)
}
