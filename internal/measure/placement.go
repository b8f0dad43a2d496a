package measure

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/words"
)

// Placed is a pod in a placement check.
type Placed struct {
	// Group is the value of the check's label, or the name of the pod's owner.
	Group string
	// Node is empty while the pod is not bound.
	Node string
}

// CheckPlacement judges where pods landed, given the labels of every node they
// could have used. With no pod to judge, it fails.
func CheckPlacement(want scenario.Placement, pods []Placed, nodes map[string]map[string]string) []result.Check {
	groups := map[string][]string{}
	anyBound := false
	for _, pod := range pods {
		groups[pod.Group] = append(groups[pod.Group], pod.Node)
		anyBound = anyBound || pod.Node != ""
	}
	var checks []result.Check
	check := func(name, rule string, judged bool, fault func(nodesUsed []string) string) {
		var faults []string
		for _, group := range slices.Sorted(maps.Keys(groups)) {
			if text := fault(groups[group]); text != "" {
				faults = append(faults, group+" "+text)
			}
		}
		got := "all of " + words.Plural(len(groups), "group")
		if !judged {
			got = "no pods to check"
		} else if len(faults) > 0 {
			got = fmt.Sprintf("%d of %s otherwise: %s", len(faults), words.Plural(len(groups), "group"),
				strings.Join(faults[:min(3, len(faults))], "; "))
		}
		checks = append(checks, NewCheck(Expectation, "placement."+name, rule, got, judged && len(faults) == 0))
	}
	if want.AllOrNothing {
		check("allOrNothing", "each group bound whole or not at all", len(pods) > 0, partlyBound)
	}
	if want.Within != "" {
		check("within", "each group in one "+want.Within, anyBound, func(used []string) string {
			counts, fault := byDomain(used, nodes, want.Within)
			if fault == "" && len(counts) > 1 {
				return fmt.Sprintf("spans %d", len(counts))
			}
			return fault
		})
	}
	if want.Spread != "" {
		domains := map[string]bool{}
		for _, labels := range nodes {
			if domain, ok := labels[want.Spread]; ok {
				domains[domain] = true
			}
		}
		check("maxSkew", fmt.Sprintf("skew over %s <= %d", want.Spread, want.MaxSkew), anyBound, func(used []string) string {
			counts, fault := byDomain(used, nodes, want.Spread)
			if fault == "" && skew(counts, len(domains)) > want.MaxSkew {
				return fmt.Sprintf("has skew %d", skew(counts, len(domains)))
			}
			return fault
		})
	}
	return checks
}

func partlyBound(used []string) string {
	bound := 0
	for _, node := range used {
		if node != "" {
			bound++
		}
	}
	if bound == 0 || bound == len(used) {
		return ""
	}
	return fmt.Sprintf("has %d of %d bound", bound, len(used))
}

func byDomain(used []string, nodes map[string]map[string]string, label string) (counts map[string]int, fault string) {
	counts = map[string]int{}
	for _, node := range used {
		if domain, ok := nodes[node][label]; ok {
			counts[domain]++
		} else if node != "" {
			return nil, fmt.Sprintf("is on node %s, which has no such label", node)
		}
	}
	return counts, ""
}

// skew counts a domain with none of the group's pods as its emptiest.
func skew(counts map[string]int, domains int) int {
	if len(counts) == 0 {
		return 0
	}
	values := slices.Collect(maps.Values(counts))
	if len(counts) < domains {
		return slices.Max(values)
	}
	return slices.Max(values) - slices.Min(values)
}
