package engine

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/scenario"
)

func (s *step) disturbPods(ctx context.Context, action *scenario.PodFault) error {
	if err := s.aim(action.Target); err != nil {
		return err
	}
	pods, err := pick(s, s.readyPods(action.Labels), action.Amount, "Ready pod")
	if err != nil {
		return err
	}
	d := disruption{pods: pods, detect: func(ctx context.Context) error { return s.awaitPodsDown(ctx, pods, time.Minute) }}
	for _, pod := range pods {
		d.victims = append(d.victims, pod.Name)
	}
	d.inject = func(ctx context.Context) error {
		if s.spec.Verb == "evictPods" {
			return s.evict(ctx, pods)
		}
		return each(ctx, len(pods), func(ctx context.Context, i int) error {
			if s.spec.Verb == "crashPods" {
				return s.crashPod(ctx, refTo(pods[i]))
			}
			return s.deletePod(ctx, refTo(pods[i]), nil)
		})
	}
	return s.disrupt(ctx, d)
}

// readyPods lists the step's Ready pods on fake nodes, in an order that depends
// on generated names as little as it can.
func (s *step) readyPods(matching map[string]string) []*observe.Pod {
	selector := labels.SelectorFromSet(matching)
	var pods []*observe.Pod
	s.observer.Do(func() {
		owners := map[*observe.Pod]string{}
		s.observer.EachPodIn(s.group, func(pod *observe.Pod, object *observe.Object) {
			if pod.IsReady && s.observer.Nodes[pod.Node] != nil && selector.Matches(labels.Set(pod.Labels)) {
				if pods = append(pods, pod); object != nil {
					owners[pod] = object.Name
				}
			}
		})
		slices.SortFunc(pods, func(a, b *observe.Pod) int {
			return cmp.Or(cmp.Compare(owners[a], owners[b]), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
		})
	})
	return pods
}

func (s *step) churn(ctx context.Context, action *scenario.Churn) error {
	if err := s.aim(action.Target); err != nil {
		return err
	}
	n := max(1, int(action.Duration.Seconds()*(action.Pace.Rate+cmp.Or(action.Pace.RampTo, action.Pace.Rate))/2))
	victims := churner{step: s, labels: action.Labels, hit: map[*observe.Pod]bool{}, random: rand.New(rand.NewPCG(s.random.Uint64(), 0))}
	err := s.disrupt(ctx, disruption{
		inject: func(ctx context.Context) error {
			err := s.paced(ctx, action.Pace, n, func(ctx context.Context, _ int) error {
				if pod := victims.next(); pod != nil {
					return s.deletePod(ctx, refTo(pod), nil)
				}
				return nil
			})
			if err != nil || s.spec.NoWait {
				return err
			}
			return s.awaitPodsDown(ctx, slices.Collect(maps.Keys(victims.hit)), time.Minute)
		},
	})
	s.out.Objects, s.out.Fault.Victims = victims.count, victims.count
	if err == nil && victims.count < n {
		return outcome.Failf("churn found a Ready pod to delete only %d of %d times: the workloads do not keep up with the rate", victims.count, n)
	}
	return err
}

// churner deals out Ready pods in random order, each once.
type churner struct {
	*step
	labels map[string]string
	// random is apart from the step's, which the pacing draws from at the same time.
	random *rand.Rand

	lock  sync.Mutex
	deck  []*observe.Pod
	hit   map[*observe.Pod]bool
	count int
}

func (c *churner) next() (victim *observe.Pod) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for dealt := false; victim == nil; {
		if len(c.deck) == 0 {
			if dealt {
				return nil
			}
			c.deck, dealt = c.readyPods(c.labels), true
			c.random.Shuffle(len(c.deck), func(i, j int) { c.deck[i], c.deck[j] = c.deck[j], c.deck[i] })
			c.letGo()
			continue
		}
		pod := c.deck[0]
		c.deck = c.deck[1:]
		c.observer.Do(func() {
			if pod.IsReady && !c.hit[pod] {
				if victim = pod; pod.Root() != nil {
					pod.Root().Request(c.observer.Now())
				}
			}
		})
	}
	c.hit[victim] = true
	c.count++
	return victim
}

// letGo keeps only the samples of the pods that have been replaced so far.
func (c *churner) letGo() {
	c.observer.Do(func() {
		maps.DeleteFunc(c.hit, func(pod *observe.Pod, _ bool) bool { return !pod.IsReady })
		if !c.spec.NoWait {
			c.samples.Add(c.observer.TakeSamples(c.group))
		}
	})
	c.observer.Shed()
}

func (r *Runner) deletePod(ctx context.Context, pod podRef, grace *int64) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.uid))
	options.GracePeriodSeconds = grace
	return blame(ctx, "delete pod "+pod.name, deleteOnce(ctx, func() error {
		return r.env.Client.Typed.CoreV1().Pods(pod.namespace).Delete(ctx, pod.name, *options)
	}))
}

// crashPod writes what a kubelet would of a crash. A stage restarts the pod.
func (r *Runner) crashPod(ctx context.Context, ref podRef) error {
	pods := r.env.Client.Typed.CoreV1().Pods(ref.namespace)
	restartsBefore := int32(-1)
	return blame(ctx, "crash pod "+ref.name, kube.IgnoreNotFound(kube.RetryConflicts(ctx, func() error {
		pod, err := pods.Get(ctx, ref.name, metav1.GetOptions{})
		if err != nil || pod.UID != ref.uid || len(pod.Status.ContainerStatuses) == 0 {
			return err
		}
		// A write whose answer was lost must not crash the pod twice.
		restarts := pod.Status.ContainerStatuses[0].RestartCount
		if restartsBefore >= 0 && restarts > restartsBefore {
			return nil
		}
		restartsBefore = restarts
		markCrashed(pod)
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})))
}

func markCrashed(pod *corev1.Pod) {
	now, final := metav1.Now(), pod.Spec.RestartPolicy == corev1.RestartPolicyNever
	for i, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady || condition.Type == corev1.ContainersReady {
			pod.Status.Conditions[i] = corev1.PodCondition{
				Type: condition.Type, Status: corev1.ConditionFalse, Reason: "ContainersNotReady", LastTransitionTime: now,
			}
		}
	}
	exited := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "Error", FinishedAt: now}}
	for i := range pod.Status.ContainerStatuses {
		container := &pod.Status.ContainerStatuses[i]
		container.Ready, container.Started, container.State = false, new(false), exited
		if !final {
			container.RestartCount++
			container.LastTerminationState = exited
			container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		}
	}
	if final {
		pod.Status.Phase = corev1.PodFailed
	}
}
