package chart

import (
	"cmp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// installed picks what an installation leaves in the cluster, and puts it into the release's namespace.
func (r *rendering) installed(crds, templated []*input.Node) []*input.Node {
	var ordinary, hooks []*input.Node
	var notRun []string
	for _, document := range templated {
		switch kind := document.TextAt("kind"); {
		case document.Get("metadata", "annotations", "helm.sh/hook") == nil:
			ordinary = append(ordinary, document)
		case !lists(document, "helm.sh/hook", "pre-install", "post-install"):
		case kind == "Job" || kind == "Pod":
			notRun = append(notRun, kind+" "+cmp.Or(document.TextAt("metadata", "name"), document.TextAt("metadata", "generateName")))
		case !lists(document, "helm.sh/hook-delete-policy", "hook-succeeded"):
			hooks = append(hooks, document)
		}
	}
	if len(notRun) > 0 {
		r.warn("chart %s: no container runs on a fake node, so these install hooks are left out, and what they would do is not done: %s", r.path, text.Few(notRun))
	}

	// Helm skips a CRD that exists, and replaces a hook. An ordinary object that is given twice stays an error.
	var documents []*input.Node
	seen := map[[3]string]bool{}
	for i, document := range slices.Concat(ordinary, crds, hooks) {
		document = r.inNamespace(document)
		id := [3]string{document.TextAt("kind"), document.TextAt("metadata", "namespace"), document.TextAt("metadata", "name")}
		if i < len(ordinary) || !seen[id] || id[2] == "" {
			computed := *document
			computed.Computed = true
			documents = append(documents, &computed)
		}
		seen[id] = true
	}
	return documents
}

// lists reports whether an annotation has one of the words among its commas.
func lists(document *input.Node, annotation string, wanted ...string) bool {
	return slices.ContainsFunc(strings.Split(document.TextAt("metadata", "annotations", annotation), ","), func(word string) bool {
		return slices.Contains(wanted, strings.ToLower(strings.TrimSpace(word)))
	})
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
