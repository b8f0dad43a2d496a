//go:build laws

// Package laws looks for wrong verdicts. It generates small scenarios, says each
// in other ways that mean the same, runs them all on a real cluster, and reports those that end differently.
//
// A longer hunt, which -binary PATH turns on any release:
//
//	go test -tags laws ./test/laws -run TestLawsHold -v -timeout 0 -pairs 2000 -seed 1000 -budget 20m
package laws

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

var (
	pairsFlag  = flag.Int("pairs", 150, "how many pairs of scenarios to compare")
	seedFlag   = flag.Int("seed", 1, "the seed of the first scenario; later ones count up")
	runsFlag   = flag.Int("runs", 20, "how many runs share the cluster at a time")
	budgetFlag = flag.Duration("budget", 8*time.Minute, "stop after this long, and report what is known")
	binaryFlag = flag.String("binary", "", "run each scenario through this scalesim, and not in the test's process")
	lawsFlag   = flag.String("laws", "", "apply only these laws, with commas between them")
	shrinkFlag = flag.Int("shrink", 3, "at most how many times to make a disagreement shorter")
)

func TestMain(m *testing.M) {
	// An exec step runs its command under a copy of the running program.
	if len(os.Args) > 1 && os.Args[1] == proc.Subcommand {
		os.Exit(proc.Main(os.Args[2:], nil))
	}
	m.Run()
}

func TestLawsHold(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a cluster")
	}
	// The cluster outlives this process, so neither an interrupt nor the test's timeout may skip the cleanup.
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	h := &hunt{t: t, slots: make(chan struct{}, *runsFlag), tally: map[string]map[string]int{}, reported: map[string]bool{}}
	var release release
	if *binaryFlag == "" {
		h.hosts, h.runner = hosts(t, testcluster.Binary(t)), (*host).inProcess
	} else {
		binary, err := filepath.Abs(*binaryFlag)
		if err != nil {
			t.Fatal(err)
		}
		h.hosts, h.runner, release = hosts(t, binary), (*host).throughBinary, newRelease(t, binary)
	}
	budget := *budgetFlag
	if deadline, has := t.Deadline(); has {
		budget = min(budget, time.Until(deadline)-time.Minute)
	}
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

	began, seed, started := time.Now(), *seedFlag, 0
	var samples errgroup.Group
	// Each has about ten runs, and a short queue lets a second run of a pair start soon.
	samples.SetLimit(1 + *runsFlag/3)
	for ; started < *pairsFlag && ctx.Err() == nil; seed++ {
		s := generate(seed)
		if *binaryFlag != "" {
			s = release.known(s)
		}
		variants := choose(s)
		if started += len(variants); len(variants) == 0 {
			continue
		}
		samples.Go(func() error {
			h.try(ctx, s, variants)
			return nil
		})
	}
	_ = samples.Wait() // They report to t.
	t.Logf("seeds %d to %d, in %s", *seedFlag, seed-1, time.Since(began).Round(time.Second))
	for _, table := range slices.Sorted(maps.Keys(h.tally)) {
		var cells []string
		for _, name := range slices.Sorted(maps.Keys(h.tally[table])) {
			cells = append(cells, fmt.Sprintf("%s %d", name, h.tally[table][name]))
		}
		t.Logf("%s: %s", table, strings.Join(cells, ", "))
	}
	if agreed := h.tally["pairs"]["agreed"]; agreed == 0 || ctx.Err() == nil && 2*agreed < started {
		t.Errorf("only %d of %d pairs agreed, which shows little", agreed, started)
	}
}

