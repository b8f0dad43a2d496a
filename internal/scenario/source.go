package scenario

import (
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// These types only tell the schema what a deferred value may be.
type (
	// source is a path, or a chart with its settings.
	source struct{}
	// sources is one source, or a list of them.
	sources struct{}
)

type chartSpec struct {
	Written
	Chart     string                        `json:"chart" jsonschema:"required" doc:"A Helm chart's folder or .tgz, relative to the scenario."`
	Values    Deferred[Anything]            `json:"values" doc:"A file of values, a mapping of them, or a list of those. Later ones win."`
	Set       Deferred[map[string]Anything] `json:"set" doc:"Values that override the others. A key may be a path, as in Helm's --set."`
	Release   string                        `json:"release" doc:"Default: the chart's name."`
	Namespace string                        `json:"namespace" doc:"Default: where objects go that name none."`
}

// Target describes the cluster that a scenario with these settings will run on.
// It is asked only if there is a chart to render.
type Target func(Cluster) (chart.Cluster, error)

func ownCluster(c Cluster) (chart.Cluster, error) {
	return chart.Embedded(c.KubernetesVersion, c.APIGroups)
}

func (t Target) renderer(c Cluster) *chart.Renderer {
	return chart.NewRenderer(func() (chart.Cluster, error) { return t(c) })
}

// items resolves a value that is a list, a single item or nothing.
func (b *builder) items(node *input.Node) []*input.Node {
	if node != nil {
		node = b.resolve(node)
	}
	switch {
	case node == nil || node.Kind == input.Null:
		return nil
	case node.Kind == input.List:
		return node.Items
	}
	return []*input.Node{node}
}

func (b *builder) readSources(key string, node *input.Node) (documents []*input.Node) {
	for _, item := range b.items(node) {
		documents = append(documents, b.readSource("an item of "+key, item)...)
	}
	return documents
}

// readSource returns no documents if it has reported a problem.
func (b *builder) readSource(key string, node *input.Node) []*input.Node {
	node = b.resolve(node)
	switch {
	case node == nil:
		return nil
	case node.Kind == input.Mapping:
		return b.readChart(key, node)
	case node.Kind != input.Scalar || node.Text == "":
		b.reject(node.Position, "%s %v", key, mustBe("a path or {chart: PATH}", node))
		return nil
	}
	documents, _ := b.readDocuments(node.Text, node.Position)
	return documents
}

func (b *builder) readChart(key string, node *input.Node) []*input.Node {
	before := len(b.problems)
	var spec chartSpec
	b.decode(key, node, &spec)
	release := chart.Release{Name: spec.Release, Namespace: spec.Namespace, Values: b.chartValues(&spec), After: b.chartPast()}
	if len(b.problems) > before {
		return nil
	}
	documents, err := b.charts.Render(joinPath(b.dir, spec.Chart), release)
	b.include(spec.At("chart"), err)
	if err == nil && len(documents) == 0 {
		b.Problem(spec.At("chart"), "the chart renders no objects with these values")
	}
	return documents
}

func (b *builder) chartValues(spec *chartSpec) (values chart.Values) {
	for _, item := range b.items(spec.Values.Node) {
		switch item, ok := b.Expand(item); {
		case !ok:
		case item.Kind == input.Mapping:
			b.include(item.Position, values.Merge(item.Plain()))
		case item.Kind == input.Scalar && item.Text != "":
			b.include(item.Position, values.MergeFile(joinPath(b.dir, item.Text)))
		default:
			b.reject(item.Position, "an item of values %v", mustBe("a file's name or a mapping", item))
		}
	}
	if spec.Set.Node == nil {
		return values
	}
	set, ok := b.Expand(spec.Set.Node)
	if ok && set.Kind != input.Mapping && set.Kind != input.Null {
		b.reject(set.Position, "set %v", mustHold("a mapping such as {image.tag: v2}", set))
	}
	for _, field := range set.Fields {
		b.include(field.Position, values.Set(field.Key, field.Value.Plain()))
	}
	return values
}
