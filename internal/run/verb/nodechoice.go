package verb

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type nodeFaultKeys struct {
	scenario.Written
	Pool   string            `json:"pool"`
	Labels map[string]string `json:"labels"`
	Domain string            `json:"domain" doc:"A topology label: pick whole domains rather than nodes."`
	Each   bool              `json:"each" doc:"With domain: run the scenario once for each one, until one fails."`
	amountKeys
}

// nodeChoice says which of the run's nodes a step acts on.
type nodeChoice struct {
	Pool   string
	Labels map[string]string
	// Domain is a topology label. With it, Amount counts whole domains (default
	// one) rather than nodes.
	Domain string
	Amount amount
}

func readNodeChoice(d *scenario.Draft, keys *nodeFaultKeys) nodeChoice {
	choice := nodeChoice{keys.Pool, keys.Labels, keys.Domain, readAmount(d, keys.amountKeys, keys.Written)}
	d.CheckLabels(keys.Written, "labels", keys.Labels)
	if keys.Domain != "" {
		d.CheckLabelKey("domain", keys.Domain, keys.At("domain"))
	}
	if keys.Each {
		if keys.Domain == "" || choice.Amount != (amount{}) {
			d.Problem(keys.At("each"), "each needs a domain, and takes neither count nor percent")
		}
		d.RunForEach(keys.At("each"))
	}
	if d.Pools() == nil {
		return choice
	}
	pools := slices.Collect(maps.Values(d.Pools()))
	if pool, found := d.Pools()[keys.Pool]; found {
		pools = []plan.Pool{pool}
	} else if keys.Pool != "" {
		d.Problem(keys.At("pool"), "no pool is named %.70q%s", keys.Pool, input.Suggest(keys.Pool, slices.Collect(maps.Keys(d.Pools()))))
		return choice
	}
	for label := range keys.Labels {
		checkNodeLabel(d, label, pools, keys.Node.Get("labels").KeyAt(label))
	}
	available, unit := 0, "node"
	for _, pool := range pools {
		available += pool.Count
	}
	given := len(d.GivenNodes())
	if keys.Pool == "" {
		available += given
	}
	if keys.Domain != "" {
		checkDomain(d, keys, pools)
		if domains, known := countDomains(keys.Domain, pools); known && given == 0 {
			available, unit = domains, "domain"
		}
	}
	// A command or a process may create any number of nodes.
	mayGrow := len(d.Processes()) > 0 || d.Follows("exec") || given > 0 && !d.OnlyPoolsLabelNodes()
	if keys.Count > available && available > 0 && (keys.Pool != "" || !mayGrow) {
		d.Problem(keys.At("count"), "count is %d, but there can be only %s to pick from", keys.Count, text.Plural(available, unit))
	}
	return choice
}

// countDomains gives an upper bound, since pools may share domains. It is known
// only if every pool has the label in its topology.
func countDomains(label string, pools []plan.Pool) (total int, known bool) {
	for _, pool := range pools {
		last := slices.IndexFunc(pool.Topology, func(level plan.TopologyLevel) bool { return level.Label == label })
		if last < 0 {
			return 0, false
		}
		domains := 1
		for _, level := range pool.Topology[:last+1] {
			domains *= level.Count
		}
		total += domains
	}
	return total, true
}

// checkNodeLabel refuses a label that none of the pools' nodes will have.
func checkNodeLabel(d *scenario.Draft, label string, pools []plan.Pool, at input.Position) {
	// Every node has the standard labels and scalesim's own.
	if prefix, _, _ := strings.Cut(label, "/"); prefix == "scalesim" || strings.HasSuffix(prefix, "kubernetes.io") || label == "type" {
		return
	}
	var known []string
	for _, pool := range pools {
		known = slices.AppendSeq(known, maps.Keys(pool.Labels))
		for _, level := range pool.Topology {
			known = append(known, level.Label)
		}
	}
	// An exec step or an operator may add any label, so only a slip is refused.
	if hint := input.Suggest(label, known); hint != "" && !slices.Contains(known, label) {
		d.Problem(at, "no node has the label %q%s", label, hint)
	}
}

// pick chooses among the run's own nodes that the verb can change, and announces the change.
func (c nodeChoice) pick(s *engine.Step, change timeline.NodeChange, canChange func(judge.Node) bool) (set *nodeSet, err error) {
	s.Ask(func(v judge.View) {
		var nodes []judge.Node
		var domains []string
		if nodes, domains, err = c.among(s, v.Nodes(), canChange); err == nil {
			set = newNodeSet(s, change, nodes, domains)
		}
	})
	return set, err
}

// among also describes the domains that it picks by.
func (c nodeChoice) among(s *engine.Step, all []judge.Node, canChange func(judge.Node) bool) (nodes []judge.Node, described []string, err error) {
	selector := labels.SelectorFromSet(c.Labels)
	howMany, noun := c.Amount, "node"
	if c.Domain != "" {
		howMany, noun = cmp.Or(howMany, amount{Count: 1}), c.Domain+" domain"
	}
	domains := map[string][]judge.Node{}
	for _, node := range all {
		domain, labelled := node.Labels[c.Domain]
		if c.Domain == "" {
			domain, labelled = node.Name, true
		}
		if labelled && canChange(node) && selector.Matches(labels.Set(node.Labels)) && (c.Pool == "" || node.Labels[names.Pool] == c.Pool) {
			domains[domain] = append(domains[domain], node)
		}
	}
	candidates := slices.Sorted(maps.Keys(domains))
	// A node that has been hit is picked again only if there are too few others, and never for a second drain.
	spared := func(node judge.Node) bool {
		return !node.Faulted && !node.Drained && (s.Spec.Traits.Has(plan.Fault) || len(node.CordonedBy) == 0)
	}
	fresh := slices.DeleteFunc(slices.Clone(candidates), func(domain string) bool { return !slices.ContainsFunc(domains[domain], spared) })
	if n := howMany.of(len(candidates)); howMany != (amount{}) && (n <= len(fresh) || s.Spec.Traits.Has(plan.Gradual)) {
		candidates, howMany = fresh, amount{Count: n}
	}
	if each := s.Spec.Each; each != nil && len(candidates) > 0 {
		each.Domains = nil
		for _, domain := range candidates {
			each.Domains = append(each.Domains, c.Domain+"="+domain)
		}
		candidates = candidates[min(each.Turn, len(candidates)):min(each.Turn+1, len(candidates))]
	}
	picked, err := pick(s, candidates, howMany, noun)
	for _, domain := range picked {
		if nodes = append(nodes, domains[domain]...); c.Domain != "" {
			described = append(described, c.Domain+"="+domain)
		}
	}
	return nodes, described, err
}

type undoKeys struct {
	scenario.Written
	Target string `json:"target" doc:"The earlier step whose nodes to restore. Default: all such steps."`
}

// undoChoice is the nodes of an earlier step, or of all such steps if it names none.
type undoChoice struct{ Undo string }

func readUndoChoice(d *scenario.Draft, keys *undoKeys, undone ...string) undoChoice {
	if keys.Has("target") {
		d.RefersTo(keys.Target, keys.At("target"), undone...)
	} else if !d.Follows(undone...) {
		d.Problem(keys.At(), "%s has nothing to undo: there is no earlier %s step", d.Step.Verb, text.Or(undone))
	}
	return undoChoice{keys.Target}
}

func (c undoChoice) covers(steps []string) bool {
	return c.Undo == "" || slices.Contains(steps, c.Undo)
}
