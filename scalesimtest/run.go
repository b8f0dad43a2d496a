package scalesimtest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// Run runs a scenario, a file or a bundled one's name, on the cluster. Flags are
// those of `scalesim run`, such as "--set", "replicas=10"; the results are kept
// only with "--out". Unless the scenario passes, the error has the command's
// output and wraps an *exec.ExitError with its exit code.
//
// Run cannot change a control plane that is already running. For a scenario that
// configures one under cluster, use the `scalesim run` command, which starts its own.
func (c *Cluster) Run(ctx context.Context, scenario string, flags ...string) error {
	select {
	case <-c.exited: // `run` might start a cluster of that name in its place
		return c.whyGone()
	default:
	}
	// Results beside the kubeconfig go when the cluster does. A later --out wins.
	out := filepath.Join(filepath.Dir(c.Kubeconfig), "results")
	cmd := exec.CommandContext(ctx, c.binary, append([]string{"run", scenario, "--name", c.Name, "--out", out}, flags...)...)
	cmd.Env = c.env
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 2 * time.Minute // for the run's own cleanup
	// The parent that the kernel watches is this thread, so it must not end early.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = endWithParent()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("scalesim run %s: %w\n%s", scenario, err, bytes.TrimSpace(output))
	}
	return nil
}
