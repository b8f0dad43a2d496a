package lifecycle

import (
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/cluster"
	"github.com/scalesim/scalesim/internal/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verb"
)

type warnings struct{ text, phases []string }

func (w *warnings) Warn(text string)   { w.text = append(w.text, text) }
func (w *warnings) Phase(text string)  { w.phases = append(w.phases, text) }
func (*warnings) Update(engine.Status) {}

func TestARequestTooLargeForMemoryIsWarnedOf(t *testing.T) {
	for replicas, warned := range map[string]bool{"1": false, "1000000": true} {
		plan, err := scenario.Load("scale-1000", map[string]string{"nodes": "40", "deployments": "100", "replicas": replicas}, verb.Table)
		if err != nil {
			t.Fatal(err)
		}
		var got warnings
		Target{Progress: &got}.warnOfMemory(plan, cluster.Fast)
		if warned != strings.Contains(strings.Join(got.text, ""), "100,000,000 pods need about") || !warned && len(got.text) > 0 {
			t.Errorf("%s replicas gave %q", replicas, got.text)
		}
	}
}
