package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Bounds on what a failed step saves.
const (
	maxStuckObjects = 60
	maxStuckBytes   = 2 << 20
	stuckTimeout    = 10 * time.Second
)

// toYAML does not go by way of JSON, which leaves bare some characters that YAML must escape.
func toYAML(object map[string]any) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(object), encoder.Close())
	return text.Bytes(), err
}

// saveStuck writes what a failure was waiting for, and its owners, as the cluster has them now.
func (s *Step) saveStuck(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stuckTimeout)
	defer cancel()
	var queue []judge.Reference
	var all int
	s.Ask(func(v judge.View) { queue, all = v.Stuck() })
	if len(queue) == 0 {
		return nil
	}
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
		text, err := toYAML(s.runner.plan.Secrets.Object(object.Object))
		if err != nil {
			return fmt.Errorf("%s %s: %w", next.Kind.Kind, next.Name, err)
		}
		if documents.Len()+len(text) > maxStuckBytes {
			text = fmt.Appendf(nil, "# %s %q is too large to save\n", next.Kind.Kind, next.Name)
		}
		fmt.Fprintf(&documents, "---\n%s", text)
		// A pod's owner is not the step's own object if that is a Deployment, and the owner's status may tell more.
		if owner := manifest.Owner(object); owner != nil {
			kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
			queue = slices.Insert(queue, 1, judge.Reference{Kind: kind, Namespace: next.Namespace, Name: owner.Name, UID: owner.UID})
		}
	}
	if documents.Len() == 0 {
		return ctx.Err()
	}
	header := fmt.Sprintf("# Step %s failed with %d objects and pods short of their goal. These are some or all of them, with their owners.\n"+
		"# Only names, numbers, scheduling fields and status are shown.\n", s.Name, all)
	return atomicfile.Write(filepath.Join(s.runner.env.OutDir, result.StuckDir, s.Spec.Name+".yaml"), append([]byte(header), documents.Bytes()...))
}
