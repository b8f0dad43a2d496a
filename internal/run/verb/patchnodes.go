package verb

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type patchNodesKeys struct {
	nodeFaultKeys
	Conditions map[string]string                    `json:"conditions" doc:"Maps the types of conditions to True, False or Unknown."`
	Body       scenario.Deferred[scenario.Anything] `json:"body" doc:"A strategic merge patch of labels, annotations, taints or status."`
	scenario.PaceKeys
}

type patchNodes struct {
	nodeChoice
	Conditions map[string]corev1.ConditionStatus
	// Body is the user's patch without its status, which is a subresource.
	Body, Status map[string]any
	Pace         plan.Pace
}

var nodeKind = corev1.SchemeGroupVersion.WithKind("Node")

// patchable lists what a body may change. The rest says which machine a node is, or
// where: an address would be dialled, and a providerID acted on by a cloud's controllers.
var patchable = map[string][]string{
	"metadata": {"labels", "annotations"},
	"spec":     {"taints", "unschedulable"},
	"status":   {"allocatable", "capacity", "conditions", "images", "nodeInfo"},
}

// kubeletConditions are those that a heartbeat writes.
var kubeletConditions = []corev1.NodeConditionType{
	corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable,
}

func readPatchNodes(d *scenario.Draft, keys *patchNodesKeys) engine.Action {
	action := &patchNodes{nodeChoice: readNodeChoice(d, &keys.nodeFaultKeys), Conditions: map[string]corev1.ConditionStatus{}, Pace: d.Pace(keys.PaceKeys, keys.Written)}
	if len(keys.Conditions) == 0 && keys.Body.Node == nil && !d.Unread(keys.At()) && !d.Unread(keys.At("conditions")) {
		d.Problem(keys.At(), "patchNodes needs conditions or a body; its labels only pick the nodes")
	}
	statuses := []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown}
	for kind, given := range keys.Conditions {
		d.CheckLabelKey("condition type", kind, keys.Node.Get("conditions").KeyAt(kind))
		if i := slices.IndexFunc(statuses, func(status corev1.ConditionStatus) bool { return strings.EqualFold(string(status), given) }); i >= 0 {
			action.Conditions[kind] = statuses[i]
		} else {
			d.Problem(keys.At("conditions", kind), "the status of %.70s must be True, False or Unknown, not %.40q", kind, given)
		}
	}
	if keys.Body.Node == nil {
		return action
	}
	if body, ok := d.Expand(keys.Body.Node); ok {
		checkNodePatch(d, body)
		action.Body, _ = body.Plain().(map[string]any)
		d.Learn(action.Body)
		action.Status, _ = action.Body["status"].(map[string]any)
		delete(action.Body, "status")
	}
	return action
}

func checkNodePatch(d *scenario.Draft, body *input.Node) {
	if len(body.Fields) == 0 {
		d.Problem(body.Position, "body must be a mapping of the fields to change")
		return
	}
	for _, part := range body.Fields {
		if patchable[part.Key] == nil || len(part.Value.Fields) == 0 {
			d.Problem(part.Position, "body must have mappings under %s", text.Or(slices.Sorted(maps.Keys(patchable))))
			return
		}
		for _, field := range part.Value.Fields {
			if !slices.Contains(patchable[part.Key], field.Key) {
				d.Problem(field.Position, "under %s, patchNodes can change only %s", part.Key, text.Or(patchable[part.Key]))
				return
			}
			if part.Key == "metadata" {
				checkNodeMarks(d, field)
			}
		}
	}
	if conditions := body.Get("status", "conditions"); conditions != nil {
		for _, condition := range conditions.Items {
			if kind := condition.TextAt("type"); slices.Contains(kubeletConditions, corev1.NodeConditionType(kind)) {
				d.Problem(condition.Position, "a heartbeat would overwrite %s; set it under the step's conditions", kind)
			}
		}
	}
	d.Include(body.Position, input.CheckPatch(nodeKind, body))
}

// checkNodeMarks keeps the labels and annotations by which a node is known to be fake, and the run's.
func checkNodeMarks(d *scenario.Draft, marks input.Field) {
	if marks.Value.Kind != input.Mapping {
		d.Problem(marks.Position, "%s must be a mapping; to remove one, set it to null", marks.Key)
	}
	for _, mark := range marks.Value.Fields {
		d.CheckLabelKey("the key", mark.Key, mark.Position)
		if strings.HasPrefix(mark.Key, "scalesim/") || slices.Contains([]string{names.KWOKNode, corev1.LabelHostname, corev1.LabelNodeExcludeBalancers}, mark.Key) {
			d.Problem(mark.Position, "%s is set by scalesim", mark.Key)
		}
	}
}

