package engine

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/scalesim/scalesim/internal/judge"
	"github.com/scalesim/scalesim/internal/judge/world"
	"github.com/scalesim/scalesim/internal/observe/apicost"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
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
	for _, key := range to.scraped {
		value, isGauge := to.gauges[key]
		if !isGauge {
			value = to.counters[key] - from.counters[key]
		}
		out.Scraped = append(out.Scraped, result.Scraped{Process: key.process, Name: key.name, Value: value})
	}
	// Steps inside others would leave a set of files for every iteration.
	if s.Cluster.OutDir != "" && s.scope.owner == nil {
		for _, process := range s.Processes() {
			if err := process.SaveProfiles(reading, filepath.Join(s.Cluster.OutDir, "profiles"), out.Name); err != nil {
				s.Cluster.Warn("no profile of %s: %v", process.Name(), err)
			}
		}
	}
	return causeOr(ctx, err)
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
