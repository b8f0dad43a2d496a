package scenario

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/words"
)

func (b *builder) pace(spec paceSpec, w written) Pace {
	for _, key := range []string{"rampTo", "pacing"} {
		if w.has(key) && !w.has("rate") {
			b.problem(w.node.KeyAt(key), "%s needs a rate, such as rate: 20/s", key)
		}
	}
	return Pace{Rate: float64(spec.Rate), RampTo: float64(spec.RampTo), Poisson: spec.Pacing == "poisson"}
}

// mayScale is true of a custom kind, whose scale subresource only a cluster knows of.
func mayScale(kind schema.GroupVersionKind) bool {
	if input.IsBuiltin(kind) {
		return kind.Kind != "DaemonSet" && slices.Contains(serviceKinds, kind.Kind)
	}
	return kind.Kind != "CustomResourceDefinition"
}

func (b *builder) scale(step *Step, spec *scaleSpec, past *history) *contents {
	step.Action = &Scale{spec.Target, spec.Replicas, b.pace(spec.paceSpec, spec.written)}
	target := b.target(step, spec.Target, spec.written, past)
	if len(target.kinds) > 0 && !slices.ContainsFunc(target.kinds, mayScale) {
		b.problem(spec.at("target"), "%q has nothing to scale: a %s has no replicas", spec.Target, words.Or(target.kindNames()))
	}
	return target
}

var patchTypes = map[string]types.PatchType{
	"strategic": types.StrategicMergePatchType, "merge": types.MergePatchType, "json": types.JSONPatchType,
}

func (b *builder) patch(step *Step, spec *patchSpec, past *history) *contents {
	patch := &Patch{Target: spec.Target, Kind: spec.Kind, Type: patchTypes[spec.Type], Pace: b.pace(spec.paceSpec, spec.written)}
	step.Action = patch
	target := b.target(step, spec.Target, spec.written, past)
	kinds := slices.DeleteFunc(slices.Clone(target.kinds), func(kind schema.GroupVersionKind) bool { return spec.Kind != "" && kind.Kind != spec.Kind })
	if len(kinds) == 0 && len(target.kinds) > 0 {
		b.problem(spec.at("kind"), "%q has no %s; kind must be %s", spec.Target, spec.Kind, words.Or(target.kindNames()))
	}
	if spec.Body.node == nil || b.silenced[spec.at("type")] {
		return target
	}
	body, ok := b.expand(spec.Body.node)
	switch {
	case !ok:
	case spec.Type == "json":
		b.checkJSONPatch(body)
	case body.Kind == input.List:
		b.problem(body.Position, "a list of operations needs type: json")
	case len(body.Fields) == 0:
		b.problem(body.Position, "body must be a mapping of the fields to change")
	default:
		b.checkMergePatch(body, kinds, spec)
	}
	var err error
	patch.Body, err = json.Marshal(body.Plain())
	b.problems.Include(body.Position, err)
	return target
}

func (b *builder) checkMergePatch(body *input.Node, kinds []schema.GroupVersionKind, spec *patchSpec) {
	var problems input.Problems
	var fitting, unfit []string
	for _, kind := range kinds {
		if spec.Type == "strategic" && !input.IsBuiltin(kind) {
			b.problem(spec.at("type"), "a %s has no strategic merge; use type: merge", kind.Kind)
		}
		if err := input.CheckPatch(kind, body); err != nil {
			problems.Include(body.Position, err)
			unfit = appendNew(unfit, kind.Kind)
		} else {
			fitting = append(fitting, kind.Kind)
		}
	}
	if len(fitting) > 0 && len(unfit) > 0 {
		b.problem(body.Position, "the patch does not fit the target's %s; add kind: %s", words.Or(unfit), fitting[0])
		return
	}
	b.problems = append(b.problems, problems...)
}

// jsonPatchOperands names the key that each operation needs besides its path.
var jsonPatchOperands = map[string]string{"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from", "remove": "path"}

