// Package chart renders Helm charts to what `helm install` would create. It reads
// only local files, and neither a chart nor its schema can reach the network.
package chart

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Release is how a chart is installed. The zero value takes the chart's name and
// values, and the cluster's namespace.
type Release struct {
	Name, Namespace string
	Values          Values
}

// Renderer renders charts for one cluster. It is safe for concurrent use.
type Renderer struct {
	describe func() (Cluster, error)
	limits   limits

	mu         sync.Mutex
	clusterErr error
	// defined has the kinds that the input so far adds to the cluster's.
	defined  Cluster
	rendered map[string][]*input.Node
	warnings []string
}

// NewRenderer returns a Renderer that calls describe once, and only if it meets a chart.
func NewRenderer(describe func() (Cluster, error)) *Renderer {
	return &Renderer{describe: sync.OnceValues(describe), limits: defaultLimits, rendered: map[string][]*input.Node{}}
}

// Reader reads manifests, and installs any chart among them as that release.
func (r *Renderer) Reader(release Release) input.Reader {
	return input.Reader{Chart: func(path string) ([]*input.Node, error) { return r.Render(path, release) }}
}

// Render returns the objects of the chart in a folder or archive, marked as
// computed so that they are never taken for a scenario's templates. The same
// release gives the same objects every time, even if the chart draws passwords
// or certificates at random. Errors are input.Problems.
func (r *Renderer) Render(path string, release Release) ([]*input.Node, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := input.Position{File: path}
	key, err := json.Marshal([]any{path, release.Name, release.Namespace, release.Values.tree})
	if err != nil {
		return nil, input.ProblemAt(at, "%v", err)
	}
	if documents, found := r.rendered[string(key)]; found {
		return documents, nil
	}
	if err := checkPath(path); err != nil {
		return nil, err
	}
	cluster, err := r.describe()
	if err != nil {
		r.clusterErr = err
		return nil, input.ProblemAt(at, "%v", err)
	}
	cluster.APIs = slices.Concat(cluster.APIs, r.defined.APIs)
	answer, err := r.limits.ask(request{path, release.Name, release.Namespace, release.Values.tree, cluster})
	answer.Problems.Include(at, err)
	for _, warning := range answer.Warnings {
		if !slices.Contains(r.warnings, warning) {
			r.warnings = append(r.warnings, warning)
		}
	}
	if len(answer.Problems) > 0 {
		return nil, answer.Problems.Err()
	}
	r.rendered[string(key)] = answer.Documents
	r.defined.define(answer.Documents)
	return answer.Documents, nil
}

// Define tells later charts of the CRDs among documents that are applied before them.
func (r *Renderer) Define(documents []*input.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.defined.define(documents)
}

// Used reports whether a chart has been rendered.
func (r *Renderer) Used() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.rendered) > 0
}

// ClusterErr is why the cluster could not be described, if a chart failed for that reason.
func (r *Renderer) ClusterErr() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clusterErr
}

// Warnings say what was left out or not checked.
func (r *Renderer) Warnings() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.warnings)
}
