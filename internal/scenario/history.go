package scenario

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// history is what the steps so far have done, as far as the file shows it.
type history struct {
	// verbs maps every step name that is taken to its verb.
	verbs map[string]string
	// finished holds the steps that have ended. The others in verbs are the
	// enclosing steps and parallel siblings.
	finished map[string]bool
	applied  map[string]*Contents
	// deletedBy maps an apply step to the step that deleted its objects.
	deletedBy map[string]string
	pools     map[string]plan.Pool
	releases  releases
	// uses lists the references to apply steps, in order.
	uses  []use
	depth int
	// each names the step that has the scenario run for each domain.
	each string
}

type use struct {
	step, target string
	at           input.Position
}

// Contents describes the objects of an apply step.
type Contents struct {
	// Kinds is empty when the objects could not be read; nothing is then concluded.
	Kinds []schema.GroupVersionKind
	// Objects counts all copies. It is zero if they differ in number.
	Objects int
	// first is the first copy, for the lookups of later charts.
	first []input.Object
	// Podless means that certainly no pod belongs to the step, and Endless that
	// certainly none of its pods can complete.
	Podless, Endless bool
	// PodSelector, if set, picks the pods in place of owner references.
	PodSelector map[string]string
	// nodes has the labels of its Nodes, by name. sampled says that only some of its copies were looked at.
	nodes   map[string]map[string]string
	sampled bool
}

func newHistory() *history {
	return &history{
		verbs: map[string]string{}, finished: map[string]bool{}, applied: map[string]*Contents{},
		deletedBy: map[string]string{}, pools: map[string]plan.Pool{}, releases: releases{},
	}
}

// branch returns a copy for the steps inside a repeat or parallel step.
func (h *history) branch() *history {
	return &history{
		verbs: maps.Clone(h.verbs), finished: maps.Clone(h.finished), applied: maps.Clone(h.applied),
		deletedBy: maps.Clone(h.deletedBy), pools: maps.Clone(h.pools), depth: h.depth + 1, releases: maps.Clone(h.releases),
	}
}

func (h *history) merge(branch *history) {
	maps.Copy(h.verbs, branch.verbs)
	maps.Copy(h.finished, branch.finished)
	maps.Copy(h.applied, branch.applied)
	maps.Copy(h.deletedBy, branch.deletedBy)
	maps.Copy(h.pools, branch.pools)
	h.releases.merge(branch.releases)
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

// KindNames lists the kinds for a message.
func (c *Contents) KindNames() []string {
	var names []string
	for _, kind := range c.Kinds {
		names = appendNew(names, kind.Kind)
	}
	return names
}
