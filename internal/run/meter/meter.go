// Package meter reads what a run costs outside the cluster's objects: the CPU and memory
// of local processes, API requests, and the metrics and profiles of processes under test.
//
// It keeps running totals. A step's period opens with the very reading that the one before
// closed with, so nothing falls between two steps.
package meter

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Self is scalesim's own name among the processes and clients that it measures.
const Self = "scalesim"

const memoryInterval = 500 * time.Millisecond

// Options configures a Meter.
type Options struct {
	// Now is the timeline's clock, and PodTotals counts the run's pods that have started and gone.
	Now       func() time.Duration
	PodTotals func() (started, removed int)
	// Requests, if set, is the way to an API server that counts them.
	Requests *kube.Client
	// Latencies, if set, is the way to a control plane that tells its own.
	Latencies *kube.Client
	// Clients are those for which no request is a measurement, besides the processes under test.
	Clients []string
	Warn    func(format string, args ...any)
}

// Meter keeps the totals.
type Meter struct {
	Options
	done    chan struct{}
	stopped sync.WaitGroup
	whole   *Period
	began   time.Time
	// before is what the cluster had counted before the run's own work.
	before apicost.Counts
	// processes has those under test, once they all run.
	processes []*process

	mu      sync.Mutex
	sources map[string]func() proc.Usage
	cpu     map[string]float64
	// last is what each process showed at the latest Sample.
	last    map[string]proc.Usage
	periods map[*Period]struct{}
}

// Reading is every total at one moment.
type Reading struct {
	At time.Duration
	// real is without the time that the clock has skipped, in which nothing cost anything.
	real             time.Time
	cpu              map[string]float64
	usage            map[string]proc.Usage
	machine          cpu.TimesStat
	started, removed int
	requests         apicost.Counts
	latencies        latencies
	// scraped has one for each process under test.
	scraped []scraped
}

// Period is an opening reading, and the peaks since.
type Period struct {
	from     *Reading
	peak     map[string]uint64
	courses  map[string]*course
	gathered map[*undertest.Process]*gathered
}

// Start starts to meter scalesim itself and some components.
func Start(options Options, components []*proc.Process) *Meter {
	m := &Meter{Options: options, began: time.Now(), done: make(chan struct{}), sources: map[string]func() proc.Usage{}, cpu: map[string]float64{}, last: map[string]proc.Usage{}, periods: map[*Period]struct{}{}}
	m.Add(Self, func() proc.Usage { return proc.UsageOf(os.Getpid()) })
	for _, component := range components {
		m.Add(component.Name, component.Usage)
	}
	m.whole = m.Open(m.readLocal())
	m.stopped.Go(func() { wait.Until(func() { m.Sample() }, memoryInterval, m.done) })
	return m
}

// Stop returns the cost of the whole run. Components that have served earlier commands are charged only from its start.
func (m *Meter) Stop(servedEarlier bool) timeline.Metered {
	close(m.done)
	m.stopped.Wait()
	end := m.readLocal()
	machine := machineTime(m.whole.from, end)
	m.whole.from.cpu[Self] = 0
	if !servedEarlier {
		clear(m.whole.from.cpu)
	}
	return timeline.Metered{From: m.whole.from.At, To: end.At, Skipped: skipped(m.whole.from, end), Machine: machine, Components: m.close(m.whole, end)}
}

// Add meters a process. One that takes another's name goes on from what that one had used at the last Sample.
func (m *Meter) Add(name string, usage func() proc.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.cpu[name]
	m.sources[name] = func() proc.Usage {
		now := usage()
		now.CPUSeconds += before
		return now
	}
}

// Sample looks at every process.
func (m *Meter) Sample() (cpuSeconds map[string]float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, source := range m.sources {
		usage := source()
		m.cpu[name] = max(m.cpu[name], usage.CPUSeconds) // a process that has died reads as zero
		peak := usage.ResidentBytes
		if usage.PeakBytes != m.last[name].PeakBytes { // so it was reached since the last look
			peak = max(peak, usage.PeakBytes)
		}
		m.last[name] = usage
		for open := range m.periods {
			open.peak[name] = max(open.peak[name], peak)
			open.follow(name, look{time.Since(m.began), m.cpu[name], float64(usage.ResidentBytes)})
		}
	}
	return maps.Clone(m.cpu)
}

