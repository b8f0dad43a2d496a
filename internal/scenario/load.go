package scenario

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/plan"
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

	var planned *Plan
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
		planned = b.plan(documents[0], set, target)
	}
	if err := b.charts.ClusterErr(); err != nil {
		return nil, err
	}
	if len(b.problems) > 0 {
		return nil, b.problems.Hiding(b.secrets).Err()
	}
	planned.Params = b.shownParams()
	return planned, nil
}

func isManifest(document *input.Node) bool {
	kind, version := document.Get("kind"), document.Get("apiVersion")
	return kind != nil && version != nil && kind.Text != "" && !strings.EqualFold(kind.Text, "Scenario") &&
		!strings.HasPrefix(version.Text, "scalesim") && document.Get("steps") == nil
}

func (b *builder) plan(document *input.Node, set map[string]string, target Target) *Plan {
	b.readParams(document, set)
	if b.configOnly() {
		document = withoutSteps(document)
	}
	var spec *scenarioSpec
	b.decode("the scenario", document, &spec)
	if spec == nil {
		return nil
	}
	planned := &Plan{Secrets: b.secrets, Seed: 1}
	if spec.Metadata != nil {
		planned.Name, planned.Description = spec.Metadata.Name, strings.TrimSpace(string(spec.Metadata.Description))
		b.checkLabelValue("name", planned.Name, spec.Metadata.At("name"))
	}
	if spec.Seed != nil {
		planned.Seed = *spec.Seed
	}
	b.seed, b.timeScale = planned.Seed, cmp.Or(spec.TimeScale, 1)
	if b.skipsIdleTime = b.timeScale == autoTimeScale; b.skipsIdleTime {
		b.timeScale = 1
	}
	planned.TimeScale, planned.SkipsIdleTime = float64(b.timeScale), b.skipsIdleTime
	if spec.Cluster != nil {
		planned.Cluster = b.cluster(spec.Cluster)
	}
	b.charts = target.renderer(planned.Cluster)
	past := newHistory()
	if nodes := document.Get("nodes"); nodes != nil && nodes.Kind != input.Null {
		planned.Nodes = []plan.Pool{}
	}
	for _, pool := range spec.Nodes {
		planned.Nodes = append(planned.Nodes, b.pool(pool, past))
	}
	planned.Rules = b.classifier(spec.Rules)
	planned.Stages = b.stages(spec.Stages)
	if b.configOnly() {
		return planned
	}
	for _, process := range spec.Processes {
		b.processes = append(b.processes, b.process(process))
	}
	planned.Processes = b.processes
	for _, operator := range spec.Installed {
		planned.Installed = append(planned.Installed, b.installed(operator))
	}
	b.checkClock(spec, planned)
	b.rules, b.hasNodes = planned.Rules, planned.Nodes != nil
	b.locate(spec.Steps.Node, "steps")
	b.hasOperators = len(planned.Processes)+len(planned.Installed) > 0
	planned.Steps = b.steps(spec.Steps.Node, past)
	b.checkSomethingRuns(planned.Steps, spec.At("steps"))
	planned.Cluster.APICost = planned.Cluster.APICost || b.apiCost
	planned.Warnings = append(append(planned.Warnings, b.warnings...), b.charts.Warnings()...)
	planned.ChartNamespace = b.charts.Namespace()
	return planned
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
		objects, err = input.ForApplyWarning(objects, func(text string) {
			// Copies differ in their names.
			if index, _ := b.variables["index"].(int); index == 0 {
				b.warnings = appendNew(b.warnings, text)
			}
		})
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
