package clock

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/test/e2e"
)

var (
	jobs    = flag.Int("jobs", 120, "the length of the trace; 8000 jobs arrive over 150 days")
	profile = flag.String("profile", "turbo", "the profile in which the trace is replayed")
)

// gpus are all on one node, so that no draw among nodes decides who waits. The trace keeps about four fifths of them busy.
const gpus = 24

// arrival is a row of the trace. Times are in seconds.
type arrival struct{ at, runs, gpus int }

func seededTrace(n int) (trace []arrival) {
	const meanGap, medianRun = 150 * 24 * 3600 / 8000, 2 * 3600
	random, at := rand.New(rand.NewPCG(1, 1)), 0
	for range n {
		size := []int{1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 4, 4, 8, 8}[random.IntN(14)]
		trace = append(trace, arrival{at, 1 + int(medianRun*math.Exp(random.NormFloat64())), size})
		at += 1 + int(meanGap*random.ExpFloat64())
	}
	return trace
}

// simulate returns the waits, in order of length. After each arrival or end, every job that fits starts, the oldest first.
func simulate(trace []arrival) (waits []float64) {
	type running struct{ ends, gpus int }
	var queue []arrival
	var busy []running
	for free := gpus; len(trace)+len(queue) > 0; {
		var now int
		if len(busy) > 0 && (len(trace) == 0 || busy[0].ends <= trace[0].at) {
			now, free, busy = busy[0].ends, free+busy[0].gpus, busy[1:]
		} else {
			now, queue, trace = trace[0].at, append(queue, trace[0]), trace[1:]
		}
		var left []arrival
		for _, job := range queue {
			if job.gpus > free {
				left = append(left, job)
				continue
			}
			free, busy, waits = free-job.gpus, append(busy, running{now + job.runs, job.gpus}), append(waits, float64(now-job.at))
		}
		queue = left
		slices.SortFunc(busy, func(a, b running) int { return a.ends - b.ends })
	}
	slices.Sort(waits)
	return waits
}

// Each Job has a priority below the one before, which forces the order, unless a pod is backing off when its turn comes.
const replay = `timeScale: auto
cluster: {scheduler: {apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, podMaxBackoffSeconds: 1}}
nodes: [{name: gpu, count: 1, resources: {nvidia.com/gpu: %d}}]
steps:
- name: order
  apply:
    count: %d
    object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: "turn-${{ index }}"}, value: "${{ -index }}", preemptionPolicy: Never}
- name: replay
  apply:
    trace: {file: %q, at: at}
    pods: {runTime: "${{ row.runs }}s"}
    object:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: "job-${{ index }}"}
      spec:
        template:
          spec:
            priorityClassName: turn-${{ index }}
            restartPolicy: Never
            containers: [{name: main, image: "train:1", resources: {limits: {nvidia.com/gpu: "${{ row.gpus }}"}}}]
`

func TestWaitsAgreeWithAPlainSimulation(t *testing.T) {
	t.Parallel()
	trace := seededTrace(*jobs)
	var file strings.Builder
	file.WriteString("at,runs,gpus\n")
	for _, job := range trace {
		fmt.Fprintf(&file, "%d,%d,%d\n", job.at, job.runs, job.gpus)
	}
	scenario := e2e.Scenario(t, fmt.Sprintf(replay, gpus, len(trace), e2e.File(t, "jobs.csv", file.String())))
	user := e2e.NewUser(t)
	user.Patience = time.Duration(len(trace)) * time.Second
	res := user.Run(t, 0, "run", scenario, "--profile", *profile).Result()

	waits, mean, got := simulate(trace), 0.0, res.Steps[1].Workloads.Wait
	for _, wait := range waits {
		mean += wait / float64(len(waits))
	}
	p99 := waits[int(math.Ceil(0.99*float64(len(waits))))-1]
	for name, pair := range map[string][2]float64{"mean": {got.Mean, mean}, "p99": {got.P99, p99}} {
		t.Logf("the %s wait is %.1f s, and %.1f s in the simulation", name, pair[0], pair[1])
		if pair[1] < 600 || math.Abs(pair[0]/pair[1]-1) > 0.03 {
			t.Errorf("the %s waits must be long, and within 3%% of each other", name)
		}
	}
	t.Logf("%.1f days took %.0f s and %d jumps", res.Steps[1].Seconds/86400, res.Seconds, res.Jumps)
	for _, usage := range res.Components {
		t.Logf("%s used %.1f CPU-seconds", usage.Name, usage.CPUSeconds)
	}
}
