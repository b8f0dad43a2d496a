package run

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestAFrozenComponentIsNotTheWorkloadsFault(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	gate := filepath.Join(t.TempDir(), "frozen")
	run := user.Start(t, "", "run", "--profile", "fast", e2e.Scenario(t, twoNodes+
		"- {name: first, exec: {command: ['true']}}\n- {name: gate, exec: {command: [sh, -c, 'until [ -e "+gate+" ]; do sleep 0.1; done']}}\n"+
		apply(e2e.Deployment("web", 2, e2e.Container), ", timeout: 6s"))).Reaches("- first:")
	scheduler := user.Processes()["kube-scheduler"]
	if err := errors.Join(syscall.Kill(scheduler.PID, syscall.SIGSTOP), os.WriteFile(gate, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	run.Exits(3).Says("kube-scheduler, which is frozen, did not answer", "2 waiting for the scheduler")
}

func TestADenialFailsOnlyItsOwnRun(t *testing.T) {
	t.Parallel()
	account := e2e.File(t, "account.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: denied, namespace: denied}}")
	with := func(command string) string {
		return "processes: [{name: op, manifests: " + account + ", serviceAccount: denied/denied, command: " + command + "}]\n" + twoNodes
	}
	// A KWOK with this account's kubeconfig is a client at hand that asks for what it may not have.
	client := "[" + testcluster.StockKWOK(t) + ", --manage-all-nodes, --enable-crds=Stage, '--kubeconfig=${{ process.kubeconfig }}']"
	onShared(t, 1, with(client)+"- {name: idle, exec: {command: [sleep, '100']}}").Says("process op lacks a permission")
	onShared(t, 0, with("[sleep, '600']")+"- {name: idle, exec: {command: ['true']}}")
}
