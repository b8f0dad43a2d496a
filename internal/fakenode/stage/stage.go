// Package stage recognises, checks and compiles KWOK's Stage objects. It needs no cluster.
package stage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// KWOKVersion is the release of KWOK that is linked in.
const KWOKVersion = "v0.8.0"

// The kinds that KWOK plays with controllers of their own.
var (
	Pods  = internalversion.StageResourceRef{APIGroup: "v1", Kind: "Pod"}
	Nodes = internalversion.StageResourceRef{APIGroup: "v1", Kind: "Node"}
)

// Is reports whether kind is KWOK's Stage, in any version.
func Is(kind schema.GroupVersionKind) bool {
	return kind.Group == v1alpha1.GroupVersion.Group && kind.Kind == v1alpha1.StageKind
}

// compiling guards the unlocked global maps of the CEL library that KWOK uses.
var compiling sync.Mutex

// Compile has a stage compile its expressions, which it does at its first match.
func Compile(ctx context.Context, definition *internalversion.Stage) (*lifecycle.Stage, error) {
	compiled := lifecycle.NewStage(definition)
	if compiled == nil {
		return nil, errors.New("it has no selector")
	}
	sample := &lifecycle.Event{Data: &unstructured.Unstructured{Object: map[string]any{}}}
	switch definition.Spec.ResourceRef {
	case Pods:
		sample.Data = &corev1.Pod{}
	case Nodes:
		sample.Data = &corev1.Node{}
	}
	compiling.Lock()
	defer compiling.Unlock()
	if _, err := (lifecycle.Lifecycle{compiled}).Match(ctx, sample); err != nil {
		// An error that comes again is the empty sample's fault, not the stage's.
		if _, again := (lifecycle.Lifecycle{compiled}).Match(ctx, sample); again == nil || again.Error() != err.Error() {
			return nil, err
		}
	}
	return compiled, nil
}

// Check refuses the Stages among objects that KWOK could not play. An API
// server accepts most of them, and the test would run as if they were not
// there. Nothing is evaluated. Errors are input.Problems.
func Check(objects []input.Object) error {
	var problems input.Problems
	for _, object := range objects {
		if object.GroupVersionKind() == v1alpha1.GroupVersion.WithKind(v1alpha1.StageKind) {
			c := checker{object: object}
			c.check()
			problems = append(problems, c.problems...)
		}
	}
	return problems.Err()
}

type checker struct {
	object   input.Object
	kind     v1alpha1.StageResourceRef
	problems input.Problems
}

// report takes a path below spec, written with dots.
func (c *checker) report(path string, err error) {
	if err != nil {
		// CEL draws the expression on further lines.
		cause, _, _ := strings.Cut(err.Error(), "\n")
		c.problems.Add(c.object.Position(strings.Split("spec."+path, ".")...), "Stage %q: spec.%s: %s", c.object.GetName(), path, cause)
	}
}

func (c *checker) check() {
	var stage v1alpha1.Stage
	err := c.object.CheckFields(stage)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(c.object.Object, &stage)
	}
	if err != nil {
		c.problems.Include(c.object.Position(), err)
		return
	}
	spec := stage.Spec
	c.kind = v1alpha1.StageResourceRef{APIGroup: cmp.Or(spec.ResourceRef.APIGroup, "v1"), Kind: spec.ResourceRef.Kind}
	c.checkKind()
	c.checkExpressions(spec)
	for i, step := range spec.Steps {
		if step.Patch != nil {
			c.checkTemplate("steps."+strconv.Itoa(i)+".patch.template", step.Patch.Template)
		}
		if step.Apply != nil {
			c.checkTemplate("steps."+strconv.Itoa(i)+".apply.template", step.Apply.Template)
		}
	}
	//nolint:staticcheck // KWOK still plays the deprecated fields
	if next := spec.Next; next != nil && len(spec.Steps) == 0 {
		c.checkTemplate("next.statusTemplate", next.StatusTemplate)
		for i, patch := range next.Patches {
			c.checkTemplate("next.patches."+strconv.Itoa(i)+".template", patch.Template)
		}
	}
}

