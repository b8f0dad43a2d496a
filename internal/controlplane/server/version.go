package server

import (
	_ "unsafe" // for go:linkname

	baseversion "k8s.io/component-base/version"

	"github.com/scalesim/scalesim/internal/version"
)

// Upstream sets this with linker flags, which `go install` cannot pass. Left
// alone the server calls itself v0.0.0-master, and clients refuse that.
//
//go:linkname gitVersion k8s.io/component-base/version.gitVersion
var gitVersion string

//go:linkname gitCommit k8s.io/component-base/version.gitCommit
var gitCommit string

func setKubernetesVersion() error {
	gitVersion, gitCommit = version.Kubernetes(), ""
	return baseversion.SetDynamicVersion(gitVersion)
}
