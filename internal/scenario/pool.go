package scenario

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// cloudProviders begin provider IDs that a cloud's controllers would look up.
var cloudProviders = []string{
	"aws", "gce", "azure", "openstack", "vsphere", "digitalocean", "linode", "hcloud", "oci", "ocid1", "ibm",
	"alicloud", "qcloud", "huaweicloud", "scaleway", "vultr", "equinixmetal", "exoscale", "civo", "nutanix", "cloudstack",
}

func (b *builder) pool(spec *PoolKeys, past *history) plan.Pool {
	pool := plan.Pool{
		Name: spec.Name, Count: spec.Count, Resources: b.resources(spec), Labels: spec.Labels,
		Taints: b.taints(spec), Topology: b.topology(spec), Devices: b.devices(spec.Devices), ProviderID: spec.ProviderID, Untainted: spec.Untainted,
	}
	b.CheckDNSLabel("pool name", spec.Name, spec.At("name"))
	if _, taken := past.pools[spec.Name]; taken {
		b.Problem(spec.At("name"), "there is already a pool named %q", spec.Name)
	}
	past.pools[spec.Name] = pool
	b.CheckLabels(spec.Written, "labels", spec.Labels)
	for label := range spec.Labels {
		b.checkNotReserved(label, spec.Node.Get("labels").KeyAt(label))
	}
	words := strings.FieldsFunc(strings.ToLower(spec.ProviderID), func(r rune) bool { return r == ':' || r == '.' })
	if len(words) > 0 && slices.Contains(cloudProviders, words[0]) {
		b.Problem(spec.At("providerID"), "providerID %q would make a cloud's controllers call the real cloud; use a made-up scheme such as kwok://", spec.ProviderID)
	}
	return pool
}

func (b *builder) checkNotReserved(label string, at input.Position) {
	if strings.HasPrefix(label, "scalesim/") || label == corev1.LabelHostname {
		b.Problem(at, "the label %s is set by scalesim", label)
	}
}

func (b *builder) resources(spec *PoolKeys) corev1.ResourceList {
	if len(spec.Resources) == 0 {
		return nil
	}
	standard := []string{"cpu", "memory", "pods", "ephemeral-storage"}
	resources := corev1.ResourceList{}
	for name, amount := range spec.Resources {
		resources[corev1.ResourceName(name)] = amount.value
		at := spec.Node.Get("resources").KeyAt(name)
		b.CheckLabelKey("resource", name, at)
		extended := strings.Contains(name, "/")
		if !extended && !slices.Contains(standard, name) && !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) &&
			!strings.HasPrefix(name, corev1.ResourceAttachableVolumesPrefix) {
			hint := input.Suggest(name, standard)
			if hint == "" || strings.HasPrefix(strings.ToLower(name), "gpu") {
				hint = "; an extended resource has a prefix, such as nvidia.com/gpu"
			}
			b.Problem(at, "unknown resource %q%s", name, hint)
		}
		rounded := amount.value.DeepCopy()
		if whole := rounded.RoundUp(0); !whole && (extended || name == "pods") {
			b.Problem(spec.At("resources", name), "%s must be a whole number, not %s", name, amount.value.String())
		} else if name != "cpu" && strings.HasSuffix(amount.value.String(), "m") && amount.value.CmpInt64(1000) < 0 {
			b.Problem(spec.At("resources", name), "%s is %s, where m means thousandths of a byte; write Mi", name, amount.value.String())
		}
	}
	return resources
}

func (b *builder) taints(spec *PoolKeys) []corev1.Taint {
	var taints []corev1.Taint
	for _, given := range spec.Taints {
		taint := corev1.Taint{Key: given.Key, Value: string(given.Value), Effect: corev1.TaintEffect(given.Effect)}
		b.CheckLabelKey("taint key", taint.Key, given.At("key"))
		b.checkLabelValue("taint value", taint.Value, given.At("value"))
		if slices.ContainsFunc(taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) }) {
			b.Problem(given.At("key"), "the taint %s:%s is given twice", taint.Key, taint.Effect)
		}
		taints = append(taints, taint)
	}
	return taints
}

func (b *builder) topology(spec *PoolKeys) []plan.TopologyLevel {
	var levels []plan.TopologyLevel
	domains := 1
	for _, level := range spec.Topology {
		b.CheckLabelKey("topology label", level.Label, level.At("label"))
		b.checkNotReserved(level.Label, level.At("label"))
		if _, fixed := spec.Labels[level.Label]; fixed || slices.ContainsFunc(levels, func(l plan.TopologyLevel) bool { return l.Label == level.Label }) {
			b.Problem(level.At("label"), "the pool already sets the label %s", level.Label)
		}
		if domains <= spec.Count {
			domains *= level.Count
			if domains > spec.Count {
				b.Problem(level.At("count"), "the topology has %s at this level but the pool has only %s; each level's count multiplies the one above",
					text.Plural(domains, "domain"), text.Plural(spec.Count, "node"))
			}
		}
		levels = append(levels, plan.TopologyLevel{Label: level.Label, Count: level.Count})
	}
	return levels
}
