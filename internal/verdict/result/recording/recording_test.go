package recording

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const headerLine = `{"format":"scalesim/recording","schemaVersion":1}` + "\n"

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	var object map[string]any
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func readAll(text string) (frames []Frame, err error) {
	err = Read(strings.NewReader(text), func(f Frame) error { frames = append(frames, f); return nil })
	return frames, err
}

func record(t *testing.T, write func(*Writer)) (string, []Frame) {
	t.Helper()
	var out bytes.Buffer
	w := NewWriter(&out, nil)
	write(w)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	frames, err := readAll(out.String())
	if err != nil {
		t.Fatal(err)
	}
	return out.String(), frames
}

func TestVersion1Sample(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	const job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: a, uid: u1, generation: 1}\n"
	want := []Frame{{0.25, 2, parse(t, job)}, {1.5, 3, parse(t, job+"status: {active: 9007199254740993}")}}
	clean := string(data)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean": clean, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": utf16,
		"no last newline": strings.TrimSpace(clean), "blank lines": clean + "\n \n", "joined": clean + headerLine,
	} {
		got, err := readAll(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" || !Detect([]byte(text)) {
			t.Errorf("%s: detected %v, error %v, diff %s", name, Detect([]byte(text)), err, diff)
		}
	}
	written, _ := record(t, func(w *Writer) {
		w.Record(250*time.Millisecond, want[0].Object)
		w.Record(1500*time.Millisecond, want[1].Object)
	})
	if diff := cmp.Diff(clean, written); diff != "" {
		t.Error(diff)
	}
}

func TestKeepsOnlyChanges(t *testing.T) {
	_, frames := record(t, func(w *Writer) {
		for i, text := range []string{
			"metadata: {uid: a, generation: 1}",
			"metadata: {uid: a, generation: 1, resourceVersion: '7'}",
			"metadata: {uid: b, generation: 1}",
			"metadata: {uid: a, generation: 2}",
			"metadata: {uid: a, generation: 2}\nstatus: {ready: 1}",
			"metadata: {uid: a, generation: 2}",
			"metadata: {uid: a, generation: 2, deletionTimestamp: now}",
			"metadata: {name: no-uid}",
			"metadata: {name: nor-this}",
			"apiVersion: v1\nkind: Secret\nmetadata: {uid: s}",
		} {
			w.Record(time.Duration(i)*time.Second, parse(t, text))
		}
		w.Forget("b")
		w.Record(time.Minute, parse(t, "metadata: {uid: b, generation: 1}"))
	})
	var got []float64
	for _, frame := range frames {
		got = append(got, frame.At)
	}
	if diff := cmp.Diff([]float64{0, 2, 3, 4, 5, 6, 7, 8, 60}, got); diff != "" {
		t.Error(diff)
	}
}

func TestLeavesSecretsOut(t *testing.T) {
	_, frames := record(t, func(w *Writer) { w.Record(0, parse(t, "spec: {replicas: 2, dsn: hunter2, env: [{value: hunter2}]}")) })
	if diff := cmp.Diff([]Frame{{Line: 2, Object: parse(t, "spec: {replicas: 2, dsn: (hidden 1)}")}}, frames); diff != "" {
		t.Error(diff)
	}
}

func TestConcurrentAndLargeFrames(t *testing.T) {
	_, frames := record(t, func(w *Writer) {
		var group sync.WaitGroup
		for uid := range 4 {
			group.Go(func() {
				for i := range 20 {
					w.Record(0, map[string]any{"metadata": map[string]any{"uid": fmt.Sprint(uid)}, "status": strings.Repeat("x\n", i*2000)})
				}
			})
		}
		group.Wait()
	})
	if len(frames) != 80 {
		t.Errorf("got %d frames, want 80", len(frames))
	}
}

func TestCloseReportsAFailedWrite(t *testing.T) {
	reader, writer := io.Pipe()
	full := errors.New("disk full")
	_ = reader.CloseWithError(full)
	w := NewWriter(writer, nil)
	w.Record(0, map[string]any{"kind": "Job"})
	if err := w.Close(); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func TestBadFiles(t *testing.T) {
	tests := []struct {
		text     string
		detected bool
		want     string
	}{
		{"", false, "line 1: not a recording"},
		{"kind: Job\n", false, "line 1: not a recording"},
		{`{"apiVersion":"v1","kind":"Pod"}`, false, "line 1: not a recording"},
		{`{"format":"scalesim/recording"}`, true, "line 1: the header needs a schemaVersion"},
		{"\n" + `{"format":"scalesim/recording","schemaVersion":2}`, true, "line 2: the recording has version 2 and this scalesim reads up to 1"},
		{headerLine + `{"at":1,"object":{"ki`, true, "line 2: the frame is damaged or cut short"},
		{headerLine + "\xff", false, "line 2: byte 0xFF is not UTF-8"},
		{headerLine + "\n" + `{"at":1}`, true, "line 3: the frame has no object"},
	}
	for _, test := range tests {
		if _, err := readAll(test.text); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got %v, want %q", test.text, err, test.want)
		}
		if got := Detect([]byte(test.text)); got != test.detected {
			t.Errorf("%q: detected is %v", test.text, got)
		}
	}
}

func TestRecordingLargerThanAManifest(t *testing.T) {
	frame := `{"object":{"a":"é"}}` + strings.Repeat(" ", PieceSize/5) + "\r\n"
	text := headerLine + strings.Repeat(frame, 11)
	frames, err := readAll(text)
	if err != nil || len(frames) != 11 || frames[10].Line != 12 || !Detect([]byte(text[:PieceSize])) {
		t.Errorf("got %+v, %v", frames, err)
	}
}

func TestReadPassesErrorsOn(t *testing.T) {
	stop := errors.New("stop")
	each := func(Frame) error { return stop }
	if err := Read(strings.NewReader(headerLine+`{"object":{"a":1}}`), each); !errors.Is(err, stop) {
		t.Errorf("from the callback: got %v", err)
	}
	if err := Read(io.MultiReader(strings.NewReader(headerLine+`{"obj`), iotest.ErrReader(stop)), each); !errors.Is(err, stop) {
		t.Errorf("from the reader: got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(headerLine + `{"at":1,"object":{"kind":"Job","status":{"ready":1}}}`)
	f.Add("\ufeff" + headerLine + "null\r\n")
	f.Add("\xff\xfe{\x00")
	f.Fuzz(func(t *testing.T, text string) {
		frames, err := readAll(text)
		if err == nil && !Detect([]byte(text)) {
			t.Error("read, but not detected")
		}
		if err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("no line in %q", err)
		}
		for _, frame := range frames {
			if frame.Line < 2 || len(frame.Object) == 0 {
				t.Errorf("got %+v", frame)
			}
		}
	})
}
