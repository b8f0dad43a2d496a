//go:build pin

package server

// Kubernetes' go.mod requires this module at v0.0.0, which does not exist.
// Nothing links it, so without this import `go mod tidy` drops the real
// version from go.mod and `go list -m all` fails.
import _ "k8s.io/sample-apiserver/pkg/apis/wardle"
