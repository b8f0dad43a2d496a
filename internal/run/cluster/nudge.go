package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/judge"
)

// Nudge makes KWOK look again at pods whose event it lost, and returns how many it has tried.
func (c *Cluster) Nudge(ctx context.Context, pods []judge.Pod) int {
	// A nudge would restart a user's delay, and hide the very wait that it models.
	if c.hasDelayingStages(ctx) {
		return 0
	}
	body := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, names.Nudge, c.observer.Now().Milliseconds())
	_ = Each(ctx, len(pods), func(ctx context.Context, i int) error {
		// A nudge that fails leaves the pod untouched, which is what gets reported.
		_, _ = c.Client.Typed.CoreV1().Pods(pods[i].Namespace).Patch(ctx, pods[i].Name, types.MergePatchType, body, metav1.PatchOptions{})
		return nil
	})
	return len(pods)
}

var stages = schema.GroupVersionResource{Group: "kwok.x-k8s.io", Version: "v1alpha1", Resource: "stages"}

// hasDelayingStages looks for pod stages with a delay, other than scalesim's own,
// which take theirs from its annotations.
func (c *Cluster) hasDelayingStages(ctx context.Context) bool {
	list, err := kube.List(ctx, c.Client.Dynamic.Resource(stages).List, metav1.ListOptions{})
	return err == nil && slices.ContainsFunc(list.Items, func(stage unstructured.Unstructured) bool {
		kind, _, _ := unstructured.NestedString(stage.Object, "spec", "resourceRef", "kind")
		delay, delays, _ := unstructured.NestedFieldNoCopy(stage.Object, "spec", "delay")
		return kind == "Pod" && delays && !strings.Contains(fmt.Sprint(delay), "scalesim/")
	})
}