// Open starts a period.
func (m *Meter) Open(from *Reading) *Period {
	p := &Period{from: from, peak: map[string]uint64{}, courses: map[string]*course{}, gathered: map[*undertest.Process]*gathered{}}
	m.mu.Lock()
	m.periods[p] = struct{}{}
	m.mu.Unlock()
	m.Sample()
	return p
}

func (m *Meter) close(p *Period, to *Reading) (usages []result.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.periods, p)
	for _, name := range slices.Sorted(maps.Keys(p.peak)) {
		used := time.Duration((to.cpu[name] - p.from.cpu[name]) * float64(time.Second))
		usages = append(usages, result.Usage{Name: name, CPUSeconds: metric.InSeconds(used), PeakMemoryBytes: p.peak[name]})
	}
	return usages
}

// Close ends a step's period. Its limits may ask for metrics that the scenario does not list.
func (m *Meter) Close(p *Period, to *Reading, limits []plan.Limit) timeline.Metered {
	from := p.from
	cost := timeline.Metered{From: from.At, To: to.At, Skipped: skipped(from, to), Machine: machineTime(from, to), Components: m.close(p, to)}
	p.addCourses(cost.Components, to.real.Sub(from.real))
	cost.ControlPlane = m.controlPlaneSince(to.latencies, from.latencies)
	if to.requests != nil && from.requests != nil {
		cost.API, cost.Silent = m.costSince(to.requests, from.requests), m.silent(to.requests)
		// Requests cannot be told apart by the pods they were for, so all that came meanwhile share them.
		cost.APIPods = new(cmp.Or(to.started-from.started, to.removed-from.removed))
	}
	for i, process := range m.processes {
		name := process.Name()
		usage, outage := &cost.Components[slices.IndexFunc(cost.Components, func(u result.Usage) bool { return u.Name == name })], to.scraped[i].outage
		usage.MemoryBytes, usage.Down = to.usage[name].ResidentBytes, outage != 0 && outage == from.scraped[i].outage
		usage.HeldMemoryBytes = to.usage[name].HeldBytes
		if to.scraped[i].current {
			samples := to.scraped[i].Since(from.scraped[i].Totals)
			cost.Scraped = append(cost.Scraped, metric.Scraped(name, samples, process.selectors(limits))...)
			cost.Histograms = append(cost.Histograms, metric.Histograms(name, samples, process.selectors(limits))...)
			cost.Controllers = append(cost.Controllers, metric.ControllersOf(name, samples, p.of(process.Process).depths)...)
		}
	}
	return cost
}

// readLocal reads what needs no request.
func (m *Meter) readLocal() *Reading {
	now := &Reading{cpu: m.Sample()}
	m.mu.Lock()
	now.usage = maps.Clone(m.last)
	m.mu.Unlock()
	if machine, err := cpu.Times(false); err == nil && len(machine) > 0 {
		now.machine = machine[0]
	}
	now.started, now.removed = m.PodTotals()
	now.At, now.real = m.Now(), time.Now()
	return now
}

// Read takes a reading, which lacks the requests if there is an error.
func (m *Meter) Read(ctx context.Context) (now *Reading, err error) {
	now = m.readLocal()
	now.requests, err = m.readRequests(ctx)
	now.latencies = m.readLatencies(ctx)
	for _, process := range m.processes {
		now.scraped = append(now.scraped, process.read(ctx))
	}
	return now, err
}

func skipped(from, to *Reading) time.Duration {
	return (to.At - from.At - to.real.Sub(from.real)).Round(time.Second)
}

func machineTime(from, to *Reading) timeline.MachineTime {
	idle := func(t cpu.TimesStat) float64 { return t.Idle + t.Iowait }
	total := func(t cpu.TimesStat) float64 {
		return idle(t) + t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
	}
	spent := timeline.MachineTime{Total: total(to.machine) - total(from.machine), Idle: idle(to.machine) - idle(from.machine)}
	for name, used := range to.cpu {
		spent.Ours += used - from.cpu[name]
	}
	return spent
}
