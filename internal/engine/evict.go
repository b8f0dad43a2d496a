package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
)

// evict goes through the Eviction API, and keeps asking for as long as a
// disruption budget that says no may yet say yes.
func (s *step) evict(ctx context.Context, pods []*observe.Pod) error {
	left, refusal := slices.Clone(pods), ""
	for progressed := s.observer.Now(); ; {
		before := len(left)
		still, latest, err := s.evictRound(ctx, left)
		// A round that the timeout cuts short has no refusal of its own.
		if left, refusal = still, cmp.Or(latest, refusal); err != nil || len(left) == 0 {
			return s.orStillBlocked(ctx, err, pods, left, refusal)
		}
		if len(left) < before {
			progressed = s.observer.Now()
		}
		s.report(len(pods)-len(left), len(pods), "pods evicted")
		if err := kube.Sleep(ctx, 100*time.Millisecond); err != nil {
			return s.orStillBlocked(ctx, err, pods, left, refusal)
		}
		var quiet time.Duration
		s.observer.Do(func() { quiet = min(s.observer.Quiet(), s.observer.Now()-progressed) })
		if quiet < schedulerBackoff {
			continue
		}
		d := (&goal{step: s}).explain(ctx)
		deadEnd := s.parallel.Load() <= 1 && quiet >= max(d.patience, s.unlessProcesses(0))
		if deadEnd || s.spec.Timeout == 0 && quiet > defaultPatience {
			return s.stillBlocked(ctx, pods, left, refusal, "and no progress is possible")
		}
	}
}

func (s *step) orStillBlocked(ctx context.Context, err error, pods, left []*observe.Pod, refusal string) error {
	if limit, ok := errors.AsType[*outcome.Deadline](err); ok {
		return s.stillBlocked(context.WithoutCancel(ctx), pods, left, refusal, limit.When)
	}
	return err
}

func (s *step) stillBlocked(ctx context.Context, pods, left []*observe.Pod, refusal, why string) error {
	g := &goal{step: s}
	d := g.explain(ctx)
	for _, pod := range left {
		d.add(1, "not evicted", refusal, pod.Name, 0)
	}
	failure := outcome.Failf("%d of %d pods evicted, %s", len(pods)-len(left), len(pods), why)
	failure.Causes, failure.Hint = d.summary(), d.hint
	return failure
}

// evictRound asks for each workload's pods until one is refused, and returns those left.
func (s *step) evictRound(ctx context.Context, pods []*observe.Pod) (left []*observe.Pod, refusal string, err error) {
	byOwner := map[*observe.Object][]*observe.Pod{}
	s.observer.Do(func() {
		for _, pod := range pods {
			byOwner[pod.Root()] = append(byOwner[pod.Root()], pod)
		}
	})
	queues := slices.Collect(maps.Values(byOwner))
	refusals := make([]string, len(queues))
	err = each(ctx, len(queues), func(ctx context.Context, i int) (err error) {
		for ; len(queues[i]) > 0; queues[i] = queues[i][1:] {
			if refusals[i], err = s.evictPod(ctx, queues[i][0]); err != nil || refusals[i] != "" {
				return err
			}
		}
		return nil
	})
	return slices.Concat(queues...), cmp.Or(refusals...), causeOr(ctx, err)
}

func (s *step) evictPod(ctx context.Context, pod *observe.Pod) (refusal string, err error) {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	err = deleteOnce(ctx, func() error {
		requested := s.observer.Now()
		// The client would sleep out the ten seconds that a refusal suggests.
		err := s.env.Client.Typed.PolicyV1().RESTClient().Post().MaxRetries(0).AbsPath("/api/v1").
			Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").Body(eviction).Do(ctx).Error()
		if cause, blocked := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); blocked {
			refusal = cause.Message
			return nil
		}
		if apierrors.IsConflict(err) && !strings.Contains(err.Error(), "UID") {
			refusal = err.Error() // the budget was being written by somebody else
			return nil
		}
		s.observer.Do(func() {
			if root := pod.Root(); root != nil && err == nil {
				root.Request(requested)
			}
		})
		return err
	})
	return refusal, blame(ctx, "evict pod "+pod.Name, err)
}

func (s *step) awaitPodsGone(ctx context.Context, pods []*observe.Pod) error {
	return awaitEach(ctx, s, pods, "evicted pods gone", 0, func(pod *observe.Pod) (string, string) {
		if pod.Gone == observe.Never && !pod.Ended() {
			return pod.Name, strings.TrimSpace("still terminating " + strings.Join(pod.Finalizers, ", "))
		}
		return pod.Name, ""
	})
}
