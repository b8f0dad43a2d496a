package verb

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// checkDomain refuses a domain that no node is in, where the pools and the manifests alone decide that.
func checkDomain(d *scenario.Draft, keys *nodeFaultKeys, pools []plan.Pool) {
	given := d.GivenNodes()
	// A host goes by its node's name too, which on some clouds is not its label.
	if node := given[keys.Labels[corev1.LabelHostname]]; node != nil {
		keys.Labels[corev1.LabelHostname] = node[corev1.LabelHostname]
	}
	// The names of a pool's nodes depend on the cluster.
	if !d.OnlyPoolsLabelNodes() || strings.HasPrefix(keys.Domain, "scalesim/") || keys.Domain == corev1.LabelHostname && len(pools) > 0 {
		checkNodeLabel(d, keys.Domain, pools, keys.At("domain"))
		return
	}
	values := map[string]map[string]bool{}
	note := func(labels map[string]string) {
		for label, value := range labels {
			if values[label] == nil {
				values[label] = map[string]bool{}
			}
			values[label][value] = true
		}
	}
	for _, labels := range given {
		note(labels)
	}
	for _, pool := range pools {
		// Nodes are dealt out in turn, so the first ones are in every domain.
		domains := 1
		for _, level := range pool.Topology {
			domains = min(domains*level.Count, pool.Count)
		}
		for i := range min(pool.Count, max(domains, 3)) {
			note((fleet.Fleet{}).Node(pool, i, "", nil).Labels)
		}
	}
	known := slices.Sorted(maps.Keys(values[keys.Domain]))
	switch value, named := keys.Labels[keys.Domain]; {
	case len(values) == 0:
	case len(known) == 0:
		all := slices.Sorted(maps.Keys(values))
		dividing := slices.DeleteFunc(slices.Clone(all), func(label string) bool { return len(values[label]) < 2 || strings.HasPrefix(label, "scalesim/") })
		hint := input.Suggest(keys.Domain, all)
		if hint == "" && len(dividing) > 0 {
			hint = "; the nodes differ in " + strings.Join(dividing, ", ")
		}
		d.Problem(keys.At("domain"), "no node has the label %.70q%s", keys.Domain, hint)
	case named && !values[keys.Domain][value]:
		d.Problem(keys.At("labels"), "no node has %.70q as its %s%s", value, keys.Domain, cmp.Or(input.Suggest(value, known), "; there are "+text.Few(known)))
	}
}
