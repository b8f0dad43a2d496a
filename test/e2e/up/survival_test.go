package up

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

// gone waits until a process has ended. Whether anybody reaps it is not scalesim's affair.
func gone(t *testing.T, pid int) {
	t.Helper()
	e2e.Eventually(t, func() error {
		if status, err := (&process.Process{Pid: int32(pid)}).Status(); err == nil && !slices.Contains(status, process.Zombie) {
			return fmt.Errorf("process %d is still there", pid)
		}
		return nil
	})
}

// holding starts a run, and returns when its pods are Ready and it is in a long last step.
func holding(t *testing.T, user *e2e.User, last string, flags ...string) *e2e.Command {
	t.Helper()
	scenario := e2e.Scenario(t, `nodes: [{name: pool, count: 1}]
steps:
- {name: deploy, apply: {object: `+e2e.Deployment("web", 3, e2e.Container)+`}}
- {name: long, `+last+`}
- {name: never, delete: {target: deploy}}`)
	return user.Start(t, "", append([]string{"run", scenario}, flags...)...).Reaches("deploy: 3 pods Ready")
}

func signal(t *testing.T, command *e2e.Command, signal syscall.Signal) {
	t.Helper()
	if err := command.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
}

func TestInterruptGivesAPartialResultAndCleansUp(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	run := holding(t, user, "hold: {duration: 10m}")
	processes := user.Processes()
	signal(t, run, syscall.SIGINT)
	res := run.Exits(130).Result()
	e2e.Equal(t, "verdicts", fmt.Sprint([]result.Verdict{res.Verdict, res.Steps[0].Verdict, res.Steps[1].Verdict, res.Steps[2].Verdict}),
		"[interrupted passed interrupted skipped]")
	e2e.Must(os.Stat(filepath.Join(run.OutDir(), "junit.xml")))(t)
	user.HasNoState(t)
	for _, child := range processes {
		gone(t, child.PID)
	}
}

func TestSecondInterruptExitsAtOnce(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	run := holding(t, user, "hold: {duration: 10m}", "--profile", "fast")
	// A frozen API server keeps the wind-down from finishing.
	processes := user.Processes()
	if err := syscall.Kill(processes["kube-apiserver"].PID, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	signal(t, run, syscall.SIGINT)
	signal(t, run.Reaches("interrupt again"), syscall.SIGINT)
	run.Exits(130)
	if _, err := os.Stat(filepath.Join(run.OutDir(), result.FileName)); err == nil {
		t.Error("it went on to write a result")
	}
	gone(t, processes["etcd"].PID)
}

func TestNothingOutlivesAKilledRun(t *testing.T) {
	t.Parallel()
	user, pidFile := e2e.NewUser(t), filepath.Join(t.TempDir(), "pid")
	run := holding(t, user, `exec: {command: [sh, -c, 'sleep 600 & echo $! > "$0"; wait', `+pidFile+`]}`, "--profile", "fast")
	var grandchild int
	e2e.Eventually(t, func() error {
		text, _ := os.ReadFile(pidFile)
		_, err := fmt.Sscan(string(text), &grandchild)
		return err
	})
	processes := user.Processes()
	e2e.Equal(t, "children", len(processes), 6)
	signal(t, run, syscall.SIGKILL)
	run.Exits(-1)
	gone(t, grandchild)
	for _, child := range processes {
		gone(t, child.PID)
	}
	user.Run(t, 0, "down").Says("left behind")
	user.HasNoState(t)
}

func TestAComponentThatDiesEndsTheRun(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	run := holding(t, user, "hold: {duration: 10m}", "--profile", "fast")
	kill(t, user, "kube-scheduler")
	res := run.Exits(3).Says("kube-scheduler exited (signal: killed)", "Starting Kubernetes Scheduler").Result()
	e2e.Equal(t, "verdict", res.Verdict, result.Error)
	e2e.Must(os.Stat(filepath.Join(run.OutDir(), "logs", "kube-scheduler.log")))(t)
	user.HasNoState(t)
}

func TestAComponentThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	scenario := e2e.Scenario(t, "cluster: {flags: {kube-apiserver: {service-cluster-ip-range: none}}}\nsteps: [{name: nothing, exec: {command: ['true']}}]")
	e2e.Equal(t, "verdict", e2e.NewUser(t).Run(t, 3, "run", scenario).Says("not a valid cidr").Result().Verdict, result.Error)
}

func TestAFullEtcdIsNamed(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Env = []string{"SCALESIM_ETCD_QUOTA_BYTES=8000000"}
	scenario := e2e.Scenario(t, `nodes: [{name: pool, count: 1}]
steps:
- name: fill
  apply:
    count: 200
    object: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: big-}, data: {text: `+strings.Repeat("x", 200_000)+`}}`)
	user.Run(t, 3, "run", scenario).Says("etcd", "quota")
}

func TestKeepLeavesAClusterThatDownRemoves(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Run(t, 0, "run", "smoke", "--keep", "--name", "kept").Says("scalesim down --name kept")
	user.Run(t, 0, "down") // which also sweeps up after dead runs
	user.Run(t, 0, "status", "--name", "kept").Says("3 of 3 Ready")
	user.Run(t, 0, "down", "--name", "kept")
	user.HasNoState(t)
}
