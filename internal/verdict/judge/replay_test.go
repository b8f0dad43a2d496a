package judge_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
	"github.com/scalesim/scalesim/scalesimtest"
)

// recordAll runs every scenario of the table on a real cluster, and saves its timeline.
// With -run TestReplays/NAME it records only that one.
const recordAll = "go test ./internal/verdict/judge -run TestReplays -parallel 8 -update"

var update = flag.Bool("update", false, "record the timelines in testdata again, on a real cluster")

const suffix = ".jsonl.gz"

func (v verdict) scenario() string {
	return "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: test}\nnodes: [{name: pool, count: 2, resources: {cpu: 2}}]\n" + v.top + "\nsteps:\n" + v.steps + "\n"
}

// digest is kept in the recording's gzip header, so that a scenario cannot change without it.
func (v verdict) digest() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, v.scenario(), v.alone)))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recording returns a timeline of testdata, and the digest of its scenario.
func recording(t testing.TB, name string) (saved []byte, digest string) {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join("testdata", name+suffix))
	if err != nil {
		t.Fatalf("%v; record it with: %s", err, recordAll)
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	saved, err = io.ReadAll(reader)
	check(t, err)
	return saved, reader.Comment
}

func TestReplays(t *testing.T) {
	var shared *scalesimtest.Cluster
	if *update {
		t.Setenv("SCALESIM", testcluster.Binary(t))
		t.Setenv("SCALESIM_HOME", t.TempDir())
		shared = scalesimtest.New(t, scalesimtest.Options{Profile: "turbo"})
	}
	for name, v := range verdicts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if *update {
				v.record(t, name, shared)
			}
			saved, digest := recording(t, name)
			if digest != v.digest() {
				t.Fatalf("the scenario has changed; record it again with: %s", recordAll)
			}
			res, err := judge.Replay(name, bytes.NewReader(saved))
			if res == nil {
				t.Fatal(err)
			}
			if res.Verdict != v.want {
				t.Fatalf("the verdict is %s, want %s: %v", res.Verdict, v.want, err)
			}
			said := res.Reason + "\n" + strings.Join(res.Warnings, "\n")
			for _, text := range v.says {
				if !strings.Contains(said, text) {
					t.Errorf("no %q in: %s", text, said)
				}
			}
			if v.figures != nil && v.figures(res) != v.are {
				t.Errorf("the figures are %q, want %q", v.figures(res), v.are)
			}
		})
	}
}

func TestEveryRecordingHasAScenario(t *testing.T) {
	paths, err := filepath.Glob("testdata/*" + suffix)
	check(t, err)
	for _, path := range paths {
		if _, known := verdicts[strings.TrimSuffix(filepath.Base(path), suffix)]; !known {
			t.Errorf("%s is of no scenario in the table: delete it", path)
		}
	}
}

func (v verdict) record(t *testing.T, name string, shared *scalesimtest.Cluster) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "scenario.yaml"), []byte(v.scenario()), 0o600))
	where := "--name=" + shared.Name
	if v.alone {
		where = "--profile=turbo"
	}
	cmd := exec.CommandContext(t.Context(), testcluster.Binary(t), "run", "scenario.yaml", where, "--record", "--out=out", "--timeout=4m")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GITHUB_STEP_SUMMARY=")
	output, runErr := cmd.CombinedOutput()
	if live, err := result.Load(filepath.Join(dir, "out", result.FileName)); err != nil || live.Verdict != v.want {
		t.Fatalf("the run ended with %v, want the verdict %s:\n%s", runErr, v.want, output)
	}
	saved, err := os.Open(filepath.Join(dir, "out", timeline.FileName))
	check(t, err)
	defer saved.Close()

	var packed bytes.Buffer
	packer, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	check(t, err)
	packer.Comment = v.digest()
	writer := timeline.NewWriter(packer, nil)
	check(t, timeline.Read(name, saved, func(entry timeline.Entry) error {
		for i, event := range entry.Events {
			// The rest of the result describes the machine that made the recording.
			if ended, ok := event.(timeline.RunEnded); ok {
				ended.Result = result.Result{Scenario: ended.Result.Scenario, Verdict: ended.Result.Verdict}
				entry.Events[i] = ended
			}
		}
		writer.Write(entry)
		return nil
	}))
	check(t, writer.Flush())
	check(t, packer.Close())
	check(t, os.WriteFile(filepath.Join("testdata", name+suffix), packed.Bytes(), 0o644))
}
