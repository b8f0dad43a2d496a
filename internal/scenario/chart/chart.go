// Package chart renders Helm charts to what `helm install` would create. A chart reads
// only its own files and, through lookup, the cluster that it is for.
package chart

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Renderer renders charts for one cluster. It is safe for concurrent use.
type Renderer struct {
	describe func() (Cluster, error)
	limits   limits

	mu         sync.Mutex
	clusterErr error
	// defined has the kinds that the input so far adds to the cluster's.
	defined  Cluster
	rendered map[string][]*outcome
	// order lists the outcomes as they were first rendered.
	order    []*outcome
	live     map[Lookup][]unstructured.Unstructured
	warnings []string
}

// outcome is what a chart gave, and would give again for the same replies.
type outcome struct {
	path      string
	release   Release
	id        ID
	replies   map[query]reply
	documents []*input.Node
}

// NewRenderer returns a Renderer that calls describe once, and only if it meets a chart.
func NewRenderer(describe func() (Cluster, error)) *Renderer {
	return &Renderer{describe: sync.OnceValues(describe), limits: defaultLimits, rendered: map[string][]*outcome{}, live: map[Lookup][]unstructured.Unstructured{}}
}

// Reader reads manifests, and installs any chart among them as that release.
func (r *Renderer) Reader(release Release) input.Reader {
	return input.Reader{Chart: func(path string) ([]*input.Node, error) { return r.Render(path, release) }}
}

// Render returns the objects of the chart in a folder or archive, marked as
// computed so that they are never taken for a scenario's templates. The same
// release gives the same objects in the same cluster, even if the chart draws
// passwords or certificates at random. Errors are input.Problems.
func (r *Renderer) Render(path string, release Release) ([]*input.Node, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	made, err := r.render(path, release)
	if err != nil {
		return nil, err
	}
	if past := release.After; past != nil && !slices.Contains(past.Rendered, made.id) {
		past.Rendered = append(past.Rendered, made.id)
	}
	return made.documents, nil
}

func (r *Renderer) render(path string, release Release) (*outcome, error) {
	at := input.Position{File: path}
	key, err := json.Marshal([]any{path, release.Name, release.Namespace, release.Values.tree})
	if err != nil {
		return nil, input.ProblemAt(at, "%v", err)
	}
	if r.rendered[string(key)] == nil {
		if err := checkPath(path); err != nil {
			return nil, err
		}
	}
	cluster, err := r.describe()
	if err != nil {
		r.clusterErr = err
		return nil, input.ProblemAt(at, "%v", err)
	}
	for _, earlier := range r.rendered[string(key)] {
		if r.stillHolds(earlier, cluster, release.After) {
			return earlier, nil
		}
	}
	made := &outcome{path: path, release: release, replies: map[query]reply{}}
	made.release.After, cluster.APIs = nil, slices.Concat(cluster.APIs, r.defined.APIs)
	answer, err := r.limits.ask(request{path, release.Name, release.Namespace, release.Values.tree, cluster}, func(q query) (a reply, err error) {
		if a, err = r.answer(q, cluster, release.After); err != nil {
			r.clusterErr = err
		}
		made.replies[q] = a
		return a, err
	})
	answer.Problems.Include(at, err)
	for _, warning := range answer.Warnings {
		if !slices.Contains(r.warnings, warning) {
			r.warnings = append(r.warnings, warning)
		}
	}
	if len(answer.Problems) > 0 {
		return nil, answer.Problems.Err()
	}
	made.id, made.documents = answer.Release, answer.Documents
	r.rendered[string(key)], r.order = append(r.rendered[string(key)], made), append(r.order, made)
	r.defined.define(answer.Documents)
	return made, nil
}

func (r *Renderer) stillHolds(earlier *outcome, cluster Cluster, past *Past) bool {
	for q, then := range earlier.replies {
		if now, err := r.answer(q, cluster, past); err != nil || now != then {
			return false
		}
	}
	return true
}

// SawCluster reports whether the charts were rendered for a cluster that was running.
func (r *Renderer) SawCluster() bool {
	cluster, _ := r.describe()
	return cluster.Lookup != nil
}

// RenderAgain replaces the charts' objects, among some that are fit to apply, with those for a cluster that has started since.
func (r *Renderer) RenderAgain(cluster Cluster, objects []input.Object) ([]input.Object, error) {
	again := NewRenderer(func() (Cluster, error) { return cluster, nil })
	var documents []*input.Node
	stale := map[string]bool{}
	for _, earlier := range r.order {
		for _, document := range earlier.documents {
			stale[document.File] = true
		}
		found, err := again.Render(earlier.path, earlier.release)
		if err != nil {
			return nil, cmp.Or(again.ClusterErr(), err)
		}
		documents = append(documents, found...)
	}
	fresh, err := input.Objects(documents)
	if err == nil {
		fresh, err = input.ForApply(fresh)
	}
	return append(slices.DeleteFunc(objects, func(object input.Object) bool { return stale[object.Position().File] }), fresh...), err
}

// Releases lists those that have been rendered.
func (r *Renderer) Releases() (ids []ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, made := range r.order {
		ids = append(ids, made.id)
	}
	return ids
}

// Namespace is the one that releases without their own were rendered for, or empty if there was none such.
func (r *Renderer) Namespace() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.order, func(made *outcome) bool { return made.release.Namespace == "" }); i >= 0 {
		return r.order[i].id.Namespace
	}
	return ""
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
