package verb

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/meter"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type settleKeys struct {
	scenario.Written
	Quiet     scenario.Period `json:"quiet" jsonschema:"required" doc:"How long nothing must happen."`
	Target    string          `json:"target" doc:"An earlier apply step, whose objects get the time to reach their goal, or to go."`
	Patience  scenario.Period `json:"patience" doc:"Go on anyway after this long without progress. Default 30s."`
	Inventory bool            `json:"inventory" doc:"Record how many objects of each kind there are."`
}

// settle waits until the processes under test have nothing left to do. It needs no
// knowledge of their kinds, and so it judges nothing: it records how things stood.
type settle struct {
	Target          string
	Quiet, Patience time.Duration
	Inventory       bool
}

const (
	defaultSettlePatience = 30 * time.Second
	settleInterval        = 200 * time.Millisecond
	// busyShare of a core is work. Less is what heartbeats and scrapes cost.
	busyShare = 0.25
	// Activity that leads nowhere is waited out for this many quiet periods.
	restlessPeriods = 4
	// Creating and deleting objects counts as progress for this many times the patience.
	creatingPatiences = 4
)

func readSettle(d *scenario.Draft, keys *settleKeys) engine.Action {
	if len(d.Processes()) == 0 {
		d.Problem(keys.At(), "settle waits for processes under test, and the scenario has none; to let time pass, use sleep")
	}
	if keys.Has("target") {
		d.RefersTo(keys.Target, keys.At("target"), d.Creators()...)
	}
	action := &settle{keys.Target, time.Duration(keys.Quiet), cmp.Or(time.Duration(keys.Patience), defaultSettlePatience), keys.Inventory}
	if d.Lasts = action.Quiet; action.Patience < action.Quiet {
		d.Problem(keys.At("quiet"), "quiet must not be longer than the patience of %s", action.Patience)
	}
	return action
}

// Preflight implements engine.Preflighter.
func (a *settle) Preflight(_ context.Context, c *cluster.Cluster, _ *scenario.Plan) error {
	if c.Real {
		return outcome.BadInput("settle goes by requests, and only the embedded cluster counts them")
	}
	return nil
}

// Do implements engine.Action.
func (a *settle) Do(ctx context.Context, s *engine.Step) error {
	s.Append(timeline.Targeted{Target: a.Target})
	course := settling{quiet: a.Quiet, patience: a.Patience}
	for began, most := s.Now(), 0; ; {
		now, err := readActivity(ctx, s)
		if err != nil {
			return err
		}
		now.at = s.Now() - began
		course.note(now)
		if over, quiet := course.over(); over {
			return a.record(ctx, s, result.Settled{Quiet: quiet, LastWrite: metric.InSeconds(course.wrote), AtGoal: now.AtGoal, Short: now.Short})
		}
		if most = max(most, now.Awaited); most > 0 {
			s.Report(judge.Progress{Done: most - now.Awaited, Total: most, Noun: "objects done"})
		} else {
			s.Report(judge.Progress{Done: int((now.at - course.active).Seconds()), Total: int(a.Quiet.Seconds()), Noun: judge.SecondsHeld})
		}
		if err := kube.Sleep(ctx, settleInterval); err != nil {
			return err
		}
	}
}

func (a *settle) record(ctx context.Context, s *engine.Step, settled result.Settled) error {
	if a.Inventory {
		objects, err := s.Cluster.Inventory(ctx)
		if err != nil {
			return err
		}
		settled.Inventory = objects.Count()
	}
	s.Append(timeline.Settled{Settled: settled})
	return nil
}

// activity is running totals at one moment.
type activity struct {
	at time.Duration
	judge.Standing
	// requests, writes and cpuSeconds are those of the processes under test.
	requests, writes int
	cpuSeconds       float64
	// changes counts the writes that stored something, and objects the creates less the deletes, of all but scalesim.
	changes, objects int
}

func readActivity(ctx context.Context, s *engine.Step) (activity, error) {
	counts, err := apicost.Read(ctx, s.Cluster.Client)
	if err != nil {
		return activity{}, err
	}
	const underTest = "processes under test"
	clientOf := func(key apicost.Key) string {
		if slices.ContainsFunc(s.Processes.All, func(p *undertest.Process) bool { return p.User() == key.User }) {
			return underTest
		}
		return key.Agent
	}
	now := activity{Standing: ask(s, judge.View.Standing)}
	for _, cost := range counts.Since(nil, clientOf, nil) {
		for _, call := range cost.Calls {
			if cost.Client != meter.Self {
				now.add(call, cost.Client == underTest)
			}
		}
	}
	for _, process := range s.Processes.All {
		now.cpuSeconds += process.Usage().CPUSeconds
	}
	return now, nil
}

func (a *activity) add(call result.Call, underTest bool) {
	if call.IsHousekeeping() || !underTest && call.Resource == "nodes/status" {
		return
	}
	if underTest {
		a.requests += call.Count
	}
	if !call.IsWrite() {
		return
	}
	if underTest {
		a.writes += call.Count
	}
	if call.IsEvent() {
		return
	}
	a.changes += call.Succeeded() - call.Unchanged
	switch {
	case strings.Contains(call.Resource, "/"):
	case call.Verb == "create":
		a.objects += call.Succeeded()
	case call.Verb == "delete":
		a.objects -= call.Succeeded()
	}
}

// settling decides when a settle step is over.
type settling struct {
	quiet, patience time.Duration

	last  activity
	begun bool
	// These are when it last saw any activity, a stored change, a write of a process, and progress.
	active, changed, wrote, progressed time.Duration
	// started is when the processes made their first request, if that was during the step.
	started time.Duration
	// Progress is a new low of the awaited objects, or a new low or high of all objects.
	fewestAwaited, fewest, most int
}

func (c *settling) note(now activity) {
	was := c.last
	if c.last = now; !c.begun {
		c.begun, c.active, c.changed, c.progressed = true, now.at, now.at, now.at
		c.fewestAwaited, c.fewest, c.most = now.Awaited, now.objects, now.objects
		return
	}
	// A process may go on creating objects for ever.
	counts := now.at < creatingPatiences*c.patience
	if now.Awaited < c.fewestAwaited || counts && (now.objects < c.fewest || now.objects > c.most) {
		c.progressed, c.fewestAwaited, c.fewest, c.most = now.at, min(c.fewestAwaited, now.Awaited), min(c.fewest, now.objects), max(c.most, now.objects)
	}
	if was.requests == 0 {
		c.started = now.at
	}
	if now.changes != was.changes {
		c.changed = now.at
	}
	if now.writes != was.writes {
		c.wrote = now.at
	}
	if c.changed == now.at || now.requests != was.requests || now.cpuSeconds-was.cpuSeconds > busyShare*(now.at-was.at).Seconds() {
		c.active = now.at
	}
}

func (c *settling) over() (over, quiet bool) {
	now := c.last
	quiet = now.at-c.active >= c.quiet
	// Where a status shows that the work is done, further changes are not part of it.
	worked := max(c.progressed, c.started)
	if now.AtGoal == 0 {
		worked = max(worked, c.changed)
	}
	switch {
	case now.at-c.progressed >= c.patience:
		return true, quiet
	case now.Awaited > 0 || now.requests == 0: // with no request so far, the processes are still starting
		return false, quiet
	}
	return quiet || now.at-worked >= restlessPeriods*c.quiet, quiet
}
