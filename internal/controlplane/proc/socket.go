package proc

import (
	"net"
	"os"
	"time"
)

// Serve answers the connections to a Unix socket in turn, for as long as the process lives.
// It is for the caller at the other end to report an answer that is missing or cut short.
func Serve(socket string, answer func(net.Conn)) error {
	_ = os.Remove(socket) // left by the last start, if there was one
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(time.Second) // out of descriptors
				continue
			}
			answer(conn)
			_ = conn.Close()
		}
	}()
	return nil
}