// choose draws up to two variants for each law, and prefers those of the last step, which the others only prepare.
func choose(s sample) (chosen []variant) {
	random, w := rand.New(rand.NewPCG(uint64(s.seed), 1)), foresee(s)
	for i, law := range laws {
		if *lawsFlag != "" && !slices.Contains(strings.Split(*lawsFlag, ","), law.name) {
			continue
		}
		// Ten large runs at once would starve the rest, and size bears only on these laws.
		if s.nodes > largeCluster && law.name != "Profiles" && law.name != "Packaging" {
			continue
		}
		variants := variantsOf(s, i)
		random.Shuffle(len(variants), func(i, j int) { variants[i], variants[j] = variants[j], variants[i] })
		variants = slices.DeleteFunc(variants, func(v variant) bool { return v.valid() != nil })
		if len(variants) == 0 {
			continue
		}
		chosen = append(chosen, variants[0])
		last := func(v variant) bool { return v.at == s.steps[len(s.steps)-1].name || v.at == "" }
		if j := slices.IndexFunc(variants[1:], last); j >= 0 && !w.lostNodes {
			chosen = append(chosen, variants[1+j])
		}
	}
	return chosen
}

type hunt struct {
	t      *testing.T
	hosts  map[string]func() (*host, error)
	runner runner
	slots  chan struct{}

	mu sync.Mutex
	// tally has the counts of each table in the summary.
	tally map[string]map[string]int
	// reported holds the kinds of disagreement that have been shown in full.
	reported map[string]bool
}

func (h *hunt) count(table string, names ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tally[table] == nil {
		h.tally[table] = map[string]int{}
	}
	for _, name := range names {
		h.tally[table][name]++
	}
}

// start begins a run, and returns what waits for it. The ending is worthless if ctx has ended by then.
func (h *hunt) start(ctx context.Context, s sample) func() ending {
	done := make(chan ending, 1)
	go func() {
		defer close(done)
		h.slots <- struct{}{}
		defer func() { <-h.slots }()
		if ctx.Err() != nil {
			return
		}
		host, err := h.hosts[cmp.Or(s.profile, "turbo")]()
		began, e := time.Now(), ending{}
		if err == nil {
			e, err = host.run(ctx, h.runner, s)
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			h.t.Errorf("seed %d could not be run: %v", s.seed, err)
			e.Verdict = result.Error
		}
		// The short grace period lets a starved machine take pods down, which no other side will have.
		if i := slices.IndexFunc(e.Unreliable, func(why string) bool { return strings.Contains(why, "flapped") }); i >= 0 {
			e.Verdict, e.Reason = result.Error, e.Unreliable[i]
		}
		h.count("runs", e.verdict())
		h.count("runs by length", fmt.Sprintf("under %3.0fs:", math.Exp2(math.Ceil(math.Log2(max(4, time.Since(began).Seconds()))))))
		done <- e
	}()
	return sync.OnceValue(func() ending { return <-done })
}

// pair is a sample and a variant that have both been run.
type pair struct {
	sample  sample
	variant variant
	a, b    ending
	// difference is nil if they agree.
	difference *difference
}

func (h *hunt) finish(ctx context.Context, s sample, v variant, original func() ending) pair {
	p := pair{sample: s, variant: v, b: h.start(ctx, v.sample)(), a: original()}
	if ctx.Err() == nil {
		p.difference = compare(s, v, p.a, p.b)
	}
	return p
}

// try runs a sample once, for all of its variants.
func (h *hunt) try(ctx context.Context, s sample, variants []variant) {
	original := h.start(ctx, s)
	var pairs sync.WaitGroup
	for _, v := range variants {
		pairs.Go(func() {
			p, outcome := h.finish(ctx, s, v, original), "agreed"
			switch {
			case ctx.Err() != nil:
				return
			case p.a.refused && p.b.refused, *binaryFlag != "" && p.b.refused && strings.Contains(p.b.output, "unknown key"):
				h.count("pairs", "refused")
				return
			case p.a.Verdict == result.Error || p.b.Verdict == result.Error:
				h.t.Logf("seed %d has no verdict on one side or both:\n%s\n%s", s.seed, p.a.Reason, p.b.Reason)
				h.count("pairs", "without a verdict")
				return
			case v.onlyFails && p.a.Verdict != result.Failed:
				h.count("pairs", "with nothing to compare")
				return
			case p.difference != nil:
				outcome = h.investigate(ctx, p)
			}
			h.count("pairs", outcome)
			h.count("pairs by law", v.law)
			if s.nodes > largeCluster {
				h.count("pairs by law, on large clusters", v.law)
			}
			h.count("pairs by verb", v.verbs()...)
		})
	}
	pairs.Wait()
}

