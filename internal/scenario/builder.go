package scenario

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/redact"
)

// Limits on a scenario. Those on counts are in the format's tags.
const (
	maxExpressionLength = 4096
	// maxExpressionCost and maxScenarioCost are in CEL's units, about one an operation.
	maxExpressionCost = 200_000
	maxScenarioCost   = 20_000_000
	maxStepObjects    = 1_000_000
	maxSteps          = 1000
	maxMapEntries     = 1000
	maxStepDepth      = 5
	maxDuration       = 365 * 24 * time.Hour
)

// file is what all of a scenario's builders share. After Load only its caches
// change, so a plan's functions may be called concurrently.
type file struct {
	// dir is the base of relative paths, as the user wrote it; absDir is absolute.
	dir, absDir string
	params      map[string]any
	// overridden names the parameters that --set changed.
	overridden []string
	rules      *state.Classifier
	processes  []Process
	verbs      Verbs
	seed       int64
	timeScale  timeScale
	charts     *chart.Renderer
	secrets    *redact.Secrets
	// skipsIdleTime is timeScale: auto, under which timeScale is 1.
	skipsIdleTime bool
	// hasNodes is false when the scenario leaves its nodes to an existing cluster.
	hasNodes bool
	// hasOperators says that the scenario has processes, or installed operators.
	hasOperators bool
	// programs maps an expression to its *program, and documents a path to its
	// []*input.Node, so that a run never reads a file again.
	programs, documents sync.Map
	// traces maps a path and a column to their *trace, and paths a site to its path.
	traces, paths sync.Map
}

// tally is what one pass over part of a scenario has found.
type tally struct {
	problems input.Problems
	warnings []string
	// silenced holds places whose value could not be read. Further complaints
	// about them would only be consequences.
	silenced   map[input.Position]bool
	rejections int
	spent      uint64
	apiCost    bool
	// drew says that a template may have used random.
	drew bool
}

// builder turns parsed values into parts of a plan.
type builder struct {
	*file
	*tally
	// variables are what templates can see here.
	variables map[string]any
}

// with returns a builder in which templates see one more variable.
func (b *builder) with(name string, value any) *builder {
	variables := maps.Clone(b.variables)
	variables[name] = value
	return &builder{b.file, b.tally, variables}
}

// privateVariable marks a builder that reads a command, where no text is a name.
const privateVariable = " private"

func (b *builder) private() *builder { return b.with(privateVariable, true) }

// Learn notes the values in a part of an object, so that no output repeats them.
func (b *builder) Learn(part any) { b.secrets.Learn(part) }

// fresh returns a builder with its own tally, for use after Load has returned.
func (b *builder) fresh() *builder { return &builder{b.file, &tally{}, b.variables} }

// Problem reports a value that was read but makes no sense.
func (b *builder) Problem(at input.Position, format string, args ...any) {
	if !b.silenced[at] && b.spent <= maxScenarioCost {
		b.problems.Add(at, format, args...)
	}
}

// reject reports a value that could not be read.
func (b *builder) reject(at input.Position, format string, args ...any) {
	if b.spent <= maxScenarioCost {
		b.problems.Add(at, format, args...)
	}
	b.silence(at)
}

// spend charges work against the scenario's limit, and reports passing it once.
func (b *builder) spend(cost uint64, at input.Position) (within bool) {
	if b.spent <= maxScenarioCost {
		b.spent += cost
		if b.spent <= maxScenarioCost {
			return true
		}
		b.problems.Add(at, "expanding the scenario costs more than the limit of %d units; simplify its expressions or lower its counts", maxScenarioCost)
	}
	b.rejections++
	return false
}

func (b *builder) silence(at input.Position) {
	if b.silenced == nil {
		b.silenced = map[input.Position]bool{}
	}
	b.silenced[at] = true
	b.rejections++
}

