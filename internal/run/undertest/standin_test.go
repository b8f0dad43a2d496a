package undertest

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/controlplane/certs"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
)

func needNamespaces(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has namespaces")
	}
	if err := proc.CheckSandbox(); err != nil {
		t.Fatalf("this test needs namespaces: %v", err)
	}
}

func writeScript(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// awaitLog returns the whole log once it has a text.
func awaitLog(t *testing.T, p *Process, text string) string {
	t.Helper()
	eventually(t, "the log to say "+text, func() bool {
		return p.current().Ended() || strings.Contains(string(proc.LogEnd(p.env.Dir, p.spec.Name)), text)
	})
	return string(proc.LogEnd(p.env.Dir, p.spec.Name))
}

func collectWarnings(env *Env) func() string {
	var mu sync.Mutex
	var all string
	env.Warn = func(text string) {
		mu.Lock()
		defer mu.Unlock()
		all += text + "\n"
	}
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return all
	}
}

func patchSettings(t *testing.T, env Env, namespace, patch string) {
	t.Helper()
	must(env.Client.Typed.CoreV1().ConfigMaps(namespace).Patch(t.Context(), "settings", types.MergePatchType, []byte(patch), metav1.PatchOptions{}))(t)
}

// The emptyDir hides /tmp, which on Linux holds the script and the state directory too.
func TestVolumesAreAtTheirPathsAndFollow(t *testing.T) {
	needNamespaces(t)
	env := newEnv(t)
	p := start(t, env, shipped(t, "volumes", `
      volumes: [{name: tmp, emptyDir: {}}, {name: config, configMap: {name: settings}}, {name: late, secret: {secretName: late, optional: true}},
        {name: all, projected: {defaultMode: 256, sources: [
          {secret: {name: login, items: [{key: user, path: deep/user, mode: 448}]}},
          {serviceAccountToken: {path: token, audience: vault}},
          {downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]}}],
      containers: [{name: a, args: [$(MODE)], env: [{name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}], volumeMounts: [
        {name: late, mountPath: /etc/scalesim-test/late}, {name: config, mountPath: /etc/scalesim-test}, {name: tmp, mountPath: /tmp},
        {name: config, mountPath: /scalesim-test.txt, subPath: mode}, {name: all, mountPath: /tmp/all}]}]`, writeScript(t, `
		account=/var/run/secrets/kubernetes.io/serviceaccount
		echo "$1 $(cat /scalesim-test.txt) $(cat $account/namespace) $(uname -n) ${KUBECONFIG:-in-cluster}" $(ls $account)
		echo $(cd /tmp/all; cat deep/user; echo; cat labels; echo; stat -Lc %a deep/user labels; cmp -s token $account/token || echo own token)
		touch /etc/scalesim-test/x 2>/dev/null || echo read-only
		readlink /proc/self/ns/net
		echo start >>/tmp/scalesim-test; echo "starts: $(wc -l </tmp/scalesim-test)"
		until [ -e /etc/scalesim-test/late/key ] && [ ! -e /etc/scalesim-test/level ]; do sleep 0.05; done
		echo "followed: $(cat /etc/scalesim-test/mode) $(cat /scalesim-test.txt)"
		exec sleep 600`)))
	awaitLog(t, p, "starts: 1")
	patchSettings(t, env, "volumes", `{"data": {"mode": "lazy", "level": null}}`)
	late := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "late"}, StringData: map[string]string{"key": "value"}}
	must(env.Client.Typed.CoreV1().Secrets("volumes").Create(t.Context(), late, metav1.CreateOptions{}))(t)
	want := "eager eager volumes op-local-op in-cluster ca.crt namespace token\nadmin app=\"op\" tier=\"a\" 700 400 own token\nread-only\nnet:"
	log := awaitLog(t, p, "followed")
	if !strings.HasPrefix(log, want) || !strings.HasSuffix(log, "starts: 1\nfollowed: lazy eager\n") ||
		strings.Contains(log, must(os.Readlink("/proc/self/ns/net"))(t)) {
		t.Fatalf("got\n%s", log)
	}
	if err := p.Interrupt(t.Context(), Outage{}); err != nil {
		t.Fatal(err)
	}
	if log := awaitLog(t, p, "starts: 2"); !strings.Contains(log, "lazy lazy volumes") {
		t.Errorf("a restart must read variables and subPaths again:\n%s", log)
	}
	for _, path := range []string{"/etc/scalesim-test", "/scalesim-test.txt", "/tmp/scalesim-test"} {
		if exists(path) {
			t.Errorf("%s was created on the machine", path)
		}
	}
}

