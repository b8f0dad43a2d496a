package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

const (
	// copiesCheckedInFull is how many of the first copies, besides the last, are
	// built during validation. Of the others only the names are worked out.
	copiesCheckedInFull = 20
	// A sample says little of copies that differ at random, so up to this many are all built. A trace's always are.
	drawnCopiesCheckedInFull = 100_000
	// copyAllowance is what each of those may cost without counting against the scenario's limit.
	copyAllowance = 2000
)

// ServiceKinds restart their pods for ever.
var ServiceKinds = []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"}

// copyTemplate is an apply step's objects with their templates unevaluated.
type copyTemplate struct {
	documents *input.Node
	pods      *input.Node
	step      string
	// trace is nil if the copies are counted.
	trace *trace
	pad   padding
}

// forCopy returns a builder whose templates see one copy.
func (b *builder) forCopy(source copyTemplate, index int) *builder {
	b = b.with("index", index)
	b.variables[stepVariable] = source.step
	if t := source.trace; t != nil {
		b.variables["row"] = rowValue{t.names, t.Table, t.Rows[index]}
	}
	return b
}

// annotateCopy says in which copy the problems since from arose, unless they say so themselves.
func (b *builder) annotateCopy(from int, source copyTemplate, index int) {
	t := source.trace
	if t == nil {
		b.annotate(from, "index", index)
		return
	}
	for i := from; i < len(b.problems); i++ {
		if b.problems[i].File != t.File {
			b.problems[i].Message += fmt.Sprintf(" (for row %d of %s)", t.Rows[index].Line, t.File)
		}
	}
}

// refund takes a copy's allowance off what has been spent since an earlier total.
func (b *builder) refund(earlier uint64) { b.spent -= min(b.spent-earlier, copyAllowance) }

// Copies are the objects that a step creates.
type Copies struct {
	Count int
	// Objects returns fresh objects for one index, with the step's pod
	// behaviour already written into their pod templates.
	Objects func(index int) ([]input.Object, error)
	// Namespaces spreads the copies over that many namespaces of the run. It is
	// at least 1, and affects only objects that name no namespace. Validation of
	// names relies on copy i going to namespace i % Namespaces.
	Namespaces int
	// Releases are those of the charts among the objects.
	Releases []chart.ID

	// arrivals is when each of a trace's copies is due.
	arrivals []time.Duration
}

// FileKeys are the keys of a verb that takes objects from a file, as they are.
type FileKeys struct {
	File Deferred[source] `json:"file" jsonschema:"required" doc:"A file or folder, relative to the scenario."`
}

// CopiesKeys are the keys that say what a step creates.
type CopiesKeys struct {
	File       Deferred[source]    `json:"file" doc:"A file, folder, kustomization or chart, relative to the scenario."`
	Object     Deferred[Mapping]   `json:"object"`
	Objects    Deferred[[]Mapping] `json:"objects"`
	Count      int                 `json:"count" jsonschema:"minimum=1,maximum=1000000" doc:"Copies to make; index counts them from 0."`
	Trace      *traceKeys          `json:"trace" doc:"Make one copy for each row of a CSV file, at the row's time."`
	Namespaces int                 `json:"namespaces" jsonschema:"minimum=1,maximum=10000" doc:"Spread the copies over this many namespaces."`
	Pods       Deferred[*PodsKeys] `json:"pods" doc:"How the fake pods behave."`
	Pad        padding             `json:"pad" doc:"Makes each object this much larger, such as 40kB."`
}

