package undertest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

const aggregated = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.api.example.com},
  spec: {service: {namespace: widget-system, name: widget-webhooks}}}`

func TestCheckManifests(t *testing.T) {
	two := append(manifests(t), parse(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: cache}}")...)
	for name, test := range map[string]struct {
		objects                 []input.Object
		replaces, account, want string
	}{
		"the only Deployment":     {objects: manifests(t)},
		"one of two":              {objects: two, replaces: "widget-operator"},
		"the default account":     {objects: two[len(two)-1:], replaces: "cache"},
		"an account alone":        {account: "kube-system/other"},
		"two and no choice":       {objects: two, want: "set replaces to one of widget-system/widget-operator, cache"},
		"no such Deployment":      {objects: two, replaces: "x", want: "only these Deployments"},
		"nothing to replace":      {replaces: "x", want: "have no Deployment"},
		"no account":              {want: "set serviceAccount"},
		"half an account":         {account: "name", want: "not namespace/name"},
		"an account not included": {objects: manifests(t, "serviceAccountName: widget-operator", "serviceAccountName: x"), want: "ServiceAccount x, which is not in"},
		"an aggregated API":       {objects: append(manifests(t), parse(t, aggregated)...)},
		"a webhook of nobody's":   {objects: manifests(t, "selector: {app: widget-operator}", "selector: {app: other}"), want: "no process behind it"},
	} {
		t.Run(name, func(t *testing.T) {
			spec := script("")
			spec.Manifests, spec.Replaces, spec.ServiceAccount = test.objects, test.replaces, test.account
			if err := Check(spec, true); test.want != "" {
				wantError(t, err, "process script: ", test.want)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestCheckCommand(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"manager": 0o700, "notes": 0o600} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	for program, want := range map[string]string{
		"sh": "", "./manager": "", dir + "/manager": "", "../" + filepath.Base(dir) + "/manager": "",
		"manager": "write ./manager", "./absent": "build it first", "./notes": "not an executable", "": "is empty",
	} {
		if err := checkCommand(scenario.Command{Args: []string{program}, Dir: dir}); want != "" {
			wantError(t, err, want)
		} else if err != nil {
			t.Error(err)
		}
	}
	if err := checkCommand(scenario.Command{Args: []string{"manager"}, Env: map[string]string{"PATH": dir}}); err != nil {
		t.Errorf("with the command's own PATH: %v", err)
	}
}

func TestWebhookRouting(t *testing.T) {
	for name, test := range map[string]struct {
		edits        []string
		served, port int
	}{
		"a named port":          {served: 3, port: 9443},
		"another named port":    {edits: []string{"9443", "8443"}, served: 3, port: 8443},
		"a numbered port":       {edits: []string{"targetPort: webhooks", "targetPort: 10250"}, served: 3, port: 10250},
		"no target port":        {edits: []string{", targetPort: webhooks", ""}, served: 3, port: 443},
		"another pod's Service": {edits: []string{"selector: {app: widget-operator}", "selector: {app: other}"}},
		"no selector":           {edits: []string{"selector: {app: widget-operator}", "type: ClusterIP"}},
		"another namespace":     {edits: []string{"{namespace: widget-system, name", "{namespace: other, name"}},
	} {
		t.Run(name, func(t *testing.T) {
			in := must(readInstallation(scenario.Process{Manifests: manifests(t, test.edits...)}, "default"))(t)
			if len(in.served) != test.served || len(in.foreign) != 3-test.served {
				t.Fatalf("got %d served and %d foreign hooks, want %d of 3 served", len(in.served), len(in.foreign), test.served)
			}
			for _, h := range in.served {
				if got := in.containerPort(h); got != test.port {
					t.Errorf("%s: got port %d, want %d", h, got, test.port)
				}
			}
		})
	}
}

// The route is judged from the address alone: nothing is sent.
func TestRemoteClusterCannotCallWebhooks(t *testing.T) {
	p := Process{env: Env{Client: &kube.Client{Config: &rest.Config{Host: "https://cluster.invalid:6443"}}}}
	p.install = must(readInstallation(scenario.Process{Manifests: manifests(t)}, "default"))(t)
	wantError(t, p.checkWebhookRoutes(), "cluster.invalid:6443 cannot call", "use the embedded cluster")
	p.install.served = nil
	if err := p.checkWebhookRoutes(); err != nil {
		t.Errorf("without webhooks: %v", err)
	}
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"127.0.0.1": true, "::1": true, "localhost": true, "": false, "0.0.0.0": false, "192.0.2.1": false, "localhost.invalid": false,
	} {
		if got := input.IsLoopback(host); got != want {
			t.Errorf("input.IsLoopback(%q) = %t", host, got)
		}
	}
}

func TestDanglingWebhooks(t *testing.T) {
	harmless := parse(t, `
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: local}, spec: {service: null}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: m}, webhooks: [7, {clientConfig: {url: "https://127.0.0.1/"}}]}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: one-version},
  spec: {versions: [{name: v1}], conversion: {webhook: {clientConfig: {service: {name: s}}}}}}`)
	got := DanglingWebhooks(append(append(manifests(t), harmless...), parse(t, aggregated)...))
	want := []string{
		"the conversion webhook of CustomResourceDefinition widgets.example.com (crd.yaml:1) points at Service widget-system/widget-webhooks",
		"webhook default.widgets.example.com of MutatingWebhookConfiguration widget-defaults (webhooks.yaml:",
		"webhook check.widgets.example.com of ValidatingWebhookConfiguration widget-checks (webhooks.yaml:",
		"APIService v1.api.example.com (extra.yaml:1) points at",
	}
	if len(got) != len(want) {
		t.Fatalf("got %q", got)
	}
	for i := range want {
		if !strings.HasPrefix(got[i], want[i]) {
			t.Errorf("got %q, want it to start with %q", got[i], want[i])
		}
	}
}
