package scenario

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/words"
)

func (b *builder) amount(spec amountSpec, w written) Amount {
	b.exclusive("a fault", w, false, "count", "percent")
	amount := Amount{Count: spec.Count}
	if spec.Percent != nil {
		if amount.Percent = float64(*spec.Percent); amount.Percent == 0 {
			b.problem(w.at("percent"), "percent must be above 0")
		}
	}
	return amount
}

func (b *builder) nodeFault(spec *nodeFaultSpec, past *history) *NodeFault {
	fault := &NodeFault{Pool: spec.Pool, Labels: spec.Labels, Domain: spec.Domain, Amount: b.amount(spec.amountSpec, spec.written)}
	b.checkLabels(spec.written, "labels", spec.Labels)
	if spec.Domain != "" {
		b.checkLabelKey("domain", spec.Domain, spec.at("domain"))
	}
	if !b.hasNodes {
		return fault
	}
	pools := slices.Collect(maps.Values(past.pools))
	if pool, found := past.pools[spec.Pool]; found {
		pools = []Pool{pool}
	} else if spec.Pool != "" {
		b.problem(spec.at("pool"), "no pool is named %.70q%s", spec.Pool, input.Suggest(spec.Pool, slices.Collect(maps.Keys(past.pools))))
		return fault
	}
	for label := range spec.Labels {
		b.checkNodeLabel(label, pools, spec.node.Get("labels").KeyAt(label))
	}
	available, unit := 0, "node"
	for _, pool := range pools {
		available += pool.Count
	}
	if spec.Domain != "" {
		b.checkNodeLabel(spec.Domain, pools, spec.at("domain"))
		if domains, known := countDomains(spec.Domain, pools); known {
			available, unit = domains, "domain"
		}
	}
	if spec.Count > available && available > 0 {
		b.problem(spec.at("count"), "count is %d, but there can be only %s to pick from", spec.Count, words.Plural(available, unit))
	}
	return fault
}

// countDomains gives an upper bound, since pools may share domains. It is known
// only if every pool has the label in its topology.
func countDomains(label string, pools []Pool) (total int, known bool) {
	for _, pool := range pools {
		last := slices.IndexFunc(pool.Topology, func(level TopologyLevel) bool { return level.Label == label })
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
func (b *builder) checkNodeLabel(label string, pools []Pool, at input.Position) {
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
		b.problem(at, "no node has the label %q%s", label, hint)
	}
}

func (b *builder) undo(verb string, spec *undoSpec, past *history) *NodeFault {
	undone := []string{"failNodes"}
	if verb == "uncordon" {
		undone = []string{"cordon", "drain"}
	}
	if spec.has("target") {
		b.refersToEarlier(spec.Target, spec.at("target"), past, undone...)
	} else if len(past.earlier(append(undone, "")...)) == 0 {
		b.problem(spec.at(), "%s has nothing to undo: there is no earlier %s step", verb, words.Or(undone))
	}
	return &NodeFault{Undo: spec.Target}
}

func (b *builder) podFault(step *Step, spec *podFaultSpec, past *history) *contents {
	step.Action = &PodFault{spec.Target, spec.Labels, b.amount(spec.amountSpec, spec.written)}
	return b.victims(step, spec.Target, spec.Labels, spec.written, past)
}

func (b *builder) churn(step *Step, spec *churnSpec, past *history) *contents {
	step.Action = &Churn{spec.Target, spec.Labels, b.pace(spec.paceSpec, spec.written), time.Duration(spec.Duration)}
	if !spec.has("rate") {
		b.problem(spec.at(), "churn needs a rate, such as rate: 5/s")
	}
	return b.victims(step, spec.Target, spec.Labels, spec.written, past)
}

func (b *builder) victims(step *Step, target string, labels map[string]string, w written, past *history) *contents {
	b.checkLabels(w, "labels", labels)
	subject := b.targetOrEverything(step, target, w, past)
	if subject.podless && len(past.earlier("")) == 0 {
		b.problem(w.at("target"), "%s has no pods to act on: apply a workload first", step.Verb)
	}
	return subject
}
