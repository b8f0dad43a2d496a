package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

func listRealNodes(ctx context.Context, c *kube.Client) ([]corev1.Node, error) {
	var nodes []corev1.Node
	err := visit(ctx, c.Typed.CoreV1().Nodes().List, "!"+names.Node, func(node *corev1.Node) {
		if !isFake(node) {
			nodes = append(nodes, *node)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return nodes, nil
}

// warnOfHazards names what on a real cluster reacts badly to fake nodes.
func (in *install) warnOfHazards(ctx context.Context, realNodes []corev1.Node) {
	list, err := kube.List(ctx, in.client.Typed.AppsV1().DaemonSets("").List, metav1.ListOptions{})
	if err != nil {
		in.warn("Cannot tell which DaemonSets will fill the fake nodes: %v", err)
		list = &appsv1.DaemonSetList{}
	}
	var listed []string
	kindnet := false
	for _, set := range list.Items {
		kindnet = kindnet || set.Name == "kindnet"
		if pod := (&corev1.Pod{Spec: set.Spec.Template.Spec}); set.Labels[names.Owner] != in.options.Owner && landsOnFakeNodes(pod) {
			listed = append(listed, set.Namespace+"/"+set.Name)
			in.result.DaemonSets = append(in.result.DaemonSets, DaemonSet{Name: listed[len(listed)-1], Requests: requests(pod)})
		}
	}
	if len(listed) > 0 {
		in.warn("These DaemonSets tolerate the fake nodes' taint and will put a pod on every one: %s", strings.Join(listed, ", "))
	}
	if slices.ContainsFunc(realNodes, func(node corev1.Node) bool { return node.Spec.PodCIDR != "" }) {
		warning := "The cluster gives each node a pod CIDR. Fake nodes use them up too, often after 256 nodes, and new real nodes then get none"
		if kindnet {
			warning += "; kindnet may also crash on nodes that it cannot route to"
		}
		in.warn("%s", warning)
	}
	for _, node := range realNodes {
		if cloud, _, ok := strings.Cut(node.Spec.ProviderID, "://"); ok && cloud != "kind" && cloud != "k3s" {
			in.warn("The cluster runs on %s, whose cloud controller may delete a fake node as soon as it is not Ready", cloud)
			break
		}
	}
}

// landsOnFakeNodes judges by the labels that every pool has.
func landsOnFakeNodes(pod *corev1.Pod) bool {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "fake", Labels: map[string]string{
		names.Node: names.Fake, "type": "kwok", corev1.LabelHostname: "fake",
		corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
	}}}
	matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return matches && err == nil && slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(klog.Logger{}, &fakeTaint, false)
	})
}

// requests allows for the defaulting that a pod gets and its template does
// not: a limit with no request is also the request.
func requests(template *corev1.Pod) corev1.ResourceList {
	pod := template.DeepCopy()
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			effective := corev1.ResourceList{}
			maps.Copy(effective, containers[i].Resources.Limits)
			maps.Copy(effective, containers[i].Resources.Requests)
			containers[i].Resources.Requests = effective
		}
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}