func TestWithoutNamespacesPathsAreRewritten(t *testing.T) {
	t.Setenv("SCALESIM_NAMESPACES", "off")
	env := newEnv(t)
	warnings := collectWarnings(&env)
	busy := must(net.Listen("tcp", loopbackAddress(0)))(t)
	defer busy.Close()
	_, err := Start(t.Context(), env, shipped(t, "rewritten", fmt.Sprintf(`containers: [{name: a, readinessProbe: {tcpSocket: {port: %d}}}]`, busy.Addr().(*net.TCPAddr).Port), "sh"))
	wantError(t, err, "no network of its own, and needs port")

	p := start(t, env, shipped(t, "rewritten", `volumes: [{name: config, configMap: {name: settings}}, {name: login, secret: {secretName: login}}],
      containers: [{name: a, args: [/etc/op/mode], env: [{name: LOGIN, value: /login}], volumeMounts: [{name: config, mountPath: /etc/op}, {name: login, mountPath: /login}]}]`,
		writeScript(t, `
		echo "$(cat "$1") $(cat "$LOGIN/user") ${KUBERNETES_SERVICE_HOST:-outside}" $(ls "$TMPDIR/k8s-webhook-server/serving-certs/")
		until [ -f "$(cat "$1")" ]; do sleep 0.05; done; echo "followed: $(cat "$(cat "$1")")"; exec sleep 600`)))
	awaitLog(t, p, "eager")
	patchSettings(t, env, "rewritten", `{"data": {"mode": "/login/user"}}`)
	if log := awaitLog(t, p, "followed"); log != "eager admin outside ca.crt tls.crt tls.key\nfollowed: admin\n" {
		t.Errorf("got\n%s", log)
	}
	wantError(t, errors.New(warnings()), "without Linux namespaces: SCALESIM_NAMESPACES is off", "/etc/op, /login, "+accountDir+"\n", "leader election", "dial any address")
}

// shippedOperator is the test operator on fixed ports, with a Secret where its certificate belongs.
// The shell text onceCertified runs before it, when the certificate is there.
func shippedOperator(t *testing.T, onceCertified, extra string) scenario.Process {
	binary := writeScript(t, `until [ -e `+defaultCertDir+`/tls.key ]; do sleep 0.05; done
		`+onceCertified+`
		exec "$OPERATOR" "$@"`)
	env := map[string]string{"OPERATOR": testcluster.Operator(t)}
	return scenario.Process{
		Name: "widgets", AsShipped: true, StartTimeout: patience,
		Manifests: append(manifests(t, "        ports:\n", `        args: [-http-port=80]
        readinessProbe: {httpGet: {port: http, path: /readyz}}
        volumeMounts: [{name: cert, mountPath: `+defaultCertDir+`}]
        ports:
        - {name: http, containerPort: 80}
`, "      containers:", "      volumes: [{name: cert, secret: {secretName: serving}}]\n      containers:"), parse(t, extra)...),
		Launch: func(scenario.Runtime) (scenario.Launch, error) {
			return scenario.Launch{Command: scenario.Command{Args: []string{binary}, Env: env}}, nil
		},
	}
}

// forgetOperator removes what would mislead the next test on the shared cluster.
func forgetOperator(t *testing.T, env Env) {
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		_, err := env.Client.Dynamic.Resource(kube.CRDs).Patch(ctx, "widgets.example.com", types.MergePatchType,
			[]byte(`{"spec": {"conversion": {"strategy": "None", "webhook": null}}}`), metav1.PatchOptions{})
		err = errors.Join(err, env.Client.Typed.AppsV1().Deployments("widget-system").Delete(ctx, "widget-operator", metav1.DeleteOptions{}))
		if err := errors.Join(err, env.Client.Typed.CoreV1().Secrets("widget-system").Delete(ctx, "serving", metav1.DeleteOptions{})); err != nil {
			t.Error(err)
		}
	})
}

