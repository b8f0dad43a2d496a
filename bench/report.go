package main

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
)

// figure picks one number from a run.
type figure func(run) float64

func median(runs []run, of figure) float64 {
	values := make([]float64, len(runs))
	for i, r := range runs {
		values[i] = of(r)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// table is Markdown with a column per contender.
type table struct {
	strings.Builder
	contenders []string
	runs       map[string][]run
}

func (t *table) row(label string, cell func([]run) string) {
	t.WriteString("| " + label + " |")
	for _, name := range t.contenders {
		t.WriteString(" " + cell(t.runs[name]) + " |")
	}
	t.WriteString("\n")
}

func (t *table) begin(caption string) {
	t.WriteString(caption + "\n\n")
	t.row("", func(runs []run) string { return runs[0].Contender })
	t.WriteString("|---|" + strings.Repeat("--:|", len(t.contenders)) + "\n")
}

func (t *table) medians(label, format string, of figure) {
	t.row(label, func(runs []run) string { return fmt.Sprintf(format, median(runs, of)) })
}

// breakdown adds a total and then its parts, which being medians need not add up to it.
func (t *table) breakdown(label, format string, parts []string, of func(run, string) float64) {
	t.medians("**"+label+"**", format, total(parts, of))
	for _, part := range parts {
		t.medians(part, format, func(r run) float64 { return of(r, part) })
	}
}

func total(parts []string, of func(run, string) float64) figure {
	return func(r run) (sum float64) {
		for _, part := range parts {
			sum += of(r, part)
		}
		return sum
	}
}

const mebibyte = 1 << 20

func wallSeconds(r run) float64             { return r.Seconds }
func cpuSeconds(r run, name string) float64 { return r.Usage[name].CPUSeconds }
func peakMiB(r run, name string) float64    { return float64(r.Usage[name].PeakBytes) / mebibyte }

// markdown needs at least one run.
func (r results) markdown() string {
	t := &table{runs: map[string][]run{}}
	named := map[string]usage{}
	for _, run := range r.Runs {
		if t.runs[run.Contender] == nil {
			t.contenders = append(t.contenders, run.Contender)
		}
		t.runs[run.Contender] = append(t.runs[run.Contender], run)
		maps.Copy(named, run.Usage)
	}
	delete(named, driver)
	components := slices.Sorted(maps.Keys(named))
	processes := append(slices.Clone(components), driver)
	allCPU, allPeaks := total(processes, cpuSeconds), total(processes, peakMiB)

	what := fmt.Sprintf("From no cluster to %d nodes and %d Ready pods", r.Nodes, r.Pods)
	if r.Scenario != "" {
		what = "The whole of scalesim run " + r.Scenario
	}
	t.begin(fmt.Sprintf("%s, median of %d, on %s.", what, len(t.runs[t.contenders[0]]), r.Machine))
	t.medians("**Wall time (s)**", "%.1f", wallSeconds)
	t.row("every run", func(runs []run) string {
		var times []string
		for _, run := range runs {
			times = append(times, fmt.Sprintf("%.1f", run.Seconds))
		}
		return strings.Join(times, ", ")
	})
	if r.Scenario != "" {
		return t.String()
	}
	if r.Pods > 0 {
		t.medians("**Pods/s**", "%.1f", func(run run) float64 { return float64(r.Pods) / run.Seconds })
		t.medians("**API writes per pod**", "%.2f", func(run run) float64 { return run.Writes.total() / float64(r.Pods) })
	}
	t.breakdown("CPU (s)", "%.1f", processes, cpuSeconds)
	t.medians("driver's share", "%.1f%%", func(run run) float64 { return 100 * cpuSeconds(run, driver) / allCPU(run) })
	t.breakdown("Sum of peak memory (MiB)", "%.0f", processes, peakMiB)
	t.medians("**The same, shared pages counted once (MiB)**", "%.0f", func(run run) float64 {
		return allPeaks(run) - float64(run.RepeatedBytes)/mebibyte
	})
	t.ratios(allCPU, allPeaks)
	if held := r.Runs[0].Idle; held != nil {
		t.begin(fmt.Sprintf("\nHeld idle for %.0f s, with no node flap.", held.Seconds))
		t.idleRows(components)
	}
	return t.String()
}

// ratios compares each profile with the peer, if that ran.
func (t *table) ratios(cpu, peaks figure) {
	t.WriteString("\n")
	for _, name := range t.contenders {
		if t.runs[peerName] == nil || name == peerName {
			continue
		}
		ratio := func(of figure) float64 { return median(t.runs[name], of) / median(t.runs[peerName], of) }
		fmt.Fprintf(t, "- %s: **%.2f×** the speed of %s, with %.2f× its CPU and %.2f× its peak memory\n", name, 1/ratio(wallSeconds), peerName, ratio(cpu), ratio(peaks))
	}
}

func (t *table) idleRows(components []string) {
	t.breakdown("CPU (cores)", "%.3f", components, func(r run, name string) float64 {
		return r.Idle.Usage[name].CPUSeconds / r.Idle.Seconds
	})
	t.breakdown("Resident memory at the end (MiB)", "%.0f", components, func(r run, name string) float64 {
		return float64(r.Idle.Usage[name].ResidentBytes) / mebibyte
	})
	t.medians("**Lease writes/s**", "%.2f", func(r run) float64 { return r.Idle.Writes["leases"] / r.Idle.Seconds })
	t.medians("**All API writes/s**", "%.2f", func(r run) float64 { return r.Idle.Writes.total() / r.Idle.Seconds })
	t.medians("**Oldest node lease at the end (s)**", "%.0f", func(r run) float64 { return r.Idle.OldestLeaseSeconds })
}

// componentNames are the processes that every contender must leave running.
var componentNames = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kwok"}

// hostName is the one process that takes their place in the turbo profile.
const hostName = "kube-control-plane"

// driver is the key of the timed command's own usage.
const driver = "driver"

// results is all that the tables are made from.
type results struct {
	size
	Scenario string
	Machine  string
	// Runs are in the order they ran.
	Runs []run
}

// run is one verified run of one contender.
type run struct {
	Contender string
	Seconds   float64
	Usage     map[string]usage
	Writes    writes
	Idle      *idle
	// RepeatedBytes is the components' RSS less their PSS when the clock stopped.
	RepeatedBytes uint64
}

// idle holds the CPU and writes of the hold alone, and the memory at its end.
type idle struct {
	Seconds            float64
	Usage              map[string]usage
	Writes             writes
	OldestLeaseSeconds float64
}

func describeMachine() string {
	text := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if processors, err := cpu.Info(); err == nil && len(processors) > 0 {
		text += " of " + processors[0].ModelName
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		text += fmt.Sprintf(", %.0f GiB", float64(memory.Total)/(1<<30))
	}
	return text + ", " + runtime.Version()
}