func (b *builder) checkJSONPatch(body *input.Node) {
	if len(body.Items) == 0 {
		b.problem(body.Position, "with type: json, body must be a list of operations such as {op: replace, path: /spec/paused, value: true}")
	}
	for _, operation := range body.Items {
		name := b.textAt(operation, "op")
		if operand, known := jsonPatchOperands[name]; !known {
			b.problem(operation.At("op"), "op must be add, remove, replace, move, copy or test")
		} else if operation.Get(operand) == nil {
			b.problem(operation.Position, "%s needs the key %q", name, operand)
		}
		if !strings.HasPrefix(b.textAt(operation, "path"), "/") {
			b.problem(operation.At("path"), "path must start with /")
		}
	}
}

func (b *builder) delete(step *Step, spec *deleteSpec, past *history) *contents {
	step.Action = &Delete{spec.Target, b.pace(spec.paceSpec, spec.written)}
	target := b.target(step, spec.Target, spec.written, past)
	if past.applied[spec.Target] != nil && past.deletedBy[spec.Target] == "" {
		past.deletedBy[spec.Target] = step.Name
	}
	return target
}

func (b *builder) wait(step *Step, spec *waitSpec, past *history) *contents {
	wait := &Wait{Target: spec.Target, Namespace: spec.Namespace, Selector: spec.Selector, Count: spec.Count, State: state.State(spec.State)}
	step.Action = wait
	b.exclusive("wait", spec.written, true, "target", "kind")
	b.exclusive("wait", spec.written, false, "state", "condition")
	subject := &contents{}
	if spec.has("target") {
		subject = b.target(step, spec.Target, spec.written, past)
		for _, key := range []string{"apiVersion", "namespace", "selector"} {
			if spec.has(key) && !spec.has("kind") {
				b.problem(spec.node.KeyAt(key), "%s goes with kind, not with target", key)
			}
		}
		if spec.Count != nil && subject.objects > 0 && *spec.Count > subject.objects {
			b.problem(spec.at("count"), "count is %d, but %q has only %d", *spec.Count, spec.Target, subject.objects)
		}
	} else if spec.Kind != "" {
		wait.Kind = b.awaitedKind(spec)
		subject.kinds = []schema.GroupVersionKind{wait.Kind}
	}
	if wait.State != "" {
		b.checkReachable(wait.State, subject, spec.Count == nil, spec.at("state"))
	}
	if spec.Condition != "" {
		var err error
		if wait.Condition, err = state.CompileCondition(spec.Condition); err != nil {
			b.problem(spec.at("condition"), "condition: %v", err)
		}
	}
	return subject
}

func (b *builder) awaitedKind(spec *waitSpec) schema.GroupVersionKind {
	version, err := schema.ParseGroupVersion(spec.APIVersion)
	if err != nil || version.Version == "" {
		b.problem(spec.at("apiVersion"), "wait needs the kind's apiVersion, such as v1 or apps/v1")
	}
	kind := version.WithKind(spec.Kind)
	b.problems.Include(spec.at("kind"), input.CheckKind(kind))
	if !spec.has("count") {
		b.problem(spec.at(), "wait needs a count with kind, so that finding no objects cannot pass")
	}
	if spec.Namespace != "" {
		b.checkDNSLabel("namespace", spec.Namespace, spec.at("namespace"))
	}
	b.checkLabels(spec.written, "selector", spec.Selector)
	return kind
}

func (b *builder) hold(step *Step, spec *holdSpec, past *history) *contents {
	step.Action = &Hold{spec.Target, time.Duration(spec.Duration)}
	if !spec.has("target") && len(past.earlier("apply", "")) == 0 {
		b.problem(spec.at(), "there is nothing to hold: no earlier step applies anything")
	}
	return b.targetOrEverything(step, spec.Target, spec.written, past)
}

func (b *builder) exec(spec *execSpec) *Exec {
	command := b.command(spec.Command.node, spec.Env.node, spec.Dir)
	if _, overridden := command.Env["KUBECONFIG"]; overridden {
		b.problem(spec.Env.node.KeyAt("KUBECONFIG"), "KUBECONFIG is set by scalesim, to the run's cluster")
	}
	return &Exec{command}
}

func (b *builder) restart(spec *restartSpec) *Restart {
	if names := b.processNames(); !slices.Contains(names, spec.Process) {
		b.problem(spec.at("process"), "no process is named %.70q%s", spec.Process, input.Suggest(spec.Process, names))
	}
	return &Restart{spec.Process}
}
