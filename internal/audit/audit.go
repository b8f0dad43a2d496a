// Package audit finds an operator's scale bugs with no scenario of the user's. It generates
// an ordinary one and runs it, and package finding reads the results.
package audit

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/audit/finding"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// The number of copies that the sample grows to.
const (
	DefaultSize = 150
	MinSize     = 70
	MaxSize     = 10_000
)

// Options is what the user gave.
type Options struct {
	// Binaries are each PATH or DEPLOYMENT=PATH.
	Binaries []string
	// Manifests are the objects that Paths and Charts lead to.
	Paths     []string
	Charts    Charts
	Manifests []input.Object
	Samples   []input.Object
	// Rules names files of state rules.
	Rules []string
	Size  int
}

// Audit is an operator and its sample, checked.
type Audit struct {
	data data
}

// New touches no cluster. Its errors are the input's.
func New(o Options) (*Audit, error) {
	processes, processErr := newProcesses(o.Binaries, o.Manifests)
	sample, sampleErr := newSample(o.Samples)
	sources, sourceErr := o.Charts.sources(o.Paths)
	var sizeErr error
	if o.Size < MinSize || o.Size > MaxSize {
		sizeErr = fmt.Errorf("--size is %d and must be from %d to %s", o.Size, MinSize, text.Number(MaxSize))
	}
	if err := errors.Join(processErr, sampleErr, sourceErr, sizeErr); err != nil {
		return nil, err
	}
	return &Audit{data{
		Processes: processes, Sources: sources, Rules: o.Rules, MaxWritesAlone: finding.MaxWritesAlone,
		sample: sample, namespace: sampleNamespace(processes, o.Manifests), size: o.Size,
	}}, nil
}

// Scenario is that of the main run.
func (a *Audit) Scenario() ([]byte, error) {
	d := a.data
	d.Cycles, d.EachCycle = 3, 30
	for _, kind := range finding.UnrelatedKinds {
		d.Unrelated = append(d.Unrelated, unrelated{kind, 1, kind.Few})
	}
	return render("audit", d)
}

// A suspect's objects come in enough batches to tell memory that is kept from garbage, and to bracket a kill.
const suspectBatches = 8

// scenarioFor is that of a run which confirms or clears a suspicion.
func (a *Audit) scenarioFor(suspect finding.Suspect) ([]byte, error) {
	d, each := a.data, (suspect.Count+suspectBatches-1)/suspectBatches
	if suspect.Unrelated == nil {
		d.Cycles, d.EachCycle = suspectBatches, each
		return render("leak", d)
	}
	d.Unrelated = []unrelated{{*suspect.Unrelated, suspectBatches, each}}
	return render("cache", d)
}

// data is what the scenarios' template sees.
type data struct {
	Processes         []process
	Sources           []any
	Rules             []string
	Unrelated         []unrelated
	MaxWritesAlone    int
	Cycles, EachCycle int

	sample    sample
	namespace string
	size      int
}

type unrelated struct {
	finding.UnrelatedKind
	Batches, Each int
}

func (u unrelated) Size() string { return fmt.Sprintf("%dkB", u.Pad/1000) }

// batch is one step of the growth. Tag goes into its copies' names.
type batch struct {
	Name, Tag string
	Count     int
	Paced     bool
}

func (d data) Growth() []batch {
	const probe = 10
	rest := d.size - 3*probe
	return []batch{
		{"small", "s", probe, true}, {"grow", "g", rest / 4, false}, {"medium", "m", probe, true},
		{"grow-more", "h", rest - rest/4, false}, {"large", "l", probe, true},
	}
}

// Deleted ends with the largest batch, which is the one that the step waits for.
func (d data) Deleted() []string {
	return []string{"small", "grow", "medium", "large", "kill", "bad-api", "grow-more"}
}

// Patience grows with the size, since an operator that only patches shows no progress.
func (d data) Patience() string { return fmt.Sprintf("%ds", max(30, d.size/5)) }

func (d data) Shared() []any { return d.sample.sharedIn(d.namespace) }

func (d data) Copy(tag string) []any {
	if tag != "" {
		tag += "-" + expression("index")
	}
	return d.sample.copyAs(tag, d.namespace)
}

func (d data) Resources() map[string]any {
	resources := map[string]any{"cpu": 100_000, "memory": "1Pi", "pods": 10_000, "ephemeral-storage": "1Pi"}
	for _, name := range d.sample.extendedResources() {
		resources[name] = 100_000
	}
	return resources
}

func expression(cel string) string { return "${{ " + cel + " }}" }

//go:embed scenario.tmpl
var scenarios string

func render(name string, d data) ([]byte, error) {
	parsed, err := template.New("").Funcs(template.FuncMap{"expr": expression, "json": inline, "yaml": indented}).Parse(scenarios)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = parsed.ExecuteTemplate(&out, name, d)
	return out.Bytes(), err
}

// inline writes a user's value on one line, and never as a template.
func inline(value any) (string, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return literal(strings.TrimSpace(out.String())), err
}

// indented writes a list as a block, on new lines.
func indented(spaces int, list []any) (string, error) {
	block, err := yaml.Marshal(list)
	return strings.ReplaceAll("\n"+strings.TrimSuffix(string(block), "\n"), "\n", "\n"+strings.Repeat(" ", spaces)), err
}
