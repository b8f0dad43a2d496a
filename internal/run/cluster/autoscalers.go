package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/scalesim/scalesim/internal/fakenode/usage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// usualStabilization is how long an autoscaler waits by default before it scales down.
const usualStabilization = 5 * time.Minute

// objectName is all that an autoscaler knows of what it scales.
type objectName struct{ namespace, kind, name string }

// ReadAutoscalers says how those of some pods stand.
func (c *Cluster) ReadAutoscalers(ctx context.Context, scaled judge.Scaled) (read timeline.AutoscalersRead, err error) {
	client, err := metricsclient.NewForConfig(c.Client.Config)
	if err != nil {
		return read, err
	}
	var autoscalers []usage.Autoscaler
	served := map[types.NamespacedName]metricsv1beta1.PodMetrics{}
	err = kube.Retry(ctx, func() error {
		list, listErr := c.Client.Typed.AutoscalingV2().HorizontalPodAutoscalers(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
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
		return read, Blame(ctx, "read the autoscalers and their metrics", err)
	}
	read.Pending, read.Broken = map[string]string{}, map[string]string{}
	byOwner := podsByOwner(scaled, served)
	for _, autoscaler := range autoscalers {
		target := autoscaler.Spec.ScaleTargetRef
		pods := byOwner[objectName{autoscaler.Namespace, target.Kind, target.Name}]
		if pods == nil {
			continue
		}
		load := scaled.Load
		if load == nil {
			load = pods.Resources()
		}
		if !autoscaler.Follows(load) {
			continue
		}
		read.Count, read.Longest = read.Count+1, max(read.Longest, autoscaler.Longest(usualStabilization))
		if autoscaler.Capped() {
			read.Capped = append(read.Capped, autoscaler.Name)
		}
		if why := autoscaler.Inert(*pods); why != "" {
			read.Broken[autoscaler.Namespace+"/"+autoscaler.Name] = why
		} else if why := autoscaler.Pending(load, *pods, scaled.Load != nil); why != "" {
			read.Pending[autoscaler.Namespace+"/"+autoscaler.Name] = why
		}
	}
	return read, nil
}

// podsByOwner sorts the metrics of some pods under everything that an autoscaler could name to scale them.
func podsByOwner(scaled judge.Scaled, served map[types.NamespacedName]metricsv1beta1.PodMetrics) map[objectName]*usage.Pods {
	byOwner := map[objectName]*usage.Pods{}
	for _, object := range scaled.Objects {
		byOwner[objectName{object.Namespace, object.Kind, object.Name}] = &usage.Pods{}
	}
	for _, pod := range scaled.Pods {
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
