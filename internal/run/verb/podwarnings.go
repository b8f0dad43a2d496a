package verb

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

// needs collects the ConfigMaps and Secrets that a step's pods refer to and its copies do not include.
type needs struct {
	mu sync.Mutex
	// by has an object that refers to each.
	by map[fleet.Need]string
}

// add takes a copy that has been applied, and so has its namespaces.
func (n *needs) add(applied []input.Object) {
	objects := make([]*unstructured.Unstructured, len(applied))
	for i, object := range applied {
		objects[i] = object.Unstructured
	}
	found := fleet.Needs(objects)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.by == nil {
		n.by = map[fleet.Need]string{}
	}
	for _, need := range found {
		by := need.By
		need.By = ""
		if first, known := n.by[need]; !known || by < first {
			n.by[need] = by
		}
	}
}

// warnOfMissing names those that the cluster does not have either. One that cannot be read may well exist.
func (n *needs) warnOfMissing(ctx context.Context, c *engine.Cluster) {
	all := slices.Collect(maps.Keys(n.by))
	missing := make([]string, len(all))
	_ = engine.Each(ctx, len(all), func(ctx context.Context, i int) error {
		need := all[i]
		client := c.Client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(strings.ToLower(need.Kind) + "s")).Namespace(need.Namespace)
		err := kube.Retry(ctx, func() error {
			_, err := client.Get(ctx, need.Name, metav1.GetOptions{})
			return err
		})
		if apierrors.IsNotFound(err) {
			missing[i] = fmt.Sprintf("%s %s/%s (for %s)", need.Kind, need.Namespace, need.Name, n.by[need])
		}
		return nil
	})
	missing = slices.DeleteFunc(missing, func(text string) bool { return text == "" })
	slices.Sort(missing)
	if len(missing) > 0 {
		c.Warn("pods refer to %s that the cluster lacks, without which a real node would not start them: %s; with references: honor they wait here too",
			text.Plural(len(missing), "object"), text.Few(missing))
	}
}

// warnOfRefusedPods keeps their replacements from hiding that pods were bound to nodes that could not hold them.
func warnOfRefusedPods(s *engine.Step) {
	var refused []string
	s.View(func(*world.World) {
		s.Group.EachPod(func(pod *world.Pod, _ *world.Object) {
			if pod.Rejection != "" {
				refused = append(refused, pod.Name+" ("+pod.Rejection+")")
			}
		})
	})
	slices.Sort(refused)
	if len(refused) > 0 {
		s.Cluster.Warn("nodes refused %s that had been bound to them: %s", text.Plural(len(refused), "pod"), text.Few(refused))
	}
}
