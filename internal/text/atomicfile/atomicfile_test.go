package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func TestFullDiskKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	check(t, Write(path, []byte("old")))
	file, err := Create(path)
	check(t, err)
	_, err = io.WriteString(file, "half of the n")
	check(t, err)
	if got := read(t, path); got != "old" {
		t.Errorf("before Close the file holds %q", got)
	}
	file.failed = syscall.ENOSPC
	err = file.Close()
	if !errors.Is(err, syscall.ENOSPC) || !strings.HasPrefix(err.Error(), "write "+path+": the disk is full") {
		t.Errorf("got %v", err)
	}
	entries, err := os.ReadDir(dir)
	check(t, err)
	if len(entries) != 1 || read(t, path) != "old" {
		t.Errorf("left %v, holding %q", entries, read(t, path))
	}
}

func TestWriteKeepsLinksModesAndPipes(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("private", nil, 0o600))
	check(t, os.Symlink("private", "link"))
	check(t, Write("link", []byte("new")))
	info, err := os.Stat("private")
	check(t, err)
	if got := read(t, "private"); got != "new" || info.Mode().Perm() != 0o600 {
		t.Errorf("the link's target holds %q with mode %v", got, info.Mode())
	}

	check(t, syscall.Mkfifo("pipe", 0o600))
	reader, err := os.OpenFile("pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	check(t, err)
	check(t, Write("pipe", []byte("piped")))
	got, err := io.ReadAll(reader)
	check(t, errors.Join(err, reader.Close()))
	if string(got) != "piped" {
		t.Errorf("the pipe gave %q", got)
	}
}
