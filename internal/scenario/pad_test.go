package scenario_test

import (
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

func TestPad(t *testing.T) {
	for pad, want := range map[string]any{
		"40kB": 40_000, "40KB": 40_000, "1Ki": 1024, "2 KiB": 2048, "300": 300, "0": 0,
		"300kB": "256 KiB in all", "2MB": "at most 1MB", "-1": "at most 1MB", "40m": "such as 40kB", "much": "such as 40kB",
	} {
		planned, err := scenario.Parse("pad.yaml", []byte(`{apiVersion: scalesim/v1, kind: Scenario, metadata: {name: pad}, steps: [
  {name: a, apply: {pad: `+pad+`, object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: a, annotations: null}}}}]}`), nil, verb.Table)
		if refusal, refused := want.(string); refused || err != nil {
			if !refused || err == nil || !strings.Contains(err.Error(), refusal) || !strings.Contains(err.Error(), "pad.yaml:2:") {
				t.Errorf("%s: got %v, want %v", pad, err, want)
			}
			continue
		}
		objects, err := planned.Steps[0].Action.(*verb.Apply).Objects(0)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(objects[0].GetAnnotations()["scalesim/pad"]); got != want {
			t.Errorf("%s: got %d bytes, want %d", pad, got, want)
		}
	}
}