// investigate runs a pair that disagreed again, and reports it.
func (h *hunt) investigate(ctx context.Context, p pair) (outcome string) {
	again := h.finish(ctx, p.sample, p.variant, h.start(ctx, p.sample))
	if ctx.Err() != nil {
		h.t.Errorf("DISAGREEMENT, with no time left for a second run: %s", p)
		return "disagreed"
	}
	if again.difference == nil {
		h.t.Logf("NOT CONFIRMED by a second run: %s", p)
		return "disagreed only once"
	}
	kind := again.kind()
	h.mu.Lock()
	known := h.reported[kind]
	h.reported[kind] = true
	h.mu.Unlock()
	if known {
		h.t.Errorf("DISAGREEMENT like another: %s", again.title())
		return "disagreed"
	}
	for range *shrinkFlag {
		shorter, found := h.shrink(ctx, again)
		if !found {
			break
		}
		again = shorter
	}
	h.t.Errorf("DISAGREEMENT: %s", again)
	return "disagreed"
}

// shrink tries all the samples that are a little shorter, and returns the shortest that disagrees in the same way.
func (h *hunt) shrink(ctx context.Context, p pair) (shortest pair, found bool) {
	candidates := shrunk(p.sample, p.variant)
	var running sync.WaitGroup
	for i, c := range candidates {
		running.Go(func() { candidates[i] = h.finish(ctx, c.sample, c.variant, h.start(ctx, c.sample)) })
	}
	running.Wait()
	candidates = slices.DeleteFunc(candidates, func(c pair) bool { return c.difference == nil || c.difference.kind != p.difference.kind })
	if len(candidates) == 0 {
		return p, false
	}
	return slices.MinFunc(candidates, func(a, b pair) int { return cmp.Compare(len(a.sample.String()), len(b.sample.String())) }), true
}

// shrunk lists the pairs that lack one step, one workload or one step's checks, and to which the law still applies.
func shrunk(s sample, v variant) (pairs []pair) {
	var shorter []sample
	for i, step := range s.steps {
		shorter = append(shorter, s.replace(i))
		if step.hasChecks() {
			shorter = append(shorter, s.replace(i, step.unchecked()))
		}
		if len(step.workloads) > 1 {
			step.workloads = step.workloads[:1]
			shorter = append(shorter, s.replace(i, step))
		}
	}
	for _, candidate := range shorter {
		if w := foresee(candidate); w == nil || !w.atRest() || len(candidate.steps) == 0 || candidate.steps[0].workloads == nil || candidate.valid() != nil {
			continue
		}
		for i := range laws {
			for _, other := range variantsOf(candidate, i) {
				if other.law == v.law && other.form == v.form && other.at == v.at && other.valid() == nil {
					pairs = append(pairs, pair{sample: candidate, variant: other})
				}
			}
		}
	}
	return pairs
}

// kind is the same for disagreements that probably have one cause.
func (p pair) kind() string {
	steps := p.sample.steps
	at := steps[len(steps)-1]
	if i := slices.IndexFunc(steps, func(s step) bool { return s.name == p.variant.at }); i >= 0 {
		at = steps[i]
	}
	return fmt.Sprint(p.variant.law, at.verb.Traits, p.difference.kind)
}

func (p pair) title() string {
	return fmt.Sprintf("seed %d, %s (%s): %s", p.sample.seed, p.variant.law, strings.TrimSpace(p.variant.at+" "+p.variant.form), p.difference.detail)
}

// String has both scenarios and what each printed. The variant leaves out the lines that they share.
func (p pair) String() string {
	original := p.sample.String()
	var changed strings.Builder
	for line := range strings.Lines(p.variant.String()) {
		if !strings.Contains(original, line) {
			changed.WriteString(line)
		} else if strings.HasPrefix(line, "- ") {
			changed.WriteString("# a step as above\n")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.variant.files)) {
		fmt.Fprintf(&changed, "# %s:\n%s\n", name, p.variant.files[name])
	}
	return fmt.Sprintf("%s\n%s%s\nagainst\n%s%s", p.title(), original, p.a.output, &changed, p.b.output)
}
