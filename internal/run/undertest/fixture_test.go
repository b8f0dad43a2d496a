package undertest

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
)

const (
	patience     = 2 * time.Minute
	operatorUser = "system:serviceaccount:widget-system:widget-operator"
)

var (
	started       *testcluster.Cluster
	sharedCluster = sync.OnceValues(func() (_ *testcluster.Cluster, err error) {
		started, err = testcluster.Start(context.Background(), controlplane.Settings{})
		return started, err
	})
)

func TestMain(m *testing.M) {
	m.Run()
	if started != nil {
		if err := started.Stop(); err != nil {
			log.Fatal(err)
		}
	}
}

// must is used as must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func newEnv(t *testing.T) Env {
	testcluster.SkipIfShort(t)
	client := must(sharedCluster())(t).Client
	apply := func(ctx context.Context, objects []input.Object) error {
		return kube.InWaves(ctx, 1, objects, func(ctx context.Context, object input.Object) error {
			_, err := client.Apply(ctx, object.Unstructured)
			if err == nil && kube.IsCRD(object.Unstructured) {
				err = client.AwaitCRD(ctx, object.GetName())
			}
			return err
		})
	}
	return Env{Client: client, Dir: t.TempDir(), Binary: testcluster.Binary(t), Namespace: "default", Embedded: true, Apply: apply}
}

// manifests returns the test operator's, after replacing pairs of old and new text.
func manifests(t *testing.T, pairs ...string) []input.Object {
	t.Helper()
	var objects []input.Object
	for _, name := range []string{"crd.yaml", "operator.yaml", "webhooks.yaml"} {
		text := must(os.ReadFile("../../testing/testoperator/testdata/manifests/" + name))(t)
		objects = append(objects, must(input.Parse(name, []byte(strings.NewReplacer(pairs...).Replace(string(text)))))(t)...)
	}
	return objects
}

func parse(t *testing.T, text string) []input.Object {
	t.Helper()
	return must(input.Parse("extra.yaml", []byte(text)))(t)
}

// operator is the test operator with its webhooks on a free port, unless flags say otherwise.
func operator(t *testing.T, flags ...string) scenario.Process {
	binary := testcluster.Operator(t)
	return scenario.Process{
		Name: "widgets", Manifests: manifests(t), Ports: []string{"http", "webhook"}, StartTimeout: patience,
		Metrics: []string{"widget_reconciles_total", "absent", "widgets"}, Profiles: []string{"heap", "goroutine"},
		Launch: func(r scenario.Runtime) (scenario.Launch, error) {
			args := append([]string{binary, fmt.Sprint("-http-port=", r.Ports["http"])}, flags...)
			if !strings.Contains(strings.Join(flags, " "), "-webhook-port") {
				args = append(args, fmt.Sprint("-webhook-port=", r.Ports["webhook"]))
			}
			base := "http://" + loopbackAddress(r.Ports["http"])
			return scenario.Launch{
				Command:  scenario.Command{Args: args},
				ReadyURL: base + "/readyz", MetricsURL: base + "/metrics", PprofURL: base + "/debug/pprof/",
			}, nil
		},
	}
}

// script is a process with no manifests, webhooks or ready URL.
func script(text string) scenario.Process {
	return scenario.Process{Name: "script", ServiceAccount: "default/default", Launch: func(r scenario.Runtime) (scenario.Launch, error) {
		return scenario.Launch{
			Command: scenario.Command{Args: []string{"sh", r.Dir + "/script"}, Env: map[string]string{"OWN": "value"}},
			Files:   map[string]string{"script": text},
		}, nil
	}}
}

// Start, Check and readInstallation are for an install of one process.

func Start(ctx context.Context, env Env, spec scenario.Process) (*Process, error) {
	install, err := NewInstall(env, []scenario.Process{spec})
	if err == nil {
		err = install.Start(ctx)
	}
	if err != nil {
		return nil, err
	}
	return install[0], nil
}

func Check(spec scenario.Process, embedded bool) error {
	return errors.Join(CheckManifests([]scenario.Process{spec}, embedded), CheckProgram(spec))
}

func readInstallation(spec scenario.Process, namespace string) (*installation, error) {
	all, err := readInstallations([]scenario.Process{spec}, namespace)
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

func start(t *testing.T, env Env, spec scenario.Process) *Process {
	t.Helper()
	p := must(Start(t.Context(), env, spec))(t)
	t.Cleanup(func() {
		if err := p.Stop(); err != nil {
			t.Error(err)
		}
	})
	return p
}
