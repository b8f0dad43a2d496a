package chart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	baseversion "k8s.io/component-base/version"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Cluster is what a chart can know of the cluster that it is rendered for.
type Cluster struct {
	// Version is such as v1.33.0.
	Version string
	// APIs holds entries such as apps/v1 and apps/v1/Deployment, some perhaps twice.
	APIs []string
	// Namespace takes a release that names none. Empty means "default".
	Namespace string
	// Lookup is nil unless the cluster runs, and Installed unless an earlier command's releases are this one's too.
	Lookup    func(Lookup) ([]unstructured.Unstructured, error)
	Installed func(ID) (bool, error)
}

// Serve adds a kind and its API version.
func (c *Cluster) Serve(apiVersion, kind string) {
	c.APIs = append(c.APIs, apiVersion, apiVersion+"/"+kind)
}

// Embedded describes an embedded cluster that has not started. An empty version
// is the newest, and switches are the API server's --runtime-config.
func Embedded(version string, switches map[string]bool) (Cluster, error) {
	release, err := utilversion.ParseGeneric(cmp.Or(version, baseversion.DefaultKubeBinaryVersion))
	if err != nil {
		return Cluster{}, fmt.Errorf("the Kubernetes version: %w", err)
	}
	c := Cluster{Version: fmt.Sprintf("v%d.%d.%d", release.Major(), release.Minor(), release.Patch())}
	for version, kinds := range addedKinds {
		for _, kind := range kinds {
			c.Serve(version, kind)
		}
	}
	for _, kind := range input.KindsOf(int(release.Minor())) {
		if version := kind.GroupVersion().String(); isOn(kind.GroupVersion(), switches) && !slices.Contains(noResource, version+"/"+kind.Kind) {
			for _, served := range append([]string{kind.Kind}, subresourceKinds[kind.GroupKind().String()]...) {
				c.Serve(version, served)
			}
		}
	}
	return c, nil
}

var (
	// addedKinds are what scalesim serves besides Kubernetes' own.
	addedKinds = map[string][]string{"kwok.x-k8s.io/v1alpha1": {"Stage"}, "metrics.k8s.io/v1beta1": {"NodeMetrics", "PodMetrics"}}
	// subresourceKinds are listed under the API version of the kind that they belong to.
	subresourceKinds = map[string][]string{
		"Pod":  {"Eviction", "PodAttachOptions", "PodExecOptions", "PodPortForwardOptions", "PodProxyOptions"},
		"Node": {"NodeProxyOptions"}, "Service": {"ServiceProxyOptions"}, "ServiceAccount": {"TokenRequest"},
		"ReplicationController": {"Scale"}, "Deployment.apps": {"Scale"},
	}
	// noResource kinds are stored or sent, but are not served under their own API version.
	noResource = []string{"v1/RangeAllocation", "v1/PodStatusResult", "autoscaling/v1/Scale", "policy/v1/Eviction", "authentication.k8s.io/v1/TokenRequest"}
)

// isOn goes by the most specific switch. Without one, only stable versions are served.
func isOn(version schema.GroupVersion, switches map[string]bool) bool {
	maturity := "ga"
	for _, word := range []string{"alpha", "beta"} {
		if strings.Contains(version.Version, word) {
			maturity = word
		}
	}
	for _, name := range []string{version.String(), "api/" + maturity, "api/all"} {
		if on, given := switches[name]; given {
			return on
		}
	}
	return maturity == "ga"
}

// define adds the kinds of the CRDs among the documents.
func (c *Cluster) define(documents []*input.Node) {
	for _, document := range input.Unpack(documents) {
		versions := document.Get("spec", "versions")
		if document.TextAt("kind") != "CustomResourceDefinition" || versions == nil {
			continue
		}
		for _, version := range versions.Items {
			if served := version.Get("served"); served != nil && served.Value == true {
				c.Serve(document.TextAt("spec", "group")+"/"+version.TextAt("name"), document.TextAt("spec", "names", "kind"))
			}
		}
	}
}

func (c *Cluster) capabilities() (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(c.Version)
	if err != nil {
		return nil, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion, capabilities.APIVersions = *version, slices.Compact(slices.Sorted(slices.Values(c.APIs)))
	return capabilities, nil
}
