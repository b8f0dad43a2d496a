package scenario

import (
	"maps"
	"slices"
	"sync"

	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// releases is the state that the steps so far leave each chart's release in. Entries are replaced, never changed.
type releases map[chart.ID]*release

type release struct {
	// steps have installed and upgraded it, and each was one revision. Both are empty once it is deleted.
	steps    []string
	revision int
	objects  []input.Object
	// changes counts the entries so far, to tell the later of two.
	changes int
}

func (r releases) get(id chart.ID) release {
	if entry := r[id]; entry != nil {
		return *entry
	}
	return release{}
}

func (r releases) merge(branch releases) {
	for id, entry := range branch {
		if entry.changes > r.get(id).changes {
			r[id] = entry
		}
	}
}

// pastVariable holds the *chart.Past of a builder that reads a step's objects. Templates cannot see it.
const pastVariable = " past"

func (b *builder) chartPast() *chart.Past {
	if past, inStep := b.variables[pastVariable].(*chart.Past); inStep {
		return past
	}
	return &chart.Past{}
}

// pastForCharts describes what the cluster will hold when the step begins.
func (d *Draft) pastForCharts() *chart.Past {
	h := d.past
	return &chart.Past{
		Revision: func(id chart.ID) int { return h.releases.get(id).revision },
		Objects: func() (objects []input.Object) {
			for _, process := range d.processes {
				objects = append(objects, process.Manifests...)
			}
			for _, step := range h.earlier(d.Creators()...) {
				if applied := h.applied[step]; applied != nil && h.deletedBy[step] == "" {
					objects = append(objects, applied.first...)
				}
			}
			for _, id := range slices.SortedFunc(maps.Keys(h.releases), chart.ID.Compare) {
				objects = append(objects, h.releases[id].objects...)
			}
			return objects
		},
	}
}

// noteReleases moves the step's objects to the releases that it installs or upgrades, if there are any.
func (d *Draft) noteReleases(ids []chart.ID) {
	objects := d.Subject.first
	for _, id := range ids {
		before := d.past.releases.get(id)
		// Hooks, and what the chart asks Helm to keep, outlast an upgrade that lacks them.
		kept := slices.DeleteFunc(slices.Clone(before.objects), func(old input.Object) bool {
			return id.Has(old.GetKind(), old.GetName(), old.GetLabels()) && !chart.IsKept(old) || slices.ContainsFunc(objects, func(o input.Object) bool {
				return o.GetKind() == old.GetKind() && o.GetNamespace() == old.GetNamespace() && o.GetName() == old.GetName()
			})
		})
		d.past.releases[id] = &release{appendNew(slices.Clip(before.steps), d.Step.Name), before.revision + 1, append(kept, objects...), before.changes + 1}
		d.Subject.first = nil
	}
}

// forgetDeletedReleases makes the next apply of such a release an installation again.
func (h *history) forgetDeletedReleases() {
	for id, entry := range h.releases {
		if slices.ContainsFunc(entry.steps, func(step string) bool { return h.deletedBy[step] != "" }) {
			h.releases[id] = &release{changes: entry.changes + 1}
		}
	}
}

// checkReleasesApart refuses a branch of a parallel that changes a release which an earlier branch does.
func (d *Draft) checkReleasesApart(start, branch *history, at input.Position) {
	for id, entry := range branch.releases {
		if other := d.past.releases[id]; entry != start.releases[id] && other != start.releases[id] && entry.revision+other.revision > 0 {
			d.Problem(at, "a step beside this one changes the release %s too, and each would delete the other's objects; give each a release of its own", id)
		}
	}
}

// carriedReleases passes the releases from one iteration of a repeat to the next.
type carriedReleases struct{ after sync.Map }

func (c *carriedReleases) restore(iteration int, into *history) {
	if carried, found := c.after.Load(iteration - 1); found {
		into.releases = maps.Clone(carried.(releases))
	}
}

func (c *carriedReleases) save(iteration int, from *history) {
	c.after.Store(iteration, from.releases)
	c.after.Delete(iteration - 2)
}
