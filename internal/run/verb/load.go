package verb

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/scalesim/scalesim/internal/fakenode/usage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type loadKeys struct {
	scenario.Written
	Target string `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	scenario.UsageKeys
}

type load struct {
	Target string
	Totals corev1.ResourceList
	// PodSelector is the target's.
	PodSelector map[string]string
}

func readLoad(d *scenario.Draft, keys *loadKeys) engine.Action {
	d.Target(keys.Target, keys.Written)
	if d.Subject.Podless {
		d.Problem(keys.At("target"), "%q has no pods to share a load", keys.Target)
	}
	return &load{keys.Target, d.Usage("load", keys.UsageKeys, keys.Written), d.Subject.PodSelector}
}

// Preflight implements engine.Preflighter.
func (a *load) Preflight(_ context.Context, c *cluster.Cluster, _ *scenario.Plan) error {
	if c.Real {
		return outcome.BadInput("the load on %s cannot be simulated: %s", a.Target, noMetrics)
	}
	return nil
}

// Do implements engine.Action.
func (a *load) Do(ctx context.Context, s *engine.Step) error {
	s.Append(timeline.Targeted{Target: a.Target}, timeline.LoadSet{})
	countObjects(s)
	if err := a.store(ctx, s, ask(s, judge.View.Objects)); err != nil || !s.Spec.HasChecks() {
		return cluster.Blame(ctx, "step "+s.Name, err)
	}
	if err := a.awaitAutoscalers(ctx, s); err != nil {
		return err
	}
	return s.Await(ctx, timeline.AwaitGoal{})
}

// store puts the load where the embedded API server reads it.
func (a *load) store(ctx context.Context, s *engine.Step, objects []judge.Object) error {
	c := s.Cluster
	if _, err := c.EnsureNamespace(ctx, c.Namespace); err != nil {
		return err
	}
	shared, namespaces := usage.Load{Selector: a.PodSelector}, sets.New(c.Namespace)
	for _, object := range objects {
		shared.Objects = append(shared.Objects, object.UID)
		namespaces.Insert(object.Namespace)
	}
	if c.Confined && len(a.PodSelector) > 0 {
		shared.Namespaces = sets.List(namespaces)
	}
	client := c.Client.Typed.CoreV1().ConfigMaps(c.Namespace)
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || kube.Transient(err)
	}
	return kube.RetryWhile(ctx, 20*time.Second, raced, func() error {
		stored, err := client.Get(ctx, usage.ConfigMap, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: usage.ConfigMap, Labels: map[string]string{names.Owner: c.Fleet.Owner}}}
			stored, err = client.Create(ctx, stored, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		// Read after the stored loads, so that it has the objects of a step beside this one.
		existing := sets.New[types.UID]()
		for _, object := range ask(s, judge.View.AllObjects) {
			existing.Insert(object.UID)
		}
		loads := usage.Read(stored)
		for _, name := range slices.Sorted(maps.Keys(a.Totals)) {
			shared.Resource, shared.Total = name, a.Totals[name]
			loads = loads.With(shared, existing.Has)
		}
		stored.Data = loads.Data()
		_, err = client.Update(ctx, stored, metav1.UpdateOptions{})
		return err
	})
}

// awaitAutoscalers returns when those of the step's pods, if there are any, have
// done all that the load makes them do. Until then a count may be one in passing.
func (a *load) awaitAutoscalers(ctx context.Context, s *engine.Step) error {
	client, err := metricsclient.NewForConfig(s.Cluster.Client.Config)
	if err != nil {
		return err
	}
	read, err := a.lookAtAutoscalers(ctx, s, client)
	if err != nil {
		return err
	}
	if s.Append(read); read.Count == 0 {
		s.Cluster.Warn("step %s waits for no HorizontalPodAutoscaler: none has a scaleTargetRef among the objects of %s and a metric that the load sets", s.Spec.Name, a.Target)
	}
	return awaitWhile(ctx, s, timeline.AwaitAutoscalers{}, func(ctx context.Context) error {
		for kube.Sleep(ctx, autoscalerInterval) == nil {
			read, err := a.lookAtAutoscalers(ctx, s, client)
			if err != nil {
				return err
			}
			s.Append(read)
		}
		return nil
	})
}

const (
	// autoscalerInterval paces the looks at metrics, which cannot be watched.
	autoscalerInterval = time.Second
	// usualStabilization is how long an autoscaler waits by default before it scales down.
	usualStabilization = 5 * time.Minute
)

// objectName is all that an autoscaler knows of what it scales.
type objectName struct{ namespace, kind, name string }

func (a *load) lookAtAutoscalers(ctx context.Context, s *engine.Step, client metricsclient.PodMetricsesGetter) (state timeline.AutoscalersRead, err error) {
	var autoscalers []usage.Autoscaler
	served := map[types.NamespacedName]metricsv1beta1.PodMetrics{}
	err = kube.Retry(ctx, func() error {
		list, listErr := s.Cluster.Client.Typed.AutoscalingV2().HorizontalPodAutoscalers(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		pods, podsErr := client.PodMetricses(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if err := errors.Join(listErr, podsErr); err != nil {
			return err
		}
		for i := range list.Items {
			autoscalers = append(autoscalers, usage.Autoscaler{HorizontalPodAutoscaler: &list.Items[i]})
		}
		for _, pod := range pods.Items {
			served[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = pod
		}
		return nil
	})
	if err != nil {
		return state, cluster.Blame(ctx, "read the autoscalers and their metrics", err)
	}
	state.Pending = map[string]string{}
	scaled := podsByOwner(s, served)
	for _, autoscaler := range autoscalers {
		target := autoscaler.Spec.ScaleTargetRef
		pods := scaled[objectName{autoscaler.Namespace, target.Kind, target.Name}]
		if pods == nil || !autoscaler.Follows(a.Totals) {
			continue
		}
		state.Count, state.Longest = state.Count+1, max(state.Longest, autoscaler.Longest(usualStabilization))
		if autoscaler.Capped() {
			state.Capped = append(state.Capped, autoscaler.Name)
		}
		if why := autoscaler.Inert(*pods); why != "" {
			s.Cluster.Warn("HorizontalPodAutoscaler %s has no metrics that it can act on: %s", autoscaler.Name, why)
		} else if why := autoscaler.Pending(a.Totals, *pods); why != "" {
			state.Pending[autoscaler.Namespace+"/"+autoscaler.Name] = why
		}
	}
	return state, nil
}

// podsByOwner sorts the metrics of the step's pods under everything that an autoscaler could name to scale them.
func podsByOwner(s *engine.Step, served map[types.NamespacedName]metricsv1beta1.PodMetrics) map[objectName]*usage.Pods {
	byOwner := map[objectName]*usage.Pods{}
	for _, object := range ask(s, judge.View.Objects) {
		byOwner[objectName{object.Namespace, object.Kind, object.Name}] = &usage.Pods{}
	}
	for _, pod := range ask(s, judge.View.ActivePods) {
		metrics, measured := served[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]
		for _, owner := range pod.Owners {
			key := objectName{pod.Namespace, owner.Kind, owner.Name}
			pods := cmp.Or(byOwner[key], &usage.Pods{})
			if byOwner[key] = pods; measured && pod.Ready {
				pods.Ready = append(pods.Ready, metrics)
			} else {
				pods.Others = append(pods.Others, metrics)
			}
		}
	}
	return byOwner
}
