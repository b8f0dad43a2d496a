// Package manifests holds the two bundles that install KWOK on a cluster.
// Apply KWOK first, wait until the Stage kind is served, then apply Stages.
package manifests

import (
	"bytes"
	_ "embed"

	"sigs.k8s.io/kwok/kustomize/crd"
)

//go:embed kwok.yaml
var controller []byte

// KWOK returns multi-document YAML with the Stage CRD and the controller's
// account, RBAC, FlowSchema, configuration, PriorityClass and Deployment.
func KWOK() []byte {
	return join(crd.Stage, controller)
}

// join makes one YAML stream of several.
func join(streams ...[]byte) []byte {
	var out []byte
	for i, stream := range streams {
		if i > 0 {
			out = append(out, "---\n"...)
		}
		out = append(out, bytes.TrimSpace(bytes.TrimPrefix(stream, []byte("---\n")))...)
		out = append(out, '\n')
	}
	return out
}
