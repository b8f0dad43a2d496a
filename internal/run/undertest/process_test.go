package undertest

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// createWidget makes a single attempt, so it shows whether the webhooks are in place.
func createWidget(t *testing.T, env Env, version, spec string) (*unstructured.Unstructured, error) {
	client := env.Client.Dynamic.Resource(schema.GroupVersionResource{Group: "example.com", Version: version, Resource: "widgets"}).Namespace("default")
	widget := parse(t, fmt.Sprintf("{apiVersion: example.com/%s, kind: Widget, metadata: {name: w%d}, spec: %s}", version, time.Now().UnixNano(), spec))[0]
	return client.Apply(t.Context(), widget.GetName(), widget.Unstructured, metav1.ApplyOptions{FieldManager: "test"})
}

func checkWebhooks(t *testing.T, env Env) {
	t.Helper()
	_, err := createWidget(t, env, "v1", "{replicas: 1001}")
	wantError(t, err, "replicas must be at most 1000")
	// The webhooks see v1 only, so this one is converted and mutated.
	widget := must(createWidget(t, env, "v1alpha1", "{size: 0}"))(t)
	if image := field[string](widget.Object, "spec", "image"); image != "widget:default" {
		t.Errorf("got image %q, want the webhook's default", image)
	}
}

func webhookConfigurations(t *testing.T, env Env) (names []string) {
	for _, resource := range admissionResources {
		for _, item := range must(env.Client.Dynamic.Resource(resource).List(t.Context(), metav1.ListOptions{}))(t).Items {
			names = append(names, item.GetName())
		}
	}
	slices.Sort(names)
	return names
}

func TestOperator(t *testing.T) {
	env, spec := newEnv(t), operator(t)
	var warnings []string
	env.Warn = func(text string) { warnings = append(warnings, text) }
	spec.Manifests = append(spec.Manifests, parse(t, `
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: serving, namespace: widget-system}}
---
{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: metrics, namespace: widget-system}}`)...)
	p := start(t, env, spec)
	checkWebhooks(t, env)

	t.Run("manifests", func(t *testing.T) {
		if _, err := env.Client.Typed.AppsV1().Deployments("widget-system").Get(t.Context(), "widget-operator", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("the replaced Deployment: got %v, want it absent", err)
		}
		if len(warnings) != 1 || !strings.Contains(warnings[0], "Certificate widget-system/serving, ServiceMonitor widget-system/metrics") {
			t.Errorf("got warnings %q", warnings)
		}
		if got := webhookConfigurations(t, env); !slices.Equal(got, []string{"widget-checks", "widget-defaults"}) {
			t.Errorf("got webhook configurations %v", got)
		}
		live := must(env.Client.Dynamic.Resource(admissionResources[mutatingKind]).Get(t.Context(), "widget-defaults", metav1.GetOptions{}))(t)
		if len(live.GetAnnotations()) > 0 {
			t.Errorf("cert-manager would still inject its CA: %v", live.GetAnnotations())
		}
		if got := must(DanglingWebhooksIn(t.Context(), env.Client))(t); len(got) > 0 {
			t.Errorf("dangling: %q", got)
		}
		if got := DanglingWebhooks(spec.Manifests); len(got) != 3 {
			t.Errorf("the scenario's own objects were changed: %q", got)
		}
	})

	t.Run("account", func(t *testing.T) {
		if mode := must(os.Stat(p.runtime.Kubeconfig))(t).Mode().Perm(); mode != 0o600 {
			t.Errorf("the kubeconfig has mode %o", mode)
		}
		own := must(kube.New(must(controlplane.LoadKubeconfig(p.runtime.Kubeconfig))(t)))(t)
		_, err := own.Typed.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
		wantError(t, err, `User "`+operatorUser+`" cannot list`)
		if p.User() != operatorUser {
			t.Errorf("got user %s", p.User())
		}
	})

	t.Run("metrics and profiles", func(t *testing.T) {
		eventually(t, "a reconcile to be counted", func() bool {
			got := scrapeOnce(t, p.Scraper())
			return len(got) == 4 && got[0].Value > 0 && got[3].Name == "widgets"
		})
		dir := filepath.Join(t.TempDir(), "profiles")
		if err := p.SaveProfiles(t.Context(), dir, "loop[1]/deploy"); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"widgets-loop_1_deploy-heap.pprof", "widgets-loop_1_deploy-goroutine.pprof"} {
			if data := must(os.ReadFile(filepath.Join(dir, name)))(t); !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
				t.Errorf("%s is not a compressed profile", name)
			}
		}
	})

	t.Run("restart", func(t *testing.T) {
		pid := p.child.PID
		if err := p.Interrupt(t.Context(), Outage{}); err != nil {
			t.Fatal(err)
		}
		checkWebhooks(t, env)
		if usage := p.Usage(); p.child.PID == pid || usage.ResidentBytes == 0 {
			t.Errorf("process %d became %d, with %+v", pid, p.child.PID, usage)
		}
	})

	t.Run("stop", func(t *testing.T) {
		if err := p.Stop(); err != nil {
			t.Fatal(err)
		}
		if proc.Find(env.Dir, "widgets") != nil || exists(p.runtime.Kubeconfig) || !exists(proc.LogPath(env.Dir, "widgets")) {
			t.Error("want the process and its kubeconfig gone, and its log kept")
		}
		if got := webhookConfigurations(t, env); len(got) > 0 {
			t.Errorf("left behind: %v", got)
		}
		select {
		case err := <-p.Died():
			t.Errorf("a restart or a stop was reported as a death: %v", err)
		default:
		}
		wantError(t, p.Interrupt(t.Context(), Outage{}), "has been stopped")
		if samples, _, err := p.Scraper().Scrape(t.Context()); samples != nil || err != nil {
			t.Errorf("scraping a process that has gone: got %v, %v", samples, err)
		}
	})
}

