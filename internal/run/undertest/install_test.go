package undertest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

func deploymentOf(name, pod string) string {
	return fmt.Sprintf(`
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s, namespace: pair}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: pair, labels: null}, spec: {replicas: 3, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {serviceAccountName: %[1]s, %[2]s}}}}`, name, pod)
}

func mayCreateSecrets(account string) string {
	return `
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: secrets, namespace: pair}, rules: [{apiGroups: [""], resources: [secrets], verbs: [create]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: secrets, namespace: pair},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: secrets}, subjects: [{kind: ServiceAccount, name: ` + account + `}]}`
}

const (
	plainPod    = `containers: [{name: a, image: a}]`
	mountingPod = `volumes: [{name: v, secret: {secretName: made}}], containers: [{name: a, image: a, volumeMounts: [{name: v, mountPath: /made}]}]`
)

func standingIn(name string, objects []input.Object, program string) scenario.Process {
	return scenario.Process{
		Name: name, Replaces: name, AsShipped: true, Manifests: objects, StartTimeout: patience,
		Launch: func(scenario.Runtime) (scenario.Launch, error) {
			return scenario.Launch{Command: scenario.Command{Args: []string{program}}}, nil
		},
	}
}

func TestInstalls(t *testing.T) {
	process := func(replaces string, others ...string) scenario.Process {
		text := deploymentOf(replaces, plainPod)
		for _, other := range others {
			text += deploymentOf(other, plainPod)
		}
		return standingIn(replaces, parse(t, text), "sh")
	}
	for want, specs := range map[string][]scenario.Process{
		"[a] [b]":        {process("a", "x"), process("b", "x")},
		"[a] [a]":        {process("a"), process("a")},
		"[a c] [script]": {process("a", "c"), script(""), process("c", "a")},
		"[a b c]":        {process("a"), process("b"), process("c", "b", "a")},
	} {
		var got []string
		for _, install := range Installs(specs) {
			var names []string
			for _, spec := range install {
				names = append(names, spec.Name)
			}
			got = append(got, fmt.Sprint(names))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestASecretMayBeLeftToAProcessThatMayCreateIt(t *testing.T) {
	for _, test := range []struct {
		creator   string
		processes []string
		want      string
	}{
		{"nobody", []string{"maker", "user"}, "refused"},
		{"maker", []string{"user"}, "refused"},
		{"maker", []string{"user", "maker"}, "[Secret made] []"},
		{"user", []string{"user"}, "[] [Secret made]"},
	} {
		objects := parse(t, deploymentOf("maker", plainPod)+deploymentOf("user", mountingPod)+mayCreateSecrets(test.creator))
		var specs []scenario.Process
		for _, name := range test.processes {
			specs = append(specs, standingIn(name, objects, "sh"))
		}
		if all, err := readInstallations(specs, ""); test.want == "refused" {
			wantError(t, err, "process user: ", "Secret made is not in the manifests")
		} else if err != nil || fmt.Sprint(all[0].pod.awaited, all[0].pod.selfMade) != test.want {
			t.Errorf("%+v: got %v, or other sources", test, err)
		}
	}
}

func startAll(t *testing.T, env Env, specs ...scenario.Process) (Install, <-chan error) {
	install, started := must(NewInstall(env, specs))(t), make(chan error, 1)
	go func() { started <- install.Start(t.Context()) }()
	t.Cleanup(func() {
		for _, p := range install {
			if err := p.Stop(); err != nil {
				t.Error(err)
			}
		}
	})
	return install, started
}

func TestProcessesOfOneInstallWaitForEachOtherAndFindThemselves(t *testing.T) {
	needNamespaces(t)
	env, ctx := newEnv(t), t.Context()
	warnings := collectWarnings(&env)
	objects := parse(t, `{apiVersion: v1, kind: Namespace, metadata: {name: pair}}
---
{apiVersion: v1, kind: Service, metadata: {name: user, namespace: pair}, spec: {selector: {app: user}, ports: [{port: 443, targetPort: 9443}]}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: pairs.example.org}, spec: {group: example.org, scope: Cluster,
  names: {kind: Pair, plural: pairs}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`+
		deploymentOf("user", mountingPod)+deploymentOf("maker", plainPod)+mayCreateSecrets("maker"))
	program := writeScript(t, `echo "$HOSTNAME $(cat /made/key 2>/dev/null)"; exec sleep 600`)
	install, started := startAll(t, env, standingIn("user", objects, program), standingIn("maker", objects, program))
	eventually(t, "the maker", func() bool { return proc.Find(env.Dir, "maker") != nil || len(started) > 0 })
	made := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "made"}, StringData: map[string]string{"key": "value"}}
	must(env.Client.Typed.CoreV1().Secrets("pair").Create(ctx, made, metav1.CreateOptions{}))(t)
	if err := <-started; err != nil || warnings() != "" {
		t.Fatal(err, warnings())
	}
	watch, err := env.Client.Typed.Discovery().RESTClient().Get().AbsPath("/apis/example.org/v1/pairs").Param("watch", "true").MaxRetries(0).Stream(ctx)
	if err != nil || watch.Close() != nil {
		t.Errorf("the first watch of a new kind: %v", err)
	}
	name, content, _ := strings.Cut(awaitLog(t, install[0], "\n"), " ")
	if content != "value\n" {
		t.Errorf("it started with %q in its volume", content)
	}
	pod := must(env.Client.Typed.CoreV1().Pods("pair").Get(ctx, name, metav1.GetOptions{}))(t)
	set := must(env.Client.Typed.AppsV1().ReplicaSets("pair").Get(ctx, pod.OwnerReferences[0].Name, metav1.GetOptions{}))(t)
	if pod.Spec.NodeName != "" || set.OwnerReferences[0].Name != "user" {
		t.Errorf("its pod is on node %q, and of %+v", pod.Spec.NodeName, set.OwnerReferences)
	}
	eventually(t, "its Deployment to be available", func() bool {
		status := must(env.Client.Typed.AppsV1().Deployments("pair").Get(ctx, "user", metav1.GetOptions{}))(t).Status
		return status.Replicas == 1 && status.AvailableReplicas == 1
	})
	endpoints := must(env.Client.Typed.DiscoveryV1().EndpointSlices("pair").List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=user"}))(t)
	if !slices.ContainsFunc(endpoints.Items, func(s discoveryv1.EndpointSlice) bool { return len(s.Endpoints) == 1 && *s.Ports[0].Port == 9443 }) {
		t.Errorf("its Service has no endpoint: %+v", endpoints.Items)
	}
}

// certifiedOperator is the test operator as it ships for cert-manager.
func certifiedOperator(t *testing.T, extra string) scenario.Process {
	spec := shippedOperator(t, "", `
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: widget-webhooks, namespace: widget-system},
  spec: {secretName: serving, dnsNames: [widget-webhooks.widget-system.svc]}}`+extra)
	for _, h := range serviceHooks(spec.Manifests) {
		annotate(h.object, "cert-manager.io/inject-ca-from", "widget-system/widget-webhooks")
	}
	forgetOperator(t, newEnv(t))
	return spec
}

// The certificate is made for the first process, which answers no webhook.
func TestWebhooksOfASecondDeployment(t *testing.T) {
	needNamespaces(t)
	env, webhook := newEnv(t), certifiedOperator(t, strings.ReplaceAll(deploymentOf("first", plainPod), "namespace: pair", "namespace: widget-system"))
	webhook.Replaces = "widget-operator"
	first := standingIn("first", webhook.Manifests, writeScript(t, "exec sleep 600"))
	wantError(t, CheckManifests([]scenario.Process{first}, true), "no process behind it")
	_, started := startAll(t, env, first, webhook)
	if err := errors.Join(CheckManifests([]scenario.Process{first, webhook}, true), <-started); err != nil {
		t.Fatal(err)
	}
	checkWebhooks(t, env)
}
