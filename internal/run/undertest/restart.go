package undertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// ReleaseLeases spares the new process the wait for its predecessor's to run out.
	ReleaseLeases bool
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
	if outage.ReleaseLeases {
		p.releaseLeases(ctx, held)
	}
	gone := time.Now()
	// If the run ends meanwhile, the process is still started: the cleanup may need it to remove finalizers.
	cutShort := kube.Sleep(ctx, outage.Downtime)
	p.launch.Args[0] = cmp.Or(outage.Binary, p.launch.Args[0])
	return p.wrap(p.timeStart(func() error {
		if err := cmp.Or(cutShort, p.run(ctx)); err != nil {
			return err
		}
		p.setDown(false)
		return p.awaitLeases(ctx, held, gone)
	}))
}

func (p *Process) halt(signal syscall.Signal) error {
	p.Usage()                         // notes the guard's own share, which the total at its exit includes
	if err := p.Fault(); err != nil { // a restart must not hide a crash
		return err
	}
	p.supervisor.stop()
	p.mu.Lock()
	p.down, p.lastStart = true, nil
	p.mu.Unlock()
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

// heldLeases lists the leases of its namespace by which the process seems to lead.
func (p *Process) heldLeases(ctx context.Context) ([]coordinationv1.Lease, error) {
	list, err := kube.List(ctx, p.env.Client.Typed.CoordinationV1().Leases(p.install.account.Namespace).List, metav1.ListOptions{})
	if apierrors.IsForbidden(err) { // a restart needs no such permission otherwise
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list its leases: %w", err)
	}
	host, _ := os.Hostname() // an empty one matches nothing
	name := p.spec.Name
	if p.install.pod != nil {
		name = p.install.pod.Name
	}
	return slices.DeleteFunc(list.Items, func(lease coordinationv1.Lease) bool {
		return !isHeldBy(lease.Spec, time.Now(), host, name)
	}), nil
}

// releaseLeases does what a leader does that steps down. A Lease that has passed to another holder is left alone.
func (p *Process) releaseLeases(ctx context.Context, held []coordinationv1.Lease) {
	for _, old := range held {
		leases := p.env.Client.Typed.CoordinationV1().Leases(old.Namespace)
		err := kube.RetryWhile(ctx, attemptTimeout, func(err error) bool { return apierrors.IsConflict(err) || kube.Transient(err) }, func() error {
			lease, err := leases.Get(ctx, old.Name, metav1.GetOptions{})
			if err != nil || !ptr.Equal(lease.Spec.HolderIdentity, old.Spec.HolderIdentity) {
				return kube.IgnoreNotFound(err)
			}
			lease.Spec.HolderIdentity = new("")
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
			return err
		})
		if err != nil && ctx.Err() == nil {
			p.env.Warn(fmt.Sprintf("process %s: Lease %s/%s was not released, so it has to run out: %v", p.spec.Name, old.Namespace, old.Name, err))
		}
	}
}

// isHeldBy goes by the convention that a holder is named after its host or pod, with an optional suffix.
func isHeldBy(lease coordinationv1.LeaseSpec, now time.Time, names ...string) bool {
	holder, _, _ := strings.Cut(ptr.Deref(lease.HolderIdentity, ""), "_")
	return holder != "" && slices.Contains(names, holder) && lease.RenewTime != nil && now.Before(lease.RenewTime.Add(durationOf(lease)))
}

func durationOf(lease coordinationv1.LeaseSpec) time.Duration {
	return time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0)) * time.Second
}

// awaitLeases waits until the leases have been taken again. A process that waits for
// its predecessor's lease to run out is ready but idle, and would pass any limit.
func (p *Process) awaitLeases(ctx context.Context, held []coordinationv1.Lease, gone time.Time) error {
	vacant, child := errors.New("vacant"), p.child
	for _, old := range held {
		patience := durationOf(old.Spec) + p.startTimeout()
		err := kube.RetryWhile(ctx, patience, func(err error) bool { return errors.Is(err, vacant) || kube.Transient(err) }, func() error {
			lease, err := p.env.Client.Typed.CoordinationV1().Leases(old.Namespace).Get(ctx, old.Name, metav1.GetOptions{})
			switch {
			case child.Ended():
				return child.Err()
			case err != nil:
				return kube.IgnoreNotFound(err)
			case ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Time.Before(gone):
				return vacant
			}
			return nil
		})
		if errors.Is(err, vacant) && ctx.Err() == nil {
			p.env.Warn(fmt.Sprintf("process %s has not taken Lease %s/%s again %s after its restart, so it may be idle", p.spec.Name, old.Namespace, old.Name, patience))
		} else if err != nil {
			return fmt.Errorf("wait for it to take Lease %s/%s again: %w", old.Namespace, old.Name, err)
		}
	}
	return nil
}
