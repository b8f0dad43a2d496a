package controlplane

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// GateNeeds has the feature gates that do nothing without an API, or that have a component wait for it.
// Group is empty for an API that is on by default. The linked components use only the newest
// version of each, which an emulated release before SinceMinor does not have.
var GateNeeds = []struct {
	Gate, Group string
	SinceMinor  uint
}{
	{"CompositePodGroup", "scheduling.k8s.io/v1alpha3", 37},
	{"CoordinatedLeaderElection", "coordination.k8s.io/v1beta1", 33},
	{"DRADeviceTaintRules", "", 37},
	{"DRAResourcePoolStatus", "resource.k8s.io/v1alpha3", 36},
	{"EvictionRequestAPI", "lifecycle.k8s.io/v1alpha1", 37},
	{"GenericWorkload", "scheduling.k8s.io/v1beta1", 37},
	{"MutatingAdmissionPolicy", "", 36},
	{"StorageVersionAPI", "internal.apiserver.k8s.io/v1alpha1", 20},
	{"StorageVersionMigrator", "", 37},
}

// Groups is APIGroups, and the API versions that FeatureGates need.
func (s Settings) Groups() map[string]bool {
	groups := map[string]bool{}
	for _, need := range GateNeeds {
		if need.Group != "" && s.FeatureGates[need.Gate] {
			groups[need.Group] = true
		}
	}
	maps.Copy(groups, s.APIGroups)
	return groups
}

// SwitchesOn reports whether an alpha or beta API version is served. The most specific switch decides.
func (s Settings) SwitchesOn(version string) bool {
	groups, maturity := s.Groups(), "api/beta"
	if strings.Contains(version, "alpha") {
		maturity = "api/alpha"
	}
	for _, name := range []string{version, maturity, "api/all"} {
		if on, given := groups[name]; given {
			return on
		}
	}
	return false
}

// costlyGates are the feature gates that the fast profile turns off. A component
// refuses a gate that the release it emulates did not have.
var costlyGates = []struct {
	component, name string
	sinceMinor      uint
}{
	// A snapshot of the cache for every write, and two background scans of it.
	{APIServer, "ListFromCacheSnapshot", 34},
	{APIServer, "DetectCacheInconsistency", 34},
	{APIServer, "SizeBasedListCostEstimate", 34},
	// A second set of buckets in every histogram.
	{APIServer, "NativeHistograms", 36},
	// It tries to sign every pod, and the default plugins let it sign none.
	{Scheduler, "OpportunisticBatching", 35},
}

func (s Settings) gates(component string) map[string]bool {
	gates := map[string]bool{}
	for _, gate := range costlyGates {
		// Under the user's own configuration, a gate of the scheduler can change where pods go.
		matters := gate.component == Scheduler && len(s.Scheduler) > 0
		if s.SkipsWork() && !matters && (gate.component == component || s.OneProcess()) && s.minor() >= gate.sinceMinor {
			gates[gate.name] = false
		}
	}
	maps.Copy(gates, s.FeatureGates)
	return gates
}

func switches(values map[string]bool) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, fmt.Sprintf("%s=%t", name, values[name]))
	}
	return strings.Join(pairs, ",")
}
