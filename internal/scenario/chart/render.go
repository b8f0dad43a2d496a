package chart

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/redact"
)

const notesFile = "NOTES.txt"

func checkPath(path string) error {
	at := input.Position{File: path}
	if filepath.Base(path) == input.ChartFile {
		return input.ProblemAt(at, "name the chart's folder, not its %s", input.ChartFile)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return input.ProblemAt(at, "there is no such chart, and none is downloaded: name a folder, or a .tgz from `helm pull`")
	}
	return nil
}

func load(path string) (*helm.Chart, error) {
	at := input.Position{File: path}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		// Helm would read the whole folder before it missed Chart.yaml, and gives no position in either file.
		for _, name := range []string{input.ChartFile, "values.yaml"} {
			file := filepath.Join(path, name)
			if _, err := os.Stat(file); err != nil && name != input.ChartFile {
				continue
			}
			if err := new(Values).MergeFile(file); err != nil {
				return nil, err
			}
		}
	}
	loaded, err := loader.Load(path)
	if err != nil {
		return nil, input.ProblemAt(at, "%s", text.OneLine(redact.Message(err.Error())))
	}
	return loaded, nil
}

// rendering is one chart on its way to being one release's objects.
type rendering struct {
	path     string
	chart    *helm.Chart
	release  Release
	cluster  Cluster
	warn     func(format string, args ...any)
	problems input.Problems
	// values are those of the release and its charts together.
	values map[string]any
}

// render takes Helm's own steps, in Helm's order. It stops after the first that has problems.
func (r *rendering) render() []*input.Node {
	at := input.Position{File: r.path}
	r.nameRelease()
	for _, name := range r.release.Values.unused(r.chart) {
		r.warn("chart %s does not seem to use the value %s", r.path, name)
	}
	r.problems.Include(at, chartutil.ProcessDependencies(r.chart, r.release.Values.tree))
	r.prepare(r.chart)
	crds := r.crds()
	if len(r.problems) > 0 {
		return nil
	}
	r.cluster.define(crds)
	capabilities, err := r.cluster.capabilities()
	if err != nil {
		r.problems.Include(at, err)
		return nil
	}
	if wanted := r.chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		r.problems.Add(at, "the chart's kubeVersion is %q, and the cluster is Kubernetes %s", wanted, r.cluster.Version)
		return nil
	}
	options := common.ReleaseOptions{Name: r.release.Name, Namespace: r.release.Namespace, Revision: 1, IsInstall: true}
	top, err := commonutil.ToRenderValuesWithSchemaValidation(r.chart, r.release.Values.tree, options, capabilities, true)
	r.problems.Include(at, err)
	if values, ok := top["Values"].(common.Values); ok {
		r.values = values
		r.checkValues(r.chart, values)
	}
	if len(r.problems) > 0 {
		return nil
	}
	// This engine has neither a client for lookup nor DNS for getHostByName.
	files, err := engine.Render(r.chart, top)
	if err != nil {
		r.reportTemplateError(err)
		return nil
	}
	size := 0
	for _, file := range files {
		size += len(file)
	}
	if size > maxOutput {
		r.problems.Add(at, "the chart's output is larger than the limit of %d MiB", maxOutput>>20)
		return nil
	}
	return r.installed(crds, r.parse(files))
}

func (r *rendering) nameRelease() {
	at, release := input.Position{File: r.path}, &r.release
	release.Name = cmp.Or(release.Name, strings.ToLower(strings.ReplaceAll(r.chart.Name(), "_", "-")))
	release.Namespace = cmp.Or(release.Namespace, r.cluster.Namespace, metav1.NamespaceDefault)
	if chartutil.ValidateReleaseName(release.Name) != nil {
		r.problems.Add(at, `the release name %.70q must be up to 53 lower-case letters, digits, "-" and "."`, release.Name)
	}
	if len(validation.IsDNS1123Label(release.Namespace)) > 0 {
		r.problems.Add(at, `the namespace %.70q must be up to 63 lower-case letters, digits and "-"`, release.Namespace)
	}
}