func TestProcessThatIsNotToldItsPortUsesTheManifests(t *testing.T) {
	port := must(freePort())(t)
	env, spec := newEnv(t), operator(t, fmt.Sprint("-webhook-port=", port))
	spec.Manifests = manifests(t, "9443", fmt.Sprint(port))

	busy := must(net.Listen("tcp", loopbackAddress(port)))(t)
	_, err := Start(t.Context(), env, spec)
	wantError(t, err, fmt.Sprint("need port ", port), "process.ports.webhook")
	_ = busy.Close()

	env.Embedded = false // an existing cluster on loopback does as well
	start(t, env, spec)
	checkWebhooks(t, env)
}

func TestDenials(t *testing.T) {
	env := newEnv(t)
	p := start(t, env, operator(t, "-fault=forbidden"))
	must(createWidget(t, env, "v1", "{replicas: 0}"))(t)
	eventually(t, "a denial", func() bool { return len(p.Denials()) > 0 })
	want := `secrets is forbidden: User "` + operatorUser + `" cannot create resource "secrets" in API group "" in the namespace "default"`
	if got := p.Denials(); !slices.Equal(got, []string{want}) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStartFailures(t *testing.T) {
	t.Run("exit", func(t *testing.T) {
		env, spec := newEnv(t), operator(t, "-fault=nonsense")
		spec.StartTimeout = time.Hour
		_, err := Start(t.Context(), env, spec)
		if _, ok := errors.AsType[*proc.ExitError](err); !ok {
			t.Errorf("got %T, want an ExitError", err)
		}
		wantError(t, err, "exit status 1", `unknown fault "nonsense"`)
		if got := webhookConfigurations(t, env); len(got) > 0 {
			t.Errorf("left behind: %v", got)
		}
	})
	t.Run("a webhook path that is not served", func(t *testing.T) {
		env, spec := newEnv(t), operator(t)
		spec.Manifests = manifests(t, "/validate", "/missing")
		var err error
		for spec.StartTimeout = time.Second; spec.StartTimeout < patience && !strings.Contains(fmt.Sprint(err), "404"); spec.StartTimeout *= 2 {
			if _, err = Start(t.Context(), env, spec); err == nil {
				t.Fatal("it started")
			}
		}
		wantError(t, err, "process widgets: not ready after", "webhook check.widgets.example.com", "webhooks.yaml:", "/missing answers 404")
		if !errors.Is(err, ErrNotReady) {
			t.Errorf("%v is not ErrNotReady", err)
		}
	})
	t.Run("a webhook with another Service", func(t *testing.T) {
		spec := operator(t)
		spec.Manifests = manifests(t, "name: widget-webhooks, path: /mutate", "name: other, path: /mutate")
		_, err := Start(t.Context(), newEnv(t), spec)
		wantError(t, err, "webhook default.widgets.example.com", "Service widget-system/other, which has no process behind it")
	})
	t.Run("no such account", func(t *testing.T) {
		spec := script("")
		spec.ServiceAccount = "default/nobody"
		_, err := Start(t.Context(), newEnv(t), spec)
		wantError(t, err, "ServiceAccount default/nobody", "not found")
		if _, ok := errors.AsType[*outcome.InputError](err); !ok {
			t.Errorf("got %T, want bad input", err)
		}
	})
}

func TestDeathIsReportedAfterARestartToo(t *testing.T) {
	trigger := filepath.Join(t.TempDir(), "exit")
	p := start(t, newEnv(t), script(fmt.Sprintf("until [ -e '%s' ]; do sleep 0.05; done; echo farewell", trigger)))
	if err := errors.Join(p.Interrupt(t.Context(), Outage{}), os.WriteFile(trigger, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	select {
	case err := <-p.Died():
		wantError(t, err, "script exited (exit status 0)", "farewell")
	case <-time.After(patience):
		t.Fatal("no death was reported")
	}
	wantError(t, p.Interrupt(t.Context(), Outage{}), "farewell")
}

// Each burner ends once the kernel says that it has used 0.3 s, so the total is known.
func TestCPUIsCountedOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reports the CPU time of children that have ended")
	}
	p := start(t, newEnv(t), script(`
		burn() { sh -c 'until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/$$/stat && [ $((user + system)) -ge 30 ]; do :; done'; }
		trap 'burn; exit' TERM
		burn
		(burn &) | cat
		sleep 600 &
		echo rested
		wait`))
	expect := func(rests int, burners float64) {
		t.Helper()
		eventually(t, "the script to rest", func() bool {
			p.Usage() // readings taken while children end must not inflate the total
			return strings.Count(proc.LogTail(p.env.Dir, "script"), "rested") == rests
		})
		if got := p.Usage().CPUSeconds; got < 0.3*burners-0.05 || got > 0.3*burners+0.25 {
			t.Errorf("got %.2fs, want %g burners of 0.3s", got, burners)
		}
	}
	expect(1, 2) // a child and an orphan
	if err := p.Interrupt(t.Context(), Outage{}); err != nil {
		t.Fatal(err)
	}
	expect(2, 5) // one more on the way out, and the first two again
}

func TestEnvironmentLeadsToNoOtherCluster(t *testing.T) {
	env, home := newEnv(t), t.TempDir()
	err := errors.Join(os.Mkdir(home+"/.kube", 0o700), os.WriteFile(home+"/.kube/config", []byte("another"), 0o600),
		os.WriteFile(home+"/tool", []byte("still there\n"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	for _, name := range []string{"KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"} {
		t.Setenv(name, "another")
	}
	spec := script(`env | grep =another; grep another ~/.kube/config; cmp "$KUBECONFIG" ~/.kube/config; cat ~/tool
		ls "$TMPDIR/k8s-webhook-server/serving-certs"; echo "$POD_NAMESPACE $OPERATOR_NAMESPACE $OWN"`)
	spec.Manifests, spec.ServiceAccount = must(input.Read([]string{"../../testing/testoperator/testdata/manifests/operator.yaml"}, nil))(t), ""
	p := start(t, env, spec)
	<-p.Died()
	want := "still there\nca.crt\ntls.crt\ntls.key\nwidget-system widget-system value"
	if got := proc.LogTail(env.Dir, "script"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if err := p.Stop(); err != nil || !exists(home+"/tool") {
		t.Errorf("Stop: %v; the user's files must outlive it", err)
	}
}

func TestDanglingWebhooksIn(t *testing.T) {
	env := newEnv(t)
	// It has no rules, so nothing is ever sent to it.
	objects := parse(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: stray}
webhooks:
- {name: stray.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore, clientConfig: {service: {namespace: a, name: b}}}`)
	if err := env.Apply(t.Context(), objects); err != nil {
		t.Fatal(err)
	}
	got := must(DanglingWebhooksIn(t.Context(), env.Client))(t)
	if len(got) != 1 || !strings.Contains(got[0], "stray.example.com") || !strings.Contains(got[0], "Service a/b") || !strings.Contains(got[0], "Ignore") {
		t.Errorf("got %q", got)
	}
	if err := env.Client.Dynamic.Resource(admissionResources[validatingKind]).Delete(t.Context(), "stray", metav1.DeleteOptions{}); err != nil {
		t.Error(err)
	}
}
