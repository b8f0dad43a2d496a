// Package scalesimtest gives a Go test a real Kubernetes control plane with
// fake nodes:
//
//	func TestWeb(t *testing.T) {
//		cluster := scalesimtest.New(t, scalesimtest.Options{Nodes: 100})
//		client := kubernetes.NewForConfigOrDie(cluster.Config)
//
//		deployWeb(t, client) // your code
//		if err := cluster.WaitForPods(t.Context(), "default", "app=web", 500); err != nil {
//			t.Fatal(err)
//		}
//	}
//
// Each cluster has its own name and ports, so tests can run in parallel. To share
// one, call [Start] in TestMain. Its state is in $SCALESIM_HOME. When the test
// process ends, even by SIGKILL or go test's -timeout, the cluster stops and its
// state is deleted. To put fake nodes on a cluster that you already have, see
// [github.com/scalesim/scalesim/install].
//
// # Requirements
//
// The package runs the scalesim binary that $SCALESIM names, or else the one in
// $PATH. Without one, the test fails and says how to install it.
//
// Importing the package does not compile k8s.io/kubernetes, and needs no replace
// in go.mod. It raises your k8s.io modules to at least the versions in scalesim's go.mod.
package scalesimtest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// readyLine ends the summary of `scalesim up --foreground`.
const readyLine = "Running until stdin closes or Ctrl-C."

// Options describes a cluster.
type Options struct {
	// Nodes is the number of Ready nodes to start with; by default none.
	Nodes int
	// Profile is "turbo", the default, "fast" or "stock".
	Profile string
}

// Cluster is a running embedded cluster.
type Cluster struct {
	// Name is for the --name flag of commands such as `scalesim logs`.
	Name string
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// Config is Kubeconfig loaded, with no client-side rate limit.
	Config *rest.Config

	binary string
	// env is fixed at the start, because it says where the cluster's state is.
	env []string
	// lifeline is the stdin of `up`, which removes the cluster when it closes.
	lifeline io.Closer
	exited   chan struct{}
	exitErr  error // set before exited closes
}

// New starts a cluster that lasts until the test and its subtests end. It fails
// the test if the cluster cannot start or dies.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), options)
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

// Start is New for TestMain and other code without a testing.TB. The context
// bounds the start only; the cluster lasts until Stop or the end of this process.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	binary, err := findBinary()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Name: "test-" + strings.ToLower(rand.Text()[:10]), binary: binary, env: os.Environ(), exited: make(chan struct{})}
	if err := c.up(ctx, options); err != nil {
		return nil, err
	}
	if err := c.loadConfig(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func findBinary() (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv("SCALESIM"), "scalesim"))
	if err != nil {
		return "", fmt.Errorf("scalesimtest needs the scalesim binary: %w\n"+
			"  install it with: go install github.com/scalesim/scalesim/cmd/scalesim@latest\n"+
			"  then put it in $PATH, or set $SCALESIM to its absolute path", err)
	}
	return filepath.Abs(path)
}

func (c *Cluster) up(ctx context.Context, options Options) error {
	// Output goes to a nameless file. With a pipe, `up` would die of SIGPIPE
	// while it cleans up after a killed test.
	output, err := os.CreateTemp("", "scalesimtest-")
	if err != nil {
		return err
	}
	_ = os.Remove(output.Name()) // at worst a small file stays behind
	printed := func() []byte {
		text, _ := io.ReadAll(io.NewSectionReader(output, 0, math.MaxInt64))
		return bytes.TrimSpace(text)
	}
	cmd := exec.Command(c.binary, "up", "--name", c.Name, "--nodes", strconv.Itoa(options.Nodes), "--pods", "0", "--foreground")
	if options.Profile != "" {
		cmd.Args = append(cmd.Args, "--profile", options.Profile)
	}
	cmd.Env, cmd.Stdout, cmd.Stderr = c.env, output, output
	// A group of its own, to outlive a signal sent to the test's whole group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if c.lifeline, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("scalesim up: %w", err), output.Close())
	}
	go func() {
		defer close(c.exited)
		defer output.Close()
		if err := cmd.Wait(); err != nil {
			c.exitErr = fmt.Errorf("scalesim up: %w\n%s", err, printed())
		}
	}()
	err = wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		select {
		case <-c.exited:
			return false, c.whyGone()
		default:
			return bytes.Contains(printed(), []byte(readyLine)), nil
		}
	})
	if wait.Interrupted(err) {
		err = fmt.Errorf("scalesim up: %w\n%s", context.Cause(ctx), printed())
		_ = cmd.Process.Signal(os.Interrupt) // fails only if it has exited
		_ = c.Stop()                         // reports the interruption
	}
	return err
}

// whyGone may be called once exited is closed.
func (c *Cluster) whyGone() error {
	return cmp.Or(c.exitErr, fmt.Errorf("cluster %s has stopped", c.Name))
}

func (c *Cluster) loadConfig(ctx context.Context) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.binary, "kubeconfig", "--name", c.Name)
	cmd.Env, cmd.Stderr = c.env, &stderr
	path, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("scalesim kubeconfig: %w\n%s", err, &stderr)
	}
	c.Kubeconfig = strings.TrimSuffix(string(path), "\n")
	// This loader alone has no fallback to another cluster.
	kubeconfig, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return err
	}
	if err := clientcmd.ResolveLocalPaths(kubeconfig); err != nil {
		return err
	}
	if c.Config, err = clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig(); err != nil {
		return err
	}
	c.Config.QPS = -1
	return nil
}

// Stop removes the cluster and returns once it is gone. It reports a cluster
// that died earlier, and may be called more than once.
func (c *Cluster) Stop() error {
	_ = c.lifeline.Close() // fails only if it is closed already
	<-c.exited
	return c.exitErr
}
