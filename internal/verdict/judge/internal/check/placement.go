package check

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	// defaultBindWithin is how long a group may stay partly bound unless its check says otherwise.
	defaultBindWithin = 30 * time.Second
	// BindingMoment is how long a binding may go on that a step ends in the middle of.
	BindingMoment = time.Second
)

// Placement judges where a step's pods were, from what each did and when. A pod
// keeps its place after it has finished, and gives it up when it is deleted unfinished.
type Placement struct {
	World       *world.World
	Group       *world.Group
	Environment Environment
	Began       time.Duration
	// Throughout requires it to hold at every moment since Began, and not only at the end.
	Throughout bool
	// strict allows no group to be partly bound at the end.
	strict bool
}

// gang is one group of a check.
type gang struct {
	pods []*world.Pod
	// width is how many it runs at once, if its owner says. since is when the
	// requests began that this step waits for.
	width int
	since time.Duration
}

// Checks judges the whole step, which has ended.
func (p Placement) Checks(wanted []plan.Placement) []result.Check { return p.checks(wanted, true) }

// Broken returns the checks that have already failed, whatever is still to come.
func (p Placement) Broken(wanted []plan.Placement) []result.Check { return p.checks(wanted, false) }

// Binding says that Checks has given a partly bound group the benefit of the doubt.
// After a BindingMoment, Unbound tells whether it deserved that.
func (p Placement) Binding(wanted []plan.Placement) bool {
	p.strict = true
	return len(p.Unbound(wanted)) > 0
}

// Unbound returns the allOrNothing checks that fail.
func (p Placement) Unbound(wanted []plan.Placement) []result.Check {
	var gangs []plan.Placement
	for _, want := range wanted {
		if want.AllOrNothing {
			gangs = append(gangs, plan.Placement{GroupBy: want.GroupBy, AllOrNothing: true, BindWithin: want.BindWithin})
		}
	}
	// Having seen no group is for Checks to say: its pods may have gone since.
	return slices.DeleteFunc(p.Checks(gangs), func(c result.Check) bool { return c.Verdict() == result.Passed || *c.Saw() == 0 })
}

// rule says what is wrong with a group, and whether it has enough pods to show anything.
type rule func(g *gang, ended bool) (fault string, tells bool)

func (p Placement) checks(wanted []plan.Placement, ended bool) (checks []result.Check) {
	for _, want := range wanted {
		gangs := p.gangs(want.GroupBy)
		add := func(f finding, judge rule) {
			var faults []string
			for _, name := range slices.Sorted(maps.Keys(gangs)) {
				fault, tells := judge(gangs[name], ended)
				if fault != "" {
					faults = append(faults, name+" "+fault)
				}
				if tells {
					f.saw++
				}
			}
			f.got, f.holds = "all of "+text.Plural(f.saw, "group"), len(faults) == 0
			if !f.holds {
				f.got = fmt.Sprintf("%d of %s otherwise: %s", len(faults), text.Plural(len(gangs), "group"), strings.Join(faults[:min(text.Examples, len(faults))], "; "))
				f.noEvidence = ""
			} else if f.saw == 0 {
				f.noEvidence = "no group has two pods to compare; groupBy says which pods belong together"
			}
			if ended || !f.holds {
				checks = append(checks, f.check())
			}
		}
		if want.AllOrNothing {
			add(finding{name: "placement.allOrNothing", want: "each group bound whole or not at all"}, p.allOrNothing(cmp.Or(want.BindWithin, defaultBindWithin)))
		}
		if want.Within != "" {
			add(finding{name: "placement.within", want: "each group in one " + want.Within}, p.within(want.Within))
		}
		if want.Spread != "" {
			f, domains := finding{name: "placement.maxSkew", want: fmt.Sprintf("skew over %s <= %d", want.Spread, want.MaxSkew)}, p.domains(want.Spread)
			if domains < 2 {
				f.noEvidence = "the nodes have " + text.Plural(domains, "value") + " of that label"
			}
			add(f, p.spread(want.Spread, domains, want.MaxSkew))
		}
	}
	return checks
}

func (p Placement) gangs(groupBy string) map[string]*gang {
	gangs := map[string]*gang{}
	p.Group.EachPod(func(pod *world.Pod, workload *world.Object) {
		name, grouped := pod.Labels[groupBy]
		owner := cmp.Or(pod.Workload(), workload)
		if groupBy == "" {
			name, grouped = owner.Namespace+"/"+owner.Name, !owner.IsSelection()
		}
		if !grouped || workload.DeleteRequested {
			return
		}
		g := gangs[name]
		if g == nil {
			g = &gang{since: p.Began}
			gangs[name] = g
			if groupBy == "" {
				g.width, _ = owner.PodsAtOnce()
			}
		}
		request := owner.LastRequest()
		if owner.Unawaited() != nil {
			g.since = min(g.since, request.At)
		}
		if pod.Created < request.At {
			g.width = 0 // it may have had another then
		}
		g.pods = append(g.pods, pod)
	})
	return gangs
}

func (p Placement) domains(label string) int {
	values := map[string]bool{}
	for _, node := range p.Environment.Fleet(p.World) {
		if value, ok := node.Labels[label]; ok {
			values[value] = true
		}
	}
	return len(values)
}

