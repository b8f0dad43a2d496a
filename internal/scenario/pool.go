package scenario

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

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
		Pad: int(spec.Pad),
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
	for name, amount := range spec.Resources {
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
	return spec.Resources.List()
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

type devicesSpec struct {
	Written
	Driver     string                        `json:"driver" jsonschema:"required" doc:"Such as gpu.example.com. A DeviceClass gets the same name."`
	Count      int                           `json:"count" jsonschema:"required,minimum=0,maximum=4096" doc:"On each node."`
	Attributes map[string]Deferred[Anything] `json:"attributes" doc:"Of each device: text, a whole number, a boolean or {version: 1.2.3}."`
	Capacity   map[string]quantity           `json:"capacity" doc:"Of each device, such as memory: 80Gi."`
}

func (b *builder) devices(specs []*devicesSpec) (all []plan.Devices) {
	for _, spec := range specs {
		devices := plan.Devices{
			Driver: spec.Driver, Count: spec.Count,
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{}, Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{},
		}
		if !isDriverName(spec.Driver) {
			b.Problem(spec.At("driver"), "driver %.70q must be a lower-case domain name of at most 63 characters, such as gpu.example.com", spec.Driver)
		}
		if n := len(spec.Attributes) + len(spec.Capacity); n > resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice {
			b.Problem(spec.At(), "a device has at most %d attributes and capacities together, not %d", resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice, n)
		}
		for name, value := range spec.Attributes {
			devices.Attributes[b.deviceProperty(name, spec.Node.Get("attributes"))] = b.attribute(name, value.Node)
		}
		for name, amount := range spec.Capacity {
			devices.Capacity[b.deviceProperty(name, spec.Node.Get("capacity"))] = resourcev1.DeviceCapacity{Value: amount.value}
		}
		all = append(all, devices)
	}
	return all
}

func isDriverName(name string) bool {
	return len(name) <= resourcev1.DriverNameMaxLength && len(validation.IsDNS1123Subdomain(name)) == 0
}

var propertyName = regexp.MustCompile(`^(?:(.+)/)?[A-Za-z_]\w{0,31}$`)

func (b *builder) deviceProperty(name string, in *input.Node) resourcev1.QualifiedName {
	if parts := propertyName.FindStringSubmatch(name); parts == nil || parts[1] != "" && !isDriverName(strings.ToLower(parts[1])) {
		b.Problem(in.KeyAt(name), `%.70q must be at most 32 letters, digits and "_", not starting with a digit, after an optional prefix such as example.com/`, name)
	}
	return resourcev1.QualifiedName(name)
}

func (b *builder) attribute(name string, node *input.Node) (attribute resourcev1.DeviceAttribute) {
	node = b.resolve(node)
	if node == nil {
		return attribute
	}
	var text string
	switch value := node.Value.(type) {
	case bool:
		return resourcev1.DeviceAttribute{BoolValue: &value}
	case int64:
		b.decode(name, node, &attribute.IntValue)
		return attribute
	}
	switch {
	case node.Kind == input.Scalar:
		text, attribute.StringValue = node.Text, &text
	case len(node.Fields) == 1 && node.Get("version") != nil:
		b.decode("version", node.Get("version"), &text)
		attribute.VersionValue = &text
		if parsed, err := version.ParseSemantic(text); err != nil || parsed.String() != text {
			b.Problem(node.At("version"), "version %.70q must be a semantic version such as 1.2.0", text)
		}
	default:
		b.Problem(node.Position, "%s %v", name, mustBe("text, a whole number, a boolean or {version: 1.2.3}", node))
	}
	if len(text) > resourcev1.DeviceAttributeMaxValueLength {
		b.Problem(node.Position, "%s must be at most %d bytes long", name, resourcev1.DeviceAttributeMaxValueLength)
	}
	return attribute
}
