package engine

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/result/recording"
)

// Bounds on what a failed step saves.
const (
	maxStuckObjects = 60
	maxStuckBytes   = 2 << 20
	stuckTimeout    = 10 * time.Second
)

// saveStuck writes what a failure was waiting for, and its owners, as the cluster has them now.
func (s *Step) saveStuck(ctx context.Context, failure *outcome.Failure) error {
	ctx, cancel := context.WithTimeout(ctx, stuckTimeout)
	defer cancel()
	var queue []judge.Reference
	var all int
	s.View(func(*world.World) { queue, all = judge.Stuck(s.Group, failure) })
	var documents bytes.Buffer
	seen := map[types.UID]bool{}
	for ; len(queue) > 0 && len(seen) < maxStuckObjects; queue = queue[1:] {
		next := queue[0]
		if seen[next.UID] || next.Kind.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
			continue
		}
		seen[next.UID] = true
		resource, err := s.Cluster.Client.Resource(ctx, next.Kind)
		if err != nil {
			continue
		}
		object, err := s.Cluster.Client.For(resource, next.Namespace).Get(ctx, next.Name, metav1.GetOptions{})
		if err != nil || object.GetUID() != next.UID { // it has gone, or is not ours to read
			continue
		}
		text, err := yaml.Marshal(recording.Redact(object.Object))
		if err != nil || documents.Len()+len(text) > maxStuckBytes {
			text = fmt.Appendf(nil, "# %s %q is too large to save\n", next.Kind.Kind, next.Name)
		}
		fmt.Fprintf(&documents, "---\n%s", text)
		// A pod's owner is not the step's own object if that is a Deployment, and the owner's status may tell more.
		if owner := world.OwnerReference(object); owner != nil {
			kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
			queue = slices.Insert(queue, 1, judge.Reference{Kind: kind, Namespace: next.Namespace, Name: owner.Name, UID: owner.UID})
		}
	}
	if documents.Len() == 0 {
		return ctx.Err()
	}
	header := fmt.Sprintf("# Step %s failed with %d objects and pods short of their goal. These are some or all of them, with their owners.\n"+
		"# Secrets and environment variables are left out.\n", s.Result.Name, all)
	return atomicfile.Write(filepath.Join(s.Cluster.OutDir, result.StuckDir, s.Spec.Name+".yaml"), append([]byte(header), documents.Bytes()...))
}
