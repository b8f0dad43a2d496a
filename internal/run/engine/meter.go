package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

// depthInterval is how often work queues are looked at. At a step's end they are nearly always empty.
const depthInterval = time.Second

// meter is the ledger's part for what one process under test tells of itself:
// its metrics, and its CPU profile. A process records one profile at a time, so that
// is cut at every reading, and each piece goes to all the steps that are running.
type meter struct {
	ledger  *ledger
	process *undertest.Process

	mu        sync.Mutex
	scraper   *undertest.Scraper
	totals    metric.Totals
	finishCPU func(context.Context) (undertest.CPUProfile, error)
}

// scraped is a meter's part of a reading. Unless it is current, the totals are those of an earlier scrape.
type scraped struct {
	metric.Totals
	current bool
	// outage is the number of the outage that the process is in, or 0.
	outage int
}

// gathered is what the meter of one process has added to an account while it was open.
type gathered struct {
	depths map[string]float64
	cpu    undertest.CPUProfile
}

// startMeters is called once, when the processes are running.
func (l *ledger) startMeters(ctx context.Context) {
	for _, process := range l.runner.processes {
		m := &meter{ledger: l, process: process, scraper: process.Scraper()}
		l.meters = append(l.meters, m)
		l.stopped.Go(func() { m.follow(ctx) })
	}
}

func (m *meter) follow(ctx context.Context) {
	ticker := time.NewTicker(depthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-m.ledger.done:
			// An open profile would hold up the process's shutdown.
			abandoned, abandon := context.WithCancel(ctx)
			abandon()
			m.mu.Lock()
			defer m.mu.Unlock()
			m.cutCPU(abandoned)
			return
		case <-ticker.C:
			m.mu.Lock()
			if m.scraper.MayHaveQueues() {
				brief, cancel := context.WithTimeout(ctx, 5*depthInterval)
				_, _ = m.scrape(brief) // the step's own reading reports a lasting failure
				cancel()
			}
			m.mu.Unlock()
		}
	}
}

// read only warns of a failure: a limit on a missing metric fails by itself.
func (m *meter) read(ctx context.Context) scraped {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cutCPU(ctx)
	m.finishCPU = m.process.RecordCPU(ctx)
	read, err := m.scrape(ctx)
	if err != nil && ctx.Err() == nil {
		m.ledger.runner.cluster.Warn("no metrics of %v", err)
	}
	return scraped{m.totals, read, m.process.Outage()}
}

func (m *meter) scrape(ctx context.Context) (read bool, err error) {
	samples, read, err := m.scraper.Scrape(ctx)
	if !read {
		return false, err
	}
	m.totals = m.totals.After(samples)
	m.gather(func(g *gathered) { metric.NoteDepths(g.depths, samples) })
	return true, nil
}

func (m *meter) cutCPU(ctx context.Context) {
	if m.finishCPU == nil {
		return
	}
	piece, err := m.finishCPU(ctx)
	m.finishCPU = nil
	m.gather(func(g *gathered) { err = cmp.Or(err, g.cpu.Add(piece)) })
	if err != nil && ctx.Err() == nil {
		m.ledger.runner.cluster.Warn("no profile of %v", err)
	}
}

func (m *meter) gather(add func(*gathered)) {
	l := m.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for open := range l.accounts {
		if open != l.whole {
			add(open.of(m.process))
		}
	}
}

func (a *account) of(process *undertest.Process) *gathered {
	if a.gathered[process] == nil {
		a.gathered[process] = &gathered{depths: map[string]float64{}}
	}
	return a.gathered[process]
}

// across keeps a process's counters and profile whole over a stop, which loses them.
func (l *ledger) across(ctx context.Context, process *undertest.Process, stop func(context.Context) error) error {
	m := l.meters[slices.Index(l.runner.processes, process)]
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cutCPU(ctx)
	if _, err := m.scrape(ctx); err != nil && ctx.Err() == nil {
		m.totals = m.totals.WithGap()
		l.runner.cluster.Warn("no metrics from just before the restart of %v", err)
	}
	err := stop(ctx)
	m.totals, m.scraper, m.finishCPU = m.totals.Restarted(), process.Scraper(), process.RecordCPU(ctx)
	return err
}
