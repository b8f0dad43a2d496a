package scenario

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/words"
)

// copiesCheckedInFull is how many of the first copies, besides the last, are
// built during validation. Of the others only the names are worked out.
const copiesCheckedInFull = 20

// clusterScoped lists the common kinds for which a namespace makes no difference.
var clusterScoped = []string{
	"Namespace", "Node", "PersistentVolume", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "StorageClass",
	"PriorityClass", "RuntimeClass", "IngressClass", "DeviceClass", "ResourceSlice", "CSIDriver", "CSINode", "APIService",
	"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
}

// serviceKinds restart their pods for ever.
var serviceKinds = []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"}

// blueprint is an apply step's objects with their templates unevaluated.
type blueprint struct {
	documents *input.Node
	pods      *input.Node
}

func (b *builder) apply(step *Step, spec *applySpec, past *history) *contents {
	apply := &Apply{
		Count: cmp.Or(spec.Count, 1), Namespaces: cmp.Or(spec.Namespaces, 1),
		Pace: b.pace(spec.paceSpec, spec.written), PodSelector: spec.PodSelector,
	}
	step.Action = apply
	applied := &contents{}
	past.applied[step.Name] = applied
	b.checkLabels(spec.written, "podSelector", spec.PodSelector)
	if spec.has("podSelector") && len(spec.PodSelector) == 0 {
		b.problem(spec.at("podSelector"), "podSelector needs at least one label")
	}
	if apply.Namespaces > apply.Count && !b.silenced[spec.at("count")] {
		b.problem(spec.at("namespaces"), "count must be at least %d, or some of the namespaces would stay empty", apply.Namespaces)
	}
	source, ok := b.blueprint(spec)
	if !ok {
		return applied
	}
	apply.Objects = func(index int) ([]input.Object, error) {
		later := b.fresh()
		objects := later.copyOf(source, index)
		if len(later.problems) > 0 {
			later.annotate(0, "index", index)
			return nil, later.problems.Err()
		}
		return objects, nil
	}
	if described := b.rehearseCopies(source, apply, spec); described != nil {
		*applied = *described
	}
	return applied
}

func (b *builder) blueprint(spec *applySpec) (blueprint, bool) {
	b.exclusive("apply", spec.written, true, "file", "object", "objects")
	var documents []*input.Node
	switch inline := cmp.Or(spec.Object.node, spec.Objects.node); {
	case inline != nil && inline == spec.Objects.node && inline.Kind != input.List && !isTemplate(inline):
		b.problem(inline.Position, "objects %v", mustBe("a list", inline))
	case inline != nil && len(input.Unpack([]*input.Node{inline})) == 0:
		b.problem(inline.Position, "there is no object to apply")
	case inline != nil:
		documents = []*input.Node{inline}
	case spec.File != "":
		documents, _ = b.readDocuments(spec.File, spec.at("file"))
	}
	all := &input.Node{Position: spec.at(), Kind: input.List, Items: input.Unpack(documents)}
	return blueprint{all, spec.Pods.node}, len(all.Items) > 0
}

// copyOf builds the objects for one index.
func (b *builder) copyOf(source blueprint, index int) []input.Object {
	b = b.with("index", index)
	annotations := b.podAnnotations(source.pods)
	documents, ok := b.expand(source.documents)
	if !ok {
		return nil
	}
	before := len(b.problems)
	objects := b.objects(documents.Items)
	if len(b.problems) > before {
		return nil
	}
	if len(objects) == 0 {
		b.problem(documents.Position, "there is no object to apply")
	}
	if len(annotations) > 0 && annotatePods(objects, annotations) == 0 {
		b.problem(source.pods.Position, "pods has nothing to act on, because the objects hold no pod template; have their controller put the annotations on its pods")
	}
	return objects
}

