package lifecycle

import (
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
)

type warnings struct{ text, phases []string }

func (w *warnings) Warn(text string)  { w.text = append(w.text, text) }
func (w *warnings) Phase(text string) { w.phases = append(w.phases, text) }
func (*warnings) Update(judge.Status) {}

func TestARequestTooLargeForMemoryIsWarnedOf(t *testing.T) {
	for replicas, warned := range map[string]bool{"1": false, "1000000": true} {
		plan, err := scenario.Load("scale-1000", map[string]string{"nodes": "40", "deployments": "100", "replicas": replicas}, verb.Table)
		if err != nil {
			t.Fatal(err)
		}
		var got warnings
		Target{Progress: &got}.warnOfMemory(plan, controlplane.Fast)
		if warned != strings.Contains(strings.Join(got.text, ""), "100,000,000 pods need about") || !warned && len(got.text) > 0 {
			t.Errorf("%s replicas gave %q", replicas, got.text)
		}
	}
}

// The figures are those of docs/performance.md, with shared pages counted once.
func TestTheMemoryEstimateIsNearWhatWasMeasured(t *testing.T) {
	for _, c := range []struct {
		profile     string
		nodes, pods int
		mebibytes   float64
	}{{controlplane.Fast, 100, 1000, 1031}, {controlplane.Fast, 1000, 10_000, 2557}, {controlplane.Stock, 1000, 10_000, 2549}, {controlplane.Turbo, 5000, 150_000, 10_943}} {
		if ratio := float64(estimateMemory(c.nodes, c.pods, c.profile)>>20) / c.mebibytes; ratio < 0.85 || ratio > 1.15 {
			t.Errorf("%+v: the estimate is %.2f times that", c, ratio)
		}
	}
}
