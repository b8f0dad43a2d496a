package up

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestBadInputTouchesNothing(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	misspelt := e2e.File(t, "web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  replica: 3\n")
	stage := e2e.File(t, "stage.yaml", "{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: s}, spec: {resourceRef: {kind: Pod},\n"+
		"  selector: {matchExpressions: [{cel: {expression: self.status.phaze}}]}}}")
	for _, test := range []struct{ args, says string }{
		{"up --name ../escape", "must be 1 to 32"},
		{"down --name /tmp", "must be 1 to 32"},
		{"up --nodes -1", "--nodes is -1"},
		{"up --profile warp", "fast, turbo, stock"},
		{"up --kubeconfig=", "--kubeconfig is empty"},
		{"up --kubeconfig missing", "read kubeconfig"},
		{"up --controller in-cluster", "existing cluster"},
		{"up --nodse 3", "unknown flag"},
		{"up -f " + misspelt, "web.yaml:5:3"},
		{"up -f " + stage, "stage.yaml:2:33"},
		{"up --stages " + stage, "stage.yaml:2:33"},
		{"run " + e2e.Scenario(t, "stages: ["+stage+"]\nsteps: [{name: a, exec: {command: [date]}}]\n"), "stage.yaml:2:33"},
		{"run " + e2e.Scenario(t, "steps: [{name: a, apply: {file: "+stage+"}}]\n"), "stage.yaml:2:33"},
		{"install", "needs --kubeconfig or --context"},
		{"run no-such-scenario", "no-such-scenario"},
		{"run smoke --set podz=1", "pods"},
		{"run smoke --name absent", `no cluster "absent"`},
		{"run smoke --baseline absent", "absent"},
		{"validate " + e2e.Scenario(t, "stepz: []\n"), "scenario.yaml:4:1"},
		{"manifests everything", "kwok or stages"},
		{"frobnicate", "unknown command"},
	} {
		command := user.Run(t, 2, strings.Fields(test.args)...).Says(test.says)
		e2e.Equal(t, "files written by "+test.args, len(e2e.Must(os.ReadDir(command.Dir))(t)), 0)
	}
	e2e.Equal(t, "entries in the state directory", len(e2e.Must(os.ReadDir(user.Home))(t)), 0)
}

func TestCommandsThatNeedNoCluster(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Run(t, 0, "manifests", "kwok").Says("stages.kwok.x-k8s.io", "kind: Deployment")
	user.Run(t, 0, "manifests", "stages").Says("name: pod-ready")
	user.Run(t, 0, "schema").Says(`"$schema"`)
	user.Run(t, 0, "completion", "bash").Says("__start_scalesim")
	user.Run(t, 0, "scenarios").Says("gpu-racks")
	user.Run(t, 0, "validate", e2e.File(t, "copy.yaml", user.Run(t, 0, "scenarios", "smoke").Out.String())).Says("ok (smoke")

	pod := "{apiVersion: v1, kind: Pod, metadata: {name: p}, status: {phase: Succeeded}}"
	e2e.Equal(t, "state", strings.HasPrefix(user.Start(t, pod, "state", "-f", "-").Exits(0).Out.String(), "Completed\tPod/p\t"), true)
	odd := e2e.File(t, "odd.yaml", "{apiVersion: example.com/v1, kind: Odd, metadata: {name: o}, status: {mood: fine}}")
	user.Run(t, 1, "state", "-f", odd).Says("Undefined\tOdd/o", "fine")
	rules := e2e.File(t, "rules.yaml", `{apiVersion: scalesim/v1, kind: StateRules, for: {group: example.com, kind: Odd}, rules: [{state: Running, when: "self.status.mood == 'fine'"}]}`)
	user.Run(t, 0, "state", "-f", odd, "--rules", rules).Says("Running\tOdd/o")
}

func TestKubeconfigVariableAloneSelectsNothing(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the user's cluster got %s", r.URL) }))
	defer server.Close()
	user := e2e.NewUser(t)
	user.Env = []string{"KUBECONFIG=" + e2e.File(t, "config", fmt.Sprintf(
		"{current-context: prod, contexts: [{name: prod, context: {cluster: prod}}], clusters: [{name: prod, cluster: {server: %q}}]}", server.URL))}
	user.Run(t, 2, "install")
	user.Run(t, 3, "status")
	user.Run(t, 0, "down")
	user.Run(t, 0, "up", "--nodes", "1", "--pods", "1")
}

// stateOf makes a state directory from a stored cluster.json.
func stateOf(t *testing.T, user *e2e.User, record string) string {
	t.Helper()
	dir := filepath.Join(user.Home, "clusters", "default")
	if err := os.MkdirAll(filepath.Join(dir, "run"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "cluster.json"), []byte(record), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestStateOfANewerReleaseIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	user, record := e2e.NewUser(t), `{"formatVersion": 2, "name": {"now": "an object"}}`
	dir := stateOf(t, user, record)
	for _, command := range []string{"up", "down", "status"} {
		user.Run(t, 3, command).Says("newer scalesim")
	}
	e2e.Equal(t, "cluster.json", string(e2e.Must(os.ReadFile(filepath.Join(dir, "cluster.json")))(t)), record)
	e2e.Equal(t, "entries", len(e2e.Must(os.ReadDir(dir))(t)), 2)
}

func TestStateVersion1OpensAndAReusedProcessIDIsNotSignalled(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	dir := stateOf(t, user, string(e2e.Must(os.ReadFile("testdata/cluster-v1.json"))(t)))
	// The sample is the record alone. Without this mark, missing data would count as lost.
	e2e.Equal(t, "error", os.WriteFile(filepath.Join(dir, controlplane.EtcdUnused), nil, 0o600), nil)
	bystander := exec.CommandContext(t.Context(), "sleep", "600")
	bystander.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := bystander.Start(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "run", "etcd.pid"), fmt.Appendln(nil, bystander.Process.Pid), 0o600); err != nil {
		t.Fatal(err)
	}
	user.Run(t, 3, "status").Says("etcd is not running")
	user.Run(t, 0, "up").Says("stock profile", "3 nodes and 7 pods Ready")
	user.Run(t, 0, "down")

	if err := bystander.Process.Signal(syscall.SIGUSR2); err != nil {
		t.Fatal(err)
	}
	e2e.Equal(t, "what ended the bystander", fmt.Sprint(bystander.Wait()), "signal: "+syscall.SIGUSR2.String())
}