var apiVersion = regexp.MustCompile(`^([^/]+/[^/]+|v1)$`)

func (c *checker) checkKind() {
	switch {
	case c.kind.Kind == "":
		c.report("resourceRef.kind", errors.New("it is required"))
	case !apiVersion.MatchString(c.kind.APIGroup) || strings.HasPrefix(c.kind.APIGroup, "core/"):
		c.report("resourceRef.apiGroup", errors.New("despite its name it holds an apiVersion, such as v1 or apps/v1"))
	default:
		c.report("resourceRef.kind", input.CheckKind(schema.FromAPIVersionAndKind(c.kind.APIGroup, c.kind.Kind)))
	}
}

func (c *checker) checkExpressions(spec v1alpha1.StageSpec) {
	if spec.Selector == nil {
		c.report("selector", errors.New("without one the stage matches nothing; {} matches everything"))
	} else {
		for i := range spec.Selector.MatchExpressions {
			c.compilePart("selector.matchExpressions."+strconv.Itoa(i), v1alpha1.StageSpec{}, spec.Selector.MatchExpressions[i])
		}
	}
	if spec.WeightFrom != nil {
		c.compilePart("weightFrom", v1alpha1.StageSpec{WeightFrom: spec.WeightFrom})
	}
	if spec.Delay == nil {
		return
	}
	if from := spec.Delay.DurationFrom; from != nil {
		c.compilePart("delay.durationFrom", v1alpha1.StageSpec{Delay: &v1alpha1.StageDelay{DurationFrom: from}})
	}
	//nolint:staticcheck // the deprecated field is a jq expression too
	if from := spec.Delay.JitterDurationFrom; from != nil && from.JQ == nil && from.ExpressionFrom == "" {
		c.report("delay.jitterDurationFrom", errors.New("KWOK "+KWOKVersion+" ignores it unless it has a jq expression"))
	} else if from != nil {
		c.compilePart("delay.jitterDurationFrom", v1alpha1.StageSpec{Delay: &v1alpha1.StageDelay{JitterDurationFrom: from}})
	}
}

// compilePart compiles a stage of one expression, since KWOK stops at the first
// error and does not say where it is. The label keeps it from being evaluated.
func (c *checker) compilePart(path string, part v1alpha1.StageSpec, expressions ...v1alpha1.MatchExpression) {
	part.ResourceRef = c.kind
	part.Selector = &v1alpha1.StageSelector{MatchLabels: map[string]string{"never": "matches"}, MatchExpressions: expressions}
	definition, err := internalversion.ConvertToInternalStage(&v1alpha1.Stage{Spec: part})
	if err == nil {
		_, err = Compile(context.Background(), definition)
	}
	c.report(path, err)
}

// templateFunctions are those that upstream's controllers add for their kinds.
var templateFunctions = map[internalversion.StageResourceRef][]string{
	Nodes: {"NodeIP", "NodeName", "NodePort"},
	Pods:  {"NodeIP", "NodeIPWith", "NodeIPsWith", "PodIP", "PodIPWith", "PodIPsWith"},
}

func (c *checker) checkTemplate(path, template string) {
	functions := gotpl.FuncMap{}
	for _, name := range templateFunctions[internalversion.StageResourceRef(c.kind)] {
		functions[name] = func() string { return "" }
	}
	// An object that JSON cannot encode stops the renderer between parsing and running.
	_, err := gotpl.NewRenderer(functions).ToText(template, func() {})
	if _, parsed := errors.AsType[*json.UnsupportedTypeError](err); !parsed {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		c.report(path, errors.New(strings.Replace(err.Error(), "template: _:", "line ", 1)))
	}
}
