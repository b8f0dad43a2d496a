package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// process is one of the operator's Deployments, and the program that stands in for it.
type process struct {
	Name, Binary, Deployment string
	// SharesAccount says that the API server cannot tell its requests from another's.
	SharesAccount bool

	namespace, account string
}

func newProcesses(binaries []string, manifests []input.Object) (processes []process, err error) {
	deployments := slices.DeleteFunc(slices.Clone(manifests), func(o input.Object) bool { return o.GroupVersionKind().GroupKind().String() != "Deployment.apps" })
	var names []string
	for _, deployment := range deployments {
		names = append(names, deployment.GetName())
	}
	if len(names) == 0 {
		return nil, errors.New("-f leads to no Deployment, so there is nothing for --binary to stand in for")
	}
	for _, binary := range binaries {
		name, path, named := strings.Cut(binary, "=")
		switch {
		case named && slices.Contains(names, name):
		case named && !exists(binary):
			return nil, fmt.Errorf("--binary: the manifests have no Deployment %.70q; it must be %s", name, text.Or(names))
		case len(names) > 1:
			return nil, fmt.Errorf("the manifests have several Deployments: write --binary DEPLOYMENT=PATH, for %s", text.Or(names))
		default:
			name, path = names[0], binary
		}
		if path == "" || slices.ContainsFunc(processes, func(p process) bool { return p.Deployment == name }) {
			return nil, fmt.Errorf("--binary must give exactly one path for Deployment %s", name)
		}
		// A scenario looks for a bare name in PATH only.
		if !strings.ContainsRune(path, filepath.Separator) && exists(path) {
			path = "./" + path
		}
		deployment := deployments[slices.Index(names, name)]
		account, _, _ := unstructured.NestedString(deployment.Object, "spec", "template", "spec", "serviceAccountName")
		processes = append(processes, process{
			Name: processName(name), Binary: path, Deployment: name,
			namespace: deployment.GetNamespace(), account: deployment.GetNamespace() + "/" + cmp.Or(account, "default"),
		})
	}
	for i, own := range processes {
		processes[i].SharesAccount = slices.ContainsFunc(processes, func(p process) bool { return p.Name != own.Name && p.account == own.account })
	}
	return processes, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// processName makes a Deployment's name one that a process may have.
func processName(deployment string) string {
	name := strings.ReplaceAll(deployment, ".", "-")
	if scenario.IsReservedProcess(name) {
		name = "my-" + name
	}
	return strings.TrimRight(name[:min(len(name), 63)], "-")
}

// sampleNamespace is where a sample goes that names none, or empty for the run's own. An operator that has no rights
// across the cluster can only be watching its own namespace. Any other may well ignore that one.
func sampleNamespace(processes []process, manifests []input.Object) string {
	own := processes[0].namespace
	if own == "default" || !slices.ContainsFunc(manifests, func(o input.Object) bool { return o.GetKind() == "ClusterRoleBinding" }) {
		return own
	}
	return ""
}

// Charts are the flags that apply to every chart among the manifests.
type Charts struct {
	Values, Set        []string
	Release, Namespace string
}

// source is a chart as a scenario names it.
type source struct {
	Chart     string         `json:"chart"`
	Values    []string       `json:"values,omitempty"`
	Set       map[string]any `json:"set,omitempty"`
	Release   string         `json:"release,omitempty"`
	Namespace string         `json:"namespace,omitempty"`
}

// sources turns the paths of -f into a process's manifests. A scenario gives settings only to a chart that it
// names, so a folder that holds one is taken apart.
func (c Charts) sources(paths []string) (sources []any, err error) {
	set, err := parseSet(c.Set)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if !holdsChart(path) { // large CRDs take seconds to read
			sources = append(sources, path)
			continue
		}
		var parts []any
		reader := input.Reader{Chart: func(chart string) ([]*input.Node, error) {
			parts = append(parts, source{chart, c.Values, set, c.Release, c.Namespace})
			return nil, nil
		}}
		documents, _ := reader.ReadDocuments(path, nil) // it has been read before, and is empty only without its charts
		if len(parts) == 0 {
			sources = append(sources, path)
			continue
		}
		var files []string
		for _, document := range documents {
			files = append(files, strings.TrimSuffix(document.File, " (kustomize output)"))
		}
		for _, file := range slices.Compact(files) {
			sources = append(sources, file)
		}
		sources = append(sources, parts...)
	}
	return sources, nil
}

// holdsChart is false only of a path that cannot lead to a chart.
func holdsChart(path string) (may bool) {
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		may = may || err != nil || entry.Name() == "Chart.yaml" || entry.Type()&fs.ModeSymlink != 0 ||
			entry.Type().IsRegular() && !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name))
		return nil
	})
	return may
}

// parseSet keeps each path of Helm's --set as it is written, so that one item of a list can be set over a file of values.
func parseSet(flags []string) (map[string]any, error) {
	set := map[string]any{}
	for _, flag := range flags {
		for _, assignment := range splitAssignments(flag) {
			path, value, _ := strings.Cut(assignment, "=")
			parsed, err := strvals.Parse("value=" + value)
			if err != nil {
				return nil, fmt.Errorf("--set %.80q has a value that Helm cannot read", path)
			}
			set[path] = parsed["value"]
		}
	}
	return set, nil
}

// splitAssignments cuts at the commas that are neither escaped nor inside a list.
func splitAssignments(flag string) (assignments []string) {
	start, inList := 0, false
	for i := 0; i < len(flag); i++ {
		switch c := flag[i]; {
		case c == '\\':
			i++
		case c == '{' && i > 0 && flag[i-1] == '=':
			inList = true
		case c == '}':
			inList = false
		case c == ',' && !inList:
			assignments, start = append(assignments, flag[start:i]), i+1
		}
	}
	if start < len(flag) {
		assignments = append(assignments, flag[start:])
	}
	return assignments
}
