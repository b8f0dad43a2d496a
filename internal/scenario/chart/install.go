package chart

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// split has Helm cut a template's output into documents, which forgives an indented first line and a
// "---" that {{- has joined to the next. It joins them again on the lines that they were on.
func split(output string) string {
	documents := releaseutil.SplitManifests(output)
	var joined strings.Builder
	readLines, writtenLines := 0, 0
	for i := range len(documents) {
		document := documents["manifest-"+strconv.Itoa(i)]
		before, after, _ := strings.Cut(output, document)
		readLines += strings.Count(before, "\n")
		if i > 0 {
			blank := max(0, readLines-writtenLines-1)
			joined.WriteString("---\n" + strings.Repeat("\n", blank))
			writtenLines += 1 + blank
		} else {
			joined.WriteString(strings.Repeat("\n", readLines))
			writtenLines = readLines
		}
		output, readLines = after, readLines+strings.Count(document, "\n")
		document = strings.TrimSuffix(document, "\n") + "\n"
		joined.WriteString(document)
		writtenLines += strings.Count(document, "\n")
	}
	return joined.String()
}

var lineKey = regexp.MustCompile(`^[\s-]*([\w./-]+):(?:\s|$)`)

func (r *rendering) parse(files map[string]string) (documents []*input.Node) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, notesFile) {
			continue
		}
		text := split(files[name])
		found, err := input.Rendered(r.pathOf(name)+" (rendered)", []byte(text))
		for _, p := range input.ProblemsIn(input.Position{}, err) {
			// The user cannot open the rendered text to find the line.
			if lines := strings.Split(text, "\n"); p.Line > 0 && p.Line <= len(lines) {
				if key := lineKey.FindStringSubmatch(lines[p.Line-1]); key != nil {
					p.Message += "; the line has the key " + strconv.Quote(key[1][:min(len(key[1]), 80)])
				}
			}
			r.problems = append(r.problems, p)
		}
		documents = append(documents, input.Unpack(found)...)
	}
	return documents
}

// hookOf has Helm read a document's annotations. The hook is nil for an ordinary
// object, and has no events if Helm does not know one of them.
func hookOf(document *input.Node) *release.Hook {
	if document.Get("metadata", "annotations", release.HookAnnotation) == nil {
		return nil
	}
	head := "metadata:\n  annotations:\n"
	for _, key := range []string{release.HookAnnotation, release.HookWeightAnnotation, release.HookDeleteAnnotation} {
		head += "    " + key + ": " + strconv.QuoteToASCII(document.TextAt("metadata", "annotations", key)) + "\n"
	}
	if hooks, _, err := releaseutil.SortManifests(map[string]string{"hook": head}, nil, nil); err == nil && len(hooks) == 1 {
		return hooks[0]
	}
	return &release.Hook{}
}

// write is one request of an installation. Helm makes them in the order of phase and weight.
type write struct {
	document      *input.Node
	phase, weight int
	// deleted is for a hook that is deleted when its phase has succeeded.
	deleted bool
}

const (
	crdPhase = iota
	prePhase
	mainPhase
	postPhase
)

func (r *rendering) writes(crds, templated []*input.Node) (writes []write) {
	events := map[int]release.HookEvent{prePhase: release.HookPreInstall, postPhase: release.HookPostInstall}
	if r.revision > 1 {
		events = map[int]release.HookEvent{prePhase: release.HookPreUpgrade, postPhase: release.HookPostUpgrade}
	}
	var notRun []string
	for _, document := range templated {
		hook, kind := hookOf(document), document.TextAt("kind")
		if hook == nil {
			writes = append(writes, write{document: r.asMember(r.inNamespace(document)), phase: mainPhase})
			continue
		}
		phase := postPhase
		if !slices.Contains(hook.Events, events[phase]) {
			phase = prePhase
		}
		switch {
		case !slices.Contains(hook.Events, events[phase]):
		case kind == "Job" || kind == "Pod":
			notRun = append(notRun, kind+" "+cmp.Or(document.TextAt("metadata", "name"), document.TextAt("metadata", "generateName")))
		default:
			deleted := slices.Contains(hook.DeletePolicies, release.HookSucceeded) && kind != "CustomResourceDefinition"
			writes = append(writes, write{r.inNamespace(document), phase, hook.Weight, deleted})
		}
	}
	if len(notRun) > 0 {
		r.warn("chart %s: no container runs on a fake node, so these hooks are left out, and what they would do is not done: %s", r.path, text.Few(notRun))
	}
	for _, document := range crds {
		writes = append(writes, write{document: r.inNamespace(document), phase: crdPhase})
	}
	return writes
}

// installed picks what an installation leaves in the cluster: of each object, what is written last.
func (r *rendering) installed(crds, templated []*input.Node) (documents []*input.Node) {
	type identity struct {
		kind            schema.GroupKind
		namespace, name string
	}
	var left []write
	places := map[identity]int{}
	for _, w := range r.writes(crds, templated) {
		d := w.document
		id := identity{schema.FromAPIVersionAndKind(d.TextAt("apiVersion"), d.TextAt("kind")).GroupKind(), d.TextAt("metadata", "namespace"), d.TextAt("metadata", "name")}
		if slices.Contains(input.ClusterScoped, id.kind.Kind) {
			id.namespace = ""
		}
		i, again := places[id]
		if !again || id.name == "" {
			places[id], left = len(left), append(left, w)
			continue
		}
		if earlier := left[i]; w.phase == mainPhase && earlier.phase == mainPhase && !reflect.DeepEqual(earlier.document.Plain(), d.Plain()) {
			r.warn("%s %.70q is rendered twice and differently, at %s and %s; Helm would keep either, and this keeps the second", id.kind.Kind, id.name, earlier.document.Position, d.Position)
		}
		if cmp.Or(w.phase-left[i].phase, cmp.Compare(w.weight, left[i].weight)) >= 0 {
			left[i] = w
		}
	}
	for _, w := range left {
		if !w.deleted {
			computed := *w.document
			computed.Computed = true
			documents = append(documents, &computed)
		}
	}
	return documents
}

// inNamespace may give one to a custom kind that takes none, which loses it again when it is applied.
func (r *rendering) inNamespace(document *input.Node) *input.Node {
	metadata, namespace := document.Get("metadata"), document.Get("metadata", "namespace")
	named := namespace != nil && namespace.Kind != input.Null && namespace.Value != ""
	if named || metadata == nil || metadata.Kind != input.Mapping || slices.Contains(input.ClusterScoped, document.TextAt("kind")) {
		return document
	}
	return document.WithText(r.release.Namespace, "metadata", "namespace")
}

// asMember marks an object as the release's: as Helm does, and for an upgrade that drops it.
func (r *rendering) asMember(document *input.Node) *input.Node {
	if document.TextAt("metadata", "name") == "" {
		return document
	}
	return document.WithText("Helm", "metadata", "labels", "app.kubernetes.io/managed-by").
		WithText(r.id().mark(document.TextAt("kind"), document.TextAt("metadata", "name")), "metadata", "labels", names.Release).
		WithText(r.release.Name, "metadata", "annotations", "meta.helm.sh/release-name").
		WithText(r.release.Namespace, "metadata", "annotations", "meta.helm.sh/release-namespace")
}
