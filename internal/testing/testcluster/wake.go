package testcluster

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// WakeKWOK annotates the pod-ready Stage every few seconds until ctx ends. It
// is for a stock KWOK that starts outside an install, where nothing else would
// wake one that missed its stages.
func WakeKWOK(ctx context.Context, c *kube.Client) {
	stages := c.Metadata.Resource(schema.GroupVersionResource{Group: "kwok.x-k8s.io", Version: "v1alpha1", Resource: "stages"})
	for kube.Sleep(ctx, 5*time.Second) == nil {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, names.Nudge, time.Now().UnixNano())
		// The test may have removed the stage already, and fails by itself if KWOK sleeps on.
		_, _ = stages.Patch(ctx, "pod-ready", types.MergePatchType, patch, metav1.PatchOptions{})
	}
}
