package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/kube/manifest"
)

const (
	yamlA = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    é 😀\n    two\n"
	yamlB = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"
	jsonA = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"text": "\u00e9 \ud83d\ude00\ntwo\n"}}`
	jsonB = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}`
)

func mustParse(t *testing.T, text string) []Object {
	t.Helper()
	objects, err := Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func contentOf(objects []Object) []map[string]any {
	var content []map[string]any
	for _, object := range objects {
		content = append(content, object.Object)
	}
	return content
}

// wantProblems requires exactly one line for each of want, which contains it.
func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	var problems Problems
	if !errors.As(err, &problems) {
		t.Fatalf("got %v, want problems %q", err, want)
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != len(want) {
		t.Fatalf("got:\n%v\nwant %q", err, want)
	}
	for i := range want {
		if !strings.Contains(lines[i], want[i]) {
			t.Errorf("got  %s\nwant %s", lines[i], want[i])
		}
	}
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	clean := yamlA + "---\n" + yamlB
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := []map[string]any{
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}, "data": map[string]any{"text": "é 😀\ntwo\n"}},
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "b"}},
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\uFEFF" + clean,
		"joined with BOMs": "\uFEFF" + yamlA + "---\n\uFEFF" + yamlB,
		"Ctrl-Z":           clean + "\x1a",
		"UTF-16LE":         encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":         encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"empty documents":  "---\n# nothing\n---\n" + yamlA + "---\n---\nnull\n--- # b\n" + yamlB + "...\n---\n",
		"directive":        "%YAML 1.2\n---\n" + clean,
		"JSON stream":      jsonA + jsonB,
		"JSON lines":       "\t" + jsonA + "\n" + jsonB + "\n",
		"JSON array":       "[" + jsonA + ",\n\t" + jsonB + "]",
		"JSON after YAML":  yamlA + "---\n" + jsonB,
		"List":             `{"apiVersion": "v1", "kind": "List", "items": [` + jsonA + `, {"kind": "List", "items": [` + jsonB + `]}]}`,
		"typed list":       yamlA + "---\n{apiVersion: v1, kind: ConfigMapList, metadata: {resourceVersion: '1'}, items: [{metadata: {name: b}}]}",
		"merge":            yamlA + "---\n<<: [{kind: ConfigMap, metadata: {name: x}}, {apiVersion: v1, kind: Pod}]\nmetadata: {name: b}\n",
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, contentOf(mustParse(t, text))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestSourceAndStatusAreKept(t *testing.T) {
	objects := mustParse(t, yamlB+"---\n# comment\napiVersion: x.io/v1\nkind: AllowList\nmetadata: {generateName: l-}\nitems: [a]\nstatus: {count: 9007199254740993}\n")
	if len(objects) != 2 || objects[1].Source != "f.yaml:6" {
		t.Fatalf("got %v", objects)
	}
	if got := mapAt(objects[1].Object, "status")["count"]; got != int64(9007199254740993) {
		t.Errorf("status.count = %#v", got)
	}
}

func TestScalarsAreReadAsKubectlReadsThem(t *testing.T) {
	spellings := strings.Fields(`yes No ON off y N tRue true "yes" 'no' ~ null Null 0644 0o17 0x1F 0b11 089 1_000 +1 -0 1.0 1.10 1e3 .5 5.
		1:30 2024-01-02 2024-01-02T03:04:05Z 9223372036854775807 18446744073709551615 1e30 100m 1Gi 1.2.3 = "${A}"`)
	spellings = append(spellings, "!!str 5", "!!int '5'", "!!float 5", "!!bool yes", "!!binary aGk=", "!custom 5", "", "|\n  yes", ">-\n  a\n  b")
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		var word []byte
		for range 1 + random.IntN(5) {
			word = append(word, "0018._+-exoby"[random.IntN(13)])
		}
		spellings = append(spellings, string(word))
	}
	for _, spelling := range spellings {
		text := []byte("value: " + spelling + "\n")
		var want any
		asJSON, wantErr := kubeyaml.YAMLToJSON(text)
		if wantErr == nil {
			wantErr = kubejson.Unmarshal(asJSON, &want)
		}
		documents, err := Documents("f.yaml", text)
		if (err == nil) != (wantErr == nil) {
			t.Errorf("%q: got error %v, want %v", spelling, err, wantErr)
		} else if err == nil && !cmp.Equal(documents[0].Plain(), want) {
			t.Errorf("%q: got %#v, want %#v", spelling, documents[0].Plain(), want)
		}
	}
}

