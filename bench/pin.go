//go:build pin

package main

// Kubernetes' go.mod requires this module at v0.0.0, which does not exist. The
// import keeps the real version in go.mod when it is tidied.
import _ "k8s.io/sample-apiserver/pkg/apis/wardle"
