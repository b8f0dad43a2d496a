package scenario

import (
	"encoding/json"
	"errors"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text/redact"
)

// LoadRules returns the built-in state rules with those of the given files or
// folders on top. The files are not templates. Errors are input.Problems.
func LoadRules(paths ...string) (*state.Classifier, error) {
	var problems input.Problems
	var documents []*input.Node
	for _, path := range paths {
		found, err := input.ReadDocuments(path, nil)
		problems.Include(input.Position{File: path}, err)
		documents = append(documents, found...)
	}
	classifier := compileRules(documents, &problems)
	if len(problems) > 0 {
		return nil, problems.Err()
	}
	return classifier, nil
}

func (b *builder) classifier(entries []Deferred[fileOrInline]) *state.Classifier {
	var documents []*input.Node
	for _, entry := range entries {
		documents = append(documents, b.fileOrInline("an item of rules", entry.Node)...)
	}
	for _, document := range documents {
		redact.MapTexts(document.Plain(), func(text string) string { b.secrets.AllowLiterals(text); return text })
	}
	return compileRules(documents, &b.problems)
}

// compileRules falls back to the built-in rules, so that validation can go on.
func compileRules(documents []*input.Node, problems *input.Problems) *state.Classifier {
	var sets []state.Rules
	var sources []*input.Node
	for _, document := range input.Unpack(documents) {
		if set, err := decodeRules(document); err != nil {
			problems.Include(document.Position, err)
		} else {
			sets, sources = append(sets, set), append(sources, document)
		}
	}
	if len(sets) == 0 {
		return state.Builtin()
	}
	classifier, err := state.Builtin().With(sets...)
	if err == nil {
		return classifier
	}
	for _, mistake := range err.(interface{ Unwrap() []error }).Unwrap() {
		ruleErr, _ := errors.AsType[*state.RuleError](mistake) // With gives no other
		problems.Add(sources[ruleErr.Set].At(ruleErr.Path...), "%v", ruleErr)
	}
	return state.Builtin()
}

func decodeRules(document *input.Node) (state.Rules, error) {
	var set state.Rules
	if document.Kind != input.Mapping {
		return set, mustBe("a mapping of state rules", document)
	}
	if err := input.CheckFields("rules", document, set); err != nil {
		return set, err
	}
	data, err := json.Marshal(document.Plain())
	if err == nil {
		err = json.Unmarshal(data, &set)
	}
	return set, err
}