func TestOperatorThatExpectsCertManager(t *testing.T) {
	needNamespaces(t)
	env, spec := newEnv(t), certifiedOperator(t, "\n---\n"+aggregated+`
---
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: self, namespace: widget-system}}`)
	warnings := collectWarnings(&env)
	p := start(t, env, spec)
	checkWebhooks(t, env)
	wantError(t, errors.New(warnings()), "left out APIService v1.api.example.com")
	if got := must(DanglingWebhooksIn(t.Context(), env.Client))(t); len(got) > 0 {
		t.Errorf("dangling: %q", got)
	}
	if err := p.Interrupt(t.Context(), Outage{}); err != nil {
		t.Fatal(err)
	}
	checkWebhooks(t, env)
	if got := p.Listening(); !slices.Equal(got, []int{80, 9443}) {
		t.Errorf("it listens on %v", got)
	}
	if connection, err := p.Dial(t.Context(), 81); err == nil {
		t.Errorf("a closed port gave %v", connection)
	}
	response := must(http.Get("http://" + loopbackAddress(p.Ports()["http"]) + "/metrics"))(t)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || p.Usage().ResidentBytes == 0 {
		t.Errorf("the forward answers %s, and the usage is %+v", response.Status, p.Usage())
	}
}

func TestAnExitThatChangedNoVolumeIsFinal(t *testing.T) {
	needNamespaces(t)
	env := newEnv(t)
	_, err := Start(t.Context(), env, shipped(t, "final", `containers: [{name: a, readinessProbe: {tcpSocket: {port: 80}}}]`, writeScript(t, "echo started")))
	wantError(t, err, "op exited (exit status 0)")
	if log := proc.LogTail(env.Dir, "op"); log != "started" {
		t.Errorf("want one start, got the log %q", log)
	}
}

func TestOperatorThatMakesItsOwnCertificate(t *testing.T) {
	needNamespaces(t)
	t.Run("and waits for the mount", func(t *testing.T) { makeOwnCertificate(t, "") })
	t.Run("and exits to be restarted", func(t *testing.T) { makeOwnCertificate(t, `mkdir "$HOME/exited-once" && exit 0`) })
}

// makeOwnCertificate does the operator's part: it fills the Secret, and later writes the caBundles.
func makeOwnCertificate(t *testing.T, onceCertified string) {
	env, spec := newEnv(t), shippedOperator(t, onceCertified, `{apiVersion: v1, kind: Secret, metadata: {name: serving, namespace: widget-system}}`)
	for _, h := range serviceHooks(spec.Manifests) {
		h.object.SetAnnotations(nil)
	}
	dir := t.TempDir()
	bundle := base64.StdEncoding.EncodeToString(must(certs.WriteServing(dir, "widget-webhooks.widget-system.svc"))(t))
	forgetOperator(t, env)
	started := make(chan *Process, 1)
	go func() {
		p, err := Start(t.Context(), env, spec)
		if err != nil {
			t.Error(err)
		}
		started <- p
	}()
	eventually(t, "the process", func() bool { return proc.Find(env.Dir, spec.Name) != nil || len(started) > 0 })
	filled := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "serving"}, Data: map[string][]byte{}}
	for _, name := range tlsFiles {
		filled.Data[name] = must(os.ReadFile(filepath.Join(dir, name)))(t)
	}
	must(env.Client.Typed.CoreV1().Secrets("widget-system").Update(t.Context(), filled, metav1.UpdateOptions{}))(t)
	eventually(t, "its ports", func() bool {
		child := proc.Find(env.Dir, spec.Name)
		return len(started) > 0 || child != nil && len(child.Listening()) == 2
	})
	for _, h := range serviceHooks(spec.Manifests) {
		if len(started) > 0 {
			t.Fatalf("the start ended before %s had a CA", h)
		}
		h.config["caBundle"] = bundle
		must(env.Client.Apply(t.Context(), h.object.Unstructured))(t)
	}
	if p := <-started; p != nil {
		checkWebhooks(t, env)
		if len(p.Died()) > 0 {
			t.Errorf("a death was reported: %v", <-p.Died())
		}
		if err := p.Stop(); err != nil || len(webhookConfigurations(t, env)) > 0 {
			t.Errorf("Stop: %v; left behind: %v", err, webhookConfigurations(t, env))
		}
	}
}
