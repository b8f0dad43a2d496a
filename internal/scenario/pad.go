package scenario

import (
	"strings"

	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// padding is how many bytes larger an object is made.
type padding int

// maxPadding is just under what a Secret or ConfigMap may hold.
const maxPadding = 1_000_000

func (p *padding) parse(node *input.Node) error {
	text := strings.TrimSuffix(strings.ReplaceAll(node.Text, " ", ""), "B")
	if number, found := strings.CutSuffix(text, "K"); found {
		text = number + "k"
	}
	value, err := input.Quantity(text)
	if err != nil || strings.HasSuffix(text, "m") || value.Sign() < 0 || value.CmpInt64(maxPadding) > 0 {
		return mustBe("a size of at most 1MB, such as 40kB", node)
	}
	*p = padding(value.Value())
	return nil
}

func (b *builder) pad(object input.Object, by padding) {
	if err := manifest.Pad(object.Unstructured, int(by)); err != nil {
		b.Problem(object.Position(), "pad: %v", err)
	}
}
