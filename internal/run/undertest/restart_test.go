package undertest

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/scenario"
)

func program(path, account string) scenario.Process {
	return scenario.Process{Name: "script", ServiceAccount: account, StartTimeout: patience, Launch: func(scenario.Runtime) (scenario.Launch, error) {
		return scenario.Launch{Command: scenario.Command{Args: []string{path, "argument"}}}, nil
	}}
}

func TestOutages(t *testing.T) {
	build := func(name string) string {
		return writeScript(t, `trap 'sleep 0.2; echo `+name+` terminated; exit' TERM; trap 'echo `+name+` interrupted; exit 1' INT
			echo "`+name+` started with $1"; while :; do sleep 0.05; done 2>/dev/null`)
	}
	p := start(t, newEnv(t), program(build("old"), "default/default"))
	want := "old started with argument\n"
	cancelled, cancel := context.WithCancel(t.Context())
	for i, test := range []struct {
		outage Outage
		logs   string
	}{
		{Outage{Signal: syscall.SIGINT}, "old interrupted\nold started with argument\n"},
		{Outage{Binary: build("new"), Downtime: 300 * time.Millisecond}, "old terminated\nnew started with argument\n"},
		{Outage{Signal: syscall.SIGKILL}, "signal: killed\nnew started with argument\n"},
	} {
		awaitLog(t, p, want)
		var gone time.Time
		test.outage.Around = func(stop func(context.Context) error) error {
			err := stop(t.Context())
			gone = time.Now()
			if got := p.Outage(); got != i+1 {
				t.Errorf("outage %d has the number %d", i+1, got)
			}
			return err
		}
		if err := p.Interrupt(t.Context(), test.outage); err != nil || time.Since(gone) < test.outage.Downtime {
			t.Fatalf("%+v: error %v after %s", test.outage, err, time.Since(gone))
		}
		if got := p.Outage(); got != 0 {
			t.Errorf("it runs, and is said to be in outage %d", got)
		}
		want = test.logs
	}
	if log := awaitLog(t, p, want); strings.Count(log, "terminated") != 1 || strings.Contains(p.LastError(), "killed") {
		t.Errorf("the last error is %q, and the log\n%s", p.LastError(), log)
	}
	err := p.Interrupt(cancelled, Outage{Downtime: time.Hour, Around: func(stop func(context.Context) error) error {
		defer cancel()
		return stop(cancelled)
	}})
	if !errors.Is(err, context.Canceled) || p.exited() {
		t.Errorf("an outage that is cut short must leave it running for the cleanup: %v", err)
	}
	select {
	case err := <-p.Died():
		t.Errorf("an outage was reported as a death: %v", err)
	default:
	}
}

func TestAShutdownThatGoesWrongIsNamed(t *testing.T) {
	for _, test := range []struct {
		sent syscall.Signal
		code int
		want string
	}{
		{syscall.SIGTERM, 0, ""},
		{syscall.SIGTERM, 143, ""},
		{syscall.SIGTERM, 2, "ended with exit status 2 after SIGTERM"},
		{syscall.SIGTERM, 137, "was killed, because it had not ended 1s after SIGTERM"},
		{syscall.SIGKILL, 137, ""},
		{syscall.SIGQUIT, 2, ""},
	} {
		if got := shutdownFault(test.sent, test.code, time.Second); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestRestartWaitsForTheLease(t *testing.T) {
	env := newEnv(t)
	p := start(t, env, program(writeScript(t, "exec sleep 600"), "kube-public/default"))
	leases, host := env.Client.Typed.CoordinationV1().Leases("kube-public"), must(os.Hostname())(t)
	lease := func(name, holder string, age time.Duration) *coordinationv1.Lease {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NewMicroTime(time.Now().Add(-age))),
		}}
	}
	must(leases.Create(t.Context(), lease("anothers", "elsewhere_1", 0), metav1.CreateOptions{}))(t)
	must(leases.Create(t.Context(), lease("expired", host+"_0", 2*time.Hour), metav1.CreateOptions{}))(t)
	held := must(leases.Create(t.Context(), lease("leader", host+"_1", 0), metav1.CreateOptions{}))(t)

	old, restarted := p.current(), make(chan error, 1)
	go func() { restarted <- p.Interrupt(t.Context(), Outage{Signal: syscall.SIGKILL}) }()
	eventually(t, "the new process", func() bool { return p.current() != old && !p.exited() })
	select {
	case err := <-restarted:
		t.Fatalf("the restart ended before the lease was taken: %v", err)
	case <-time.After(300 * time.Millisecond):
	}
	held.Spec = lease("", host+"_2", 0).Spec
	must(leases.Update(t.Context(), held, metav1.UpdateOptions{}))(t)
	if err := <-restarted; err != nil {
		t.Error(err)
	}

	old = p.current()
	go func() { restarted <- p.Interrupt(t.Context(), Outage{Signal: syscall.SIGKILL, ReleaseLeases: true}) }()
	holderOf := func(name string) string {
		held = must(leases.Get(t.Context(), name, metav1.GetOptions{}))(t)
		return *held.Spec.HolderIdentity
	}
	eventually(t, "the release", func() bool { return p.current() != old && holderOf("leader") == "" })
	held.Spec = lease("", host+"_3", 0).Spec
	must(leases.Update(t.Context(), held, metav1.UpdateOptions{}))(t)
	if err := <-restarted; err != nil || holderOf("anothers") != "elsewhere_1" {
		t.Errorf("got %v, and another's lease is held by %q", err, holderOf("anothers"))
	}
}
