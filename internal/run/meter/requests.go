package meter

import (
	"cmp"
	"context"
	"slices"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// CountRequests starts the counting, where there is any.
func (m *Meter) CountRequests(ctx context.Context) (err error) {
	m.before, err = m.readRequests(ctx)
	return err
}

func (m *Meter) readRequests(ctx context.Context) (apicost.Counts, error) {
	if m.Requests == nil {
		return nil, nil
	}
	return apicost.Read(ctx, m.Requests)
}

// costSince lists a process that shares its account with an earlier one under that one's name only.
func (m *Meter) costSince(now, earlier apicost.Counts) []result.ClientCost {
	clients := slices.Clone(m.Clients)
	for _, process := range m.processes {
		clients = append(clients, m.clientOf(apicost.Key{User: process.User()}))
	}
	return now.Since(earlier, m.clientOf, clients)
}

func (m *Meter) clientOf(key apicost.Key) string {
	for _, process := range m.processes {
		if key.User == process.User() {
			return process.Name()
		}
	}
	return cmp.Or(key.Agent, key.User)
}

// silent names the processes under test that have never reached the API server as themselves.
func (m *Meter) silent(now apicost.Counts) (silent []string) {
	for _, cost := range m.costSince(now, m.before) {
		if cost.Requests == 0 && !slices.Contains(m.Clients, cost.Client) {
			silent = append(silent, cost.Client)
		}
	}
	return silent
}

// Denials lists the processes that have been refused a request since the run began.
func (m *Meter) Denials(ctx context.Context, processes []*undertest.Process) (denials []timeline.Denied) {
	if len(processes) == 0 {
		return nil
	}
	counts, _ := m.readRequests(ctx) // an unreachable server is reported as a silence
	for _, process := range processes {
		denied := map[string]int{}
		for key, count := range counts {
			if count -= m.before[key]; count > 0 && key.Denied && key.User == process.User() {
				denied[key.Verb+" "+key.Resource] += count
			}
		}
		if m.Requests == nil {
			for _, denial := range process.Denials() {
				denied[denial]++
			}
		}
		if len(denied) > 0 {
			denials = append(denials, timeline.Denied{Process: process.Name(), User: process.User(), Requests: denied})
		}
	}
	return denials
}
