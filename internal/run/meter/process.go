package meter

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

// depthInterval is how often work queues are looked at. At a step's end they are nearly always empty.
const depthInterval = time.Second

// process reads what one process under test tells of itself:
// its metrics, and its CPU profile. A process records one profile at a time, so that
// is cut at every reading, and each piece goes to all the steps that are running.
type process struct {
	*undertest.Process
	meter *Meter

	mu        sync.Mutex
	scraper   *undertest.Scraper
	totals    metric.Totals
	finishCPU func(context.Context) (undertest.CPUProfile, error)
}

// scraped is a process's part of a reading. Unless it is current, the totals are those of an earlier scrape.
type scraped struct {
	metric.Totals
	current bool
	// outage is the number of the outage that the process is in, or 0.
	outage int
}

// gathered is what one process has added to a period while it was open.
type gathered struct {
	depths map[string]float64
	cpu    undertest.CPUProfile
}

// Follow is called once, when the processes under test are running.
func (m *Meter) Follow(ctx context.Context, processes []*undertest.Process) {
	for _, running := range processes {
		p := &process{Process: running, meter: m, scraper: running.Scraper()}
		m.processes = append(m.processes, p)
		m.stopped.Go(func() { p.follow(ctx) })
	}
}

// selectors lists what the scenario asks of the process in every step, and what some limits do.
func (p *process) selectors(limits []plan.Limit) []string {
	selectors := slices.Clone(p.Metrics())
	for _, limit := range limits {
		if entry, given := metric.Lookup(limit.Metric); entry.Needs&metric.Scrape != 0 && given[0] == p.Name() {
			selectors = append(selectors, given[1])
		}
	}
	return selectors
}

func (p *process) follow(ctx context.Context) {
	ticker := time.NewTicker(depthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-p.meter.done:
			// An open profile would hold up the process's shutdown.
			abandoned, abandon := context.WithCancel(ctx)
			abandon()
			p.mu.Lock()
			defer p.mu.Unlock()
			p.cutCPU(abandoned)
			return
		case <-ticker.C:
			p.mu.Lock()
			if p.scraper.MayHaveQueues() {
				brief, cancel := context.WithTimeout(ctx, 5*depthInterval)
				_, _ = p.scrape(brief) // the step's own reading reports a lasting failure
				cancel()
			}
			p.mu.Unlock()
		}
	}
}

// read only warns of a failure: a limit on a missing metric fails by itself.
func (p *process) read(ctx context.Context) scraped {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutCPU(ctx)
	p.finishCPU = p.RecordCPU(ctx)
	read, err := p.scrape(ctx)
	if err != nil && ctx.Err() == nil {
		p.meter.Warn("no metrics of %v", err)
	}
	return scraped{p.totals, read, p.Outage()}
}

func (p *process) scrape(ctx context.Context) (read bool, err error) {
	samples, read, err := p.scraper.Scrape(ctx)
	if !read {
		return false, err
	}
	p.totals = p.totals.After(samples)
	p.gather(func(g *gathered) { metric.NoteDepths(g.depths, samples) })
	return true, nil
}

func (p *process) cutCPU(ctx context.Context) {
	if p.finishCPU == nil {
		return
	}
	piece, err := p.finishCPU(ctx)
	p.finishCPU = nil
	p.gather(func(g *gathered) { err = cmp.Or(err, g.cpu.Add(piece)) })
	if err != nil && ctx.Err() == nil {
		p.meter.Warn("no profile of %v", err)
	}
}

func (p *process) gather(add func(*gathered)) {
	m := p.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	for open := range m.periods {
		if open != m.whole {
			add(open.of(p.Process))
		}
	}
}

func (p *Period) of(process *undertest.Process) *gathered {
	if p.gathered[process] == nil {
		p.gathered[process] = &gathered{depths: map[string]float64{}}
	}
	return p.gathered[process]
}

// CPUProfile is that of a process during a period that has been closed.
func (p *Period) CPUProfile(process *undertest.Process) undertest.CPUProfile {
	return p.of(process).cpu
}

// Across keeps a process's counters and profile whole over a stop, which loses them.
func (m *Meter) Across(ctx context.Context, stopped *undertest.Process, stop func(context.Context) error) error {
	p := m.processes[slices.IndexFunc(m.processes, func(p *process) bool { return p.Process == stopped })]
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutCPU(ctx)
	if _, err := p.scrape(ctx); err != nil && ctx.Err() == nil {
		p.totals = p.totals.WithGap()
		m.Warn("no metrics from just before the restart of %v", err)
	}
	err := stop(ctx)
	p.totals, p.scraper, p.finishCPU = p.totals.Restarted(), p.Scraper(), p.RecordCPU(ctx)
	return err
}
