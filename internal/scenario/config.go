package scenario

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// LoadConfig reads what a scenario says of its cluster: its settings, nodes, stages and rules. The
// steps and processes may be missing, and are not looked at. Of the name=value pairs in set it
// takes those that name a parameter, and returns the others.
func LoadConfig(fileOrBundledName string, set []string) (_ *Plan, others []string, err error) {
	data, err := readScenario(fileOrBundledName)
	if err != nil {
		return nil, nil, err
	}
	documents, _ := input.Documents(fileOrBundledName, data) // parse reports what is wrong
	params := map[string]string{}
	for _, pair := range set {
		if name, value, ok := strings.Cut(pair, "="); ok && len(documents) > 0 && documents[0].Get("params", name) != nil {
			params[name] = value
		} else {
			others = append(others, pair)
		}
	}
	planned, err := parse(ownCluster, fileOrBundledName, data, params, nil)
	return planned, others, err
}

// configOnly says that the file is read with no verbs, and so for its cluster alone.
func (b *builder) configOnly() bool { return b.verbs == nil }

// withoutSteps has a placeholder for the steps, which the format requires and nothing will read.
func withoutSteps(document *input.Node) *input.Node {
	trimmed := *document
	trimmed.Fields = slices.DeleteFunc(slices.Clone(document.Fields), func(field input.Field) bool {
		return field.Key == "steps" || field.Key == "processes" || field.Key == "installed"
	})
	trimmed.Fields = append(trimmed.Fields, input.Field{Position: document.Position, Key: "steps", Value: &input.Node{Position: document.Position, Kind: input.List}})
	return &trimmed
}

// CheckCluster holds settings that come from elsewhere to a scenario's rules, on which the embedded cluster's safety rests.
func CheckCluster(source string, c Cluster) error {
	// A scenario's template has been expanded by now, so what looks like one is text.
	cluster := struct {
		FeatureGates map[string]bool              `json:"featureGates,omitempty"`
		APIGroups    map[string]bool              `json:"apiGroups,omitempty"`
		Flags        map[string]map[string]string `json:"flags,omitempty"`
		Scheduler    json.RawMessage              `json:"scheduler,omitempty"`
	}{c.FeatureGates, c.APIGroups, c.Flags, c.Scheduler}
	encoded, err := json.Marshal(cluster)
	if err != nil {
		return err
	}
	document := "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: settings}\ncluster: " + strings.ReplaceAll(string(encoded), "${{", "$${{")
	_, err = parse(ownCluster, source, []byte(document), nil, nil)
	return err
}
