package scenario

import (
	"reflect"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// Verb is one row of the table of verbs.
type Verb struct {
	Name, Doc string
	Traits    plan.Traits

	keys  reflect.Type
	build func(*Draft, any) any
}

// Define returns a verb that has the keys K. build checks them and returns the action.
func Define[K, A any](name string, traits plan.Traits, build func(*Draft, *K) A, doc string) *Verb {
	return &Verb{name, doc, traits, reflect.TypeFor[K](), func(d *Draft, keys any) any { return build(d, keys.(*K)) }}
}

// Verbs is the table of verbs.
type Verbs []*Verb

func (v Verbs) named(name string) *Verb {
	if i := slices.IndexFunc(v, func(verb *Verb) bool { return verb.Name == name }); i >= 0 {
		return v[i]
	}
	return nil
}

// names lists the verbs that have a trait, or all for 0.
func (v Verbs) names(trait plan.Traits) (names []string) {
	for _, verb := range v {
		if trait == 0 || verb.Traits.Has(trait) {
			names = append(names, verb.Name)
		}
	}
	return names
}

func (s *stepSpec) readVerb(b *builder, verb *Verb, node *input.Node) {
	if s.verb == nil {
		s.verb = map[string]any{}
	}
	keys := reflect.New(verb.keys)
	s.verb[verb.Name] = nil
	read := b.decodeValue(verb.Name, node, keys.Elem(), constraints{})
	if read {
		s.verb[verb.Name] = keys.Interface()
	}
}

// Draft is a step that is being read. A verb checks its keys through it, and
// fills in what the step's expectations and limits are then checked against.
type Draft struct {
	*builder
	Step *plan.Step
	// Subject describes the objects that the step is about, as far as the file shows them.
	Subject *Contents
	// Lasts is how long the step goes on by design.
	Lasts time.Duration
	// Emptied, if set, says why the step certainly ends without pods.
	Emptied string
	// SaysGoal is set if the verb's own keys say which state to wait for.
	SaysGoal bool
	// IsBranch is set for one of a parallel's steps.
	IsBranch bool

	verb *Verb
	past *history
}

// Unread reports whether the value at a place could not be read, which has been reported.
func (d *Draft) Unread(at input.Position) bool { return d.silenced[at] }

// Include reports another package's error, if there is one.
func (d *Draft) Include(at input.Position, err error) { d.problems.Include(at, err) }

// Pace checks a verb's pacing.
func (d *Draft) Pace(keys PaceKeys, w Written) plan.Pace {
	for _, key := range []string{"rampTo", "pacing"} {
		if w.Has(key) && !w.Has("rate") {
			d.Problem(w.Node.KeyAt(key), "%s needs a rate, such as rate: 20/s", key)
		}
	}
	return plan.Pace{Rate: float64(keys.Rate), RampTo: float64(keys.RampTo), Poisson: keys.Pacing == "poisson"}
}

// Pool reads a pool that the step adds.
func (d *Draft) Pool(keys *PoolKeys) plan.Pool { return d.pool(keys, d.past) }

// Pools are those that there are so far, by name, or nil if the cluster's own nodes are used.
func (d *Draft) Pools() map[string]plan.Pool {
	if !d.hasNodes {
		return nil
	}
	return d.past.pools
}

// OnlyPoolsLabelNodes reports whether nothing so far can have made a node, or labelled one, but the pools and GivenNodes.
func (d *Draft) OnlyPoolsLabelNodes() bool {
	for _, applied := range d.past.applied {
		if len(applied.Kinds) == 0 || len(applied.nodes) > 0 && (applied.sampled || d.Follows("patch")) {
			return false
		}
	}
	return !d.hasOperators && !d.Follows("exec", "patchNodes")
}

// Follows reports whether an earlier step has one of the verbs, or may have.
func (d *Draft) Follows(verbs ...string) bool { return len(d.past.earlier(append(verbs, "")...)) > 0 }

// Creators lists the verbs whose steps can be a target.
func (d *Draft) Creators() []string { return d.verbs.names(plan.Creates) }

// RefersTo checks that name is a finished step with one of the verbs.
func (d *Draft) RefersTo(name string, at input.Position, verbs ...string) bool {
	switch verb, known := d.past.verbs[name]; {
	case !known:
		d.Problem(at, "no earlier %s step is named %.70q%s", text.Or(verbs), name, input.Suggest(name, d.past.earlier(verbs...)))
	case verb == "":
		// The step's verb was unreadable, which has been reported.
	case !slices.Contains(verbs, verb):
		d.Problem(at, "the target must be an earlier %s step, and the verb of %q is %s", text.Or(verbs), name, verb)
	case !d.past.finished[name]:
		d.Problem(at, "%q runs in parallel with this step, so it cannot be its target; move one of them", name)
	default:
		return true
	}
	return false
}

// Target makes the objects of the step that w names the subject or, if it names
// none, all that have not been deleted.
func (d *Draft) Target(name string, w Written) {
	past, at := d.past, w.At("target")
	if !w.Has("target") && !d.Unread(w.At()) {
		d.Subject.Podless = true
		for _, name := range past.earlier(d.Creators()...) {
			if applied := past.applied[name]; past.deletedBy[name] == "" && applied != nil {
				d.Subject.Kinds, d.Subject.Podless = append(d.Subject.Kinds, applied.Kinds...), d.Subject.Podless && applied.Podless
			}
		}
		return
	}
	targets := d.Creators()
	if verb := d.verbs.named(past.verbs[name]); verb != nil && verb.Traits.Has(plan.WritesNodes) && d.Step.Traits.Has(plan.OnlyWaits|plan.Throughout) {
		targets = append(targets, verb.Name)
	}
	if name == "" || !d.RefersTo(name, at, targets...) || past.applied[name] == nil {
		return
	}
	if deleter := past.deletedBy[name]; deleter != "" {
		d.Problem(at, "the objects of %q were already deleted by step %q", name, deleter)
	} else if d.Step.Traits.Has(plan.Removes) {
		past.deletedBy[name] = d.Step.Name
	}
	past.uses, d.Subject = append(past.uses, use{d.Step.Name, name, at}), past.applied[name]
}
