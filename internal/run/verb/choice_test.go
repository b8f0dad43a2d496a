package verb

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func seededStep(seed uint64) *engine.Step {
	s := &engine.Step{Random: rand.New(rand.NewPCG(seed, 0))}
	s.Spec.Verb = "fault"
	return s
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func TestAnAmountRoundsUp(t *testing.T) {
	for _, c := range []struct {
		amount   amount
		of, want int
	}{
		{amount{}, 7, 7}, {amount{Count: 3}, 7, 3}, {amount{Count: 7}, 7, 7}, {amount{Percent: 100}, 7, 7}, {amount{Percent: 50}, 7, 4},
		{amount{Percent: 0.01}, 7, 1}, {amount{Percent: 7}, 100, 7}, {amount{Percent: 1.1}, 3000, 33}, {amount{Percent: 1e-12}, 7, 1},
	} {
		picked, err := pick(seededStep(1), upTo(c.of), c.amount, "pod")
		if distinct := slices.Compact(slices.Sorted(slices.Values(picked))); err != nil || len(picked) != c.want || len(distinct) != c.want {
			t.Errorf("%+v of %d: got %d, %v, want %d different ones", c.amount, c.of, len(picked), err, c.want)
		}
	}
}

func TestTooFewCandidatesFailTheStep(t *testing.T) {
	for _, c := range []struct {
		amount amount
		of     int
		want   string
	}{
		{amount{}, 0, "fault needs 1 pod, and 0 of"}, {amount{Percent: 50}, 0, "fault needs 1 pod, and 0 of"}, {amount{Count: 3}, 2, "fault needs 3 pods, and 2 of"},
	} {
		if _, err := pick(seededStep(1), upTo(c.of), c.amount, "pod"); outcome.VerdictOf(err) != result.Failed || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v of %d: got %v, want %q", c.amount, c.of, err, c.want)
		}
	}
}

func TestTheSeedDecidesWhoIsPicked(t *testing.T) {
	victims := func(seed uint64) string {
		return fmt.Sprint(pick(seededStep(seed), upTo(100), amount{Count: 5}, "pod"))
	}
	if first, again, other := victims(1), victims(1), victims(2); first != again || first == other {
		t.Errorf("one seed gave %s and %s, and another %s", first, again, other)
	}
}

func TestWhichNodesArePicked(t *testing.T) {
	node := func(name, pool, zone string) judge.Node {
		return judge.Node{Name: name, Labels: map[string]string{names.Pool: pool, "zone": zone}, Faulted: name == "down"}
	}
	nodes := []judge.Node{
		node("a1", "cpu", "a"), node("a2", "gpu", "a"), node("b1", "cpu", "b"), node("b2", "cpu", "b"), node("down", "cpu", "c"), {Name: "bare"},
	}
	for name, c := range map[string]struct {
		choice nodeChoice
		// want has every outcome that some seed gives.
		want []string
	}{
		"all that are up":         {nodeChoice{}, []string{"[a1 a2 b1 b2 bare] []"}},
		"a pool":                  {nodeChoice{Pool: "gpu"}, []string{"[a2] []"}},
		"one with a label":        {nodeChoice{Labels: map[string]string{"zone": "b"}, Amount: amount{Count: 1}}, []string{"[b1] []", "[b2] []"}},
		"one whole domain":        {nodeChoice{Domain: "zone"}, []string{"[a1 a2] [zone=a]", "[b1 b2] [zone=b]"}},
		"a named domain's pool":   {nodeChoice{Domain: "zone", Pool: "cpu", Labels: map[string]string{"zone": "a"}}, []string{"[a1] [zone=a]"}},
		"every domain":            {nodeChoice{Domain: "zone", Amount: amount{Percent: 100}}, []string{"[a1 a2 b1 b2] [zone=a zone=b]"}},
		"more domains than exist": {nodeChoice{Domain: "zone", Amount: amount{Count: 3}}, []string{"fault needs 3 zone domains, and 2 of the run's match"}},
	} {
		var got []string
		for seed := range uint64(20) {
			picked, domains, err := c.choice.among(seededStep(seed), nodes, notFaulted)
			var pickedNames []string
			for _, node := range picked {
				pickedNames = append(pickedNames, node.Name)
			}
			slices.Sort(pickedNames)
			if slices.Sort(domains); err != nil {
				got = append(got, err.Error())
			} else {
				got = append(got, fmt.Sprint(pickedNames, domains))
			}
		}
		if slices.Sort(got); !slices.Equal(slices.Compact(got), c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestChoicesThatCannotBeMetAreRefused(t *testing.T) {
	const head = `apiVersion: scalesim/v1
kind: Scenario
metadata: {name: s}
nodes: [{name: pool, count: 12, topology: [{label: block, count: 2}, {label: rack, count: 3}]}]
steps:
- {name: act, `
	for step, want := range map[string]string{
		"cordon: {count: 12}":                               "",
		"cordon: {count: 13}":                               "only 12 nodes",
		"cordon: {domain: rack, count: 6}":                  "",
		"cordon: {domain: rack, count: 7}":                  "only 6 domains",
		"cordon: {domain: block, count: 3}":                 "only 2 domains",
		"cordon: {domain: rakc}":                            `no node has the label "rakc"`,
		"cordon: {domain: block, labels: {block: nowhere}}": `no node has "nowhere" as its block`,
		"cordon: {pool: other}":                             `no pool is named "other"`,
		"cordon: {percent: 0}":                              "above 0",
		"cordon: {count: 1, percent: 5}":                    "percent",
		"uncordon: {}":                                      "nothing to undo",
		"killPods: {count: 1}":                              "no pods to act on",
	} {
		_, err := scenario.Parse("s.yaml", []byte(head+step+"}"), nil, Table)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", step, err, want)
		}
	}
}