// prepare requires the dependencies that are switched on, and makes text of every template.
func (r *rendering) prepare(c *helm.Chart) {
	for _, wanted := range c.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Dependencies(), func(have *helm.Chart) bool { return have.Name() == wanted.Name }) {
			r.problems.Add(input.Position{File: r.pathOf(c.ChartFullPath() + "/" + input.ChartFile)},
				"the dependency %s is not in charts/, and nothing is downloaded: run `helm dependency build` first", strings.TrimSpace(wanted.Name+" "+wanted.Version))
		}
	}
	for _, template := range c.Templates {
		// Notes may have a terminal's escapes in them.
		if !strings.HasSuffix(template.Name, notesFile) {
			text, err := input.Text(r.pathOf(c.ChartFullPath()+"/"+template.Name), template.Data)
			r.problems.Include(input.Position{}, err)
			template.Data = text
		}
	}
	for _, dependency := range c.Dependencies() {
		r.prepare(dependency)
	}
}

// pathOf turns Helm's name for a file, which starts with the chart's name, into the user's.
func (r *rendering) pathOf(name string) string {
	_, inside, _ := strings.Cut(name, "/")
	return filepath.Join(r.path, inside)
}

// crds reads the crds/ folders, whose files are not templates.
func (r *rendering) crds() (documents []*input.Node) {
	for _, crd := range r.chart.CRDObjects() {
		found, err := input.Rendered(r.pathOf(crd.Filename), crd.File.Data)
		r.problems.Include(input.Position{}, err)
		documents = append(documents, input.Unpack(found)...)
	}
	return documents
}

// gluedSeparator matches a "---" that {{- has joined to the next line, which Helm forgives.
var gluedSeparator = regexp.MustCompile(`(?m)^---[ \t]*([^\s-])`)

var lineKey = regexp.MustCompile(`^[\s-]*([\w./-]+):(?:\s|$)`)

func (r *rendering) parse(files map[string]string) (documents []*input.Node) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, notesFile) {
			continue
		}
		text := gluedSeparator.ReplaceAllString(files[name], "---\n$1")
		found, err := input.Rendered(r.pathOf(name)+" (rendered)", []byte(text))
		for _, p := range input.ProblemsIn(input.Position{}, err) {
			// The user cannot open the rendered text to find the line.
			if lines := strings.Split(text, "\n"); p.Line > 0 && p.Line <= len(lines) {
				if key := lineKey.FindStringSubmatch(lines[p.Line-1]); key != nil {
					p.Message += fmt.Sprintf("; the line has the key %.80q", key[1])
				}
			}
			r.problems = append(r.problems, p)
		}
		documents = append(documents, input.Unpack(found)...)
	}
	return documents
}

// templateError finds the first place in any of the forms that Helm gives an error.
var templateError = regexp.MustCompile(`(?s)^(?:(?:parse|execution) error at \(|template: )?([^\n]+?):(\d+)(?::(\d+))?\)?:?\s(.*)$`)

func (r *rendering) reportTemplateError(err error) {
	parts := templateError.FindStringSubmatch(err.Error())
	if parts == nil {
		r.problems.Add(input.Position{File: r.path}, "%s", r.withoutValues(err.Error()))
		return
	}
	line, _ := strconv.Atoi(parts[2])
	offset, _ := strconv.Atoi(parts[3]) // a parse error has none
	r.problems.Add(input.Position{File: r.pathOf(parts[1]), Line: line, Column: offset + 1}, "%s", r.withoutValues(parts[4]))
}

// withoutValues makes one line of a message that a template or a schema has put values into.
func (r *rendering) withoutValues(message string) string {
	var secrets redact.Secrets
	secrets.Learn(r.values)
	secrets.Allow(r.chart.Name())
	return text.OneLine(redact.Message(secrets.Hide(message)))
}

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