// include reports another package's error. One that has no line of its own,
// such as a missing file, is reported where the scenario caused it.
func (b *builder) include(at input.Position, err error) (ok bool) {
	for _, problem := range input.ProblemsIn(at, err) {
		if problem.Line == 0 && at.Line > 0 {
			b.problems.Add(at, "%s", problem)
		} else {
			b.problems = append(b.problems, problem)
		}
	}
	return err == nil
}

// readDocuments reads a file, folder, kustomization or chart named in the scenario.
func (b *builder) readDocuments(path string, at input.Position) ([]*input.Node, bool) {
	path = joinPath(b.dir, path)
	if cached, found := b.documents.Load(path); found {
		return cached.([]*input.Node), true
	}
	past := b.chartPast()
	documents, err := b.charts.Reader(chart.Release{After: past}).ReadDocuments(path, nil)
	if !b.include(at, err) {
		return nil, false
	}
	// What a chart gives depends on the steps before it.
	if len(past.Rendered) == 0 {
		b.documents.Store(path, documents)
	}
	b.charts.Define(documents)
	return documents, true
}

// fileOrInline returns the expanded documents of a value that is a file's name,
// {file: NAME} or the document itself.
func (b *builder) fileOrInline(key string, node *input.Node) []*input.Node {
	node, ok := b.Expand(node)
	if !ok {
		return nil
	}
	if name := node.Get("file"); name != nil && len(node.Fields) == 1 {
		node = name
	}
	if node.Get("chart") != nil {
		return b.readSource(key, node)
	}
	if node.Kind == input.Mapping {
		return []*input.Node{node}
	}
	if node.Kind != input.Scalar || node.Text == "" {
		b.reject(node.Position, "%s %v", key, mustBe("a file's name or a mapping", node))
		return nil
	}
	documents, _ := b.readDocuments(node.Text, node.Position)
	if all, ok := b.Expand(&input.Node{Kind: input.List, Items: documents}); ok {
		return all.Items
	}
	return nil
}

func joinPath(dir, path string) string {
	if filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path
	}
	return filepath.Join(dir, path)
}

// Exclusive reports more than one of the keys and, if one is required, none.
func (b *builder) Exclusive(what string, w Written, required bool, keys ...string) {
	var given []string
	for _, key := range keys {
		if w.Has(key) {
			given = append(given, key)
		}
	}
	if len(given) > 1 {
		b.Problem(w.Node.KeyAt(given[1]), "%s takes %s or %s, not both", what, given[0], given[1])
	} else if len(given) == 0 && required {
		b.Problem(w.At(), "%s needs %s", what, text.Or(keys))
	}
}

// CheckDNSLabel refuses a name that is not a DNS label.
func (b *builder) CheckDNSLabel(what, name string, at input.Position) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		b.Problem(at, "%s %.70q must be at most 63 lower-case letters, digits and dashes, and start and end with a letter or digit", what, name)
	}
}

// CheckLabelKey refuses what cannot be the key of a label.
func (b *builder) CheckLabelKey(what, key string, at input.Position) {
	if len(validation.IsQualifiedName(key)) > 0 {
		b.Problem(at, `%s %.70q must be a name of at most 63 letters, digits, "-", "_" and ".", after an optional prefix such as example.com/`, what, key)
	}
}

func (b *builder) checkLabelValue(what, value string, at input.Position) {
	if len(validation.IsValidLabelValue(value)) > 0 {
		b.Problem(at, `%s %.70q must be at most 63 letters, digits, "-", "_" and ".", and start and end with a letter or digit`, what, value)
	}
}

// CheckLabels checks the labels that w holds under key.
func (b *builder) CheckLabels(w Written, key string, labels map[string]string) {
	for label, value := range labels {
		b.CheckLabelKey("label", label, w.Node.Get(key).KeyAt(label))
		b.checkLabelValue("label value", value, w.At(key, label))
	}
}

// annotate says for which value of a variable the problems since from arose,
// unless it is the first.
func (b *builder) annotate(from int, variable string, value int) {
	for i := from; i < len(b.problems) && value > 0; i++ {
		b.problems[i].Message += fmt.Sprintf(" (when %s is %d)", variable, value)
	}
}
