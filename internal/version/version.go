// Package version reports what is linked into the running binary.
package version

import "runtime/debug"

// release is set by the release build's linker flags.
var release string

// Scalesim is this binary's own version.
func Scalesim() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Kubernetes is the version of the embedded control plane.
func Kubernetes() string { return module("k8s.io/kubernetes") }

// Etcd is the version of the embedded etcd.
func Etcd() string { return module("go.etcd.io/etcd/server/v3") }

func module(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range info.Deps {
			if dependency.Path == path {
				return dependency.Version
			}
		}
	}
	return "unknown"
}
