package text

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"":                                 "",
		"é\r\nb\rc\n":                      "é\nb\nc\n",
		"\uFEFFa\n\uFEFFb\x1a":             "a\nb",
		"\xff\xfe\xe9\x00\r\x00\n\x00":     "é\n",
		"\xfe\xff\x00\xe9":                 "é",
		"a\ncaf\xe9":                       "f:2:4: byte 0xE9 is not UTF-8; save the file as UTF-8",
		"\uFEFFcaf\xe9":                    "f:1:4: byte 0xE9 is not UTF-8; save the file as UTF-8",
		"a\x00b\x00":                       "f:1:2: control character 0x00 is not allowed in a text file; save the file as UTF-8",
		"\xff\xfe\x00\x00a\x00\x00\x00":    "f:1:1: control character 0x00 is not allowed in a text file; save the file as UTF-8",
		strings.Repeat("a", MaxFileSize+1): "f: the file is larger than the limit of 32 MiB",
	} {
		got, err := Decode("f", []byte(data))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%.20q: got %.100q, want %q", data, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := Decode("f", data); err == nil && (!utf8.Valid(got) || bytes.ContainsAny(got, "\r\x00")) {
			t.Errorf("got %q", got)
		}
	})
}

func TestReadFileStopsAtTheLimit(t *testing.T) {
	if _, err := ReadFile("/dev/zero"); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a file without end: %v", err)
	}
	if data, err := ReadAll("f", bytes.NewReader(make([]byte, MaxFileSize))); err != nil || len(data) != MaxFileSize {
		t.Errorf("a file at the limit: %d bytes, %v", len(data), err)
	}
}

func TestSearch(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"top/a", "top/b/c", "top/d", "top/skip/e", "top/unit/whole", "top/unit/f"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.Symlink("..", "top/b/loop"), os.Symlink("top/b", "link")); err != nil {
		t.Fatal(err)
	}
	search := Search{
		Wanted: func(entry fs.DirEntry) bool { return entry.Name() != "skip" },
		Whole:  func(entry fs.DirEntry) bool { return entry.Name() == "whole" },
	}
	for root, want := range map[string]string{
		"top": "top/a top/b/c top/b/loop top/d top/unit", "link": "link/c link/loop", "top/skip": "top/skip/e",
		"top/unit": "top/unit", "top/a": "top/a", "absent": "absent: no such file or directory",
	} {
		got, err := search.In(root)
		if err != nil {
			got = []string{err.Error()}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", root, got, want)
		}
	}
}
