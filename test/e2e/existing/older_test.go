//go:build oldkubernetes

// This test needs programs that Go cannot build: .ci/run installs them, and
// runs it with -tags oldkubernetes.

package existing

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/certs"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestKubernetes133(t *testing.T) {
	dir := t.TempDir()
	listener := e2e.Must(net.Listen("tcp4", "127.0.0.1:0"))(t)
	port := listener.Addr().(*net.TCPAddr).Port
	e2e.Must(certs.WriteServing(dir))(t)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	_, _, keyErr := keyutil.LoadOrGenerateKeyFile(filepath.Join(dir, "sa.key"))
	if err := errors.Join(keyErr, listener.Close(),
		os.WriteFile(filepath.Join(dir, "tokens.csv"), []byte("secret,admin,admin,system:masters\n"), 0o600),
		os.WriteFile(kubeconfig, fmt.Appendf(nil, "{current-context: old, contexts: [{name: old, context: {cluster: old, user: old}}], users: [{name: old, user: {token: secret}}],"+
			" clusters: [{name: old, cluster: {server: 'https://127.0.0.1:%d', certificate-authority: ca.crt}}]}", port), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	start := func(line string) {
		args := strings.Fields(line)
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		var log e2e.Buffer
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &log, &log
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = cmd.Wait()
			if t.Failed() {
				t.Logf("%s:\n%s", args[0], log.String()[max(0, len(log.String())-2000):])
			}
		})
	}
	start("etcd --log-level=error --listen-client-urls=unix://client:0 --advertise-client-urls=unix://client:0 --listen-peer-urls=unix://peer:0")
	start(fmt.Sprintf(`kube-apiserver --etcd-servers=unix://client:0 --bind-address=127.0.0.1 --secure-port=%d --advertise-address=127.0.0.1
		--endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv --authorization-mode=RBAC
		--service-account-issuer=https://kubernetes.default.svc --service-account-key-file=sa.key --service-account-signing-key-file=sa.key
		--service-cluster-ip-range=172.30.0.0/16`, port))
	client := e2e.Must(kube.New(e2e.Must(controlplane.LoadKubeconfig(kubeconfig))(t)))(t)
	e2e.Eventually(t, func() error {
		return client.Typed.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
	start("kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --flex-volume-plugin-dir=flex")
	start("kube-scheduler --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false")
	e2e.Eventually(t, func() error {
		_, err := client.Typed.CoreV1().ServiceAccounts("default").Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})

	e2e.Equal(t, "the server's minor version", e2e.Must(client.Typed.Discovery().ServerVersion())(t).Minor, "33")
	e2e.Apply(t, client, bystander)
	upAndDown(t, client, kubeconfig, "local")
	// No version that can be emulated lacks the API for devices.
	devices := e2e.Scenario(t, "nodes: [{name: plain, count: 1}]\nsteps:\n- {name: first, exec: {command: ['false']}}\n"+
		"- {name: grow, addNodes: {name: gpu, count: 1, devices: [{driver: a.io, count: 1}]}}")
	e2e.NewUser(t).Run(t, 2, "run", devices, "--kubeconfig", kubeconfig).Says("pool gpu has devices", "from 1.34 on")
	isClean(t, client)
}
