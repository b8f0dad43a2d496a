package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/test/e2e"
)

// shared is the user whose cluster, left by up, most of these tests run on at once.
// It has the fast profile, and sharedTurbo's has turbo.
var shared, sharedTurbo = &e2e.User{}, &e2e.User{}

func TestMain(m *testing.M) {
	if testcluster.Short() {
		m.Run()
		return
	}
	e2e.WaitInParallel()
	err := withCluster(shared, controlplane.Fast, func() error {
		return withCluster(sharedTurbo, controlplane.Turbo, func() error {
			if code := m.Run(); code != 0 {
				return fmt.Errorf("exit code %d", code)
			}
			return nil
		})
	})
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func withCluster(user *e2e.User, profile string, run func() error) error {
	binary, err := testcluster.FindBinary()
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "scalesim-test-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	user.Home = home
	// In the foreground, so that it ends with this process however that ends.
	running, err := lifecycle.Up(context.Background(), lifecycle.Target{Home: controlplane.Home{Dir: home, Binary: binary}, Profile: profile, Progress: silent{}},
		lifecycle.UpOptions{Nodes: new(0), Pods: new(0), Foreground: true})
	if err != nil {
		return err
	}
	return errors.Join(run(), running.Close(context.Background()))
}

// inFastAndTurbo runs a test on the shared cluster of each profile that skips work.
func inFastAndTurbo(t *testing.T, test func(*testing.T, *e2e.User)) {
	t.Parallel()
	for profile, host := range map[string]*e2e.User{controlplane.Fast: shared, controlplane.Turbo: sharedTurbo} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			test(t, host)
		})
	}
}

type silent struct{}

func (silent) Phase(string)        {}
func (silent) Warn(string)         {}
func (silent) Update(judge.Status) {}

// onShared runs a scenario, given everything after its name, on the shared cluster.
func onShared(t *testing.T, code int, body string, flags ...string) *e2e.Command {
	t.Helper()
	return shared.Run(t, code, append([]string{"run", e2e.Scenario(t, body), "--name", "default"}, flags...)...)
}

// onOwn runs one on a cluster of its own.
func onOwn(t *testing.T, code int, body string, flags ...string) *e2e.Command {
	t.Helper()
	return e2e.NewUser(t).Run(t, code, append([]string{"run", e2e.Scenario(t, body)}, flags...)...)
}

const twoNodes = "nodes: [{name: pool, count: 2, resources: {cpu: 2}}]\nsteps:\n"

// oneCPU is a pod spec of which twoNodes holds four.
const oneCPU = "containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: 1}}}]"
