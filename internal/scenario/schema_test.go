package scenario_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/scenarios"
)

func compiledSchema(t testing.TB) *jsonschema.Schema {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(scenario.Schema(verb.Table)))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("scenario.json", document); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("scenario.json")
}

func plainDocument(t *testing.T, text string) any {
	t.Helper()
	documents, err := input.Documents("s.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].Plain()
}

func validScenarios(t testing.TB) []string {
	texts := append(docExamples(t), readText(t, sampleV1))
	for _, name := range scenarios.Names() {
		data, _ := scenarios.Read(name)
		texts = append(texts, string(data))
	}
	return texts
}

func TestSchemaAcceptsValidScenarios(t *testing.T) {
	schema := compiledSchema(t)
	for _, text := range validScenarios(t) {
		if err := schema.Validate(plainDocument(t, text)); err != nil {
			t.Error(err)
		}
	}
}

// TestSchemaAgreesWithTheLoader damages the sample at every place in turn. The
// schema must never refuse what loads, and must refuse every unknown or missing
// key of the format that the loader refuses as such.
func TestSchemaAgreesWithTheLoader(t *testing.T) {
	schema := compiledSchema(t)
	document := plainDocument(t, readText(t, sampleV1))
	refusedByBoth := 0
	compare := func(change string) {
		data, err := json.Marshal(document)
		if err != nil {
			t.Fatal(err)
		}
		_, loadErr := scenario.Parse(sampleV1, data, nil, verb.Table)
		schemaErr := schema.Validate(document)
		switch {
		case loadErr == nil && schemaErr != nil:
			t.Errorf("%s: only the schema refuses it", change)
		case loadErr != nil && schemaErr != nil:
			refusedByBoth++
		case loadErr != nil && !strings.Contains(change, ".body") && !strings.HasSuffix(change, "= <nil>") && !strings.HasPrefix(change, ".params"):
			for _, shape := range []string{"unknown key", "needs the key", "needs a verb", "must be true or false", "must be a list,", "must be a mapping,"} {
				if strings.Contains(loadErr.Error(), shape) && !strings.Contains(loadErr.Error(), "rules: ") {
					t.Errorf("%s: only the loader refuses it: %v", change, loadErr)
				}
			}
		}
	}
	var damage func(path string, value any)
	damage = func(path string, value any) {
		items, _ := value.([]any)
		for i, item := range items {
			damage(fmt.Sprintf("%s.%d", path, i), item)
		}
		fields, isMapping := value.(map[string]any)
		if !isMapping || strings.Contains(path, ".object") || strings.HasPrefix(path, ".stages") || strings.HasPrefix(path, ".rules") {
			return
		}
		fields["bogus"] = "x"
		compare(path + ".bogus added")
		delete(fields, "bogus")
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			original := fields[key]
			delete(fields, key)
			compare(path + "." + key + " removed")
			for _, other := range []any{nil, int64(0), "x"} {
				fields[key] = other
				compare(fmt.Sprintf("%s.%s = %v", path, key, other))
			}
			fields[key] = original
			damage(path+"."+key, original)
		}
	}
	damage("", document)
	if refusedByBoth < 400 {
		t.Errorf("only %d changes were refused by both", refusedByBoth)
	}
}
