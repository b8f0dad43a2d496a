package cli

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// pipe is an output whose reader may leave early, as head does. The rest of the
// output is then dropped, so that the command still ends with its own verdict.
type pipe struct{ file *os.File }

func outlastReader(w io.Writer) io.Writer {
	if file, ok := w.(*os.File); ok && !isTerminal(w) {
		return pipe{file}
	}
	return w
}

func (p pipe) Write(data []byte) (int, error) {
	n, err := p.file.Write(data)
	if readerLeft(err) {
		return len(data), nil
	}
	return n, err
}

func (p pipe) Stat() (os.FileInfo, error) { return p.file.Stat() }

func readerLeft(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// sameDestination says whether what went to one stream is seen by the reader of the other.
func sameDestination(a, b io.Writer) bool {
	stat := func(w io.Writer) (info os.FileInfo) {
		if file, ok := w.(interface{ Stat() (os.FileInfo, error) }); ok {
			info, _ = file.Stat() // without it, they count as different
		}
		return info
	}
	return os.SameFile(stat(a), stat(b))
}
