package timeline

import "k8s.io/apimachinery/pkg/types"

// AwaitDropped waits until the workloads among the objects that an upgrade has deleted are gone, with their pods.
type AwaitDropped struct{ Objects []types.UID }
