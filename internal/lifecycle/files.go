package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"

	"github.com/scalesim/scalesim/internal/fakenode/storage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
)

// Ordinary manifests count on programs that would run in their pods. On the
// embedded cluster none does, so `up` does without them and says so.

// withoutUnserved leaves out what would block the API server's clients for good.
func (s *session) withoutUnserved(objects []input.Object) []input.Object {
	kept, unserved := input.WithoutUnserved(objects)
	for _, u := range unserved {
		s.Progress.Warn(fmt.Sprintf("nothing can serve %s on the embedded cluster, so up leaves out %s", u.Server, text.Few(u.Callers)))
	}
	return kept
}

// markPassive makes passive the custom kinds whose status nothing will
// write. A stage for a kind, or the user's own rules, show that something will.
func (s *session) markPassive(ctx context.Context, plan *scenario.Plan, objects []input.Object) error {
	var kinds []schema.GroupKind
	for _, object := range objects {
		kind := object.GroupVersionKind().GroupKind()
		if !input.IsBuiltin(object.GroupVersionKind()) && !plan.Rules.Kind(kind).Passive && !plan.Rules.IsUsers(kind) && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) == 0 {
		return nil
	}
	staged, err := s.stagedKinds(ctx, plan.Stages)
	if err != nil {
		return err
	}
	var passive []state.Rules
	var names []string
	for _, kind := range kinds {
		if !staged[kind] {
			passive = append(passive, state.Rules{For: state.Subject{Group: kind.Group, Kind: kind.Kind}, Passive: true})
			names = append(names, kind.Kind)
		}
	}
	if len(names) == 0 {
		return nil
	}
	s.Progress.Warn("no controller runs on the embedded cluster for " + strings.Join(names, ", ") + ", so up applies such objects and does not wait for them")
	plan.Rules, err = plan.Rules.With(passive...)
	return err
}

// stagedKinds finds the kinds that the cluster's stages, or those to come, act on.
func (s *session) stagedKinds(ctx context.Context, coming []input.Object) (map[schema.GroupKind]bool, error) {
	stages, err := kube.List(ctx, s.client.Dynamic.Resource(v1alpha1.GroupVersion.WithResource("stages")).List, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the stages: %w", err)
	}
	for _, stage := range coming {
		stages.Items = append(stages.Items, *stage.Unstructured)
	}
	kinds := map[schema.GroupKind]bool{}
	for _, stage := range stages.Items {
		ref, _, _ := unstructured.NestedStringMap(stage.Object, "spec", "resourceRef")
		kinds[schema.FromAPIVersionAndKind(ref["apiGroup"], ref["kind"]).GroupKind()] = true
	}
	return kinds, nil
}

// reviewClaims says what became of the plan's volume claims, and returns the warnings among that.
func (s *session) reviewClaims(ctx context.Context) (warnings []string, err error) {
	claims, err := storage.AwaitClaims(ctx, s.client.Typed, s.state.Owner)
	if apierrors.IsForbidden(err) {
		return nil, nil // whoever may not list claims is unlikely to have made any
	}
	for _, class := range claims.Simulated {
		if s.controlPlane() != nil {
			s.Progress.Phase(fmt.Sprintf("claims of the storage class %q got simulated volumes", class))
		}
	}
	for _, warning := range claims.Warnings {
		s.Progress.Warn(warning)
	}
	return claims.Warnings, err
}
