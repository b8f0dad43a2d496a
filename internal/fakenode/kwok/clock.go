package kwok

import (
	"context"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"

	"github.com/scalesim/scalesim/internal/fakenode/stage"
)

// A clock that jumps has to know when each pod's next stage is due. Upstream's queue does not tell, and
// its expressions read the real time. So with such a clock upstream gets stages without their delays,
// and gets each pod only once the delay has passed.

// nowAnnotation hands the clock's time to the expression of a delay. It is never written.
const nowAnnotation = "scalesim/now"

// now is the time that pods' statuses show, and that their delays count in.
func (c *controller) now() metav1.Time {
	if c.config.Clock == nil {
		return metav1.Now()
	}
	return metav1.NewTime(c.config.Clock.Now())
}

// takeDelay keeps a pod stage's delay for heldBack, and returns the stage without it.
func (p *pods) takeDelay(ctx context.Context, definition *internalversion.Stage) (*lifecycle.Stage, error) {
	timed, prompt := definition.DeepCopy(), definition.DeepCopy()
	prompt.Spec.Delay = nil
	if delay := timed.Spec.Delay; delay != nil && delay.DurationFrom != nil && delay.DurationFrom.JQ != nil {
		jq := delay.DurationFrom.JQ
		jq.Expression = fmt.Sprintf("(.metadata.annotations[%q] | tonumber) as $now | def now: $now; %s", nowAnnotation, jq.Expression)
	}
	compiled, err := stage.Compile(ctx, timed)
	if err != nil {
		return nil, err
	}
	p.delays.Store(definition.Name, compiled)
	return stage.Compile(ctx, prompt)
}

// heldBack reports whether a pod's next stage is not due yet, and then has it looked at again when it is.
func (p *pods) heldBack(ctx context.Context, key cache.ObjectName, record *podRecord, pod *corev1.Pod) bool {
	now := p.ctl.now().Time
	if pod.DeletionTimestamp != nil {
		// The API server set it in real time.
		skipped, _ := p.skippedAtDeletion.LoadOrStore(pod.UID, time.Until(now).Round(time.Millisecond))
		pod.DeletionTimestamp.Time = pod.DeletionTimestamp.Add(skipped.(time.Duration))
	}
	if record.due.IsZero() {
		record.due = now.Add(p.delayOf(ctx, pod, now))
	}
	left := record.due.Sub(now)
	if left > 0 {
		p.feed.addAfter(key, left)
	}
	return left > 0
}

// delayOf takes an expression that fails for no delay, as upstream does.
func (p *pods) delayOf(ctx context.Context, pod *corev1.Pod, now time.Time) time.Duration {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, nowAnnotation, strconv.FormatFloat(float64(now.UnixMicro())/1e6, 'f', -1, 64))
	defer delete(pod.Annotations, nowAnnotation)
	event := &lifecycle.Event{Labels: pod.Labels, Annotations: pod.Annotations, Data: pod}
	next, _ := p.feed.Get().Match(ctx, event) // upstream meets the same error, and logs it
	if next == nil {
		return 0
	}
	timed, _ := p.delays.Load(next.Name())
	delay, _, _ := timed.(*lifecycle.Stage).Delay(ctx, event, now)
	return delay
}