// Do implements engine.Action.
func (a *patchNodes) Do(ctx context.Context, s *engine.Step) error {
	resource, err := trackNodes(ctx, s)
	if err != nil {
		return err
	}
	set, err := a.pick(s, timeline.NodesPatched, anyNode)
	if err != nil {
		return err
	}
	err = s.Paced(ctx, a.Pace, len(set.nodes), func(ctx context.Context, i int) error {
		name, requested := set.nodes[i].Name, s.Now()
		answer, err := a.send(ctx, s.Cluster, resource, name)
		if apierrors.IsNotFound(err) && set.nodes[i].Labels[names.Provisioned] != "" {
			return nil // An autoscaler may delete its node at any time.
		} else if err != nil {
			return cluster.Blame(ctx, "node "+name, err)
		}
		trackNode(s, resource, answer, requested)
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.Await(ctx, timeline.AwaitGoal{Requested: true}); err != nil {
		return err
	}
	return a.awaitKubernetes(ctx, set)
}

// awaitKubernetes waits for what Kubernetes does at once about a changed node. Otherwise the next
// step's pods could land on it before its taint does, and a run could end before its evictions.
func (a *patchNodes) awaitKubernetes(ctx context.Context, set *nodeSet) error {
	_, changesSpec := a.Body["spec"]
	if !changesSpec && !slices.ContainsFunc(kubeletConditions, func(kind corev1.NodeConditionType) bool { return a.Conditions[string(kind)] != "" }) {
		return nil
	}
	if err := set.awaitChange(ctx); err != nil {
		return err
	}
	var patch corev1.Node
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(a.Body, &patch); err != nil {
		return err
	}
	taints := slices.DeleteFunc(patch.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectNoExecute })
	if len(taints) == 0 {
		return nil
	}
	s, exposed := set.step, sets.New(uidsOf(ask(set.step, func(v judge.View) []judge.Pod { return v.PodsOn(set.names, false) }))...)
	if len(exposed) == 0 {
		return nil
	}
	var evicted []types.UID
	err := kube.Visit(ctx, s.Cluster.Client.Typed.CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) error {
		if exposed.Has(pod.UID) && evictedAtOnce(pod.Spec.Tolerations, taints) {
			evicted = append(evicted, pod.UID)
		}
		return nil
	})
	if err != nil {
		return cluster.Blame(ctx, "step "+s.Name, err)
	}
	return s.Await(ctx, timeline.AwaitTaintEvictions{Pods: evicted})
}

// evictedAtOnce goes by the first toleration of each taint, as the taint eviction controller does.
func evictedAtOnce(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(taint corev1.Taint) bool {
		i := slices.IndexFunc(tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) })
		return i < 0 || tolerations[i].TolerationSeconds != nil && *tolerations[i].TolerationSeconds <= 0
	})
}

func (a *patchNodes) send(ctx context.Context, c *cluster.Cluster, resource kube.Resource, name string) (after *unstructured.Unstructured, err error) {
	client := c.Client.For(resource, "")
	patch := func(body map[string]any, subresource ...string) {
		var encoded []byte
		if err != nil || len(body) == 0 {
			return
		}
		if encoded, err = json.Marshal(body); err == nil {
			after, err = kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
				return client.Patch(ctx, name, types.StrategicMergePatchType, encoded, patchOptions, subresource...)
			})
		}
	}
	body := a.Body
	if _, replaces, _ := unstructured.NestedFieldNoCopy(body, "spec", "taints"); replaces && c.Fleet.Tainted {
		node, err := kube.Get(ctx, c.Client.Typed.CoreV1().Nodes().Get, name)
		if err != nil {
			return nil, err
		}
		body = keepingFakeTaint(body, node)
	}
	patch(body)
	patch(a.statusPatch(metav1.Now()), "status")
	return after, err
}

// keepingFakeTaint adds to a patch that replaces a node's taints the one that keeps real pods off it.
func keepingFakeTaint(body map[string]any, node *corev1.Node) map[string]any {
	if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&fleet.Taint) }) {
		return body
	}
	body = runtime.DeepCopyJSON(body)
	spec := body["spec"].(map[string]any)
	taints, _ := spec["taints"].([]any)
	spec["taints"] = append(slices.DeleteFunc(taints, func(taint any) bool {
		fields, _ := taint.(map[string]any)
		return fields["key"] == fleet.Taint.Key && fields["effect"] == string(fleet.Taint.Effect)
	}), fleet.Taint)
	return body
}

// statusPatch also notes a kubelet's own conditions on the node, where the stages that write them look.
func (a *patchNodes) statusPatch(now metav1.Time) map[string]any {
	if len(a.Status)+len(a.Conditions) == 0 {
		return nil
	}
	status, kept := map[string]any{}, map[string]string{}
	maps.Copy(status, a.Status)
	conditions, _ := status["conditions"].([]any)
	conditions = slices.Clone(conditions)
	for _, name := range slices.Sorted(maps.Keys(a.Conditions)) {
		kind, is := corev1.NodeConditionType(name), a.Conditions[name]
		conditions = append(conditions, corev1.NodeCondition{
			Type: kind, Status: is, Reason: names.ConditionReason, Message: names.ConditionMessage, LastHeartbeatTime: now, LastTransitionTime: now,
		})
		if status["conditions"] = conditions; slices.Contains(kubeletConditions, kind) {
			kept[names.ConditionPrefix+name] = string(is)
		}
	}
	if len(kept) == 0 {
		return map[string]any{"status": status}
	}
	return map[string]any{"status": status, "metadata": map[string]any{"annotations": kept}}
}
