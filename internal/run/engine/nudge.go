package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

const (
	// nudgeAfter is how long a bound pod may sit untouched in a quiet cluster.
	nudgeAfter = 5 * time.Second
	maxNudges  = 3
)

// nudge makes KWOK look again at pods whose event it lost: stock KWOK has no
// resync, and does not retry a patch that failed with a 500. It reports whether
// it is worth waiting for the effect.
func (s *Step) nudge(ctx context.Context, pods []*world.Pod, quiet time.Duration) bool {
	if len(pods) == 0 || s.nudges >= maxNudges || quiet < nudgeAfter || s.Now()-s.nudged < nudgeAfter {
		return false
	}
	s.nudged = s.Now()
	// A nudge would restart a user's delay, and hide the very wait that it models.
	if s.Cluster.hasDelayingStages(ctx) {
		return false
	}
	s.nudges++
	s.runner.unreliable("step %s nudged %s that KWOK had left untouched", s.Spec.Name, text.Plural(len(pods), "bound pod"))
	body := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, names.Nudge, s.nudged.Milliseconds())
	_ = Each(ctx, len(pods), func(ctx context.Context, i int) error {
		// A nudge that fails leaves the pod untouched, which is what gets reported.
		_, _ = s.Cluster.Client.Typed.CoreV1().Pods(pods[i].Namespace).Patch(ctx, pods[i].Name, types.MergePatchType, body, metav1.PatchOptions{})
		return nil
	})
	return true
}

var stages = schema.GroupVersionResource{Group: "kwok.x-k8s.io", Version: "v1alpha1", Resource: "stages"}

// hasDelayingStages looks for pod stages with a delay, other than scalesim's own,
// which take theirs from its annotations.
func (c *Cluster) hasDelayingStages(ctx context.Context) bool {
	var list *unstructured.UnstructuredList
	err := kube.Retry(ctx, func() (err error) {
		list, err = c.Client.Dynamic.Resource(stages).List(ctx, metav1.ListOptions{})
		return err
	})
	return err == nil && slices.ContainsFunc(list.Items, func(stage unstructured.Unstructured) bool {
		kind, _, _ := unstructured.NestedString(stage.Object, "spec", "resourceRef", "kind")
		delay, delays, _ := unstructured.NestedFieldNoCopy(stage.Object, "spec", "delay")
		return kind == "Pod" && delays && !strings.Contains(fmt.Sprint(delay), "scalesim/")
	})
}

// kwokError quotes what a local KWOK last failed at during this command. A stage
// can compile and still fail on the objects that it meets.
func (c *Cluster) kwokError() string {
	if c.KWOKLogs == nil {
		return ""
	}
	for _, log := range c.KWOKLogs() {
		if last := kwok.LastError(log, c.Start); last != "" {
			return "KWOK's last error: " + last
		}
	}
	return ""
}
