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

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/words"
)

// podRef names one pod, and no later pod of the same name.
type podRef struct {
	uid             types.UID
	namespace, name string
}

func refTo(pod *observe.Pod) podRef { return podRef{pod.UID, pod.Namespace, pod.Name} }

const (
	// nudgeAfter is how long a bound pod may sit untouched in a quiet cluster.
	nudgeAfter = 5 * time.Second
	maxNudges  = 3
)

// nudge makes KWOK look again at pods whose event it lost: stock KWOK has no
// resync, and does not retry a patch that failed with a 500. It reports whether
// it is worth waiting for the effect.
func (s *step) nudge(ctx context.Context, pods []podRef, quiet time.Duration) bool {
	if len(pods) == 0 || s.nudges >= maxNudges || quiet < nudgeAfter || s.observer.Now()-s.nudged < nudgeAfter {
		return false
	}
	s.nudged = s.observer.Now()
	// A nudge would restart a user's delay, and hide the very wait that it models.
	if s.hasDelayingStages(ctx) {
		return false
	}
	s.nudges++
	s.unreliable("step %s nudged %s that KWOK had left untouched", s.spec.Name, words.Plural(len(pods), "bound pod"))
	body := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, labels.Nudge, s.nudged.Milliseconds())
	_ = each(ctx, len(pods), func(ctx context.Context, i int) error {
		// A nudge that fails leaves the pod untouched, which is what gets reported.
		_, _ = s.env.Client.Typed.CoreV1().Pods(pods[i].namespace).Patch(ctx, pods[i].name, types.MergePatchType, body, metav1.PatchOptions{})
		return nil
	})
	return true
}

func (s *step) untouchedPatience() time.Duration {
	if s.nudges < maxNudges {
		return mayClear
	}
	return (maxNudges + 1) * nudgeAfter
}

var stages = schema.GroupVersionResource{Group: "kwok.x-k8s.io", Version: "v1alpha1", Resource: "stages"}

// hasDelayingStages looks for pod stages with a delay, other than scalesim's own,
// which take theirs from its annotations.
func (r *Runner) hasDelayingStages(ctx context.Context) bool {
	var list *unstructured.UnstructuredList
	err := kube.Retry(ctx, func() (err error) {
		list, err = r.env.Client.Dynamic.Resource(stages).List(ctx, metav1.ListOptions{})
		return err
	})
	return err == nil && slices.ContainsFunc(list.Items, func(stage unstructured.Unstructured) bool {
		kind, _, _ := unstructured.NestedString(stage.Object, "spec", "resourceRef", "kind")
		delay, delays, _ := unstructured.NestedFieldNoCopy(stage.Object, "spec", "delay")
		return kind == "Pod" && delays && !strings.Contains(fmt.Sprint(delay), "scalesim/")
	})
}
