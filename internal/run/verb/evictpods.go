package verb

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type evictPods struct{ podChoice }

func readEvictPods(d *scenario.Draft, keys *podFaultKeys) engine.Action {
	return &evictPods{readPodChoice(d, keys)}
}

// Do implements engine.Action.
func (a *evictPods) Do(ctx context.Context, s *engine.Step) error {
	return a.disrupt(ctx, s, func(ctx context.Context, pods []*world.Pod) error { return evict(ctx, s, pods) })
}

// evict goes through the Eviction API, and keeps asking for as long as a
// disruption budget that says no may yet say yes.
func evict(ctx context.Context, s *engine.Step, pods []*world.Pod) error {
	evictions := &judge.Evictions{Total: len(pods), Left: pods}
	s.View(func(w *world.World) { evictions.Goal = judge.NewGoal(w, judge.Aim{Group: s.Group}, s.Began()) })
	defer s.View(func(*world.World) { evictions.Close() })
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	asking.Go(func() {
		for left := pods; len(left) > 0 && ctx.Err() == nil; _ = kube.Sleep(ctx, 100*time.Millisecond) {
			still, refusal, err := evictRound(ctx, s, left)
			if err != nil {
				stop(err)
				return
			}
			left = still
			s.View(func(*world.World) { evictions.Left, evictions.Refusal = still, refusal })
		}
	})
	return s.Await(ctx, func(*world.World) judge.Wait { return evictions })
}

// evictRound asks for each workload's pods until one is refused, and returns those left.
func evictRound(ctx context.Context, s *engine.Step, pods []*world.Pod) (left []*world.Pod, refusal string, err error) {
	byWorkload := map[*world.Object][]*world.Pod{}
	s.View(func(*world.World) {
		for _, pod := range pods {
			byWorkload[pod.Workload()] = append(byWorkload[pod.Workload()], pod)
		}
	})
	queues := slices.Collect(maps.Values(byWorkload))
	refusals := make([]string, len(queues))
	err = engine.Each(ctx, len(queues), func(ctx context.Context, i int) (err error) {
		for ; len(queues[i]) > 0; queues[i] = queues[i][1:] {
			refusals[i], err = evictPod(ctx, s, queues[i][0])
			if err != nil || refusals[i] != "" {
				return err
			}
		}
		return nil
	})
	return slices.Concat(queues...), cmp.Or(refusals...), err
}

func evictPod(ctx context.Context, s *engine.Step, pod *world.Pod) (refusal string, err error) {
	err = engine.DeleteOnce(ctx, pod.UID, func(options metav1.DeleteOptions) error {
		request := s.Request()
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &options}
		// The client would sleep out the ten seconds that a refusal suggests.
		err := s.Cluster.Client.Typed.PolicyV1().RESTClient().Post().MaxRetries(0).AbsPath("/api/v1").
			Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").Body(eviction).Do(ctx).Error()
		cause, blocked := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
		switch {
		case err == nil:
			s.View(func(w *world.World) {
				if workload := pod.Workload(); workload != nil && !workload.Dismissed {
					w.Ask(workload, request)
				}
			})
		case blocked:
			refusal = cause.Message
		// The budget was being written by somebody else; or there are two, which the server reports as its own fault.
		case apierrors.IsConflict(err) && !strings.Contains(err.Error(), "UID"), strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
			refusal = err.Error()
		default:
			return err
		}
		return nil
	})
	return refusal, engine.Blame(ctx, "evict pod "+pod.Name, err)
}
