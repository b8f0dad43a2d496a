package controlplane

import (
	"errors"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

func TestTheHostsDeathIsBlamedOnItsCause(t *testing.T) {
	for log, want := range map[string]string{
		"I0101 serving\nError: kube-scheduler: unknown flag: --no":                       Scheduler,
		"Error: etcd: etcd stopped":                                                      Etcd,
		"Error: kwok-2: no stages":                                                       "kwok-2",
		"panic: boom\n\ngoroutine 7 [running labels:{\"component\": \"etcd\"}]:\nmain.f": Etcd,
		"E0101 a controller says Error: etcd: busy":                                      Host,
		"": Host,
	} {
		err := (&Cluster{Dir: t.TempDir()}).blame(&proc.ExitError{Name: Host, Status: "exited (exit status 1)", LogTail: log})
		exit, _ := errors.AsType[*proc.ExitError](err)
		if lastLine := log[strings.LastIndex(log, "\n")+1:]; exit.Name != want || !strings.HasSuffix(exit.LogTail, lastLine) {
			t.Errorf("%q: got %v, want %s and the end of the log", log, err, want)
		}
		if strings.Contains(exit.Status, "without naming a component") != (want == Host) {
			t.Errorf("%q: the status is %q", log, exit.Status)
		}
	}
}
