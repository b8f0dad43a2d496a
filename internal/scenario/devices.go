package scenario

import (
	"regexp"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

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
