// Package testcluster gives this module's tests the scalesim binary and real
// control planes. Under -short it gives neither: a test that asks is skipped.
package testcluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
)

// Short is testing.Short for TestMain, which must then start no cluster. Examples
// cannot skip themselves, so it leaves them out.
func Short() bool {
	if !flag.Parsed() {
		flag.Parse()
	}
	if skip := flag.Lookup("test.skip").Value; testing.Short() {
		_ = skip.Set(strings.TrimSuffix("^Example|"+skip.String(), "|")) // a string flag takes anything
	}
	return testing.Short()
}

// SkipIfShort is for a test that uses a cluster which it did not get from New.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a cluster or a built program, and -short has neither")
	}
}

// tool builds a tool of go.mod and returns its path in the build cache, which
// every test package then shares, so a binary is linked once and not per package.
func tool(name string) (string, error) {
	// Two builds at once both write the cached file, which cannot be run while either has it open.
	lock := flock.New(filepath.Join(os.TempDir(), fmt.Sprintf("scalesim-test-%d-%s.lock", os.Getuid(), filepath.Base(name))))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	cmd := exec.Command("go", "tool", "-n", name)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, stderr.String())
	}
	return strings.TrimSpace(string(path)), nil
}

var (
	binary = sync.OnceValues(func() (string, error) {
		if testing.Short() {
			return "", errors.New("-short starts no cluster: ask testcluster.Short or testcluster.SkipIfShort first")
		}
		if path := os.Getenv("SCALESIM_TEST_BINARY"); path != "" {
			return path, nil
		}
		return tool("github.com/scalesim/scalesim/cmd/scalesim")
	})
	stockKWOK = sync.OnceValues(func() (string, error) { return tool("sigs.k8s.io/kwok/cmd/kwok") })
	operator  = sync.OnceValues(func() (string, error) { return tool("github.com/scalesim/scalesim/internal/testing/testoperator") })
)

// Binary returns the scalesim binary built from this checkout, or the one in
// $SCALESIM_TEST_BINARY.
func Binary(t testing.TB) string { return must(t, binary) }

// FindBinary is Binary for TestMain.
func FindBinary() (string, error) { return binary() }

// StockKWOK returns upstream's own kwok binary.
func StockKWOK(t testing.TB) string { return must(t, stockKWOK) }

// Operator returns the test operator's binary.
func Operator(t testing.TB) string { return must(t, operator) }

// Tool returns any other tool of go.mod.
func Tool(t testing.TB, name string) string {
	return must(t, func() (string, error) { return tool(name) })
}

func must(t testing.TB, build func() (string, error)) string {
	t.Helper()
	SkipIfShort(t)
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Cluster is a bare control plane: no KWOK, no nodes. It dies with the test process.
type Cluster struct {
	Config     *rest.Config
	Client     *kube.Client
	Kubeconfig string

	state *controlplane.Cluster
	home  string
}

// Start starts a control plane, for TestMain. The profile defaults to fast.
func Start(ctx context.Context, settings controlplane.Settings) (_ *Cluster, err error) {
	home := controlplane.Home{}
	if home.Binary, err = binary(); err != nil {
		return nil, err
	}
	if home.Dir, err = os.MkdirTemp("", "scalesim-test-"); err != nil {
		return nil, err
	}
	c := &Cluster{home: home.Dir}
	if c.state, err = home.Acquire(ctx, controlplane.Ref{Name: "test"}, nil); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Stop())
		}
	}()
	c.state.Settings = settings
	if settings.Profile == "" {
		c.state.Settings.Profile = controlplane.Fast
	}
	if err := c.state.StartControlPlane(ctx); err != nil {
		return nil, err
	}
	if err := c.state.AwaitReady(ctx); err != nil {
		return nil, err
	}
	c.Kubeconfig = c.state.Kubeconfig()
	if c.Config, err = c.state.Config(); err != nil {
		return nil, err
	}
	c.Client, err = kube.New(c.Config)
	return c, err
}

// New starts a control plane that lasts as long as one test and its subtests.
func New(t testing.TB, settings controlplane.Settings) *Cluster {
	t.Helper()
	SkipIfShort(t)
	c, err := Start(t.Context(), settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// LogDir holds the components' logs.
func (c *Cluster) LogDir() string { return filepath.Join(c.state.Dir, "logs") }

// Stop ends the control plane and deletes its files.
func (c *Cluster) Stop() error { return errors.Join(c.state.Remove(), os.RemoveAll(c.home)) }
