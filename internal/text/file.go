package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the most bytes that are read as one file.
const MaxFileSize = 32 << 20

// ErrTooLarge is the cause of a FileError for more than MaxFileSize.
var ErrTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB", MaxFileSize>>20)

// FileError says why a file cannot be read as text. Line and Column count from 1; zero means unknown.
type FileError struct {
	File         string
	Line, Column int
	Err          error
}

func (e *FileError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d:%d: %v", e.File, e.Line, e.Column, e.Err)
}

func (e *FileError) Unwrap() error { return e.Err }

// InFile makes a FileError of an error of the file system.
func InFile(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if strings.Contains(name, "://") && errors.Is(err, fs.ErrNotExist) {
		err = errors.New("only local files are read; download it first")
	}
	return &FileError{File: name, Err: err}
}

// ReadFile is ReadAll for a file, pipe or device.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, InFile(path, err)
	}
	defer file.Close()
	return ReadAll(path, file)
}

// ReadAll returns the bytes of a source, and stops with an error once it has passed MaxFileSize.
func ReadAll(name string, source io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(source, MaxFileSize+1))
	if len(data) > MaxFileSize {
		err = ErrTooLarge
	}
	if err != nil {
		return nil, InFile(name, err)
	}
	return data, nil
}

// Decode returns data as UTF-8 with Unix line ends. It honours a byte-order
// mark, and refuses anything else that is not UTF-8.
func Decode(name string, data []byte) ([]byte, error) {
	if len(data) > MaxFileSize {
		return nil, InFile(name, ErrTooLarge)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, InFile(name, err)
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	// Files joined with cat keep their marks, and DOS tools end a file with Ctrl-Z.
	data = bytes.ReplaceAll(data, []byte("\n\uFEFF"), []byte("\n"))
	data = bytes.TrimSuffix(data, []byte("\x1a"))

	line, column := 1, 1
	for rest := data; len(rest) > 0; column++ {
		r, size := utf8.DecodeRune(rest)
		switch {
		case r == utf8.RuneError && size == 1:
			return nil, &FileError{name, line, column, fmt.Errorf("byte 0x%02X is not UTF-8; save the file as UTF-8", rest[0])}
		case r == '\n':
			line, column = line+1, 0
		case r < ' ' && r != '\t':
			return nil, &FileError{name, line, column, fmt.Errorf("control character 0x%02X is not allowed in a text file; save the file as UTF-8", r)}
		}
		rest = rest[size:]
	}
	return data, nil
}
