package scenario_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

func parseDevices(devices string) (*scenario.Plan, error) {
	return scenario.Parse("s.yaml", []byte("apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: s}\n"+
		"nodes: [{name: gpu, count: 0, devices: ["+devices+"]}]\nsteps: [{name: a, exec: {command: [x]}}]"), nil, verb.Table)
}

func TestAttributesKeepTheirTypes(t *testing.T) {
	plan, err := parseDevices(`{driver: a.io, count: 1, attributes: {a: large, b: 7, c: true, d: "7", e: 1.10, f: {version: 1.2.3}, x.io/g: "${{ 1 + 1 }}"}}`)
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"a":{"string":"large"},"b":{"int":7},"c":{"bool":true},"d":{"string":"7"},"e":{"string":"1.10"},"f":{"version":"1.2.3"},"x.io/g":{"int":2}}`
	if got, _ := json.Marshal(plan.Nodes[0].Devices[0].Attributes); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestDevicesThatTheAPIWouldRefuse(t *testing.T) {
	for devices, want := range map[string]string{
		`{count: 1}`:                                              `needs the key "driver"`,
		`{driver: nvidia.com/gpu, count: 1}`:                      "must be a lower-case domain name",
		`{driver: a, count: 5000}`:                                "count must be at most 4096",
		`{driver: a, count: 1, attributes: {gpu-model: x}}`:       `"gpu-model" must be at most 32 letters`,
		`{driver: a, count: 1, capacity: {a/b/c: 1}}`:             `"a/b/c" must be`,
		`{driver: a, count: 1, capacity: {memory: lots}}`:         "must be a quantity",
		`{driver: a, count: 1, attributes: {a: [1]}}`:             "a must be text, a whole number",
		`{driver: a, count: 1, attributes: {a: {version: v1.2}}}`: "must be a semantic version",

		`{driver: a, count: 1, attributes: {a: ` + strings.Repeat("x", 65) + `}}`: "at most 64 bytes",
	} {
		if _, err := parseDevices(devices); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", devices, err, want)
		}
	}
}
