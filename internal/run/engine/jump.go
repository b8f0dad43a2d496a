package engine

import (
	"context"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/meter"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

const (
	// jumpPause is the time between two looks while no jump is in sight.
	jumpPause = 20 * time.Millisecond
	// longHold is how long the cluster may keep the clock at real speed before the user is told why.
	longHold = time.Minute
	// maxSkipped is far from the 292 years at which durations overflow. Only pods that restart for ever get there.
	maxSkipped = 50 * 365 * 24 * time.Hour
)

// jumper moves the clock to the next timer whenever the cluster has nothing in hand.
type jumper struct {
	*Runner
	keeper clock.Keeper
	// local names by id this process and the cluster's.
	local map[int]string
	// reaction is the longest that a process under test takes to act on a change.
	reaction time.Duration
	// rested is when all processes were first seen to sleep after the latest change.
	rested time.Time
	// nodeChange is the latest change of a node that rested takes into account.
	nodeChange time.Duration
}

// startJumping returns what stops it. Components must not start or stop meanwhile.
func (r *Runner) startJumping(ctx context.Context) (stop func(), err error) {
	if !r.plan.SkipsIdleTime {
		return func() {}, nil
	}
	j := &jumper{Runner: r, local: map[int]string{os.Getpid(): meter.Self}}
	for _, component := range r.env.Components() {
		j.local[component.PID] = component.Name
	}
	for _, process := range r.plan.Processes {
		j.reaction = max(j.reaction, process.ReactsWithin)
	}
	conn, keeper, err := r.env.StartClockKeeper()
	if err != nil {
		return func() {}, err
	}
	r.meter.Add(keeper.Name, keeper.Usage)
	j.keeper = clock.NewKeeper(conn)
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := j.run(ctx); ctx.Err() == nil {
			r.stop(fmt.Errorf("%s does not answer: %w", keeper.Name, err))
		}
	}()
	return func() {
		cancel()
		// Hung up on, the keeper would end, which is taken for a component's death.
		_ = conn.SetDeadline(time.Now())
		<-done
		r.meter.Sample()
		_ = keeper.Stop(0) // it goes with the cluster otherwise
		_ = conn.Close()
	}, nil
}

// run returns when ctx ends or the keeper fails.
func (j *jumper) run(ctx context.Context) error {
	for free := time.Now(); ctx.Err() == nil; {
		busy, pause, err := j.try()
		if err != nil {
			return err
		}
		if busy == "" {
			free = time.Now()
		} else if time.Since(free) > longHold {
			j.cluster.Warn("timeScale: auto has skipped nothing for %s, because %s", longHold, busy)
			free = time.Now()
		}
		// The keeper's looks cost CPU, so it is left alone while a step runs in real time.
		for ; pause > 0 && kube.Sleep(ctx, pause) == nil && !j.stepsWait(); pause = jumpPause {
			free = time.Now()
		}
	}
	return context.Cause(ctx)
}

// try jumps if it can. If not, it says what the cluster has in hand, and how long to leave it.
func (j *jumper) try() (busy string, pause time.Duration, err error) {
	found, err := j.keeper.Await(j.processIDs())
	if err != nil {
		return "", 0, err
	}
	waits, onTimer, nodeChange := j.stepsWait(), "", j.nodeChange
	j.ask(func(judge *judge.Judge) { onTimer, nodeChange = judge.OnRealTimer(), judge.LastNodeChange() })
	state := found.And(j.env.Clock.Look(found.Asleep))
	if state.Busy == "" && (j.observer.LastChange().After(j.rested) || nodeChange != j.nodeChange) {
		j.rested, j.nodeChange = found.Asleep, nodeChange
	}
	switch by := state.Next.Sub(j.env.Clock.Now()); {
	case !waits:
		return "", jumpPause, nil
	case onTimer != "":
		return onTimer, jumpPause, nil
	case j.cluster.CollectorDelay() > 0:
		return "the garbage collector has yet to find a new kind", jumpPause, nil
	case state.Busy != "":
		return state.Busy, 0, nil
	case state.Next.IsZero():
		return "", jumpPause, nil
	case found.Asleep.Sub(j.rested) < j.reaction:
		return "a process may still react to a change", min(j.reaction-found.Asleep.Sub(j.rested), 10*jumpPause), nil
	case by > maxSkipped-j.env.Clock.Skipped():
		return "it has skipped decades", jumpPause, nil
	case by > 0:
		j.observer.Jump(found.Asleep, by)
	}
	j.env.Clock.Look(found.Asleep)
	return "", 0, nil
}

func (j *jumper) stepsWait() (wait bool) {
	j.ask(func(judge *judge.Judge) {
		wait = judge.StepsWait(func(id timeline.ID) bool {
			_, paces := j.pacing.Load(id)
			return paces
		})
	})
	return wait
}

// processIDs lists those under test anew each time, since they restart and have children.
func (j *jumper) processIDs() map[int]string {
	all := maps.Clone(j.local)
	for _, process := range j.plan.Processes {
		for _, pid := range proc.Family(j.env.Dir, process.Name) {
			all[pid] = "process " + process.Name
		}
	}
	return all
}
