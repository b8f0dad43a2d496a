package engine

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/observe/apicost"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/undertest"
)

// self is scalesim's own name among the processes and clients it measures.
const self = "scalesim"

const (
	seriesInterval = 100 * time.Millisecond
	// memoryEvery is how many series intervals lie between memory samples.
	memoryEvery = 5
)

// meter measures what steps cost: CPU, memory, API requests and the metrics of
// processes under test. It also draws the time series.
type meter struct {
	*Runner
	done    chan struct{}
	stopped sync.WaitGroup
	series  measure.Thinned[result.Point]

	lock    sync.Mutex
	sources map[string]func() proc.Usage
	whole   *reading
	open    map[*reading]bool
}

// reading is the state of every counter when a step began, and the peaks since.
type reading struct {
	cpu, lastCPU map[string]float64
	peak         map[string]uint64
	requests     apicost.Counts
	scraped      map[[2]string]float64
}

func newReading() *reading {
	return &reading{cpu: map[string]float64{}, lastCPU: map[string]float64{}, peak: map[string]uint64{}, scraped: map[[2]string]float64{}}
}

func startMeter(r *Runner) *meter {
	m := &meter{Runner: r, done: make(chan struct{}), sources: map[string]func() proc.Usage{}, whole: newReading()}
	m.open = map[*reading]bool{m.whole: true}
	m.add(self, func() proc.Usage { return proc.UsageOf(os.Getpid()) })
	for _, component := range r.env.Components() {
		m.add(component.Name, component.Usage)
	}
	// Components that served earlier commands are charged only from here on.
	if m.sample(); !r.env.Empty {
		m.whole.cpu = maps.Clone(m.whole.lastCPU)
		delete(m.whole.cpu, self)
	}
	m.stopped.Go(func() {
		ticker := time.NewTicker(seriesInterval)
		defer ticker.Stop()
		for i := 1; ; i++ {
			select {
			case <-m.done:
				return
			case <-ticker.C:
			}
			if m.plot(); i%memoryEvery == 0 {
				m.sample()
			}
		}
	})
	return m
}

func (m *meter) add(name string, usage func() proc.Usage) {
	m.lock.Lock()
	defer m.lock.Unlock()
	// A process that takes another's place goes on from what that one had used.
	before := m.whole.lastCPU[name]
	m.sources[name] = func() proc.Usage {
		now := usage()
		now.CPUSeconds += before
		return now
	}
}

func (m *meter) plot() {
	m.observer.Do(func() {
		pods := m.observer.All.Pods
		m.series.Add(result.Point{
			At: measure.Seconds(m.observer.Now()), Created: pods.Exist, Bound: pods.Bound,
			Ready: pods.Ready, Completed: pods.Completed, NodesReady: m.observer.NodesReady,
		})
	})
}

func (m *meter) sample() {
	m.lock.Lock()
	defer m.lock.Unlock()
	for name, source := range m.sources {
		usage := source()
		for open := range m.open {
			// A process that has died reads as zero.
			open.lastCPU[name] = max(open.lastCPU[name], usage.CPUSeconds)
			open.peak[name] = max(open.peak[name], usage.ResidentBytes)
		}
	}
}

func (m *meter) close(open *reading) []result.Usage {
	m.sample()
	m.lock.Lock()
	defer m.lock.Unlock()
	delete(m.open, open)
	var usages []result.Usage
	for _, name := range slices.Sorted(maps.Keys(open.peak)) {
		cpu := time.Duration((open.lastCPU[name] - open.cpu[name]) * float64(time.Second))
		usages = append(usages, result.Usage{Name: name, CPUSeconds: measure.Seconds(cpu), PeakMemoryBytes: open.peak[name]})
	}
	return usages
}

func (m *meter) finish() {
	close(m.done)
	m.stopped.Wait()
	m.plot()
	m.result.Series, m.result.Components = m.series.Items(), m.close(m.whole)
}

func (m *meter) begin(ctx context.Context) (before *reading, err error) {
	before = newReading()
	m.scrape(ctx, func(process string, sample undertest.Sample) {
		before.scraped[[2]string{process, sample.Name}] = sample.Value
	})
	before.requests, err = m.readRequests(ctx)
	m.lock.Lock()
	m.open[before] = true
	m.lock.Unlock()
	m.sample()
	m.lock.Lock()
	defer m.lock.Unlock()
	before.cpu = maps.Clone(before.lastCPU)
	return before, err
}

func (m *meter) end(ctx context.Context, before *reading, out *result.Step) error {
	out.Components = m.close(before)
	// A step that failed or was interrupted is the one whose cost matters most.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout(ctx))
	defer cancel()
	requests, err := m.readRequests(ctx)
	if requests != nil && before.requests != nil {
		out.API = requests.Since(before.requests, m.clientOf, m.knownClients())
	}
	m.scrape(ctx, func(process string, sample undertest.Sample) {
		// A counter that fell was reset by a restart.
		if earlier := before.scraped[[2]string{process, sample.Name}]; sample.Counter && earlier <= sample.Value {
			sample.Value -= earlier
		}
		out.Scraped = append(out.Scraped, result.Scraped{Process: process, Name: sample.Name, Value: sample.Value})
	})
	for _, process := range m.subjects {
		// Steps inside others would leave a set of files for every iteration.
		if m.env.OutDir == "" || strings.Contains(out.Name, "/") {
			break
		}
		if err := process.SaveProfiles(ctx, filepath.Join(m.env.OutDir, "profiles"), out.Name); err != nil {
			m.warn("no profile of %s: %v", process.Name(), err)
		}
	}
	return err
}

func endTimeout(ctx context.Context) time.Duration {
	if ctx.Err() != nil {
		return time.Second
	}
	return 2 * time.Minute
}

// scrape only warns of a failure: a limit on a missing metric fails by itself.
func (m *meter) scrape(ctx context.Context, take func(process string, sample undertest.Sample)) {
	for _, process := range m.subjects {
		samples, err := process.Scrape(ctx)
		if err != nil && ctx.Err() == nil {
			m.warn("no metrics of %s: %v", process.Name(), err)
		}
		for _, sample := range samples {
			take(process.Name(), sample)
		}
	}
}

// readRequests is nil, and costs the server nothing, unless the plan has a use for them.
func (m *meter) readRequests(ctx context.Context) (apicost.Counts, error) {
	if m.env.Real || !m.plan.Cluster.APICost && len(m.plan.Processes) == 0 {
		return nil, nil
	}
	return apicost.Read(ctx, m.env.Client)
}

func (m *meter) knownClients() []string {
	return append(m.processNames(), self, "kwok", "kube-scheduler", "kube-controller-manager")
}

func (m *meter) clientOf(key apicost.Key) string {
	for _, process := range m.subjects {
		if key.User == process.User() {
			return process.Name()
		}
	}
	return cmp.Or(key.Agent, key.User)
}