// rehearseCopies checks a sample of the copies in full, and all their names.
// It returns nil if it found a problem.
func (b *builder) rehearseCopies(source blueprint, apply *Apply, spec *applySpec) *contents {
	described := &contents{podless: len(apply.PodSelector) == 0, endless: len(apply.PodSelector) == 0}
	var first []input.Object
	for index := 0; index < apply.Count; index++ {
		if index == copiesCheckedInFull {
			index = apply.Count - 1
		}
		before := len(b.problems)
		objects := b.copyOf(source, index)
		if b.annotate(before, "index", index); len(b.problems) > before || len(objects) == 0 {
			return nil
		}
		if index == 0 {
			first, described.objects = objects, len(objects)*apply.Count
		}
		if described.objects > maxStepObjects {
			b.problem(spec.at("count"), "the step would create %s objects, and the limit is %s", words.Number(described.objects), words.Number(maxStepObjects))
			return nil
		}
		if len(objects) != len(first) {
			described.objects = 0
		}
		described.add(objects)
	}
	if apply.Namespaces > 1 && !slices.ContainsFunc(first, func(o input.Object) bool {
		return o.GetNamespace() == "" && !slices.Contains(clusterScoped, o.GetKind())
	}) {
		b.problem(spec.at("namespaces"), "namespaces has no effect, because every object has a namespace of its own or needs none")
	}
	if apply.Count > 1 {
		b.checkNames(source, apply)
	}
	return described
}

func (c *contents) add(objects []input.Object) {
	for _, object := range objects {
		kind := object.GroupVersionKind()
		if slices.Contains(c.kinds, kind) {
			continue
		}
		c.kinds = append(c.kinds, kind)
		// A custom kind's controller may make any pods at all.
		makesPods := !input.IsBuiltin(kind)
		input.PodTemplates(object.Object, func(_, _ map[string]any) { makesPods = true })
		c.podless = c.podless && !makesPods
		c.endless = c.endless && (!makesPods || input.IsBuiltin(kind) && slices.Contains(serviceKinds, kind.Kind))
	}
}

// checkNames finds two copies that would be one object, which would silently
// shrink the load. It evaluates only what identifies an object.
func (b *builder) checkNames(source blueprint, apply *Apply) {
	type identity struct {
		kind            schema.GroupKind
		namespace, name string
		// spread is which of the run's namespaces the object goes to.
		spread int
	}
	indexes := map[identity]int{}
	b = b.with("index", 0)
	for index := range apply.Count {
		b.variables["index"] = index
		before := len(b.problems)
		if !b.spend(uint64(len(source.documents.Items)), source.documents.Position) {
			return
		}
		var clashes input.Problems
		for _, document := range b.identifiable(source.documents.Items) {
			name := b.textAt(document, "metadata", "name")
			if name == "" {
				continue
			}
			kind := schema.FromAPIVersionAndKind(b.textAt(document, "apiVersion"), b.textAt(document, "kind")).GroupKind()
			id := identity{kind: kind, namespace: b.textAt(document, "metadata", "namespace"), name: name}
			if id.namespace == "" && !slices.Contains(clusterScoped, kind.Kind) {
				id.spread = index % apply.Namespaces
			}
			if earlier, taken := indexes[id]; taken {
				clashes.Add(document.At("metadata", "name"), "copies %d and %d would both be the %s %q; put ${{ index }} in its name, or apply it in a step of its own",
					earlier, index, kind.Kind, name)
			}
			indexes[id] = index
		}
		b.annotate(before, "index", index)
		if b.problems = append(b.problems, clashes...); len(b.problems) > before {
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
		if document = b.resolve(document); document != nil {
			resolved = append(resolved, document)
		}
	}
	return input.Unpack(resolved)
}

// textAt evaluates the value at path and nothing beside it.
func (b *builder) textAt(node *input.Node, path ...string) string {
	for _, key := range path {
		if node = node.Get(key); node == nil {
			return ""
		}
		if node = b.resolve(node); node == nil {
			return ""
		}
	}
	text, _ := node.Value.(string)
	return text
}
