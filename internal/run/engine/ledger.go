package engine

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/run/observe/apicost"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Self is scalesim's own name among the processes and clients that it measures.
const Self = "scalesim"

const (
	seriesInterval = 100 * time.Millisecond
	// memoryEvery is how many series intervals lie between memory samples.
	memoryEvery = 5
)

// ledger keeps the running totals of everything that steps cost: CPU, API
// requests, and the counters of processes under test. A step's account opens
// with the very reading that the one before closed with, so nothing falls between
// two steps. It also follows peak memory, and draws the time series.
type ledger struct {
	runner  *Runner
	done    chan struct{}
	stopped sync.WaitGroup
	series  metric.Thinned[result.Point]
	whole   *account
	starved atomic.Bool

	mu       sync.Mutex
	sources  map[string]func() proc.Usage
	cpu      map[string]float64
	accounts map[*account]struct{}

	// meters has one for each process under test, once they all run.
	meters []*meter
}

// reading is every total at one moment.
type reading struct {
	at       time.Duration
	cpu      map[string]float64
	machine  cpu.TimesStat
	pods     world.Counts
	requests apicost.Counts
	// scraped has one for each meter.
	scraped []scraped
}

// account is a period's opening reading, and the peaks of memory since.
type account struct {
	from     *reading
	peak     map[string]uint64
	gathered map[*undertest.Process]*gathered
}

func openLedger(r *Runner) *ledger {
	l := &ledger{
		runner: r, done: make(chan struct{}), sources: map[string]func() proc.Usage{}, cpu: map[string]float64{},
		accounts: map[*account]struct{}{},
	}
	l.add(Self, func() proc.Usage { return proc.UsageOf(os.Getpid()) })
	for _, component := range r.cluster.Components() {
		l.add(component.Name, component.Usage)
	}
	l.whole = l.open(l.readLocal())
	l.stopped.Go(func() {
		ticker := time.NewTicker(seriesInterval)
		defer ticker.Stop()
		for i := 1; ; i++ {
			select {
			case <-l.done:
				return
			case <-ticker.C:
			}
			l.plot()
			if i%memoryEvery == 0 {
				l.sample()
			}
		}
	})
	return l
}

func (l *ledger) finish() {
	close(l.done)
	l.stopped.Wait()
	l.plot()
	r, end := l.runner, l.readLocal()
	l.checkStarved(l.whole.from, end, "the run")
	// Components that served earlier commands are charged only from the run's start.
	l.whole.from.cpu[Self] = 0
	if r.cluster.Empty {
		clear(l.whole.from.cpu)
	}
	r.result.Series, r.result.Components = l.series.Items(), l.close(l.whole, end)
}

func (l *ledger) add(name string, usage func() proc.Usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A process that takes another's place goes on from what that one had used.
	before := l.cpu[name]
	l.sources[name] = func() proc.Usage {
		now := usage()
		now.CPUSeconds += before
		return now
	}
}

func (l *ledger) plot() {
	l.runner.view(func(w *world.World) {
		pods := w.All.Pods
		l.series.Add(result.Point{
			At: metric.InSeconds(w.Now), Created: pods.Exist, Bound: pods.Bound, Ready: pods.Ready, Completed: pods.Completed, NodesReady: w.NodesReady,
		})
	})
}

func (l *ledger) sample() (cpuSeconds map[string]float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, source := range l.sources {
		usage := source()
		l.cpu[name] = max(l.cpu[name], usage.CPUSeconds) // a process that has died reads as zero
		for open := range l.accounts {
			open.peak[name] = max(open.peak[name], usage.ResidentBytes)
		}
	}
	return maps.Clone(l.cpu)
}

func (l *ledger) open(from *reading) *account {
	a := &account{from: from, peak: map[string]uint64{}, gathered: map[*undertest.Process]*gathered{}}
	l.mu.Lock()
	l.accounts[a] = struct{}{}
	l.mu.Unlock()
	l.sample()
	return a
}

func (l *ledger) close(a *account, to *reading) (usages []result.Usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.accounts, a)
	for _, name := range slices.Sorted(maps.Keys(a.peak)) {
		used := time.Duration((to.cpu[name] - a.from.cpu[name]) * float64(time.Second))
		usages = append(usages, result.Usage{Name: name, CPUSeconds: metric.InSeconds(used), PeakMemoryBytes: a.peak[name]})
	}
	return usages
}

// readLocal reads what needs no request.
func (l *ledger) readLocal() *reading {
	now := &reading{cpu: l.sample()}
	if machine, err := cpu.Times(false); err == nil && len(machine) > 0 {
		now.machine = machine[0]
	}
	l.runner.view(func(w *world.World) { now.at, now.pods = w.Now, w.Ever() })
	return now
}

func (l *ledger) read(ctx context.Context) (now *reading, err error) {
	now = l.readLocal()
	now.requests, err = l.readRequests(ctx)
	for _, m := range l.meters {
		now.scraped = append(now.scraped, m.read(ctx))
	}
	return now, err
}

// readRequests is nil, and costs the server nothing, unless the plan has a use for them.
func (l *ledger) readRequests(ctx context.Context) (apicost.Counts, error) {
	if r := l.runner; r.cluster.Real || !r.plan.Cluster.APICost && len(r.plan.Processes) == 0 {
		return nil, nil
	}
	return apicost.Read(ctx, l.runner.cluster.Client)
}

func (l *ledger) checkStarved(from, to *reading, during string) {
	idle := func(t cpu.TimesStat) float64 { return t.Idle + t.Iowait }
	total := func(t cpu.TimesStat) float64 {
		return idle(t) + t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
	}
	spent := judge.MachineTime{Total: total(to.machine) - total(from.machine), Idle: idle(to.machine) - idle(from.machine)}
	for name, used := range to.cpu {
		spent.Ours += used - from.cpu[name]
	}
	if others, starved := spent.Starved(to.at - from.at); starved && l.starved.CompareAndSwap(false, true) {
		l.runner.unreliable("the machine was starved during %s: other programs took %.0f%% of its CPU", during, others)
	}
}
