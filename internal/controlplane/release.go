package controlplane

import (
	"fmt"
	"slices"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"
)

// The minor releases of Kubernetes 1 that the embedded cluster can be: the one
// that is linked, and the three before it, which is as far as upstream emulates.
const (
	newestMinor = 37
	oldestMinor = newestMinor - 3
)

// EmulationFlag is upstream's own way to choose one.
const EmulationFlag = "emulated-version"

// KubernetesVersions lists them, oldest first.
func KubernetesVersions() (versions []string) {
	for minor := oldestMinor; minor <= newestMinor; minor++ {
		versions = append(versions, fmt.Sprintf("1.%d", minor))
	}
	return versions
}

// ParseRelease turns a user's version, which may be empty, into one of KubernetesVersions.
func ParseRelease(version string) (string, error) {
	release := strings.TrimPrefix(version, "v")
	if version != "" && !slices.Contains(KubernetesVersions(), release) {
		return "", fmt.Errorf("the Kubernetes version is %.40q and must be one of: %s", version, strings.Join(KubernetesVersions(), ", "))
	}
	return release, nil
}

// Emulates reports whether the cluster acts as an older release than the one that is linked.
func (s Settings) Emulates() bool { return s.minor() < newestMinor }

// Release is the minor release that the cluster acts as, such as "1.34".
func (s Settings) Release() string { return fmt.Sprintf("1.%d", s.minor()) }

// minor also heeds upstream's own flag, which a scenario can set. A stored cluster whose
// release is too old to emulate moves up, as a real one does in an upgrade.
func (s Settings) minor() uint {
	for _, text := range []string{strings.TrimPrefix(s.Flags[APIServer][EmulationFlag], "kube="), s.KubernetesVersion} {
		if version, err := utilversion.ParseGeneric(text); err == nil {
			return max(version.Minor(), oldestMinor)
		}
	}
	return newestMinor
}
