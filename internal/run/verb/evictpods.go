package verb

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type evictPods struct{ podChoice }

func readEvictPods(d *scenario.Draft, keys *podFaultKeys) engine.Action {
	return &evictPods{readPodChoice(d, keys)}
}

// Do implements engine.Action.
func (a *evictPods) Do(ctx context.Context, s *engine.Step) error {
	return a.disrupt(ctx, s, func(ctx context.Context, pods []judge.Pod) error { return evict(ctx, s, pods) })
}

// evict goes through the Eviction API, and keeps asking for as long as a
// disruption budget that says no may yet say yes.
func evict(ctx context.Context, s *engine.Step, pods []judge.Pod) error {
	budgets, err := kube.List(ctx, s.Cluster.Client.Typed.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List, metav1.ListOptions{})
	if err == nil {
		s.Append(timeline.HitAtOnce{Pods: uidsOf(allowedAtOnce(pods, budgets.Items))})
	} else if !apierrors.IsForbidden(err) || slices.ContainsFunc(s.Spec.Limits, func(l plan.Limit) bool { return l.Metric == metric.Availability }) {
		return cluster.Blame(ctx, "list the disruption budgets, on which availability depends", err)
	}
	return awaitWhile(ctx, s, timeline.AwaitEvictions{Pods: uidsOf(pods)}, func(ctx context.Context) (err error) {
		for left := pods; len(left) > 0 && err == nil; _ = kube.Sleep(ctx, 100*time.Millisecond) {
			left, err = evictRound(ctx, s, left)
		}
		return err
	})
}

// allowedAtOnce lists the Ready pods that the budgets would let go if all were asked for at one moment.
func allowedAtOnce(pods []judge.Pod, budgets []policyv1.PodDisruptionBudget) (allowed []judge.Pod) {
	type allowance struct {
		selector labels.Selector
		left     int32
	}
	byNamespace := map[string][]*allowance{}
	for _, budget := range budgets {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil { // the server passes over the others too
			a := &allowance{selector: selector}
			if budget.Status.ObservedGeneration >= budget.Generation {
				a.left = budget.Status.DisruptionsAllowed
			}
			byNamespace[budget.Namespace] = append(byNamespace[budget.Namespace], a)
		}
	}
	for _, pod := range pods {
		covering := slices.DeleteFunc(slices.Clone(byNamespace[pod.Namespace]), func(a *allowance) bool { return !a.selector.Matches(labels.Set(pod.Labels)) })
		if !pod.Ready || len(covering) > 1 || len(covering) == 1 && covering[0].left <= 0 {
			continue
		}
		if allowed = append(allowed, pod); len(covering) == 1 {
			covering[0].left--
		}
	}
	return allowed
}

// evictRound asks for each workload's pods until one is refused, and returns those left.
func evictRound(ctx context.Context, s *engine.Step, pods []judge.Pod) (left []judge.Pod, err error) {
	byWorkload := map[types.UID][]judge.Pod{}
	for _, pod := range pods {
		byWorkload[pod.Workload] = append(byWorkload[pod.Workload], pod)
	}
	queues := slices.Collect(maps.Values(byWorkload))
	err = cluster.Each(ctx, len(queues), func(ctx context.Context, i int) error {
		for ; len(queues[i]) > 0; queues[i] = queues[i][1:] {
			if evicted, err := evictPod(ctx, s, queues[i][0]); !evicted {
				return err
			}
		}
		return nil
	})
	return slices.Concat(queues...), err
}

func evictPod(ctx context.Context, s *engine.Step, pod judge.Pod) (evicted bool, err error) {
	var refusal string
	var granted time.Duration
	err = cluster.DeleteOnce(ctx, pod.UID, func(options metav1.DeleteOptions) error {
		requested := s.Now()
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &options}
		// The client would sleep out the ten seconds that a refusal suggests.
		err := s.Cluster.Client.Typed.PolicyV1().RESTClient().Post().MaxRetries(0).AbsPath("/api/v1").
			Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").Body(eviction).Do(ctx).Error()
		cause, blocked := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
		switch {
		case err == nil:
			granted = requested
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
	switch {
	case err != nil:
		return false, cluster.Blame(ctx, "evict pod "+pod.Name, err)
	case refusal != "":
		s.Append(timeline.EvictionRefused{Message: refusal})
	default:
		s.Append(timeline.Evicted{UID: pod.UID, Requested: granted})
	}
	return refusal == "", nil
}

// awaitWhile waits while another goroutine, whose error ends the wait, keeps the timeline informed.
func awaitWhile(ctx context.Context, s *engine.Step, wait timeline.Event, inform func(context.Context) error) error {
	var informing sync.WaitGroup
	defer informing.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	informing.Go(func() {
		if err := inform(ctx); err != nil {
			stop(err)
		}
	})
	return s.Await(ctx, wait)
}
