package meter

import (
	"context"
	"slices"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Enrol meters a process under test, which is yet to start.
func (m *Meter) Enrol(ctx context.Context, process *undertest.Process) error {
	m.Add(process.Name(), process.Usage)
	if m.Requests == nil {
		return nil
	}
	return apicost.Measure(ctx, m.Requests, process.User())
}

// ReadCost takes a reading that asks nothing of the processes, for either end of a start.
// It lacks the requests if the API server does not answer, which the run reports by itself.
func (m *Meter) ReadCost(ctx context.Context) *Reading {
	now := m.readLocal()
	now.requests, _ = m.readRequests(ctx)
	return now
}

// CloseStart ends a period in which a process has started. It is nil if the process was never launched.
func (m *Meter) CloseStart(p *Period, to *Reading, process *undertest.Process) *result.Startup {
	usages, start := m.close(p, to), process.LastStart()
	if start == nil {
		return nil
	}
	usage := usages[slices.IndexFunc(usages, func(u result.Usage) bool { return u.Name == process.Name() })]
	startup := &result.Startup{
		Process: process.Name(), Seconds: metric.InSeconds(start.Took), Ready: start.Ready, CPUSeconds: usage.CPUSeconds, PeakMemoryBytes: usage.PeakMemoryBytes,
	}
	if p.from.requests != nil && to.requests != nil {
		costs := to.requests.Since(p.from.requests, func(key apicost.Key) string { return key.User }, []string{process.User()})
		startup.API = &costs[slices.IndexFunc(costs, func(c result.ClientCost) bool { return c.Client == process.User() })]
		startup.API.Client = process.Name()
	}
	return startup
}
