package lifecycle

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/cluster"
	"github.com/scalesim/scalesim/internal/engine"
	"github.com/scalesim/scalesim/internal/scenario"
)

type warnings struct{ text []string }

func (w *warnings) Warn(text string)   { w.text = append(w.text, text) }
func (*warnings) Phase(string)         {}
func (*warnings) Update(engine.Status) {}

func TestARequestTooLargeForMemoryIsWarnedOf(t *testing.T) {
	for replicas, warned := range map[string]bool{"1": false, "1000000": true} {
		plan, err := scenario.Load("scale-1000", map[string]string{"nodes": "40", "deployments": "100", "replicas": replicas})
		if err != nil {
			t.Fatal(err)
		}
		var got warnings
		Target{Progress: &got}.warnOfMemory(plan, cluster.Fast)
		if warned != strings.Contains(strings.Join(got.text, ""), "100,000,000 pods need about") || !warned && len(got.text) > 0 {
			t.Errorf("%s replicas gave %q", replicas, got.text)
		}
	}
}

func TestOutputKeepsEarlierResultsAndTheUsersFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	write := func(name string) {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	open := func() *Output {
		out, err := OpenOutput(dir)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(out.Close)
		return out
	}
	has := func(pattern string, want int) {
		t.Helper()
		if got, _ := filepath.Glob(filepath.Join(dir, pattern)); len(got) != want {
			t.Errorf("%s matches %v, want %d", pattern, got, want)
		}
	}
	write("notes.txt")
	write("logs/mine.log")
	open().Close()
	has("logs/mine.log", 1)
	for range 2 {
		write("result.json")
		open().Close()
	}
	has("previous/*/result.json", 2)
	has("notes.txt", 1)
	if first, second := open(), open(); first.Dir != dir || second.Dir != dir+"-2" {
		t.Errorf("two runs at once write to %s and %s", first.Dir, second.Dir)
	}
}
