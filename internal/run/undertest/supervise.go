package undertest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// memoryInterval bounds how far past its limit a process gets. Linux keeps a peak that falls between two looks.
const memoryInterval = 100 * time.Millisecond

// supervisor does to one child what the kernel and a kubelet do to a container:
// it kills it for its memory or its probes. A command's is nil, and does nothing.
type supervisor struct {
	process *Process
	child   *proc.Process
	began   time.Time
	// memory is nil if there is no limit.
	memory *proc.MemoryLimit
	// ctx ends when the child does, is about to be stopped, or has outlived the run.
	ctx     context.Context
	cancel  context.CancelFunc
	killing sync.Once
}

// kill is a result.Kill before the run's clock is known.
type kill struct {
	result.Kill
	at time.Time
}

func (p *Process) supervise(child *proc.Process) *supervisor {
	if p.standIn == nil {
		return nil
	}
	s := &supervisor{process: p, child: child, began: time.Now()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	go func() {
		defer s.cancel()
		select {
		case <-child.Done():
		case <-p.supervising:
		}
	}()
	if limit := p.install.pod.limit(corev1.ResourceMemory); limit.Sign() > 0 {
		s.memory = &proc.MemoryLimit{Process: child, Bytes: uint64(limit.Value())}
		go func() {
			for kube.Sleep(s.ctx, memoryInterval) == nil {
				_ = s.checkMemory() // the child's end reports it
			}
		}()
	}
	if p.launch.ReadyURL == "" {
		go s.probe()
	}
	return s
}

// ready starts the probes of a process that has a ready URL, and whose arguments may have moved their ports.
func (s *supervisor) ready(ctx context.Context) {
	if s == nil || s.process.launch.ReadyURL == "" {
		return
	}
	p := s.process
	for _, probe := range []*corev1.Probe{p.install.pod.container.StartupProbe, p.install.pod.container.LivenessProbe} {
		if port, _ := p.install.pod.probePort(probe); p.install.pod.canProbe(probe) {
			connection, err := p.Dial(ctx, port)
			if err != nil {
				p.env.Warn(fmt.Sprintf("process %s: it is ready but does not listen on port %d, so its startup and liveness probes are not run", p.spec.Name, port))
				return
			}
			_ = connection.Close()
		}
	}
	go s.probe()
}

func (s *supervisor) stop() {
	if s != nil {
		s.cancel()
	}
}

// checkMemory kills a child that has passed its limit, and then returns its exit.
func (s *supervisor) checkMemory() error {
	if s == nil || s.memory == nil || s.ctx.Err() != nil {
		return nil
	}
	held, passed := s.memory.Passed()
	if !passed {
		return nil
	}
	// Rounding up keeps the two figures apart.
	s.kill(result.Kill{Reason: result.KilledForMemory, MemoryBytes: held}, fmt.Sprintf("it held %dMi of memory, and its limit is %s",
		(held+1<<20-1)>>20, s.process.install.pod.limit(corev1.ResourceMemory)))
	return s.child.Err()
}

// probe holds the liveness probe back until the startup probe has passed, as a kubelet does.
func (s *supervisor) probe() {
	pod := s.process.install.pod
	startup, liveness := pod.container.StartupProbe, pod.container.LivenessProbe
	switch {
	case pod.canProbe(startup):
		s.repeat(startup, "startup", true)
	case startup != nil: // nothing tells when it would pass, so it gets all the time that it allows
		_ = kube.Sleep(s.ctx, seconds(startup.InitialDelaySeconds)+time.Duration(thresholdOf(startup))*periodOf(startup))
	}
	if pod.canProbe(liveness) {
		s.repeat(liveness, "liveness", false)
	}
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// These have the API server's defaults.
func periodOf(probe *corev1.Probe) time.Duration {
	return seconds(cmp.Or(max(0, probe.PeriodSeconds), 10))
}
func timeoutOf(probe *corev1.Probe) time.Duration { return seconds(max(probe.TimeoutSeconds, 1)) }
func thresholdOf(probe *corev1.Probe) int         { return int(cmp.Or(max(0, probe.FailureThreshold), 3)) }

// repeat probes until the child is killed or, if once is set, until the probe passes. A kubelet's
// first probe comes at any time within a period of the start; this one comes at its end.
func (s *supervisor) repeat(probe *corev1.Probe, kind string, once bool) {
	period := periodOf(probe)
	pause := max(period, time.Until(s.began.Add(seconds(probe.InitialDelaySeconds))))
	for failures := 0; kube.Sleep(s.ctx, pause) == nil; {
		began := time.Now()
		ctx, cancel := context.WithTimeout(s.ctx, timeoutOf(probe))
		err := s.process.checkProbe(ctx, probe)
		cancel()
		pause, failures = period-time.Since(began), failures+1
		switch {
		case s.ctx.Err() != nil || err == nil && once:
			return
		case err == nil:
			failures = 0
		case failures == thresholdOf(probe):
			s.kill(result.Kill{Reason: result.KilledByProbe}, fmt.Sprintf("its %s probe failed %s in a row: %v", kind, text.Plural(failures, "time"), err))
			return
		}
	}
}

// kill returns once the child has gone.
func (s *supervisor) kill(record result.Kill, why string) {
	s.killing.Do(func() {
		p := s.process
		p.mu.Lock()
		record.Starting = p.starting
		p.killed = cmp.Or(p.killed, &kill{record, time.Now()})
		p.mu.Unlock()
		status := "was killed, as its pod would be: "
		if record.Starting {
			status = "was killed while it started, as its pod would be: "
		}
		if err := s.child.Kill(status + why); err != nil {
			p.env.Warn(err.Error())
		}
	})
}

// Fault is the *proc.ExitError of a process that has ended by itself, or has to be killed now.
// It does not wait for the next look at the process, as Died does.
func (p *Process) Fault() error {
	p.mu.Lock()
	child, watcher, starting := p.child, p.supervisor, p.starting
	p.mu.Unlock()
	if child == nil || starting { // a start may take several children, and reports its own end
		return nil
	}
	_ = watcher.checkMemory() // the child's end reports it
	p.mu.Lock()
	killed := p.killed != nil
	p.mu.Unlock()
	if killed {
		watcher.killing.Do(func() {}) // waits for a kill that is under way
	}
	if child.Ended() {
		return child.Err()
	}
	return nil
}

// Describe gives the process's limits, and its kill on the clock of a run.
func (p *Process) Describe(runStart time.Time) result.Process {
	described := result.Process{Name: p.spec.Name}
	if pod := p.install.pod; pod != nil {
		described.MemoryLimitBytes = uint64(max(0, pod.limit(corev1.ResourceMemory).Value()))
		described.CPULimit = float64(pod.limit(corev1.ResourceCPU).MilliValue()) / 1000
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.killed != nil {
		described.Killed = new(p.killed.Kill)
		described.Killed.At = metric.InSeconds(p.killed.at.Sub(runStart))
	}
	return described
}

// maxProcs is what Go 1.25 and later make of a cgroup's CPU limit.
func maxProcs(limit *resource.Quantity, cores int) int {
	return min(cores, max(2, int(math.Ceil(limit.AsApproximateFloat64()))))
}
