package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// nodesPerLeaseWorker keeps up with renewals every 7.5 s at 75 ms a request.
const nodesPerLeaseWorker = 100

// runInCluster applies one Deployment for each shard and waits for them.
func (in *install) runInCluster(ctx context.Context, set *controllerSet) error {
	if err := in.applyInClusterStages(ctx); err != nil {
		return err
	}
	if in.appliesManifest() {
		if err := in.applyDeployments(ctx, set); err != nil {
			return fmt.Errorf("install KWOK's controller: %w", err)
		}
	}
	deployments, err := listDeployments(ctx, in.client, sharedLabel)
	if err != nil {
		return err
	}
	return in.awaitDeployments(ctx, deployments)
}

func (in *install) applyDeployments(ctx context.Context, set *controllerSet) error {
	var companions objects
	for _, object := range in.bundle.companions {
		companions = append(companions, sized(object, set.Nodes))
	}
	if err := in.ensureAll(ctx, companions, partController); err != nil {
		return err
	}
	for shard, config := range set.configs(in.record.ServiceAccount, false) {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(shardDeployment(in.bundle.deployment, shard, config))
		if err != nil {
			return err
		}
		delete(content, "status")
		object := &unstructured.Unstructured{Object: content}
		if ours, err := in.ensure(ctx, object, partController); err != nil {
			return err
		} else if !ours {
			return fmt.Errorf("%s is somebody else's and does not run: repair or delete it, or use the local controller", kube.Describe(object))
		}
	}
	return nil
}

// shardDeployment fits the manifest's Deployment to one shard. KWOK's flags
// override its configuration file, and a later flag an earlier one.
func shardDeployment(template *appsv1.Deployment, shard int, config kwok.Config) *appsv1.Deployment {
	d := template.DeepCopy()
	d.Name = shardName(d.Name, shard)
	d.Spec.Replicas = new(int32(1))
	d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	d.Spec.Selector.MatchLabels = with(d.Spec.Selector.MatchLabels, names.Shard, strconv.Itoa(shard))
	d.Spec.Template.Labels = with(with(d.Spec.Template.Labels, names.Shard, strconv.Itoa(shard)), sharedLabel, partController)

	pod := &d.Spec.Template.Spec
	avoidFakeNodes(pod)
	// With the policy spelt out, the pod is refused if somebody else's class of that name does preempt.
	pod.PriorityClassName, pod.Priority, pod.PreemptionPolicy = priorityClass, nil, new(corev1.PreemptNever)
	container := &pod.Containers[max(kwokContainer(pod), 0)]
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	container.Args = append(container.Args,
		"--manage-all-nodes=false",
		"--manage-nodes-with-annotation-selector="+config.AnnotationSelector,
		"--manage-nodes-with-label-selector="+config.LabelSelector,
		"--cidr="+config.PodCIDR)
	if config.LeaseSeconds > 0 {
		container.Args = append(container.Args, "--node-lease-duration-seconds="+strconv.Itoa(config.LeaseSeconds))
	}
	return d
}

// avoidFakeNodes keeps a pod off nodes where it would look Running and run nothing.
func avoidFakeNodes(pod *corev1.PodSpec) {
	if pod.Affinity == nil {
		pod.Affinity = &corev1.Affinity{}
	}
	if pod.Affinity.NodeAffinity == nil {
		pod.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	required := &pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil || len((*required).NodeSelectorTerms) == 0 {
		*required = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)}
	}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		for _, rule := range []corev1.NodeSelectorRequirement{
			{Key: "type", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"kwok"}},
			{Key: names.Node, Operator: corev1.NodeSelectorOpDoesNotExist},
		} {
			if !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.String() == rule.String() }) {
				term.MatchExpressions = append(term.MatchExpressions, rule)
			}
		}
	}
}

// sized sets, in a ConfigMap that holds KWOK's configuration, the options that
// have no flag. Any other object comes back as it is.
func sized(object *unstructured.Unstructured, nodes int) *unstructured.Unstructured {
	object = object.DeepCopy()
	files, _, _ := unstructured.NestedStringMap(object.Object, "data")
	for name, text := range files {
		documents := strings.Split(text, "\n---")
		for i, document := range documents {
			var config map[string]any
			if yaml.Unmarshal([]byte(document), &config) != nil || config["kind"] != "KwokConfiguration" {
				continue
			}
			options, ok := config["options"].(map[string]any)
			if !ok {
				continue
			}
			workers, _ := options["nodeLeaseParallelism"].(float64)
			options["nodeLeaseParallelism"] = max(int(workers), nodes/nodesPerLeaseWorker)
			// It has no fallback for servers on which WatchList is off.
			options["enablePodsOnNodeSyncStreamWatch"] = false
			if encoded, err := yaml.Marshal(config); err == nil {
				documents[i] = "\n" + string(encoded)
			}
		}
		_ = unstructured.SetNestedField(object.Object, strings.Join(documents, "\n---"), "data", name) // data is a map.
	}
	return object
}

func listDeployments(ctx context.Context, c *kube.Client, selector string) ([]appsv1.Deployment, error) {
	list, err := kube.List(ctx, c.Typed.AppsV1().Deployments("").List, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("list Deployments: %w", err)
	}
	return list.Items, nil
}

// controllerDeployments lists those that drive the fake nodes.
func controllerDeployments(ctx context.Context, c *kube.Client, foreign bool) ([]appsv1.Deployment, error) {
	if foreign {
		return foreignDeployments(ctx, c)
	}
	return listDeployments(ctx, c, sharedLabel)
}

func notReady(d appsv1.Deployment) bool {
	return d.Status.ObservedGeneration < d.Generation || d.Status.ReadyReplicas == 0 || d.Status.UpdatedReplicas < d.Status.Replicas
}

func (in *install) awaitDeployments(ctx context.Context, deployments []appsv1.Deployment) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startPatience, fmt.Errorf("gave up after %s", startPatience))
	defer cancel()
	if slices.ContainsFunc(deployments, notReady) {
		in.progress("Waiting for KWOK's Deployment")
	}
	return each(ctx, deployments, func(ctx context.Context, d appsv1.Deployment) error {
		if err := in.followDeployment(ctx, &d, true); err != nil {
			return fmt.Errorf("wait for KWOK's Deployment %s/%s: %w", d.Namespace, d.Name, err)
		}
		return nil
	})
}

// followDeployment returns an error once a Deployment is not worth waiting for,
// or when ctx ends. With untilReady, it returns nil when the Deployment is ready.
func (in *install) followDeployment(ctx context.Context, d *appsv1.Deployment, untilReady bool) error {
	why := "it is not ready"
	// since holds when each kind of trouble began, by its patience.
	since := map[time.Duration]time.Time{}
	for {
		if !notReady(*d) {
			if untilReady {
				return nil
			}
			clear(since)
		} else if reason, patience := diagnose(ctx, in.client, d); ctx.Err() == nil {
			why, since[patience] = reason, cmp.Or(since[patience], time.Now())
			if time.Since(since[patience]) >= patience {
				return errors.New(why)
			}
		}
		if cause := kube.Sleep(ctx, 250*time.Millisecond); cause != nil {
			return fmt.Errorf("%s: %w", why, cause)
		}
		latest, err := kube.Get(ctx, in.client.Typed.AppsV1().Deployments(d.Namespace).Get, d.Name)
		if err != nil {
			return fmt.Errorf("%s: %w", why, err)
		}
		d = latest
	}
}