func TestParseProblems(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for name, test := range map[string]struct {
		file, text string
		want       []string
	}{
		"all at once": {"f.yaml", "kind: Pod\nmetadata: {nmae: a}\n---\n" + yamlB + "kind: Secret\n---\nhello\n", []string{
			"f.yaml:1:1: the object has no apiVersion", `f.yaml:2:11: the object has no metadata.name; is "nmae" a misspelling?`,
			`f.yaml:7:1: duplicate key "kind", first given on line 5`, `f.yaml:9:1: expected a Kubernetes object, not the text "hello"`,
		}},
		"missing separator":  {"f.yaml", yamlB + "apiVersion: v1\n", []string{`4:1: duplicate key "apiVersion", first given on line 1; is a "---" missing`}},
		"duplicate in JSON":  {"f.json", strings.Replace(jsonB, `"b"`, "\"é\",\n \"x\": \"é\", \"name\": 1", 1), []string{`f.json:2:12: duplicate key "name"`}},
		"numeric name":       {"f.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: 1.10}", []string{`3:18: metadata.name must be text, not the number 1.1; write "1.10"`}},
		"bad apiVersion":     {"f.yaml", "apiVersion: a/b/c\nkind: Pod\nmetadata: {name: a}", []string{"1:13: apiVersion"}},
		"values file":        {"f.yaml", "replicas: 3", []string{"1:1: not a Kubernetes object"}},
		"bad indent":         {"f.yaml", yamlA + "  more: x\n more: y\nlast: z\n", []string{"f.yaml:10:2: invalid YAML"}},
		"open bracket":       {"f.yaml", yamlB + "data: [a\nb: c\n", []string{"f.yaml:4:1: invalid YAML"}},
		"unknown anchor":     {"f.yaml", yamlB + "data: *nope\nb: c\n", []string{"f.yaml:4:1: invalid YAML: unknown anchor"}},
		"tab":                {"f.yaml", "a:\n\tb: c\n", []string{"indent with spaces"}},
		"fence":              {"f.yaml", "```yaml\n" + yamlB + "```\n", []string{"Markdown fence"}},
		"no-break space":     {"f.yaml", "apiVersion:\u00A0v1\nkind: Pod\n", []string{"f.yaml:1:1: invalid YAML: mapping values are not allowed in this context; the line has a no-break"}},
		"no-break indent":    {"f.yaml", yamlB + "data:\n\u00A0\u00A0a: b\n", []string{"5:1: invalid key"}},
		"Helm":               {"f.yaml", yamlB + "data: {{ .Values.x }}\n", []string{"4:8: a key must be text, not a mapping; render a Helm"}},
		"truncated JSON":     {"f.json", "{\n\"a\": [1,", []string{"invalid JSON: the file ends"}},
		"JSON without comma": {"f.json", "{\n\"a\": 1\n\"b\": 2}", []string{"f.json:3:1: invalid JSON"}},
		"comment in JSON":    {"f.json", "// exported\n{\n\"a\": 1\n}", []string{"f.json:1:1: invalid YAML: mapping values are not allowed in this context; // does not"}},
		"Latin-1":            {"f.yaml", "a: b\nc: caf\xe9\n", []string{"2:7: byte 0xE9 is not UTF-8"}},
		"unmarked UTF-16":    {"f.yaml", "a\x00:\x00", []string{"1:2: control character 0x00"}},
		"binary":             {"f.yaml", "PK\x03\x04", []string{"1:3: control character"}},
		"infinity":           {"f.yaml", yamlB + "x: .inf", []string{"4:4: .inf is not a number"}},
		"own alias":          {"f.yaml", "a: &a [*a]", []string{"inside its own anchor"}},
		"alias bomb":         {"f.yaml", bomb, []string{"aliases expand to more than the limit"}},
		"deep YAML":          {"f.yaml", strings.Repeat("- ", MaxDepth+2) + "a", []string{"nested more than 200 deep"}},
		"deep JSON":          {"f.json", strings.Repeat("[", 1e6), []string{"nested more than 200 deep"}},
		"too large":          {"f.yaml", strings.Repeat("#", MaxFileSize+1), []string{"larger than the limit of 32 MiB"}},
		"too many values":    {"f.yaml", "a: [" + strings.Repeat("0,", MaxValues) + "]", []string{"values and lines"}},
		"too many objects":   {"f.json", strings.Repeat(jsonB, MaxObjects+1), []string{"more than 100000 objects"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse(test.file, []byte(test.text))
			wantProblems(t, err, test.want...)
		})
	}
}

func TestProblemsAreSortedDistinctCappedAndOnOneLine(t *testing.T) {
	problems := Problems{{File: "a", Message: "two\nlines\x1b"}}
	for line := 60; line > 0; line-- {
		problems.Add(Position{"b", line, 2}, "bad")
		problems.Add(Position{"b", line, 2}, "bad")
	}
	lines := strings.Split(problems.Error(), "\n")
	want := []string{"a: two lines ", "b:1:2: bad", "b:10:2: bad", "and 11 more"}
	if diff := cmp.Diff(want, []string{lines[0], lines[1], lines[10], lines[len(lines)-1]}); diff != "" {
		t.Error(diff)
	}
}

func TestSuggest(t *testing.T) {
	candidates := []string{"name", "count", "replicas", "podsReady"}
	for word, want := range map[string]string{"nmae": "name", "cuont": "count", "replica": "replicas", "pods_ready": "podsReady", "COUNT": "count", "size": "", "": ""} {
		if got := Suggest(word, candidates); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("Suggest(%q) = %q, want %q", word, got, want)
		}
	}
}

// FuzzParse requires that whatever is accepted survives a trip through JSON.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{yamlA + "---\n" + yamlB, jsonA + jsonB, "[" + jsonB + "]", "a: &a {b: 1}\nc: {<<: *a}", "\xff\xfea\x00", exportedWorkloads} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := Parse("f.yaml", data)
		if err != nil {
			if !errors.As(err, new(Problems)) {
				t.Fatalf("the error is a %T", err)
			}
			return
		}
		for _, object := range objects {
			asJSON, err := json.Marshal(object.Object)
			if err != nil {
				t.Fatal(err)
			}
			again, err := Parse("f.json", asJSON)
			if err != nil || len(again) != 1 || !cmp.Equal(object.Object, again[0].Object) {
				t.Fatalf("%s was read back as %v, %v", asJSON, again, err)
			}
			manifest.PodTemplates(object.Object, func(metadata, _ map[string]any) { metadata["name"] = "writable" })
		}
		if _, err := ForApply(objects); err != nil && !errors.As(err, new(Problems)) {
			t.Fatalf("the error is a %T", err)
		}
	})
}
