package installer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// risk is what fake nodes can do to a real workload, in the words that users read.
type risk string

const (
	riskSpread     risk = "New pods may stay Pending, because their hard topology spread counts the fake zones or hosts"
	riskTolerates  risk = "New pods may land on a fake node, where they never start, because they tolerate every taint"
	riskUntainted  risk = "New pods may land on a fake node and show as Ready although nothing runs, because the nodes have no taint"
	riskProportion risk = "These scale a workload by the number of nodes or cores, and will count the fake ones"
	riskCloud      risk = "These may stop adding real nodes, or move pods off them, because they count the fake ones"
)

// nodeCounters are the programs that act on the number of nodes, by a part of their image's name.
var nodeCounters = map[string]risk{
	"cluster-proportional-": riskProportion, "cpvpa": riskProportion, "addon-resizer": riskProportion,
	"cluster-autoscaler": riskCloud, "karpenter/controller": riskCloud,
}

// survey collects the real workloads that some planned nodes put at risk.
type survey struct {
	planned []*corev1.Node
	real    []corev1.Node
	atRisk  map[risk]sets.Set[string]
}

// risksOf judges the pods of one workload.
func (s *survey) risksOf(spec *corev1.PodSpec) sets.Set[risk] {
	risks := sets.New[risk]()
	if kubelet.AsksForFakeNodes(spec) {
		return risks
	}
	for _, container := range spec.Containers {
		for part, effect := range nodeCounters {
			if strings.Contains(container.Image, part) {
				risks.Insert(effect)
			}
		}
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec})
	for _, node := range s.planned {
		selected, _ := affinity.Match(node) // The scheduler, too, takes a broken term for no match.
		_, repelled := schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, spec.Tolerations,
			func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, false)
		switch {
		case !selected || repelled:
			if s.skews(spec.TopologySpreadConstraints, node, selected, repelled) {
				risks.Insert(riskSpread)
			}
		case kubelet.IsTainted(node):
			risks.Insert(riskTolerates)
		default:
			risks.Insert(riskUntainted)
		}
	}
	return risks
}

// skews reports whether a node that cannot take a pod still gives one of the
// pod's hard constraints a new domain. That domain stays empty, so the others
// can hold no more than maxSkew pods each.
func (s *survey) skews(constraints []corev1.TopologySpreadConstraint, node *corev1.Node, selected, repelled bool) bool {
	skewed := false
	for _, c := range constraints {
		if c.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		domain, has := node.Labels[c.TopologyKey]
		if !has {
			return false // The scheduler counts only nodes that have every constraint's key.
		}
		counted := (selected || ptr.Deref(c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyIgnore) &&
			(!repelled || ptr.Deref(c.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyIgnore)
		skewed = skewed || counted && !slices.ContainsFunc(s.real, func(n corev1.Node) bool { return n.Labels[c.TopologyKey] == domain })
	}
	return skewed
}

func (s *survey) add(workload string, spec *corev1.PodSpec) {
	for r := range s.risksOf(spec) {
		if s.atRisk[r] == nil {
			s.atRisk[r] = sets.New[string]()
		}
		s.atRisk[r].Insert(workload)
	}
}

// workloadOf names what would replace a pod, or the pod itself if nothing would.
func workloadOf(pod *corev1.Pod) string {
	kind, name := "Pod", pod.Name
	if owner := metav1.GetControllerOf(pod); owner != nil {
		kind, name = owner.Kind, owner.Name
	}
	if deployment, ok := strings.CutSuffix(name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && kind == "ReplicaSet" {
		kind, name = "Deployment", deployment
	}
	return kind + " " + pod.Namespace + "/" + name
}

// mayMove reports whether a pod, or a successor of it, is yet to be scheduled.
// DaemonSets have a warning of their own.
func mayMove(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return pod.Spec.NodeName == ""
	}
	return owner.Kind != "DaemonSet" && owner.Kind != "Node" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// mostNamed keeps the summary short where nearly every workload is at risk.
const mostNamed = 30

// summary has one line for each risk, and is empty if there is none.
func (s *survey) summary() string {
	var lines []string
	for _, r := range []risk{riskSpread, riskTolerates, riskUntainted, riskProportion, riskCloud} {
		if workloads := s.atRisk[r]; len(workloads) > 0 {
			lines = append(lines, fmt.Sprintf("%s: %s", r, abridgeTo(mostNamed, sets.List(workloads))))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return "Fake nodes put real workloads at risk.\n  " + strings.Join(lines, "\n  ")
}

// warnOfRisks names the real workloads that the planned nodes would disturb.
// Pods stand for workloads of every kind; templates add those that have no pod just now.
func (in *install) warnOfRisks(ctx context.Context, realNodes []corev1.Node) error {
	if len(in.options.Planned) == 0 {
		return nil
	}
	s := &survey{planned: in.options.Planned, real: realNodes, atRisk: map[risk]sets.Set[string]{}}
	addTemplate := func(kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		s.add(kind+" "+meta.Namespace+"/"+meta.Name, &template.Spec)
	}
	typed, others := in.client.Typed, "!"+names.Owner+",!"+sharedLabel
	err := cmp.Or(
		visit(ctx, typed.CoreV1().Pods("").List, others, func(pod *corev1.Pod) {
			if mayMove(pod) {
				s.add(workloadOf(pod), &pod.Spec)
			}
		}),
		visit(ctx, typed.AppsV1().Deployments("").List, others, func(d *appsv1.Deployment) { addTemplate("Deployment", &d.ObjectMeta, &d.Spec.Template) }),
	)
	if err != nil {
		return fmt.Errorf("look for real workloads that fake nodes would disturb: %w", err)
	}
	// The user need not be allowed to list these, whose pods have been seen if they have any.
	_ = visit(ctx, typed.AppsV1().StatefulSets("").List, others, func(set *appsv1.StatefulSet) {
		addTemplate("StatefulSet", &set.ObjectMeta, &set.Spec.Template)
	})
	_ = visit(ctx, typed.BatchV1().CronJobs("").List, others, func(job *batchv1.CronJob) {
		addTemplate("CronJob", &job.ObjectMeta, &job.Spec.JobTemplate.Spec.Template)
	})
	in.result.Risks = s.summary()
	if in.result.Risks == "" {
		return nil
	}
	in.warn("%s", in.result.Risks)
	if in.options.Confirm == nil {
		return nil
	}
	return in.options.Confirm(ctx)
}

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

// warnOfSideEffects names what on a real cluster reacts badly to fake nodes.
func (in *install) warnOfSideEffects(ctx context.Context, realNodes []corev1.Node) {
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
