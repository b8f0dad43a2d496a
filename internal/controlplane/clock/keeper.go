package clock

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

// Socket is where, in the state directory, a process with a clock answers the keeper.
func Socket(process string) string { return "run/" + process + ".clock" }

// Serve answers the keeper for as long as the process lives.
func (c *Clock) Serve(socket string) error {
	return proc.Serve(socket, func(conn net.Conn) {
		_ = answer(conn, func(asleep time.Time) (State, error) { return c.Look(asleep), nil })
	})
}

// answer replies to each question until there are no more.
func answer[Q, A any](conn io.ReadWriter, reply func(Q) (A, error)) error {
	for l := newLine(conn); ; {
		var question Q
		if err := l.in.Decode(&question); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer, err := reply(question)
		if err == nil {
			err = l.out.Encode(answer)
		}
		if err != nil {
			return err
		}
	}
}

type line struct {
	in  *json.Decoder
	out *json.Encoder
}

func newLine(conn io.ReadWriter) line { return line{json.NewDecoder(conn), json.NewEncoder(conn)} }

// Keeper is the way to a process that watches all others. It is one of its
// own because no process can see itself sleep, and the run's watches count too.
type Keeper struct{ line }

// NewKeeper talks to a process that runs Keep.
func NewKeeper(conn io.ReadWriter) Keeper { return Keeper{newLine(conn)} }

// Finding is the state of all processes that answer the keeper.
type Finding struct {
	State
	// Asleep is the real time at which all were seen to sleep, unless they are Busy.
	Asleep time.Time
}

// Await rings the timers that a jump has made due, and returns when all of some
// processes sleep, or soon anyway. They are given as names by id.
func (k Keeper) Await(processes map[int]string) (found Finding, err error) {
	if err = k.out.Encode(processes); err == nil {
		err = k.in.Decode(&found)
	}
	return found, err
}

const (
	lookInterval = time.Millisecond
	// patience also bounds how late a timer rings that a jump has brought near, while the cluster stays busy.
	patience = 100 * time.Millisecond
)

// keeper is the state of Keep.
type keeper struct {
	clock     *Clock
	peers     []*peer
	processes []*sleeper
}

// peer is a process with a clock.
type peer struct {
	line
	socket string
	State
}

// Keep answers a Keeper until that hangs up. Each process with a clock has one of the sockets.
func Keep(conn io.ReadWriter, c *Clock, sockets []string) error {
	k := &keeper{clock: c}
	for _, socket := range sockets {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return err
		}
		defer conn.Close()
		k.peers = append(k.peers, &peer{line: newLine(conn), socket: socket})
	}
	return answer(conn, k.await)
}

func (k *keeper) await(processes map[int]string) (found Finding, err error) {
	k.processes = follow(k.processes, processes)
	var due []*peer
	for _, p := range k.peers {
		if !p.Next.IsZero() && !p.Next.After(k.clock.Now()) {
			due = append(due, p)
		}
	}
	if err := look(due, time.Time{}); err != nil {
		return found, err
	}
	for began := time.Now(); ; {
		time.Sleep(max(lookInterval, time.Since(began)/8))
		found.Asleep = time.Now()
		if name := awake(k.processes); name == "" {
			break
		} else if time.Since(began) > patience {
			found.Busy = name + " is at work"
			break
		}
	}
	err = look(k.peers, found.Asleep)
	for _, p := range k.peers {
		found.State = found.And(p.State)
	}
	return found, err
}

func look(peers []*peer, asleep time.Time) error {
	for _, p := range peers {
		if err := p.out.Encode(asleep); err != nil {
			return fmt.Errorf("ask %s: %w", p.socket, err)
		}
	}
	for _, p := range peers {
		if err := p.in.Decode(&p.State); err != nil {
			return fmt.Errorf("ask %s: %w", p.socket, err)
		}
	}
	return nil
}
