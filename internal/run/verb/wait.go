package verb

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type waitKeys struct {
	scenario.Written
	Target     string             `json:"target" doc:"An earlier apply, addNodes or patchNodes step."`
	APIVersion string             `json:"apiVersion"`
	Kind       string             `json:"kind"`
	Namespace  string             `json:"namespace" doc:"Default: the run's namespaces."`
	Selector   map[string]string  `json:"selector"`
	Count      *int               `json:"count" jsonschema:"minimum=0" doc:"Exactly how many objects must match."`
	State      scenario.StateName `json:"state"`
	Condition  string             `json:"condition" doc:"A CEL condition on each object."`

	NodesStableFor scenario.Period `json:"nodesStableFor" doc:"In place of the other keys: wait until no node has come, gone or changed for this long."`
}

type wait struct {
	// Either Target or Kind is set.
	Target string
	Kind   schema.GroupVersionKind
	// Namespace defaults to the run's namespaces.
	Namespace string
	Selector  map[string]string
	// Count is exactly how many objects must match. It is nil only with Target,
	// and then means all of them.
	Count *int
	// At most one of State and Condition is set; neither means each kind's goal.
	State     state.State
	Condition *state.Condition
}

func readWait(d *scenario.Draft, keys *waitKeys) engine.Action {
	if keys.Has("nodesStableFor") {
		return readStableNodes(d, keys)
	}
	action := &wait{Target: keys.Target, Namespace: keys.Namespace, Selector: keys.Selector, Count: keys.Count, State: state.State(keys.State)}
	d.SaysGoal = keys.State != "" || keys.Condition != ""
	d.Exclusive("wait", keys.Written, true, "target", "kind")
	d.Exclusive("wait", keys.Written, false, "state", "condition")
	if keys.Has("target") {
		d.Target(keys.Target, keys.Written)
		for _, key := range []string{"apiVersion", "namespace", "selector"} {
			if keys.Has(key) && !keys.Has("kind") {
				d.Problem(keys.Node.KeyAt(key), "%s goes with kind, not with target", key)
			}
		}
		if keys.Count != nil && d.Subject.Objects > 0 && *keys.Count > d.Subject.Objects {
			d.Problem(keys.At("count"), "count is %d, but %q has only %d", *keys.Count, keys.Target, d.Subject.Objects)
		}
	} else if keys.Kind != "" {
		action.Kind = awaitedKind(d, keys)
		d.Subject.Kinds = []schema.GroupVersionKind{action.Kind}
	}
	if action.State != "" {
		d.CheckReachable(action.State, d.Subject, keys.Count == nil, keys.At("state"))
	}
	if keys.Condition != "" {
		var err error
		action.Condition, err = state.CompileCondition(keys.Condition)
		if err != nil {
			d.Problem(keys.At("condition"), "condition: %v", err)
		}
	}
	return action
}

func awaitedKind(d *scenario.Draft, keys *waitKeys) schema.GroupVersionKind {
	version, err := schema.ParseGroupVersion(keys.APIVersion)
	if err != nil || version.Version == "" {
		d.Problem(keys.At("apiVersion"), "wait needs the kind's apiVersion, such as v1 or apps/v1")
	}
	kind := version.WithKind(keys.Kind)
	d.Include(keys.At("kind"), input.CheckKind(kind))
	if !keys.Has("count") {
		d.Problem(keys.At(), "wait needs a count with kind, so that finding no objects cannot pass")
	}
	if keys.Namespace != "" {
		d.CheckDNSLabel("namespace", keys.Namespace, keys.At("namespace"))
	}
	d.CheckLabels(keys.Written, "selector", keys.Selector)
	return kind
}

// Asks implements engine.Asker.
func (a *wait) Asks() string {
	if a.Condition == nil {
		return ""
	}
	return a.Condition.String()
}

// AwaitedKind is empty for a wait on a target.
func (a *wait) AwaitedKind() string { return a.Kind.Kind }

// stableNodes is the wait until the nodes have stopped changing.
type stableNodes struct{ For time.Duration }

func readStableNodes(d *scenario.Draft, keys *waitKeys) engine.Action {
	for _, field := range keys.Node.Fields {
		if field.Key != "nodesStableFor" {
			d.Problem(field.Position, "%.40s does not go with nodesStableFor; put it into a wait of its own", field.Key)
		}
	}
	if quiet := time.Duration(keys.NodesStableFor); d.Step.Timeout > 0 && d.Step.Timeout <= quiet {
		d.Problem(keys.At("nodesStableFor"), "the step's timeout must be longer than %s", quiet)
	}
	return &stableNodes{time.Duration(keys.NodesStableFor)}
}

// Do implements engine.Action.
func (a *stableNodes) Do(ctx context.Context, s *engine.Step) error {
	return s.Await(ctx, timeline.AwaitStableNodes{For: a.For})
}

// Do implements engine.Action.
func (a *wait) Do(ctx context.Context, s *engine.Step) error {
	s.Append(timeline.Targeted{Target: a.Target})
	goal := timeline.AwaitGoal{State: a.State, Count: a.Count, Kind: a.Kind.Kind, Insists: true, Condition: a.Asks()}
	if a.Target == "" {
		if err := a.watch(ctx, s); err != nil {
			return err
		}
	}
	defer countObjects(s)
	return s.Await(ctx, goal)
}

func (a *wait) watch(ctx context.Context, s *engine.Step) error {
	resource, err := s.Cluster.Client.Resource(ctx, a.Kind)
	if err != nil {
		return cluster.Blame(ctx, "step "+s.Name, err)
	}
	inScope := s.Cluster.UsesNamespace
	if a.Namespace != "" {
		inScope = func(name string) bool { return name == a.Namespace }
	}
	return s.Watch(ctx, resource, labels.Set(a.Selector).String(), inScope)
}
