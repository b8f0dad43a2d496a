package result

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/text/atomicfile"
)

const minimal = `{"schemaVersion": 1, "scenario": "wéb", "verdict": "passed",
 "steps": [{"name": "deploy", "verdict": "passed", "seconds": 3.2,
            "pods": {"ready": 200, "completed": 0, "pending": 0},
            "latency": {"podReady": {"count": 200, "p50": 1.1, "p90": 2.0, "p99": 2.9, "max": 3.0}}}]}
`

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

// The sample is never edited: it is what released versions wrote.
func TestVersion1KeepsEveryField(t *testing.T) {
	r, err := Load("testdata/v1.json")
	check(t, err)
	path := filepath.Join(t.TempDir(), "new", FileName)
	check(t, r.Save(path))
	var want, got any
	check(t, json.Unmarshal([]byte(read(t, "testdata/v1.json")), &want))
	check(t, json.Unmarshal([]byte(read(t, path)), &got))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("loading and saving changed the result (-want +got):\n%s", diff)
	}
}

func TestParseFilesAsPeopleSaveThem(t *testing.T) {
	want, err := parse("r.json", []byte(minimal))
	check(t, err)
	if step := want.Steps[0]; want.Scenario != "wéb" || step.Pods.Ready != 200 || step.Latency.PodReady.P99 != 2.9 {
		t.Fatalf("misread: %+v", want)
	}
	wide := func(order binary.AppendByteOrder) (data []byte) {
		for _, unit := range utf16.Encode([]rune("\ufeff" + minimal)) {
			data = order.AppendUint16(data, unit)
		}
		return data
	}
	for name, data := range map[string][]byte{
		"BOM":         []byte("\ufeff" + minimal),
		"CRLF":        []byte(strings.ReplaceAll(minimal, "\n", "\r\n")),
		"UTF-16LE":    wide(binary.LittleEndian),
		"UTF-16BE":    wide(binary.BigEndian),
		"later field": []byte(`{"addedLater": {"a": [1]},` + minimal[1:]),
	} {
		if got, err := parse("r.json", data); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	const not = "not a scalesim result: "
	for text, want := range map[string]string{
		"":                    "r.json:1: " + not + "the file is empty",
		"kind: Scenario":      "r.json:1: " + not + "invalid character 'k'",
		"\n[]":                "r.json:2: " + not + "want a JSON object, found array",
		"null":                "r.json:1: " + not + "it has no schemaVersion",
		`{"kind": "Pod"}`:     "r.json:1: " + not + "it has no schemaVersion",
		minimal[:100]:         "r.json:2: " + not + "unexpected end",
		minimal + minimal:     "r.json:5: " + not + "invalid character '{' after top-level value",
		`{"schemaVersion":1}`: "r.json:1: " + not + "it names no scenario",
		strings.Replace(minimal, "200,", `"many",`, 1):                                                        "r.json:3: " + not + "unexpected string in steps.pods.ready",
		"{\"steps\": \"changed\",\n\"schemaVersion\": 2}":                                                     "r.json:2: schemaVersion 2 is from a newer scalesim",
		`{"schemaVersion":1,"scenario":"a","steps":[{"verdict":"passed"}],` + "\n\n" + `"verdict":"unknown"}`: "r.json:3: " + not + `the verdict is "unknown"`,
	} {
		if _, err := parse("r.json", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(minimal))
	f.Add([]byte(`{"schemaVersion": 2}`))
	f.Add([]byte("\xff\xfe{\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parse("r.json", data)
		if err != nil && !strings.Contains(err.Error(), "r.json") {
			t.Fatalf("the error does not name the file: %v", err)
		}
		if err == nil && (r.SchemaVersion != SchemaVersion || r.Scenario == "" || r.Verdict == "") {
			t.Fatalf("accepted %+v", r)
		}
	})
}

func TestLoadAll(t *testing.T) {
	t.Chdir(t.TempDir())
	for dir, day := range map[string]int{"out/run-001": 3, "out/run-002": 2, "out/previous/old": 1} {
		text := fmt.Sprintf(`{"schemaVersion":1,"scenario":"day%d","verdict":"passed","started":"2026-01-0%[1]dT00:00:00Z"}`, day)
		check(t, atomicfile.Write(filepath.Join(dir, FileName), []byte(text)))
	}
	check(t, atomicfile.Write("out/other.json", []byte("{}")))
	check(t, atomicfile.Write("broken/a/result.json", []byte("{")))
	check(t, os.Mkdir("empty", 0o755))
	check(t, os.Symlink("out", "link"))

	for paths, want := range map[string]string{
		"out":                              "day2 day3",
		"link":                             "day2 day3",
		"out/previous/":                    "day1",
		"out out/previous":                 "day1 day2 day3",
		"out link out/run-001/result.json": "day2 day3",
		"out empty":                        "empty: no result.json in this folder or below it",
		"broken":                           "broken/a/result.json:1: not a scalesim result: unexpected end of JSON input",
		"absent":                           "absent: no such file or directory",
		"":                                 "no result files or folders given",
	} {
		runs, err := LoadAll(strings.Fields(paths)...)
		var got []string
		for _, run := range runs {
			got = append(got, run.Scenario)
		}
		if err != nil {
			got = []string{err.Error()}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("LoadAll(%s) = %q, want %q", paths, got, want)
		}
	}
}

func TestSaveARunWithNoSteps(t *testing.T) {
	path := filepath.Join(t.TempDir(), FileName)
	check(t, (&Result{Scenario: "a", Verdict: Error}).Save(path))
	_, err := Load(path)
	check(t, err)
	if text := read(t, path); !strings.Contains(text, `"steps": []`) {
		t.Errorf("steps is not an empty list:\n%s", text)
	}
}
