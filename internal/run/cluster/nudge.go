package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/judge"
)

// Nudge makes KWOK look again at pods whose event it lost, and returns how many it has tried.
func (c *Cluster) Nudge(ctx context.Context, pods []judge.Pod) int {
	// A nudge would restart a user's delay, and hide the very wait that it models.
	if c.hasDelayingStages(ctx) {
		return 0
	}
	body := c.nudgePatch()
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

// stageLag is ample time for KWOK's watch to bring it a stage. Nothing shows when it has.
const stageLag = time.Second

// showNodeStages updates the run's nodes if a stage for them is among objects. Stock KWOK
// looks at a node only when it changes, and the next heartbeat may be ten minutes away.
func (c *Cluster) showNodeStages(ctx context.Context, objects []input.Object) error {
	if !c.StockKWOK || !slices.ContainsFunc(objects, func(object input.Object) bool {
		kind, _, _ := unstructured.NestedString(object.Object, "spec", "resourceRef", "kind")
		return stage.Is(object.GroupVersionKind()) && kind == stage.Nodes.Kind
	}) {
		return nil
	}
	if err := kube.Sleep(ctx, stageLag); err != nil {
		return err
	}
	nodes := c.Client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	own, err := kube.List(ctx, nodes.List, metav1.ListOptions{LabelSelector: names.Owner + "=" + c.Fleet.Owner})
	if err == nil {
		body := c.nudgePatch()
		err = Each(ctx, len(own.Items), func(ctx context.Context, i int) error {
			return kube.IgnoreNotFound(kube.MergePatch(ctx, nodes.Patch, own.Items[i].Name, body))
		})
	}
	return Blame(ctx, "show KWOK the nodes of a new Stage", err)
}

func (c *Cluster) nudgePatch() []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, names.Nudge, c.observer.Now().Milliseconds())
}
