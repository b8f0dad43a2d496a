// Package stage recognises, checks and compiles KWOK's Stage objects. It needs no cluster.
package stage

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"
)

// KWOKVersion is the release of KWOK that is linked in.
const KWOKVersion = "v0.8.0"

// The kinds that KWOK plays with controllers of their own.
var (
	Pods  = internalversion.StageResourceRef{APIGroup: "v1", Kind: "Pod"}
	Nodes = internalversion.StageResourceRef{APIGroup: "v1", Kind: "Node"}
)

// Is reports whether kind is KWOK's Stage, in any version.
func Is(kind schema.GroupVersionKind) bool {
	return kind.Group == v1alpha1.GroupVersion.Group && kind.Kind == v1alpha1.StageKind
}

// compiling guards the unlocked global maps of the CEL library that KWOK uses.
var compiling sync.Mutex

// Compile has a stage compile its expressions, which it does at its first match.
func Compile(ctx context.Context, definition *internalversion.Stage) (*lifecycle.Stage, error) {
	compiled := lifecycle.NewStage(definition)
	if compiled == nil {
		return nil, errors.New("it has no selector")
	}
	sample := &lifecycle.Event{Data: &unstructured.Unstructured{Object: map[string]any{}}}
	switch definition.Spec.ResourceRef {
	case Pods:
		sample.Data = &corev1.Pod{}
	case Nodes:
		sample.Data = &corev1.Node{}
	}
	compiling.Lock()
	defer compiling.Unlock()
	if _, err := (lifecycle.Lifecycle{compiled}).Match(ctx, sample); err != nil {
		// An error that comes again is the empty sample's fault, not the stage's.
		if _, again := (lifecycle.Lifecycle{compiled}).Match(ctx, sample); again == nil || again.Error() != err.Error() {
			return nil, err
		}
	}
	return compiled, nil
}
