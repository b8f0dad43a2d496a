package engine

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/run/observe/apicost"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// closeAccount records what the step has cost. One that failed or was interrupted
// is the one whose cost matters most, so this is tried whatever the verdict.
func (s *Step) closeAccount(ctx context.Context, a *account, verdict error) (err error) {
	patience := 2 * time.Minute
	if ctx.Err() != nil || outcome.VerdictOf(verdict) == result.Error {
		patience = time.Second
	}
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	l, out, from := s.runner.ledger, &s.Result, a.from
	// A step that only ran others ends with the last of them, and what follows is the next one's.
	if s.last == from || s.judged {
		s.last, err = l.read(reading)
	}
	to := s.last
	out.Components = l.close(a, to)
	s.View(func(w *world.World) { out.NodeUse = judge.NodeUse(w, s.scene(), from.at, to.at) })
	l.checkStarved(from, to, "step "+out.Name)
	if to.requests != nil && from.requests != nil {
		out.API = to.requests.Since(from.requests, s.clientOf, s.knownClients())
		// Requests cannot be told apart by the pods they were for, so all that came meanwhile share them.
		pods := to.pods.Minus(from.pods)
		out.APIPods = new(cmp.Or(pods.Started, pods.Removed))
	}
	for i, process := range s.Processes() {
		if outage := to.scraped[i].outage; outage != 0 && outage == from.scraped[i].outage {
			out.Components[slices.IndexFunc(out.Components, func(u result.Usage) bool { return u.Name == process.Name() })].Down = true
		}
		if to.scraped[i].current {
			samples := to.scraped[i].Since(from.scraped[i].Totals)
			out.Scraped = append(out.Scraped, metric.Scraped(process.Name(), samples, s.selectorsOf(process))...)
			out.Controllers = append(out.Controllers, metric.ControllersOf(process.Name(), samples, a.of(process).depths)...)
		}
	}
	if verdict == nil {
		s.explainMissingControllers()
		s.warnOfSilentProcesses(to.requests)
	}
	if s.Cluster.OutDir != "" {
		s.saveEvidence(reading, a, verdict)
	}
	return causeOr(ctx, err)
}

// selectorsOf lists what the scenario asks of a process in every step, and what this one's limits do.
func (s *Step) selectorsOf(process *undertest.Process) []string {
	selectors := slices.Clone(process.Metrics())
	for _, limit := range s.Spec.Limits {
		if entry, given := metric.Lookup(limit.Metric); entry.Needs&metric.Scrape != 0 && given[0] == process.Name() {
			selectors = append(selectors, given[1])
		}
	}
	return selectors
}

// explainMissingControllers helps with a limit that is about to fail for a name which validation could not check.
func (s *Step) explainMissingControllers() {
	for _, limit := range s.Spec.Limits {
		entry, given := metric.Lookup(limit.Metric)
		if entry.Needs&metric.Controllers == 0 {
			continue
		}
		var names []string
		for _, controller := range s.Result.ControllersWithTotals() {
			if controller.Process == given[0] {
				names = append(names, controller.Name)
			}
		}
		if len(names) == 0 {
			s.Cluster.Warn("process %s shows no controllers: it must be running, lead, and serve controller-runtime's /metrics (see its --metrics-bind-address)", given[0])
		} else if !slices.Contains(names, given[1]) {
			s.Cluster.Warn("process %s has no controller %q; it must be %s", given[0], given[1], text.Or(names))
		}
	}
}

// warnOfSilentProcesses points out limits that hold because a process has never reached the API server as itself.
func (s *Step) warnOfSilentProcesses(requests apicost.Counts) {
	for _, limit := range s.Spec.Limits {
		entry, given := metric.Lookup(limit.Metric)
		if entry.Needs&metric.Requests == 0 || requests == nil {
			continue
		}
		isUnderTest := slices.ContainsFunc(s.Processes(), func(p *undertest.Process) bool { return p.Name() == given[0] })
		isSilent := func(cost result.ClientCost) bool { return cost.Client == given[0] && cost.Requests == 0 }
		if isUnderTest && slices.ContainsFunc(requests.Since(s.runner.requestsBefore, s.clientOf, s.knownClients()), isSilent) {
			s.Cluster.Warn("process %s has made no request as its ServiceAccount since it started, so the limits on api.%[1]s show nothing", given[0])
		}
	}
}

func (s *Step) saveEvidence(ctx context.Context, a *account, verdict error) {
	if failure, failed := errors.AsType[*outcome.Failure](verdict); failed && failure.Step == "" {
		if err := s.saveStuck(ctx, failure); err != nil {
			s.Cluster.Warn("the stuck objects were not saved: %v", err)
		}
	}
	dir := filepath.Join(s.Cluster.OutDir, result.ProfilesDir)
	for _, process := range s.Processes() {
		err := process.SaveCPU(dir, s.Spec.Name, a.of(process).cpu)
		// Snapshots cannot be merged, so steps inside others would leave a set for every iteration.
		if s.scope.owner == nil {
			err = errors.Join(err, process.SaveProfiles(ctx, dir, s.Spec.Name))
		}
		if err != nil {
			s.Cluster.Warn("no profile of %s: %v", process.Name(), err)
		}
	}
}

// knownClients are those for which no request is a measurement. A process that
// shares its account with an earlier one is not: its requests count as that one's.
func (s *Step) knownClients() []string {
	clients := []string{Self, "kube-scheduler", "kube-controller-manager"}
	if !s.Cluster.StockKWOK {
		clients = append(clients, "kwok")
	}
	for _, process := range s.Processes() {
		clients = append(clients, s.clientOf(apicost.Key{User: process.User()}))
	}
	return clients
}

func (s *Step) clientOf(key apicost.Key) string {
	for _, process := range s.Processes() {
		if key.User == process.User() {
			return process.Name()
		}
	}
	return cmp.Or(key.Agent, key.User)
}
