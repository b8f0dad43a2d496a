package clone

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// bundles writes files as a folder and as an archive.
func bundles(t *testing.T, files map[string]string) (paths []string) {
	t.Helper()
	dir, packed := t.TempDir(), must(os.Create(filepath.Join(t.TempDir(), "bundle.tar.gz")))
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	zipped := gzip.NewWriter(packed)
	archive := tar.NewWriter(zipped)
	if err := errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), zipped.Close(), packed.Close()); err != nil {
		t.Fatal(err)
	}
	return []string{dir, packed.Name()}
}

func TestABundleIsReadWhole(t *testing.T) {
	files := map[string]string{
		"about/version.json": `{"major": "1"}`, "empty.yaml": "", "chart.yaml": "a: {{ b }\n", "binary.json": "\xff\x00", "pods/errors.json": `["forbidden"]`,
		"kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1\nkind: Kustomization\n", "jobs.yaml": "apiVersion: batch/v1\nitems: null\nkind: JobList\n",
		"nodes.json":         `{"items": [{"metadata": {"name": "a"}, "spec": {}}]}`,
		"metrics/nodes.json": `[{"metadata": {"name": "b"}, "usage": {}}]`,
		"pods/shop.json":     `[{"metadata": {"name": "p"}, "spec": {"nodeName": "a"}}]`,
		"z/mixed.yaml":       "a: b\n---\n" + podYAML("q", "", "a", cpu(1)),
	}
	for _, path := range bundles(t, files) {
		source, err := ReadExport(t.Context(), []string{path}, nil)
		if err != nil {
			t.Fatal(err)
		}
		slices.Sort(source.passedOver)
		const want = "1 2 [binary.json chart.yaml errors.json kustomization.yaml nodes.json version.json]"
		if got := fmt.Sprint(len(source.nodes), len(source.pods), source.passedOver); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	// To pass over these would give the copy room that its source lacks.
	for name, text := range map[string]string{
		"all.json": `{"kind": "PodList", "items": [{"metadata": `, "pods/cut.json": `[{"metadata": {"na`, "all.yaml": "apiVersion: v1\nitems:\n- " + podYAML("r", "", "a", cpu(1)) + "\n",
	} {
		broken := maps.Clone(files)
		broken[name] = text
		for _, path := range bundles(t, broken) {
			if _, err := ReadExport(t.Context(), []string{path}, nil); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("a broken %s in %s gave %v", name, path, err)
			}
		}
	}
}

func TestADumpIsReadPastItsLogs(t *testing.T) {
	list := func(name string) string {
		return `{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "` + name + `"}}]}` + "\n"
	}
	const start, end = "==== START logs for container c of pod a/b ====\n", "==== END logs for container c of pod a/b ====\n"
	log := start + list("logged") + strings.Repeat("{\xff", 100_000) + "\nno end of line" + end
	if got := slices.SortedFunc(maps.Keys(sourceOf(t, list("a")+log+log+list("b")).nodes), key.compare); fmt.Sprint(got) != "[a b]" {
		t.Errorf("got the nodes %v", got)
	}
	for text, want := range map[string]string{list("a") + start: "cut short", list("a") + log + "{": "<stdin>:6:"} {
		if _, err := ReadExport(t.Context(), []string{"-"}, strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
