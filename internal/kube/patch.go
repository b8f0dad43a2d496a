package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// PatchOnce patches an object through lost answers. A merge patch is safe to
// repeat, but a JSON patch may append to a list, so it is tied to the version
// that it was meant for and sent again only if it is known not to have been applied.
func PatchOnce(ctx context.Context, client dynamic.ResourceInterface, name string, patchType types.PatchType, body []byte, options metav1.PatchOptions) (after *unstructured.Unstructured, err error) {
	if patchType != types.JSONPatchType {
		return Fetch(ctx, func() (*unstructured.Unstructured, error) { return client.Patch(ctx, name, patchType, body, options) })
	}
	var operations []json.RawMessage
	if err := json.Unmarshal(body, &operations); err != nil {
		return nil, err
	}
	// unanswered is the object as it was before a request that got no clear answer.
	var unanswered *unstructured.Unstructured
	err = RetryConflicts(ctx, func() (err error) {
		after, err = client.Get(ctx, name, metav1.GetOptions{})
		if err != nil || unanswered != nil && !equality.Semantic.DeepEqual(written(unanswered), written(after)) {
			return err
		}
		before := after
		tie := fmt.Appendf(nil, `{"op":"replace","path":"/metadata/resourceVersion","value":%q}`, before.GetResourceVersion())
		tied, _ := json.Marshal(append(slices.Clip(operations), tie)) // each part is JSON already
		after, err = client.Patch(ctx, name, patchType, tied, options)
		if Transient(err) && !apierrors.IsTooManyRequests(err) {
			unanswered = before
		}
		return err
	})
	return after, err
}

// written is an object without what its controllers and the server keep changing.
func written(object *unstructured.Unstructured) map[string]any {
	content := object.DeepCopy().Object
	delete(content, "status")
	for _, field := range []string{"resourceVersion", "managedFields", "generation"} {
		unstructured.RemoveNestedField(content, "metadata", field)
	}
	unstructured.RemoveNestedField(content, "metadata", "annotations", "deployment.kubernetes.io/revision")
	return content
}
