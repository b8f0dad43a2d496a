package scenario

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/scenarios"
)

// Load reads a scenario file or, if there is no such file, the bundled scenario
// of that name. set overrides its parameters. Errors are input.Problems.
func Load(fileOrBundledName string, set map[string]string, verbs Verbs) (*Plan, error) {
	return LoadFor(ownCluster, fileOrBundledName, set, verbs)
}

// LoadFor is Load with the charts rendered for a given cluster.
func LoadFor(target Target, fileOrBundledName string, set map[string]string, verbs Verbs) (*Plan, error) {
	data, err := readScenario(fileOrBundledName)
	if err != nil {
		return nil, err
	}
	return parse(target, fileOrBundledName, data, set, verbs)
}

func readScenario(name string) ([]byte, error) {
	info, err := os.Stat(name)
	missing := errors.Is(err, fs.ErrNotExist)
	// A folder of results may well be named after its scenario.
	if data, bundled := scenarios.Read(name); bundled && (missing || err == nil && info.IsDir()) {
		return data, nil
	}
	if !missing || strings.ContainsRune(name, filepath.Separator) {
		return input.ReadFile(name)
	}
	hint := input.Suggest(strings.TrimSuffix(name, filepath.Ext(name)), scenarios.Names())
	if hint == "" {
		hint = "; the bundled ones are " + strings.Join(scenarios.Names(), ", ")
	}
	return nil, input.Problems{{File: name, Message: "no such file or bundled scenario" + hint}}
}

// Parse is Load for a file that has been read.
func Parse(name string, data []byte, set map[string]string, verbs Verbs) (*Plan, error) {
	return parse(ownCluster, name, data, set, verbs)
}

func parse(target Target, name string, data []byte, set map[string]string, verbs Verbs) (*Plan, error) {
	params := map[string]any{}
	b := &builder{&file{dir: filepath.Dir(name), params: params, verbs: verbs, secrets: new(redact.Secrets), charts: target.renderer(Cluster{})}, &tally{}, map[string]any{"params": params}}
	start := input.Position{File: name, Line: 1, Column: 1}
	var err error
	b.absDir, err = filepath.Abs(b.dir)
	b.problems.Include(start, err)
	documents, err := input.Documents(name, data)
	b.problems.Include(start, err)

	var plan *Plan
	switch {
	case len(documents) == 0 && err != nil:
	case len(documents) == 0:
		b.Problem(start, "the file is empty; `scalesim scenarios smoke` prints a scenario to start from")
	case isManifest(documents[0]):
		b.Problem(documents[0].At("kind"), "this is a %s, not a Scenario; apply manifests with `scalesim up -f` or from an apply step", documents[0].Get("kind").Text)
	default:
		if len(documents) > 1 {
			b.Problem(documents[1].Position, "a scenario file holds one document; put objects in an apply step or in a file of their own")
		}
		plan = b.plan(documents[0], set, target)
	}
	if err := b.charts.ClusterErr(); err != nil {
		return nil, err
	}
	if len(b.problems) > 0 {
		return nil, b.problems.Hiding(b.secrets).Err()
	}
	plan.Params = b.shownParams()
	return plan, nil
}

func isManifest(document *input.Node) bool {
	kind, version := document.Get("kind"), document.Get("apiVersion")
	return kind != nil && version != nil && kind.Text != "" && !strings.EqualFold(kind.Text, "Scenario") &&
		!strings.HasPrefix(version.Text, "scalesim") && document.Get("steps") == nil
}

func (b *builder) plan(document *input.Node, set map[string]string, target Target) *Plan {
	b.readParams(document, set)
	var spec *scenarioSpec
	b.decode("the scenario", document, &spec)
	if spec == nil {
		return nil
	}
	plan := &Plan{Secrets: b.secrets, Seed: 1}
	if spec.Metadata != nil {
		plan.Name, plan.Description = spec.Metadata.Name, strings.TrimSpace(string(spec.Metadata.Description))
		b.checkLabelValue("name", plan.Name, spec.Metadata.At("name"))
	}
	if spec.Seed != nil {
		plan.Seed = *spec.Seed
	}
	b.seed, b.timeScale = plan.Seed, cmp.Or(spec.TimeScale, 1)
	plan.TimeScale = float64(b.timeScale)
	if spec.Cluster != nil {
		plan.Cluster = b.cluster(spec.Cluster)
	}
	b.charts = target.renderer(plan.Cluster)
	past := newHistory()
	if nodes := document.Get("nodes"); nodes != nil && nodes.Kind != input.Null {
		plan.Nodes = []Pool{}
	}
	for _, pool := range spec.Nodes {
		plan.Nodes = append(plan.Nodes, b.pool(pool, past))
	}
	plan.Rules = b.classifier(spec.Rules)
	plan.Stages = b.stages(spec.Stages)
	for _, process := range spec.Processes {
		b.processes = append(b.processes, b.process(process))
	}
	plan.Processes = b.processes
	for _, operator := range spec.Installed {
		plan.Installed = append(plan.Installed, b.installed(operator))
	}
	b.rules, b.hasNodes = plan.Rules, len(plan.Nodes) > 0
	b.locate(spec.Steps.Node, "steps")
	b.hasOperators = len(plan.Processes)+len(plan.Installed) > 0
	plan.Steps = b.steps(spec.Steps.Node, past)
	b.checkSomethingRuns(plan.Steps, spec.At("steps"))
	plan.Cluster.APICost = plan.Cluster.APICost || b.apiCost
	plan.Warnings = append(plan.Warnings, b.charts.Warnings()...)
	return plan
}

func (b *builder) stages(entries []Deferred[fileOrInline]) []input.Object {
	var documents []*input.Node
	for _, entry := range entries {
		documents = append(documents, b.fileOrInline("an item of stages", entry.Node)...)
	}
	stages := b.objects(documents)
	for _, object := range stages {
		if kind := object.GroupVersionKind(); !stage.Is(kind) {
			b.Problem(object.Position("kind"), "stages holds Stage objects of kwok.x-k8s.io, not a %s of %s", kind.Kind, kind.GroupVersion())
		}
	}
	return stages
}

// objects turns documents into objects that are fit to apply, or reports why not.
func (b *builder) objects(documents []*input.Node) []input.Object {
	objects, err := input.Objects(documents)
	if err == nil {
		objects, err = input.ForApply(objects)
	}
	b.problems.Include(input.Position{}, err)
	b.problems.Include(input.Position{}, stage.Check(objects))
	// Later copies differ in little but their numbers, and there may be a million.
	if index, _ := b.variables["index"].(int); index < copiesCheckedInFull {
		for _, object := range objects {
			b.secrets.Learn(object.Object)
		}
	}
	return objects
}
