package proc

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// socketPipe is how sockets leave a sandbox. A socket stays in the network where it was
// made, so the guard makes each and hands it over, and carries no traffic itself.
//
// A request is a port. An answer is that port, then the text of an error or a socket.
// The first answer, unasked, says that the sandbox is ready, and brings the gateway.
type socketPipe struct {
	guardsEnd *os.File
	mu        sync.Mutex
	guard     *net.UnixConn
}

// socketPipeTimeout is for a guard that is frozen. Any other answers at once.
const socketPipeTimeout = time.Minute

// socket is a TCP listener or connection.
type socket interface {
	File() (*os.File, error)
	Close() error
}

func newSocketPipe() (*socketPipe, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	pipe := &socketPipe{guardsEnd: os.NewFile(uintptr(ends[0]), "socketPipe")}
	if pipe.guard, err = unixConn(os.NewFile(uintptr(ends[1]), "socketPipe")); err != nil {
		return nil, errors.Join(err, pipe.guardsEnd.Close())
	}
	return pipe, nil
}

func unixConn(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	connection, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return connection.(*net.UnixConn), nil
}

// open waits until the guard has made the sandbox, and returns its gateway if it has one.
func (pipe *socketPipe) open() (net.Listener, error) {
	_ = pipe.guardsEnd.Close()
	file, err := pipe.receive(0, time.Now().Add(socketPipeTimeout))
	if file == nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}

func (pipe *socketPipe) close() {
	if pipe != nil {
		_, _ = pipe.guardsEnd.Close(), pipe.guard.Close()
	}
}

func (pipe *socketPipe) dial(ctx context.Context, port int) (net.Conn, error) {
	pipe.mu.Lock()
	defer pipe.mu.Unlock()
	deadline, limited := ctx.Deadline()
	if !limited {
		deadline = time.Now().Add(socketPipeTimeout)
	}
	if _, err := pipe.guard.Write(binary.BigEndian.AppendUint16(nil, uint16(port))); err != nil {
		return nil, fmt.Errorf("dial port %d: the process has ended", port)
	}
	file, err := pipe.receive(uint16(port), deadline)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileConn(file)
}

// receive passes over answers that came too late for an earlier request.
func (pipe *socketPipe) receive(port uint16, deadline time.Time) (*os.File, error) {
	_ = pipe.guard.SetReadDeadline(deadline) // if it is closed, so says the read
	text, control := make([]byte, 4096), make([]byte, syscall.CmsgSpace(4))
	for {
		n, controlLength, _, _, err := pipe.guard.ReadMsgUnix(text, control)
		if err != nil || n < 2 {
			return nil, errors.New("its guard does not answer")
		}
		var file *os.File
		if messages, _ := syscall.ParseSocketControlMessage(control[:controlLength]); len(messages) == 1 {
			if fds, _ := syscall.ParseUnixRights(&messages[0]); len(fds) == 1 {
				file = os.NewFile(uintptr(fds[0]), "socket")
			}
		}
		switch {
		case binary.BigEndian.Uint16(text) != port:
			_ = file.Close()
		case n > 2:
			return nil, errors.New(string(text[2:n]))
		default:
			return file, nil
		}
	}
}

// answer hands over a socket, which may be nil, or says why there is none.
func answer(parent *net.UnixConn, port uint16, made socket, failure error) error {
	text, rights := binary.BigEndian.AppendUint16(nil, port), []byte(nil)
	if made != nil {
		defer made.Close()
		var file *os.File
		if file, failure = made.File(); failure == nil {
			defer file.Close()
			rights = syscall.UnixRights(int(file.Fd()))
		}
	}
	if failure != nil {
		text = append(text, failure.Error()...)
	}
	_, _, err := parent.WriteMsgUnix(text, rights, nil)
	return err
}

func serveDials(parent *net.UnixConn) {
	for request := make([]byte, 2); ; {
		if _, err := parent.Read(request); err != nil {
			return
		}
		port := binary.BigEndian.Uint16(request)
		// Only a port whose queue is full takes any time, and it must not hold up the others.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		connection, err := dialLoopback(ctx, int(port))
		cancel()
		made, _ := connection.(socket)
		_ = answer(parent, port, made, err) // fails only if the parent has gone
	}
}
