package up

import (
	"errors"
	"syscall"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

func TestStatusNamesAFrozenComponentAndUpResumesIt(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Run(t, 0, "up", "--profile", "fast", "--nodes", "1", "--pods", "0")
	for _, name := range []string{"kwok", "kube-scheduler", "etcd", "kube-apiserver"} {
		process := user.Processes()[name]
		if err := syscall.Kill(process.PID, syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		e2e.Eventually(t, func() error {
			if !process.Frozen() {
				return errors.New(name + " has not stopped")
			}
			return nil
		})
		user.Run(t, 3, "status").Says(name + " is frozen")
	}
	user.Run(t, 0, "up").Says("resuming etcd")
	user.Run(t, 0, "status")
}
