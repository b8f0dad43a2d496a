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
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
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
func (n *needs) warnOfMissing(ctx context.Context, c *cluster.Cluster) {
	all := slices.Collect(maps.Keys(n.by))
	missing := make([]string, len(all))
	_ = cluster.Each(ctx, len(all), func(ctx context.Context, i int) error {
		need := all[i]
		client := c.Client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(strings.ToLower(need.Kind) + "s")).Namespace(need.Namespace)
		_, err := kube.Fetch(ctx, func() (any, error) { return client.Get(ctx, need.Name, metav1.GetOptions{}) })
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
