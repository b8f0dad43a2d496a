package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// wakeAfter is how long a canary may lack its lease before KWOK is woken. A
// working one answers sooner, so that a repeated install writes nothing.
const wakeAfter = time.Second

// wake makes stock KWOK read its stages again, by annotating one of ours. It
// caches them under the version that its watch has reached, which can be ahead
// of what it has stored. So it can overlook the latest changes, or on starting
// all stages, and it starts a kind's controller only when a Stage changes.
func (in *install) wake(ctx context.Context) error {
	if in.result.Mode == Local {
		return nil
	}
	stages, err := in.listStages(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(stages)) {
		if !isShared(stages[name]) {
			continue
		}
		err := kube.MergePatch(ctx, in.client.Metadata.Resource(stageResource).Patch, name, nudgePatch())
		if err != nil {
			return fmt.Errorf("annotate Stage %s so that KWOK reads its stages again: %w", name, err)
		}
		return nil
	}
	return nil
}

// nudgePatch changes an object in a way that only makes KWOK look at it.
func nudgePatch() []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, names.Nudge, time.Now().UnixNano())
}
