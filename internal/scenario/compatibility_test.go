package scenario_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/scenarios"
)

const (
	// sampleV1 is as the first release of the format had it, and sampleAdded has the keys added since.
	sampleV1    = "testdata/v1/scenario.yaml"
	sampleAdded = "testdata/v1/added.yaml"
)

var update = flag.Bool("update", false, "rewrite testdata/v1/plan.json")

// flatPlan turns a plan into plain data, calling its functions with sample
// arguments. Zero values are left out, so that a new field changes nothing.
func flatPlan(t *testing.T, value any) any {
	t.Helper()
	called := func(result any, err error) any {
		if err != nil {
			t.Fatal(err)
		}
		return flatPlan(t, result)
	}
	switch value := value.(type) {
	case input.Object:
		return value.Object
	case []byte:
		return json.RawMessage(value)
	case func(int) ([]input.Object, error):
		return called(value(1))
	case func(int) ([]plan.Step, error):
		return called(value(1))
	case func(scenario.Runtime) (scenario.Launch, error):
		return called(value(scenario.Runtime{Kubeconfig: "/k", CertDir: "/certs", Dir: "/scratch", Ports: map[string]int{"webhook": 1, "http": 2}}))
	case interface{ String() string }:
		return value.String()
	}
	switch v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() {
	case reflect.Struct:
		fields := map[string]any{}
		for _, field := range reflect.VisibleFields(v.Type()) {
			// A verb's embedded parts count as its own fields. Traits come from the table, not from the file.
			_, isVerb := value.(engine.Action)
			own := isVerb && !field.Anonymous || !isVerb && len(field.Index) == 1
			if content := v.FieldByIndex(field.Index); field.IsExported() && own && !content.IsZero() && field.Name != "Traits" {
				fields[field.Name] = flatPlan(t, content.Interface())
			}
		}
		return fields
	case reflect.Slice:
		var items []any
		for i := range v.Len() {
			items = append(items, flatPlan(t, v.Index(i).Interface()))
		}
		return items
	}
	return value
}

func TestVersion1KeepsItsMeaning(t *testing.T) {
	planned, err := scenario.Load(sampleV1, nil, verb.Table)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.MarshalIndent(flatPlan(t, planned), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := filepath.Abs(filepath.Dir(sampleV1))
	got = append(bytes.ReplaceAll(got, []byte(dir), []byte("DIR")), '\n')
	const golden = "testdata/v1/plan.json"
	if *update {
		if err := os.WriteFile(golden, got, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(readText(t, golden), string(got)); diff != "" {
		t.Error(diff)
	}
}

func readText(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryKeyIsInTheSampleAndTheDocs(t *testing.T) {
	type definition struct{ Properties map[string]any }
	var schema struct {
		definition
		Definitions map[string]definition `json:"$defs"`
	}
	if err := json.Unmarshal(scenario.Schema(verb.Table), &schema); err != nil {
		t.Fatal(err)
	}
	schema.Definitions["scenario"] = schema.definition
	if _, err := scenario.Load(sampleAdded, nil, verb.Table); err != nil {
		t.Error(err)
	}
	sample, docs := readText(t, sampleV1)+readText(t, sampleAdded), readText(t, docsPage)+readText(t, "../../docs/operators.md")
	for name, definition := range schema.Definitions {
		for key := range definition.Properties {
			if !strings.Contains(sample, key+":") {
				t.Errorf("the sample lacks %s.%s", name, key)
			}
			if !strings.Contains(docs, "`"+key+"`") && !strings.Contains(docs, "`"+key+":") && key != "$schema" {
				t.Errorf("the docs lack %s.%s", name, key)
			}
		}
	}
}

const docsPage = "../../docs/scenarios.md"

func docExamples(t testing.TB) []string {
	var examples []string
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readText(t, docsPage), -1) {
		examples = append(examples, match[1])
	}
	if len(examples) == 0 {
		t.Fatal("the docs have no examples")
	}
	return examples
}

func TestDocExamplesLoad(t *testing.T) {
	for i, example := range docExamples(t) {
		if _, err := scenario.Parse("example.yaml", []byte(example), nil, verb.Table); err != nil {
			t.Errorf("example %d: %v", i+1, err)
		}
	}
}

func TestBundledScenariosLoadAtEverySize(t *testing.T) {
	documents, err := input.ReadDocuments("../../scenarios/testdata/small.yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range scenarios.Names() {
		planned, err := scenario.Load(name, nil, verb.Table)
		if err != nil {
			t.Fatal(err)
		}
		if planned.Name != name || planned.Description == "" || planned.Description != scenarios.Description(name) {
			t.Errorf("%s has the name %q and the description %q", name, planned.Name, planned.Description)
		}
		if !strings.Contains(readText(t, docsPage), "| `"+name+"` |") {
			t.Errorf("the docs lack %s", name)
		}
		sizes := []string{"small"}
		if slices.Contains([]string{"zone-outage", "node-drain", "churn"}, name) {
			sizes = append(sizes, "impossible")
		}
		set := map[string]string{}
		for _, size := range sizes {
			values := documents[0].Get(name, size)
			if values == nil {
				t.Fatalf("small.yaml lacks %s.%s", name, size)
			}
			for _, field := range values.Fields {
				set[field.Key] = field.Value.Text
			}
			if _, err := scenario.Load(name, set, verb.Table); err != nil {
				t.Errorf("%s: %v", size, err)
			}
		}
	}
}
