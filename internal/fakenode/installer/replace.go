package installer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// replacedAnnotation is on a Stage of the installation whose name a user has taken
// for their own. It holds the installation's Stage as JSON, so that whoever
// removes the user can put it back without having the files.
const replacedAnnotation = "scalesim/replaces"

func isReplaced(stage *metav1.PartialObjectMetadata) bool {
	return stage != nil && stage.Annotations[replacedAnnotation] != ""
}

// metadataChange is a merge patch of labels and annotations. A nil value removes its key.
type metadataChange struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// patchStage writes by merge patch, whose keys survive the user's later applies.
func patchStage(ctx context.Context, c *kube.Client, name string, change metadataChange) error {
	patch, _ := json.Marshal(map[string]metadataChange{"metadata": change}) // Plain data cannot fail to encode.
	return kube.MergePatch(ctx, c.Metadata.Resource(stageResource).Patch, name, patch)
}

// storedStage encodes what it takes to apply a Stage again.
func storedStage(stage *unstructured.Unstructured) *string {
	kept := &unstructured.Unstructured{Object: map[string]any{"spec": stage.Object["spec"]}}
	kept.SetGroupVersionKind(stageKind)
	kept.SetName(stage.GetName())
	kept.SetLabels(stage.GetLabels())
	kept.SetAnnotations(stage.GetAnnotations())
	encoded, _ := kept.MarshalJSON() // It was decoded from JSON.
	return new(string(encoded))
}

// replaceStages hands the owner the installed Stages that it has its own for.
func (in *install) replaceStages(ctx context.Context) error {
	if len(in.options.OwnStages) == 0 {
		return nil
	}
	installed, err := in.listStages(ctx)
	if err != nil {
		return err
	}
	for _, name := range in.options.OwnStages {
		existing := installed[name]
		if existing == nil || !isShared(existing) && !isReplaced(existing) || existing.Labels[names.Owner] == in.options.Owner {
			continue
		}
		// A Stage acts on every user's pods.
		if err := holdFor(in.claims.runs(in.options.Owner), "replacing the Stage "+name); err != nil {
			return err
		}
		if !isShared(existing) {
			return fmt.Errorf("%w: %s has replaced the Stage %s with its own already: give yours another name", ErrInvalid, existing.Labels[names.Owner], name)
		}
		stage, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
			return in.client.Dynamic.Resource(stageResource).Get(ctx, name, metav1.GetOptions{})
		})
		if err == nil {
			err = patchStage(ctx, in.client, name, metadataChange{
				Labels:      map[string]*string{sharedLabel: nil, names.Owner: &in.options.Owner},
				Annotations: map[string]*string{replacedAnnotation: storedStage(stage)},
			})
		}
		if err != nil {
			return fmt.Errorf("replace the Stage %s: %w", name, err)
		}
		in.progress("Your Stage %s replaces the installed one for as long as %s uses the cluster", name, in.options.Owner)
	}
	return nil
}

// updateReplacedStages makes the Stages that will be put back those of the new
// bundle. One that it lacks is simply its user's from now on.
func (in *install) updateReplacedStages(ctx context.Context) error {
	installed, err := in.listStages(ctx)
	if err != nil {
		return err
	}
	for name, existing := range installed {
		if !isReplaced(existing) {
			continue
		}
		var stored *string
		for part, stages := range map[string]objects{partStages: in.bundle.stages, partInClusterStages: in.bundle.inClusterStages} {
			if i := slices.IndexFunc(stages, func(o *unstructured.Unstructured) bool { return isStage(o) && o.GetName() == name }); i >= 0 {
				stored = storedStage(labelled(stages[i], part))
			}
		}
		if err := patchStage(ctx, in.client, name, metadataChange{Annotations: map[string]*string{replacedAnnotation: stored}}); err != nil {
			return fmt.Errorf("update the Stage that the user's %s replaces: %w", name, err)
		}
	}
	return nil
}

// restoreStages puts back the installation's Stages that the owner replaced. The
// owner's label goes last, so that an interrupted restore is found again.
func (o *ownerTeardown) restoreStages(ctx context.Context, found []item) error {
	for _, i := range found {
		stored := i.Annotations[replacedAnnotation]
		if i.kind.GroupResource() != stageResource.GroupResource() || stored == "" {
			continue
		}
		stage := &unstructured.Unstructured{}
		if stage.UnmarshalJSON([]byte(stored)) != nil || !isStage(stage) || stage.GetName() != i.Name {
			continue // It is deleted with the owner's other Stages, and the next install adds the installation's.
		}
		stage.SetLabels(with(stage.GetLabels(), names.Owner, o.owner))
		_, err := o.client.Apply(ctx, stage)
		if err == nil {
			err = patchStage(ctx, o.client, i.Name, metadataChange{
				Labels: map[string]*string{names.Owner: nil}, Annotations: map[string]*string{replacedAnnotation: nil},
			})
		}
		if err != nil {
			return fmt.Errorf("put back the Stage %s: %w", i.Name, err)
		}
	}
	return nil
}
