package chart

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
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
	// ask has the parent process answer, and found holds its answers to lookups.
	ask   func(query) reply
	found map[Lookup]string
	// revision is 1 for an installation, and more for an upgrade.
	revision int
}

func (r *rendering) id() ID { return ID{r.release.Namespace, r.release.Name} }

// lookup is the template function. Each call gets an object of its own, since templates can change one.
func (r *rendering) lookup(apiVersion, kind, namespace, name string) (object map[string]any, err error) {
	l := Lookup{apiVersion, kind, namespace, name}
	if _, asked := r.found[l]; !asked {
		if len(r.found) == maxLookups {
			return nil, errors.New("the chart makes more than the limit of " + text.Number(maxLookups) + " different lookups")
		}
		r.found[l] = r.ask(query{Lookup: l}).JSON
	}
	err = json.Unmarshal([]byte(r.found[l]), &object)
	return object, err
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
	r.revision = r.ask(query{Release: r.id()}).Revision + 1
	options := common.ReleaseOptions{Name: r.release.Name, Namespace: r.release.Namespace, Revision: r.revision, IsInstall: r.revision == 1, IsUpgrade: r.revision > 1}
	top, err := commonutil.ToRenderValuesWithSchemaValidation(r.chart, r.release.Values.tree, options, capabilities, true)
	r.problems.Include(at, err)
	if values, ok := top["Values"].(common.Values); ok {
		r.values = values
		r.checkValues(r.chart, values)
	}
	if len(r.problems) > 0 {
		return nil
	}
	// This engine has no DNS for getHostByName.
	files, err := engine.Engine{CustomTemplateFuncs: template.FuncMap{"lookup": r.lookup}}.RenderWithContext(context.Background(), r.chart, top)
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

// has looks for a dependency at any depth.
func has(c *helm.Chart, name string) bool {
	return slices.ContainsFunc(c.Dependencies(), func(sub *helm.Chart) bool { return sub.Name() == name || has(sub, name) })
}

// prepare requires the top chart's dependencies that are switched on, and makes text of every template.
// A subchart may do without its own, since all charts share their named templates.
func (r *rendering) prepare(c *helm.Chart) {
	for _, wanted := range c.Metadata.Dependencies {
		at, named := input.Position{File: r.pathOf(c.ChartFullPath() + "/" + input.ChartFile)}, strings.TrimSpace(wanted.Name+" "+wanted.Version)
		switch {
		case c == r.chart && !slices.ContainsFunc(c.Dependencies(), func(sub *helm.Chart) bool { return sub.Name() == wanted.Name }):
			r.problems.Add(at, "the dependency %s is not in charts/, and nothing is downloaded: run `helm dependency build` first", named)
		case !has(r.chart, wanted.Name):
			r.warn("%s: the dependency %s is not in charts/, so it is left out, as Helm would", at, named)
		}
	}
	for _, file := range c.Templates {
		// Notes may have a terminal's escapes in them.
		if !strings.HasSuffix(file.Name, notesFile) {
			text, err := input.Text(r.pathOf(c.ChartFullPath()+"/"+file.Name), file.Data)
			r.problems.Include(input.Position{}, err)
			file.Data = text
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
	for _, found := range r.found {
		var object map[string]any
		if json.Unmarshal([]byte(found), &object) == nil {
			secrets.Learn(object)
		}
	}
	secrets.Allow(r.chart.Name())
	return text.OneLine(redact.Message(secrets.Hide(message)))
}
