package undertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
)

// Outage says how a process is restarted.
type Outage struct {
	// Signal ends the process; by default SIGTERM. SIGKILL follows if it does not.
	Signal syscall.Signal
	// Downtime passes between the end of the old process and the start of the new.
	Downtime time.Duration
	// Binary, if set, is the program from now on.
	Binary string
	// Around, if set, is given the stop to call, and so can act just before it.
	Around func(stop func(context.Context) error) error
}

// CheckUpgrade reports why a process could not be restarted with another program.
func CheckUpgrade(spec scenario.Process, binary string) error {
	launch, err := spec.Launch(sampleRuntime(spec, 1))
	if err != nil { // which is reported for the process itself
		return nil
	}
	launch.Args = []string{binary}
	return checkCommand(launch.Command)
}

// Restart is Interrupt with SIGTERM and no downtime.
func (p *Process) Restart(ctx context.Context) error { return p.Interrupt(ctx, Outage{}) }

// Interrupt stops the process and starts it again with the same ports and files.
// It returns when the new one is ready, and leads wherever the old one did.
func (p *Process) Interrupt(ctx context.Context, outage Outage) error {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	if p.stopped {
		return p.wrap(errors.New("it has been stopped"))
	}
	held, err := p.heldLeases(ctx)
	if err != nil {
		return p.wrap(err)
	}
	defer p.setDown(false)
	stop := func(context.Context) error { return p.halt(cmp.Or(outage.Signal, syscall.SIGTERM)) }
	if outage.Around == nil {
		err = stop(ctx)
	} else {
		err = outage.Around(stop)
	}
	if err != nil {
		return p.wrap(err)
	}
	gone := time.Now()
	// If the run ends meanwhile, the process is still started: the cleanup may need it to remove finalizers.
	cutShort := kube.Sleep(ctx, outage.Downtime)
	p.launch.Args[0] = cmp.Or(outage.Binary, p.launch.Args[0])
	if err := cmp.Or(cutShort, p.run(ctx)); err != nil {
		return p.wrap(err)
	}
	p.setDown(false)
	return p.wrap(p.awaitLeases(ctx, held, gone))
}

func (p *Process) halt(signal syscall.Signal) error {
	p.Usage()                                    // notes the guard's own share, which the total at its exit includes
	if p.child.Ended() && p.child.Err() != nil { // a restart must not hide a crash
		return p.child.Err()
	}
	p.setDown(true)
	if err := p.child.End(signal, p.grace()); err != nil {
		return err
	}
	if fault := shutdownFault(signal, p.child.ExitCode(), p.grace()); fault != "" {
		p.env.Warn(fmt.Sprintf("process %s %s: see its log", p.spec.Name, fault))
	}
	return nil
}

// shutdownFault says how an orderly stop went wrong, if it did. A signal's exit code is a shell's.
func shutdownFault(sent syscall.Signal, code int, grace time.Duration) string {
	switch {
	case sent != syscall.SIGTERM || code <= 0 || code == 128+int(sent):
		return ""
	case code == 128+int(syscall.SIGKILL):
		return fmt.Sprintf("was killed, because it had not ended %s after SIGTERM", grace)
	}
	return fmt.Sprintf("ended with exit status %d after SIGTERM", code)
}

// Outage numbers, from 1, the times at which no child runs. It is 0 while one does.
func (p *Process) Outage() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.child.Ended() {
		return 0
	}
	return p.replaced + 1
}

func (p *Process) setDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
}

// grace is how long the process has between a restart's signal and SIGKILL.
func (p *Process) grace() time.Duration {
	if p.install.pod == nil {
		return stopGrace
	}
	return time.Duration(ptr.Deref(p.install.pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
}
