package verb

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

type patchKeys struct {
	scenario.Written
	Target string                               `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	Kind   string                               `json:"kind" doc:"Patch only the target's objects of this kind."`
	Type   string                               `json:"type" jsonschema:"enum=strategic,enum=merge,enum=json"`
	Body   scenario.Deferred[scenario.Anything] `json:"body" jsonschema:"required" doc:"A mapping, or for type json a list of operations."`
	scenario.PaceKeys
}

type patch struct {
	Target string
	// Kind, if set, leaves the target's other objects alone.
	Kind string
	// Type is empty for strategic merge where the kind has it, and merge elsewhere.
	Type types.PatchType
	// Body is JSON.
	Body []byte
	Pace plan.Pace
}

var patchTypes = map[string]types.PatchType{
	"strategic": types.StrategicMergePatchType, "merge": types.MergePatchType, "json": types.JSONPatchType,
}

func readPatch(d *scenario.Draft, keys *patchKeys) engine.Action {
	action := &patch{Target: keys.Target, Kind: keys.Kind, Type: patchTypes[keys.Type], Pace: d.Pace(keys.PaceKeys, keys.Written)}
	d.Target(keys.Target, keys.Written)
	target := d.Subject
	kinds := slices.DeleteFunc(slices.Clone(target.Kinds), func(kind schema.GroupVersionKind) bool { return keys.Kind != "" && kind.Kind != keys.Kind })
	if len(kinds) == 0 && len(target.Kinds) > 0 {
		d.Problem(keys.At("kind"), "%q has no %s; kind must be %s", keys.Target, keys.Kind, text.Or(target.KindNames()))
	}
	if keys.Body.Node == nil || d.Unread(keys.At("type")) {
		return action
	}
	body, ok := d.Expand(keys.Body.Node)
	switch {
	case !ok:
	case keys.Type == "json":
		checkJSONPatch(d, body)
	case body.Kind == input.List:
		d.Problem(body.Position, "a list of operations needs type: json")
	case len(body.Fields) == 0:
		d.Problem(body.Position, "body must be a mapping of the fields to change")
	default:
		checkMergePatch(d, body, kinds, keys)
	}
	plain := body.Plain()
	d.ScaleDelays(plain)
	d.ScaleDeadlines(plain, body.Position)
	d.Learn(plain)
	var err error
	action.Body, err = json.Marshal(plain)
	d.Include(body.Position, err)
	return action
}

func checkMergePatch(d *scenario.Draft, body *input.Node, kinds []schema.GroupVersionKind, keys *patchKeys) {
	var problems input.Problems
	var fitting, unfit []string
	for _, kind := range kinds {
		if keys.Type == "strategic" && !input.IsBuiltin(kind) {
			d.Problem(keys.At("type"), "a %s has no strategic merge; use type: merge", kind.Kind)
		}
		if err := input.CheckPatch(kind, body); err != nil {
			problems.Include(body.Position, err)
			unfit = append(unfit, kind.Kind)
		} else {
			fitting = append(fitting, kind.Kind)
		}
	}
	if len(fitting) > 0 && len(unfit) > 0 {
		d.Problem(body.Position, "the patch does not fit the target's %s; add kind: %s", text.Or(slices.Compact(unfit)), fitting[0])
		return
	}
	d.Include(body.Position, problems.Err())
}

// jsonPatchOperands names the key that each operation needs besides its path.
var jsonPatchOperands = map[string]string{"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from", "remove": "path"}

func checkJSONPatch(d *scenario.Draft, body *input.Node) {
	if len(body.Items) == 0 {
		d.Problem(body.Position, "with type: json, body must be a list of operations such as {op: replace, path: /spec/paused, value: true}")
	}
	for _, operation := range body.Items {
		name := d.TextAt(operation, "op")
		if operand, known := jsonPatchOperands[name]; !known {
			d.Problem(operation.At("op"), "op must be add, remove, replace, move, copy or test")
		} else if operation.Get(operand) == nil {
			d.Problem(operation.Position, "%s needs the key %q", name, operand)
		}
		if !strings.HasPrefix(d.TextAt(operation, "path"), "/") {
			d.Problem(operation.At("path"), "path must start with /")
		}
	}
}

// Do implements engine.Action.
func (a *patch) Do(ctx context.Context, s *engine.Step) error {
	send := func(ctx context.Context, client dynamic.ResourceInterface, object judge.Object) (after *unstructured.Unstructured, err error) {
		patchType := cmp.Or(a.Type, types.MergePatchType)
		if a.Type == "" && input.IsBuiltin(object.Resource.GroupVersion().WithKind(object.Kind)) {
			patchType = types.StrategicMergePatchType
		}
		if s.Cluster.Real {
			if err := a.checkStaysConfined(ctx, s, client, object.Name, patchType); err != nil {
				return nil, err
			}
		}
		return kube.PatchOnce(ctx, client, object.Name, patchType, a.Body, patchOptions)
	}
	wants := func(object judge.Object) bool { return a.Kind == "" || object.Kind == a.Kind }
	return change{target: a.Target, pace: a.Pace, wants: wants, send: send, setsGoal: true}.do(ctx, s)
}

// checkStaysConfined tries a patch out, since one that replaced a pod template
// would let its pods reach real nodes.
func (a *patch) checkStaysConfined(ctx context.Context, s *engine.Step, client dynamic.ResourceInterface, name string, patchType types.PatchType) error {
	dryRun := patchOptions
	dryRun.DryRun = []string{metav1.DryRunAll}
	patched, err := kube.PatchOnce(ctx, client, name, patchType, a.Body, dryRun)
	if err != nil {
		return err
	}
	if !fleet.IsConfined(patched) {
		return outcome.BadInput("the patch takes scalesim's node selector off %s, whose pods could then reach real nodes", kube.Describe(patched))
	}
	return s.Cluster.CheckNodeNames("the patch", patched)
}