// Copies reads and rehearses the objects, and makes the step a target for later ones.
func (d *Draft) Copies(keys CopiesKeys, spec Written) Copies {
	b, copies := d.builder, Copies{Count: cmp.Or(keys.Count, 1), Namespaces: cmp.Or(keys.Namespaces, 1)}
	d.past.applied[d.Step.Name] = d.Subject
	d.Exclusive(d.Step.Verb, spec, false, "trace", "count")
	d.Exclusive(d.Step.Verb, spec, false, "trace", "rate")
	past := d.pastForCharts()
	source, ok := d.copyTemplate(keys, spec, past)
	copies.Releases = past.Rendered
	counted := "count"
	if source.trace != nil {
		counted, copies.Count, copies.arrivals = "the trace's rows", len(source.trace.Rows), source.trace.arrivals(b.timeScale)
		d.Lasts = copies.arrivals[copies.Count-1]
	} else if spec.Has("trace") {
		return copies
	}
	if copies.Namespaces > copies.Count && (source.trace != nil || !b.silenced[spec.At("count")]) {
		b.Problem(spec.At("namespaces"), "%s must be at least %d, or some of the namespaces would stay empty", counted, copies.Namespaces)
	}
	if !ok {
		return copies
	}
	copies.Objects = func(index int) ([]input.Object, error) {
		later := b.fresh()
		objects := later.copyOf(source, index)
		if len(later.problems) > 0 {
			later.annotateCopy(0, source, index)
			return nil, later.problems.Err()
		}
		return objects, nil
	}
	if described := b.rehearseCopies(source, copies, spec); described != nil {
		*d.Subject = *described
		d.noteReleases(copies.Releases)
	}
	return copies
}

func (d *Draft) copyTemplate(keys CopiesKeys, spec Written, past *chart.Past) (copyTemplate, bool) {
	d.Exclusive(d.Step.Verb, spec, true, "file", "object", "objects")
	var documents []*input.Node
	switch inline := cmp.Or(keys.Object.Node, keys.Objects.Node); {
	case inline != nil && inline == keys.Objects.Node && inline.Kind != input.List && !isTemplate(inline):
		d.Problem(inline.Position, "objects %v", mustHold("a list", inline))
	case inline != nil && len(input.Unpack([]*input.Node{inline})) == 0:
		d.Problem(inline.Position, "there is no object to apply")
	case inline != nil:
		documents = []*input.Node{inline}
	case keys.File.Node != nil:
		documents = d.with(pastVariable, past).readSource("file", keys.File.Node)
	}
	all := &input.Node{Position: spec.At(), Kind: input.List, Items: input.Unpack(documents)}
	d.locate(all, "file")
	return copyTemplate{all, keys.Pods.Node, d.Step.Name, d.readTrace(keys.Trace), keys.Pad}, len(all.Items) > 0
}

// copyOf builds the objects for one index.
func (b *builder) copyOf(source copyTemplate, index int) []input.Object {
	b = b.forCopy(source, index)
	annotations := b.podAnnotations(source.pods)
	documents, ok := b.Expand(source.documents)
	if !ok {
		return nil
	}
	before := len(b.problems)
	if source.trace != nil {
		for _, document := range input.Unpack(documents.Items) {
			b.problems.Include(document.Position, input.TypeCells(document))
		}
		if len(b.problems) > before {
			return nil
		}
	}
	objects := b.objects(documents.Items)
	if len(b.problems) > before {
		return nil
	}
	if len(objects) == 0 {
		b.Problem(documents.Position, "there is no object to apply")
	}
	if len(annotations) > 0 && annotatePods(objects, annotations) == 0 {
		b.Problem(source.pods.Position, "pods has nothing to act on, because the objects hold no pod template; have their controller put the annotations on its pods")
	}
	for _, object := range objects {
		b.pad(object, source.pad)
		b.checkKindsTimers(object)
		b.ScaleDelays(object.Object)
		b.ScaleDeadlines(object.Object, object.Position())
	}
	return objects
}

