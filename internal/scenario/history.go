package scenario

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/words"
)

// history is what the steps so far have done, as far as the file shows it.
type history struct {
	// verbs maps every step name that is taken to its verb.
	verbs map[string]string
	// finished holds the steps that have ended. The others in verbs are the
	// enclosing steps and parallel siblings.
	finished map[string]bool
	applied  map[string]*contents
	// deletedBy maps an apply step to the step that deleted its objects.
	deletedBy map[string]string
	pools     map[string]Pool
	// uses lists the references to apply steps, in order.
	uses  []use
	depth int
}

type use struct {
	step, target string
	at           input.Position
}

// contents describes the objects of an apply step.
type contents struct {
	// kinds is empty when the objects could not be read; nothing is then concluded.
	kinds []schema.GroupVersionKind
	// objects counts all copies. It is zero if they differ in number.
	objects int
	// podless means that certainly no pod belongs to the step, and endless that
	// certainly none of its pods can complete.
	podless, endless bool
}

func newHistory() *history {
	return &history{
		verbs: map[string]string{}, finished: map[string]bool{}, applied: map[string]*contents{},
		deletedBy: map[string]string{}, pools: map[string]Pool{},
	}
}

// branch returns a copy for the steps inside a repeat or parallel step.
func (h *history) branch() *history {
	return &history{
		verbs: maps.Clone(h.verbs), finished: maps.Clone(h.finished), applied: maps.Clone(h.applied),
		deletedBy: maps.Clone(h.deletedBy), pools: maps.Clone(h.pools), depth: h.depth + 1,
	}
}

func (h *history) merge(branch *history) {
	maps.Copy(h.verbs, branch.verbs)
	maps.Copy(h.finished, branch.finished)
	maps.Copy(h.applied, branch.applied)
	maps.Copy(h.deletedBy, branch.deletedBy)
	maps.Copy(h.pools, branch.pools)
	h.uses = append(h.uses, branch.uses...)
}

// earlier lists the finished steps that have one of the verbs.
func (h *history) earlier(verbs ...string) []string {
	var names []string
	for name := range h.finished {
		if slices.Contains(verbs, h.verbs[name]) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// everything describes the objects that have not been deleted.
func (h *history) everything() *contents {
	all := &contents{podless: true}
	for _, name := range h.earlier("apply") {
		if applied := h.applied[name]; h.deletedBy[name] == "" && applied != nil {
			all.kinds = append(all.kinds, applied.kinds...)
			all.podless = all.podless && applied.podless
		}
	}
	return all
}

// refersToEarlier checks that name is a finished step with one of the verbs.
func (b *builder) refersToEarlier(name string, at input.Position, past *history, verbs ...string) bool {
	switch verb, known := past.verbs[name]; {
	case !known:
		b.problem(at, "no earlier %s step is named %.70q%s", words.Or(verbs), name, input.Suggest(name, past.earlier(verbs...)))
	case verb == "":
		// The step's verb was unreadable, which has been reported.
	case !slices.Contains(verbs, verb):
		b.problem(at, "the target must be an earlier %s step, and the verb of %q is %s", words.Or(verbs), name, verb)
	case !past.finished[name]:
		b.problem(at, "%q runs in parallel with this step, so it cannot be its target; move one of them", name)
	default:
		return true
	}
	return false
}

// target resolves w's reference to an apply step. It never returns nil.
func (b *builder) target(step *Step, name string, w written, past *history) *contents {
	at := w.at("target")
	if name == "" || !b.refersToEarlier(name, at, past, "apply") || past.applied[name] == nil {
		return &contents{}
	}
	if deleter := past.deletedBy[name]; deleter != "" {
		b.problem(at, "the objects of %q were already deleted by step %q", name, deleter)
	}
	past.uses = append(past.uses, use{step.Name, name, at})
	return past.applied[name]
}

// targetOrEverything is target for verbs that act on the whole run by default.
func (b *builder) targetOrEverything(step *Step, name string, w written, past *history) *contents {
	if w.has("target") {
		return b.target(step, name, w, past)
	}
	return past.everything()
}

// kindNames lists the kinds for a message.
func (c *contents) kindNames() []string {
	var names []string
	for _, kind := range c.kinds {
		names = appendNew(names, kind.Kind)
	}
	return names
}
