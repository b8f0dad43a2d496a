// Package clock is the scenario's clock under timeScale: auto, which is real time plus all that has been skipped.
//
// The run, the Job controller, the scheduler's queue and KWOK each have a Clock, and share the skipped time through
// one mapped file, so a jump happens to all of them at once. The run jumps to the earliest of their timers when a
// Keeper has found that no thread of any process can run, and that nobody waits for a timer in real time.
package clock

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"k8s.io/utils/clock"
)

// File is in the state directory, and holds the skipped nanoseconds. Only a cluster whose clock may jump has one.
const File = "clock"

const fileSize = 8

// Clock is one process's view of the scenario's clock. It is a clock.WithTicker for work queues.
type Clock struct {
	skipped *atomic.Int64

	mu     sync.Mutex
	timers map[*timer]struct{}
	// holds counts the work under way. active is the real time at which some last ended or a timer rang, or until which a retry may come.
	holds  int
	active time.Time
	checks []func() string
}

// New returns a clock that no other process shares.
func New() *Clock { return &Clock{skipped: new(atomic.Int64), timers: map[*timer]struct{}{}} }

// Create makes the file of a clock that has skipped nothing.
func Create(path string) error { return os.WriteFile(path, make([]byte, fileSize), 0o600) }

// Open maps a clock's file for as long as the process lives.
func Open(path string) (*Clock, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() != fileSize {
		return nil, fmt.Errorf("%s is not a clock", path)
	}
	shared, err := syscall.Mmap(int(file.Fd()), 0, fileSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", path, err)
	}
	c := New()
	c.skipped = (*atomic.Int64)(unsafe.Pointer(&shared[0]))
	return c, nil
}

// Skipped is how far the clock is ahead of real time.
func (c *Clock) Skipped() time.Duration { return time.Duration(c.skipped.Load()) }

// Skip moves every process's clock. Their timers notice at their next Look.
func (c *Clock) Skip(d time.Duration) { c.skipped.Add(int64(d)) }

// Now is the scenario's time.
func (c *Clock) Now() time.Time { return time.Now().Add(c.Skipped()) }

// Since is the scenario's time since one of Now's.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// After is the channel of a new timer.
func (c *Clock) After(d time.Duration) <-chan time.Time { return c.NewTimer(d).C() }

// Sleep waits for a new timer.
func (c *Clock) Sleep(d time.Duration) { <-c.After(d) }

// Tick never ticks: see NewTicker.
func (c *Clock) Tick(time.Duration) <-chan time.Time { return nil }

// NewTicker never ticks. A work queue ticks only to set its timer again, and one
// that did so while the clock jumped would set it late by the length of the jump.
func (c *Clock) NewTicker(time.Duration) clock.Ticker { return stillTicker{} }

type stillTicker struct{}

func (stillTicker) C() <-chan time.Time { return nil }
func (stillTicker) Stop()               {}

// NewTimer returns a timer that no jump goes past.
func (c *Clock) NewTimer(d time.Duration) clock.Timer {
	t := &timer{clock: c, rung: make(chan time.Time, 1)}
	t.Reset(d)
	return t
}

type timer struct {
	clock *Clock
	rung  chan time.Time
	due   time.Time
	// wake rings it if no jump does.
	wake *time.Timer
}

func (t *timer) C() <-chan time.Time { return t.rung }

func (t *timer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	return t.remove()
}

func (t *timer) remove() bool {
	_, set := t.clock.timers[t]
	if set {
		delete(t.clock.timers, t)
		t.wake.Stop()
	}
	return set
}

func (t *timer) Reset(d time.Duration) bool {
	c := t.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	was := t.remove()
	t.due, t.wake, c.timers[t] = c.Now().Add(d), time.AfterFunc(d, func() { c.ring() }), struct{}{}
	return was
}

// ring rings the timers that are due, and returns when the next one is.
func (c *Clock) ring() (next time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Now()
	for t := range c.timers {
		if left := t.due.Sub(now); left > 0 {
			t.wake.Reset(left)
			// Other processes share only the wall clock, which may have been set since the timer was.
			next = earlier(next, now.Round(0).Add(left))
			continue
		}
		t.remove()
		c.noteActive(0)
		select {
		case t.rung <- now:
		default:
		}
	}
	return next
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// noteActive is called with the lock held.
func (c *Clock) noteActive(further time.Duration) {
	if until := time.Now().Add(further); until.After(c.active) {
		c.active = until
	}
}

// Hold keeps the clock from jumping until release is called, and for a real time after that.
func (c *Clock) Hold() (release func(further time.Duration)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holds++
	return func(further time.Duration) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.holds--
		c.noteActive(further)
	}
}

// HoldWhile keeps the clock from jumping whenever a function has a reason.
func (c *Clock) HoldWhile(reason func() string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checks = append(c.checks, reason)
}

// State is what some processes have in hand.
type State struct {
	// Busy is why the clock must not jump, if it must not.
	Busy string
	// Next is the scenario's time at which their first timer is due, or zero.
	Next time.Time
}

// And adds another process's state.
func (s State) And(other State) State {
	if s.Busy == "" {
		s.Busy = other.Busy
	}
	s.Next = earlier(s.Next, other.Next)
	return s
}

// Look rings the timers that are due, and says what the process has in hand. asleep is the real time at which all
// processes were seen to sleep. Whatever has ended or rung since then may have given them more to do.
func (c *Clock) Look(asleep time.Time) State {
	c.mu.Lock()
	checks := c.checks
	c.mu.Unlock()
	state := State{Next: c.ring()}
	for _, reason := range checks {
		state = state.And(State{Busy: reason()})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.holds > 0:
		state.Busy = "a request has no answer yet"
	case c.active.After(time.Now()):
		state.Busy = "a controller is about to repeat a request that failed"
	case !c.active.Before(asleep):
		state.Busy = "a controller has just been at work"
	}
	return state
}
