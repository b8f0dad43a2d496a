package installer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/scalesim/scalesim/internal/kube"
)

const (
	// format versions the record and the claims. It rises when an older
	// release could do harm by acting on them.
	format = 1

	recordName = "scalesim-installation"
	recordKey  = "installation.json"
)

// record describes the shared installation. It is kept in a ConfigMap.
type record struct {
	Format int `json:"format"`
	// Version is the KWOK version of the applied manifest.
	Version string `json:"version"`
	// Manifest and Stages identify what was last applied.
	Manifest source `json:"manifest"`
	Stages   source `json:"stages"`
	// ServiceAccount is the manifest's, as "namespace/name".
	ServiceAccount string `json:"serviceAccount"`
	// Dedicated says that scalesim started the cluster.
	Dedicated bool `json:"dedicated,omitempty"`
	// Foreign says that somebody else's KWOK drives the nodes.
	Foreign bool `json:"foreign,omitempty"`
	// Shared is nil when there are no shared controllers, and while they are being replaced.
	Shared *controllerSet `json:"shared,omitempty"`
	// Retired are the pod address blocks of earlier shared controllers, oldest first.
	Retired []int `json:"retired,omitempty"`
}

type source struct {
	Digest string `json:"digest"`
	// Custom says that the files are not the bundles, and that a lasting user chose them.
	Custom bool `json:"custom,omitempty"`
}

// controllerSet describes the controllers that split one set of nodes.
type controllerSet struct {
	Mode Mode `json:"mode"`
	// Host is the owner whose machine runs local controllers.
	Host string `json:"host,omitempty"`
	// Manifest is the digest of the manifest that they were started from.
	Manifest string `json:"manifest"`
	// Blocks holds each shard's pod address block.
	Blocks []int `json:"blocks"`
	// Nodes is the number of nodes that each shard is sized for.
	Nodes        int `json:"nodes"`
	LeaseSeconds int `json:"leaseSeconds,omitempty"`
}

func (s *controllerSet) valid() bool {
	return s == nil || len(s.Blocks) > 0 && (s.Mode == Local || s.Mode == InCluster) &&
		!slices.ContainsFunc(s.Blocks, func(block int) bool { return block < 0 || block >= storedBlocks })
}

// decodeStored reads the format first, as a newer one may have any shape.
func decodeStored(what, text string, into any) error {
	var header struct {
		Format int `json:"format"`
	}
	err := json.Unmarshal([]byte(text), &header)
	if header.Format > format {
		return fmt.Errorf("%s was written by a newer scalesim (format %d; this one knows %d) and was left untouched: upgrade scalesim",
			what, header.Format, format)
	}
	if err == nil {
		err = json.Unmarshal([]byte(text), into)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged (%w): delete it if no run is using the cluster", what, err)
	}
	return nil
}

func parseRecord(text string) (*record, error) {
	what := fmt.Sprintf("ConfigMap %s/%s", namespace, recordName)
	var r record
	if err := decodeStored(what, text, &r); err != nil {
		return nil, err
	}
	if !r.Shared.valid() {
		return nil, fmt.Errorf("%s is damaged: delete it if no run is using the cluster", what)
	}
	return &r, nil
}

// readRecord returns nil if nothing is installed.
func readRecord(ctx context.Context, c *kube.Client) (*record, error) {
	stored, err := kube.Get(ctx, c.Typed.CoreV1().ConfigMaps(namespace).Get, recordName)
	if kube.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the installation's record: %w", err)
	} else if err != nil {
		return nil, nil
	}
	return parseRecord(stored.Data[recordKey])
}

func (r *record) write(ctx context.Context, c *kube.Client) error {
	r.Format = format
	encoded, _ := json.Marshal(r) // Plain data cannot fail to encode.
	stored := applycorev1.ConfigMap(recordName, namespace).WithData(map[string]string{recordKey: string(encoded)})
	_, err := kube.Fetch(ctx, func() (*corev1.ConfigMap, error) {
		return c.Typed.CoreV1().ConfigMaps(namespace).Apply(ctx, stored, metav1.ApplyOptions{FieldManager: kube.FieldManager, Force: true})
	})
	if err != nil {
		return fmt.Errorf("write the installation's record: %w", err)
	}
	return nil
}

// retire notes that the shared controllers are gone. Their pods keep their
// addresses, which a successor would not know to be taken.
func (r *record) retire() {
	if old := r.Shared; old != nil {
		r.Retired = slices.DeleteFunc(r.Retired, func(block int) bool { return slices.Contains(old.Blocks, block) })
		r.Retired, r.Shared = append(r.Retired, old.Blocks...), nil
	}
}
