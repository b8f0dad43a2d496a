package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
)

// Poll calls check until it passes. The pause grows with the wait, so that a long
// one leaves the processes idle. If ctx ends, Poll returns its cause and the last failure.
func Poll(ctx context.Context, pause time.Duration, check func() error) error {
	var last error
	for began := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		} else if last == nil || ctx.Err() == nil {
			last = err
		}
		if cause := kube.Sleep(ctx, min(max(pause, time.Since(began)/50), time.Second)); cause != nil {
			return fmt.Errorf("%w (last seen: %w)", cause, last)
		}
	}
}

// startTimeout bounds a start that stays busy. One that fails or stalls ends sooner.
const startTimeout = 10 * time.Minute

var errStalled = errors.New("the control plane has stopped making progress")

type check func(context.Context, *kube.Client) error

func (c *Cluster) appeared(file string) check {
	return func(context.Context, *kube.Client) error {
		if !exists(filepath.Join(c.Dir, file)) {
			return errors.New("it is still starting")
		}
		return nil
	}
}

// await waits for a component to do something, and quotes its log if it does not:
// one that runs but cannot work says why only there.
func (c *Cluster) await(ctx context.Context, component, goal string, done check) error {
	config, err := c.Config()
	if err != nil {
		return err
	}
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	ctx, stop := c.Supervise(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go c.watchActivity(ctx, giveUp)
	if err = Poll(ctx, 15*time.Millisecond, func() error { return done(ctx, client) }); err == nil {
		return nil
	}
	if died := c.Died(); died != nil {
		return died
	}
	if !errors.Is(err, errStalled) && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("wait for %s to %s: %w", component, goal, err)
	}
	for _, p := range c.Processes() {
		if p.Frozen() {
			return fmt.Errorf("%s is frozen: a signal or a debugger has stopped process %d", p.Name, p.PID)
		}
	}
	log := c.LogOf(component)
	return fmt.Errorf("%s did not %s: %w%s", component, goal, err, proc.QuoteTail("; its log, "+proc.LogPath("", log)+",", proc.LogTail(c.Dir, log)))
}

// activity is one reading of the control plane's processes, taken together.
type activity struct {
	at time.Time
	proc.Usage
	// stored is when etcd last wrote to its database.
	stored time.Time
}

const (
	readingPause = 500 * time.Millisecond
	// idleReadings make 15 seconds. They are counted, so that time in which this process was suspended is not.
	idleReadings = 30
)

// watchActivity gives up once the control plane has stalled. Time alone cannot
// tell that from a slow machine, or from a large cluster that is being loaded.
func (c *Cluster) watchActivity(ctx context.Context, giveUp context.CancelCauseFunc) {
	for n := 0; kube.Sleep(ctx, readingPause) == nil; n++ {
		now := activity{at: time.Now()}
		for _, p := range c.Processes() {
			if p.Name == Host || slices.Contains(ControlPlane, p.Name) {
				usage := p.Usage()
				now.CPUSeconds += usage.CPUSeconds
				now.ResidentBytes += usage.ResidentBytes
			}
		}
		if database, err := os.Stat(filepath.Join(c.Dir, EtcdData, "member", "snap", "db")); err == nil {
			now.stored = database.ModTime()
		}
		c.mu.Lock()
		c.activity = append(c.activity, now)
		idle := n >= idleReadings && stalled(c.activity)
		c.mu.Unlock()
		if idle {
			giveUp(errStalled)
		}
	}
}

// stalled reports whether the latest readings show no work on the CPU, in memory or on disk.
func stalled(readings []activity) bool {
	// A client that failed during a long start backs off for about as long again.
	window := max(idleReadings, len(readings)/2)
	if len(readings) <= window {
		return false
	}
	cores := func(from, to activity) float64 {
		return (to.CPUSeconds - from.CPUSeconds) / to.at.Sub(from.at).Seconds()
	}
	// A start takes all the CPU that it is given, so its peak shows what this machine has to give.
	peak, writes := 0.0, 0
	for i := 1; i < len(readings); i++ {
		peak = max(peak, cores(readings[i-1], readings[i]))
		if i >= len(readings)-window && !readings[i].stored.Equal(readings[i-1].stored) {
			writes++
		}
	}
	first, last := readings[len(readings)-1-window], readings[len(readings)-1]
	const idleCores, idleGrowth = 0.15, 64 << 20
	return cores(first, last) <= min(idleCores, peak/4) && last.ResidentBytes < first.ResidentBytes+idleGrowth && writes < window/2
}