func (p Placement) within(label string) rule {
	spans := func(counts map[string]int) string {
		if len(counts) > 1 {
			return fmt.Sprintf("spans %d", len(counts))
		}
		return ""
	}
	return func(g *gang, ended bool) (string, bool) {
		// Pods from before the step may be on their way out; its own must always be together.
		own := slices.DeleteFunc(slices.Clone(g.pods), func(pod *world.Pod) bool { return pod.Created < g.since })
		if fault, _ := p.replay(own, label, g.since, spans); fault != "" {
			return fault, true
		}
		return p.judgeDomains(g, ended, label, spans)
	}
}

func (p Placement) spread(label string, domains, maxSkew int) rule {
	return func(g *gang, ended bool) (string, bool) {
		return p.judgeDomains(g, ended, label, func(counts map[string]int) string {
			most, fewest := 0, math.MaxInt
			for _, n := range counts {
				most, fewest = max(most, n), min(fewest, n)
			}
			if len(counts) < domains {
				fewest = 0
			}
			if most-fewest > maxSkew {
				return fmt.Sprintf("has skew %d", most-fewest)
			}
			return ""
		})
	}
}

func (p Placement) judgeDomains(g *gang, ended bool, label string, fault func(map[string]int) string) (string, bool) {
	switch {
	case p.Throughout:
		return p.replay(g.pods, label, p.Began, fault)
	case ended:
		return p.replay(g.pods, label, p.World.Now, fault)
	}
	return "", false
}

// change is a pod's entering a set, or leaving it.
type change struct {
	at   time.Duration
	pod  *world.Pod
	sign int
}

func inOrder(changes []change) []change {
	changes = slices.DeleteFunc(changes, func(c change) bool { return c.at == world.Never })
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	return changes
}

// replay shows fault the pods in each domain, as they were at a time and after every change since.
func (p Placement) replay(pods []*world.Pod, label string, since time.Duration, fault func(map[string]int) string) (found string, tells bool) {
	var changes []change
	for _, pod := range pods {
		if pod.Bound != world.Never && (pod.Left == world.Never || pod.Left > max(since, pod.Bound)) {
			changes = append(changes, change{pod.Bound, pod, 1}, change{pod.Left, pod, -1})
		}
	}
	changes = inOrder(changes)
	counts, placed := map[string]int{}, 0
	for i, c := range changes {
		domain, labelled := p.World.NodeLabels(c.pod.Node)[label]
		if !labelled {
			return fmt.Sprintf("is on node %s, which has no such label", c.pod.Node), true
		}
		counts[domain], placed = counts[domain]+c.sign, placed+c.sign
		if counts[domain] == 0 {
			delete(counts, domain)
		}
		if i+1 < len(changes) && changes[i+1].at <= max(c.at, since) {
			continue
		}
		tells = tells || placed > 1
		found = fault(counts)
		if found != "" {
			break
		}
	}
	return found, tells
}

// allOrNothing allows the moment that binding takes. A group fails if a member
// finishes before the rest were ever bound, or stays partly bound for too long.
func (p Placement) allOrNothing(bindWithin time.Duration) rule {
	return func(g *gang, ended bool) (string, bool) {
		var changes []change
		for _, pod := range g.pods {
			out := max(pod.Finished, pod.Left)
			changes = append(changes, change{pod.Created, pod, 1}, change{out, pod, -1})
			if out == world.Never || pod.Bound <= out {
				changes = append(changes, change{pod.Bound, pod, 0})
			}
		}
		changes = inOrder(changes)
		run := gangRun{width: g.width, partial: world.Never, bound: map[*world.Pod]bool{}}
		tooLong := func(now time.Duration) bool {
			return run.partial != world.Never && now-run.partial > bindWithin && now > g.since
		}
		for i, c := range changes {
			switch {
			case tooLong(c.at):
				return fmt.Sprintf("had %s for over %s", run, bindWithin), true
			case c.sign < 0 && c.pod.Ended() && run.partial != world.Never && !run.formed:
				return fmt.Sprintf("had %s when %s ended", run, c.pod.Name), true
			}
			run.apply(c)
			if i+1 == len(changes) || changes[i+1].at > c.at {
				run.settle(c.at)
			}
		}
		held := slices.ContainsFunc(g.pods, func(pod *world.Pod) bool { return pod.Live() && pod.Node == "" && pod.Blocked() })
		if now := p.World.Now; tooLong(now) || ended && run.partial != world.Never && (held || p.strict || now-run.partial > BindingMoment) {
			return "has " + run.String(), true
		}
		return "", run.most > 1
	}
}

// gangRun is a group's live members while their history is replayed.
type gangRun struct {
	width, members, most int
	bound                map[*world.Pod]bool
	// formed says that all have been bound together since the group was last empty.
	formed bool
	// partial is since when some are bound and some are not.
	partial time.Duration
}

func (r *gangRun) apply(c change) {
	r.members += c.sign
	if c.sign == 0 {
		r.bound[c.pod] = true
	} else if c.sign < 0 {
		delete(r.bound, c.pod)
	}
}

func (r *gangRun) settle(now time.Duration) {
	r.most = max(r.most, r.members)
	switch bound := len(r.bound); {
	case bound == 0:
		r.formed, r.partial = false, world.Never
	case bound >= max(r.members, r.width):
		// A Job's later waves may be narrower than its first.
		r.formed, r.partial, r.width = true, world.Never, 0
	case r.partial == world.Never:
		r.partial = now
	}
}

func (r gangRun) String() string {
	return fmt.Sprintf("%d of %d bound", len(r.bound), max(r.members, r.width))
}