// rehearseCopies checks the copies, or a sample of them, in full, and all their names.
// It returns nil if it found a problem.
func (b *builder) rehearseCopies(source copyTemplate, copies Copies, spec Written) *Contents {
	described := &Contents{Podless: true, Endless: true}
	var first []input.Object
	b.drew = false
	for index := 0; index < copies.Count; index++ {
		checksAll := source.trace != nil || b.drew && copies.Count <= drawnCopiesCheckedInFull
		if index == copiesCheckedInFull && !checksAll {
			index, described.sampled = copies.Count-1, true
		}
		before, spent := len(b.problems), b.spent
		objects := b.copyOf(source, index)
		b.annotateCopy(before, source, index)
		if len(b.problems) > before || len(objects) == 0 {
			return nil
		}
		if checksAll && index >= copiesCheckedInFull {
			b.refund(spent)
		}
		if index == 0 {
			first, described.first, described.Objects = objects, objects, len(objects)*copies.Count
		}
		if described.Objects > maxStepObjects {
			b.Problem(spec.At("count"), "the step would create %s objects, and the limit is %s", text.Number(described.Objects), text.Number(maxStepObjects))
			return nil
		}
		if len(objects) != len(first) {
			described.Objects = 0
		}
		described.add(objects)
	}
	if copies.Namespaces > 1 && !slices.ContainsFunc(first, func(o input.Object) bool {
		return o.GetNamespace() == "" && !slices.Contains(input.ClusterScoped, o.GetKind())
	}) {
		b.Problem(spec.At("namespaces"), "namespaces has no effect, because every object has a namespace of its own or needs none")
	}
	if copies.Count > 1 {
		b.checkNames(source, copies)
	}
	return described
}

func (c *Contents) add(objects []input.Object) {
	for _, object := range objects {
		c.addNode(object)
		kind := object.GroupVersionKind()
		if slices.Contains(c.Kinds, kind) {
			continue
		}
		c.Kinds = append(c.Kinds, kind)
		// A custom kind's controller may make any pods at all.
		makesPods := !input.IsBuiltin(kind)
		manifest.PodTemplates(object.Object, func(_, _ map[string]any) { makesPods = true })
		c.Podless = c.Podless && !makesPods
		c.Endless = c.Endless && (!makesPods || input.IsBuiltin(kind) && slices.Contains(ServiceKinds, kind.Kind))
	}
}

// checkNames finds two copies that would be one object, which would silently
// shrink the load. It evaluates only what identifies an object.
func (b *builder) checkNames(source copyTemplate, copies Copies) {
	type identity struct {
		kind            schema.GroupKind
		namespace, name string
		// spread is which of the run's namespaces the object goes to.
		spread int
	}
	indexes := map[identity]int{}
	for index := range copies.Count {
		b := b.forCopy(source, index)
		before := len(b.problems)
		if !b.spend(uint64(len(source.documents.Items)), source.documents.Position) {
			return
		}
		var clashes input.Problems
		for _, document := range b.identifiable(source.documents.Items) {
			name := b.TextAt(document, "metadata", "name")
			if name == "" {
				continue
			}
			kind := schema.FromAPIVersionAndKind(b.TextAt(document, "apiVersion"), b.TextAt(document, "kind")).GroupKind()
			id := identity{kind: kind, namespace: b.TextAt(document, "metadata", "namespace"), name: name}
			if id.namespace == "" && !slices.Contains(input.ClusterScoped, kind.Kind) {
				id.spread = index % copies.Namespaces
			}
			if earlier, taken := indexes[id]; taken {
				both := fmt.Sprintf("copies %d and %d", earlier, index)
				if t := source.trace; t != nil {
					both = fmt.Sprintf("rows %d and %d", t.Rows[earlier].Line, t.Rows[index].Line)
				}
				clashes.Add(document.At("metadata", "name"), "%s would both be the %s %q; put ${{ index }} in its name, or apply it in a step of its own", both, kind.Kind, name)
			}
			indexes[id] = index
		}
		b.annotateCopy(before, source, index)
		b.problems = append(b.problems, clashes...)
		if len(b.problems) > before {
			return
		}
	}
}

// identifiable evaluates the documents that are themselves templates.
func (b *builder) identifiable(documents []*input.Node) []*input.Node {
	if !slices.ContainsFunc(documents, isTemplate) {
		return documents
	}
	var resolved []*input.Node
	for _, document := range documents {
		document = b.resolve(document)
		if document != nil {
			resolved = append(resolved, document)
		}
	}
	return input.Unpack(resolved)
}

// TextAt evaluates the value at path and nothing beside it.
func (b *builder) TextAt(node *input.Node, path ...string) string {
	for _, key := range path {
		node = node.Get(key)
		if node == nil {
			return ""
		}
		node = b.resolve(node)
		if node == nil {
			return ""
		}
	}
	text, _ := node.Value.(string)
	return text
}
