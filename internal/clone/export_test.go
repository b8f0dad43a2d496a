package clone

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// readInPieces is ReadExport with pieces of any size.
func readInPieces(text string, size int) (*Source, error) {
	file := exportFile{source: &Source{exported: true}, name: "export"}
	return file.source, split(strings.NewReader(text), size, file.add)
}

// layouts writes the sample in the ways that tools do.
func layouts(t testing.TB) map[string]string {
	var items []any
	var documents, values []string
	for _, object := range must(input.Parse("sample", []byte(sample(t)))) {
		// Text that looks like the structure around it.
		object.SetAnnotations(map[string]string{"a": "x\n---\nitems:\n- y\n", "b": `\"}],{"items":[`, "kubernetes.io/config.mirror": object.GetAnnotations()["kubernetes.io/config.mirror"]})
		items, documents, values = append(items, object.Object), append(documents, string(must(yaml.Marshal(object.Object)))), append(values, string(must(json.Marshal(object.Object))))
	}
	list := map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
	return map[string]string{
		"YAML List":     string(must(yaml.Marshal(list))),
		"indented List": "kind: List\nitems:\n  " + strings.ReplaceAll(string(must(yaml.Marshal(items))), "\n", "\n  "),
		"CRLF":          strings.ReplaceAll(string(must(yaml.Marshal(list))), "\n", "\r\n"),
		"documents":     strings.Join(documents, "---\n"),
		"JSON List":     string(must(json.MarshalIndent(list, "", "    "))),
		"with a mark":   "\uFEFF" + string(must(json.Marshal(list))),
		"one line":      string(must(json.Marshal(list))),
		"JSON array":    string(must(json.Marshal(items))),
		"JSON values":   strings.Join(values, "\n"),
	}
}

func TestEveryLayoutGivesTheSameCopyHoweverItIsCut(t *testing.T) {
	want := copyOf(t, sourceOf(t, sample(t)))
	for name, text := range layouts(t) {
		for _, size := range []int{1, 2000, pieceSize} {
			source, err := readInPieces(text, size)
			if err != nil {
				t.Fatalf("%s in pieces of %d: %v", name, size, err)
			}
			if diff := cmp.Diff(want, copyOf(t, source)); diff != "" {
				t.Errorf("%s in pieces of %d: %s", name, size, diff)
			}
		}
		largest := 0
		if err := split(strings.NewReader(text), 1, func(p piece) error { largest = max(largest, len(p.text)); return nil }); err != nil || largest > len(text)/5 {
			t.Errorf("%s: %v, with a piece of %d bytes of %d", name, err, largest, len(text))
		}
	}
}

func TestAFolderOfTypedLists(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"nodes.json":      `{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]}`,
		"shop/again.YAML": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(nodeYAML("b", "", "") + "\n---\n" + nodeYAML("c", "", ""))),
		"shop/logs.txt":   "{", ".git/config.json": "{",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if source, err := ReadExport(t.Context(), []string{dir}, nil); err != nil || len(source.nodes) != 3 {
		t.Errorf("got %+v, %v", source, err)
	}
}

func TestAnExportMayBeLargerThanOtherFiles(t *testing.T) {
	var text strings.Builder
	text.WriteString("\uFEFF")
	padding, nodes := "# "+strings.Repeat("x", 1<<20)+"\n", 0
	for ; text.Len() <= input.MaxFileSize; nodes++ {
		text.WriteString("---\n" + padding + nodeYAML(fmt.Sprint("n", nodes), "", "") + "\n")
	}
	if got := len(sourceOf(t, text.String()).nodes); got != nodes {
		t.Errorf("got %d nodes of %d", got, nodes)
	}
	path := filepath.Join(t.TempDir(), "sparse.yaml")
	file := must(os.Create(path))
	defer file.Close()
	if err := file.Truncate(MaxExportSize + 1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadExport(t.Context(), []string{path}, nil); err == nil || !strings.Contains(err.Error(), "limit of 2 GiB") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsNameTheLineAndQuoteNothing(t *testing.T) {
	node := "- " + nodeYAML("a", "", "") + "\n"
	jsonNode := `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}},` + "\n"
	for text, want := range map[string]string{
		"items:\n" + node + node + "- {a: *hunter2}\n":                                                         "export:4:1: invalid YAML",
		"items:\n" + node + node + "- {hunter2: 1, hunter2: 2}\n":                                              "export:4:16: duplicate key",
		"items:\n" + node + "- hunter2\n":                                                                      "export:3:3: expected an object",
		"items:\n" + node + "- {apiVersion: v1, kind: Pod, metadata: {name: p, creationTimestamp: hunter2}}\n": "export:3:3: Pod default/p cannot be read",
		`{"items": [` + "\n" + jsonNode + jsonNode + `{"a": hunter2}]}`:                                        "export:4:",
	} {
		for _, size := range []int{1, pieceSize} {
			if _, err := readInPieces(text, size); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("in pieces of %d: got %v, want %s", size, err, want)
			}
		}
	}
	if _, err := ReadExport(t.Context(), []string{"-"}, strings.NewReader("apiVersion: v1\nitems:\n"+node)); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("a list without its end gave %v", err)
	}
}

func FuzzExport(f *testing.F) {
	f.Add(sample(f))
	f.Add(`{"items":[{"apiVersion":"v1","kind":"Node","metadata":{"name":"a"}},{}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, size := range []int{1, pieceSize} {
			if source, err := readInPieces(text, size); err == nil {
				if made, err := Translate(source); err == nil && len(made.Files[ScenarioFile]) == 0 {
					t.Error("a copy has no scenario")
				}
			}
		}
	})
}
