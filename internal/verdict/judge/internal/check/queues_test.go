package check

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// absent stands for a metric that a step must not have.
const absent = -1

type figures map[string]float64

func (want figures) check(t *testing.T, step *result.Step) {
	t.Helper()
	got := figures{}
	for _, value := range metric.Of(step) {
		got[value.Name] = value.Value
	}
	if w := step.Workloads; w != nil {
		got["count"], got["unstarted"] = float64(w.Count), float64(w.Unstarted)
	}
	for name, value := range want {
		if have, has := got[name]; has != (value != absent) || has && math.Abs(have-value) > 1e-3 {
			t.Errorf("%s = %g (measured: %t), want %g", name, have, has, value)
		}
	}
}

func TestAKnownQueue(t *testing.T) {
	f := newGPUCluster(1)
	s := f.begin(nil)
	s.TimeScale = 30
	for _, job := range []string{"v1", "v2"} {
		f.submit(s, "Job", job, "{}")
		f.show(job+"-a", "n0", "Pending Ready")
	}
	f.at(2).submit(s, "Job", "s1", "{}")
	f.show("s1-a", "", "Pending Refused")
	f.at(8).finish("v1-a", "n0")
	f.finish("v2-a", "n0")
	f.at(9).show("s1-a", "n0", "Pending Ready")
	f.at(12).finish("s1-a", "n0")
	step := s.end()
	figures{
		"count": 3, "wait.p50": 0, "wait.max": 210, "wait.mean": 70, "completion.p50": 240, "completion.max": 300, "controllerLatency.max": 30,
		"groups.v.wait.max": 0, "groups.s.wait.max": 210, "preemptions": 0, "wasted." + gpu: 0, "queueDepth.max": 1, "queueDepth.mean": 7.0 / 12,
		"utilization." + gpu: 100 * 76.0 / 96, "utilization.cpu": 100 * 9.5 / 24, "idleWhileWaiting." + gpu: 100 * 8.0 / 96, "groups.s.share." + gpu: 100 * 12.0 / 76,
	}.check(t, step)
	h := step.History
	got := []float64{h.Interval, h.Utilization[gpu][0], h.Utilization[gpu][85], h.Groups["s"].Utilization[gpu][119], h.QueueDepth[19], h.QueueDepth[20]}
	if want := []float64{3, 100, 0, 50, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("history: %v, want %v", got, want)
	}
}

func TestWhenAWorkloadHasStarted(t *testing.T) {
	for name, test := range map[string]struct {
		kind, spec string
		play       func(gpuCluster)
		want       figures
	}{
		"a gang, with its last pod": {"Job", `{"parallelism":2,"completions":6}`, func(f gpuCluster) {
			f.at(1).show("x-a", "n0", "Ready")
			f.at(4).show("x-b", "n0", "Ready")
			f.at(6).show("x-c", "n0", "Ready")
		}, figures{"wait.max": 4, "controllerLatency.max": 4}},
		"suspended time counts, and is no latency": {"Job", `{"suspend":true}`, func(f gpuCluster) {
			f.at(50).edit("x", "spec", `{"suspend":false}`)
			f.at(51).show("x-a", "n0", "Ready")
		}, figures{"wait.max": 51, "controllerLatency.max": 1, "preemptions": 0}},
		"so does gated time": {"Deployment", `{"replicas":1}`, func(f gpuCluster) {
			f.show("x-a", "", "Blocked")
			f.at(40).show("x-a", "", "Pending")
			f.at(42).show("x-a", "n0", "Ready")
		}, figures{"wait.max": 42, "controllerLatency.max": 2, "completion.max": absent}},
		"a pod that was never seen Running": {"Job", `{}`, func(f gpuCluster) { f.at(3).finish("x-a", "n0") }, figures{"wait.max": 3, "unstarted": 0, "completion.max": 3}},
		"one that failed at once":           {"Job", `{}`, func(f gpuCluster) { f.at(3).show("x-a", "n0", "Failed") }, figures{"wait.max": 3, "unstarted": 0}},
		"retries of one pod are no gang": {"Job", `{"parallelism":2}`, func(f gpuCluster) {
			f.show("x-z", "", "Refused")
			f.at(1).show("x-a", "n0", "Ready Failed")
			f.at(2).show("x-b", "n0", "Ready")
		}, figures{"wait.max": 100, "unstarted": 1}},
		"pods that ran before their owner was known": {"Deployment", `{"replicas":1}`, func(f gpuCluster) {
			f.at(2).show("rs-a", "n0", "Ready")
			f.at(9).now(timeline.OwnerSeen{Metadata: timeline.MetadataOf("ReplicaSet", &metav1.ObjectMeta{UID: "rs", OwnerReferences: []metav1.OwnerReference{{UID: "x"}}})})
		}, figures{"wait.max": 2}},
		"a JobSet, but for Jobs that follow others": {"JobSet", `{"replicatedJobs":[{"replicas":2,"template":{"spec":{}}},{"dependsOn":[{"status":"Complete"}]}]}`, func(f gpuCluster) {
			f.at(1).show("x-a", "n0", "Ready")
			f.at(7).show("x-b", "n0", "Ready")
		}, figures{"wait.max": 7}},
		"a custom kind, when it says so and no pod is left": {"Widget", `{}`, func(f gpuCluster) {
			f.edit("x", "status", `{"conditions":[{"type":"Ready","status":"False"}]}`)
			f.at(1).show("x-a", "n0", "Ready")
			f.at(2).show("x-b", "", "Pending")
			f.at(3).edit("x", "status", `{"conditions":[{"type":"Ready","status":"True"}]}`)
			f.at(5).show("x-b", "n0", "Ready")
		}, figures{"wait.max": 5}},
		"a custom kind that never gets a pod": {"Widget", `{}`, func(f gpuCluster) {
			f.edit("x", "status", `{"conditions":[{"type":"Ready","status":"False"}]}`)
		}, figures{"wait.max": 100, "unstarted": 1}},
		"a Deployment that comes up after its deadline": {"Deployment", `{"replicas":1}`, func(f gpuCluster) {
			f.at(20).edit("x", "status", `{"observedGeneration":1,"conditions":[{"type":"Progressing","status":"False","reason":"ProgressDeadlineExceeded"}]}`)
			f.at(50).show("x-a", "n0", "Ready")
		}, figures{"wait.max": 50, "queueDepth.mean": 0.5, "completion.max": absent}},
		"configuration is no workload": {"Gadget", `{}`, func(gpuCluster) {}, figures{"count": absent}},
		"nor is what has no replicas":  {"Deployment", `{"replicas":0}`, func(gpuCluster) {}, figures{"count": absent}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newGPUCluster(2)
			s := f.begin(nil)
			f.submit(s, test.kind, "x", test.spec)
			test.play(f)
			f.at(100)
			test.want.check(t, s.end())
		})
	}
}

func TestAWorkloadThatNeverStartedCannotPassALimit(t *testing.T) {
	want := map[string]string{
		"wait.p50": "", "wait.p99": "1 workload not started", "wait.mean": "1 workload not started", "completion.p99": "1 workload not finished",
		"groups.a.wait.max": "", "groups.b.wait.p50": "1 workload not started", "groups.c.wait.p99": "its groups are a, b", "utilization.gpu": "have cpu, " + gpu,
	}
	var limits []plan.Limit
	for name := range want {
		limits = append(limits, plan.Limit{Metric: name, Value: 3600})
	}
	f := newGPUCluster(1)
	s := f.begin(nil, limits...)
	for _, job := range []string{"a1", "a2", "b1"} {
		f.submit(s, "Job", job, "{}")
	}
	f.at(1).finish("a1-a", "n0")
	f.finish("a2-a", "n0")
	for _, check := range s.end().Checks {
		if why := want[check.Name()]; (check.Verdict() == result.Passed) != (why == "") || !strings.Contains(check.Got(), why) {
			t.Errorf("%s %s with %q, want %q", check.Name(), check.Verdict(), check.Got(), why)
		}
	}
}

func TestNoCrowdOrScaleHidesAWait(t *testing.T) {
	const year = 8760 * 3600
	f := newGPUCluster(1)
	s := f.begin(nil, plan.Limit{Metric: "wait.mean", Value: year}, plan.Limit{Metric: "completion.mean", Value: year})
	f.submit(s, "Job", "stuck", "{}")
	for i := range 200 {
		f.submit(s, "Job", fmt.Sprint("j", i), "{}")
		f.finish(fmt.Sprintf("j%d-a", i), "n0")
	}
	f.at(1)
	checks := s.end().Checks

	s = f.begin(nil, plan.Limit{Metric: "wait.max", Value: year})
	s.TimeScale = 1e6
	f.submit(s, "Job", "slow", "{}")
	f.at(10000).finish("slow-a", "n0")
	for _, check := range append(checks, s.end().Checks...) {
		if check.Verdict() != result.Failed {
			t.Errorf("%s passed with %s", check.Name(), check.Got())
		}
	}
}

func TestALimitWithNothingToMeasureSaysWhatWasMissing(t *testing.T) {
	for name, want := range map[string]string{
		"peakNodes": "has had no node", "nodeHours": "has had no node", "utilization.cpu": "no node was usable", "wait.p99": "starts once",
		"completion.p99": "one that should end", "preemptions": "no workload during", "podReady.p99": "no samples",
	} {
		check := Limits(&result.Step{}, []plan.Limit{{Metric: name, Value: 1}}, nil)[0]
		if check.Verdict() != result.Failed || !strings.Contains(check.Got(), want) {
			t.Errorf("%s %s with %q, want %q", name, check.Verdict(), check.Got(), want)
		}
	}
}

func TestDisruptions(t *testing.T) {
	const preempted, evicted = "PreemptionByScheduler! Deleting Gone", "EvictionByEvictionAPI! Deleting Gone"
	both := func(f gpuCluster, phases string) {
		f.show("x-a", "n0", phases)
		f.show("x-b", "n0", phases)
	}
	for name, test := range map[string]struct {
		play func(gpuCluster)
		want figures
	}{
		"two pods at once are one preemption": {func(f gpuCluster) {
			both(f, preempted)
			f.at(30).show("x-c", "n0", "Ready")
			f.at(40).show("x-d", "n0", "Ready")
		}, figures{"preemptions": 1, "evictions": 0, "wasted." + gpu: 80, "wasted.cpu": 10, "wait.max": 0, "queueDepth.mean": 0.3, "groups.x.preemptions": 1}},
		"some time apart they are two": {func(f gpuCluster) {
			f.show("x-a", "n0", preempted)
			f.at(20).show("x-b", "n0", preempted)
		}, figures{"preemptions": 2, "wasted." + gpu: 120}},
		"as is a replacement's": {func(f gpuCluster) {
			f.show("x-a", "n0", preempted)
			f.at(10.5).show("x-c", "n0", "Ready "+preempted)
		}, figures{"preemptions": 2}},
		"an eviction":                 {func(f gpuCluster) { both(f, evicted) }, figures{"preemptions": 0, "evictions": 1, "wasted." + gpu: 80}},
		"a plain deletion is neither": {func(f gpuCluster) { both(f, "Gone") }, figures{"preemptions": 0, "evictions": 0, "wasted." + gpu: 0}},
		"nor a pod that ends in time": {func(f gpuCluster) { both(f, "PreemptionByScheduler! Succeeded") }, figures{"preemptions": 0}},
		"a deleted node's pods are failed first, and evicted once": {func(f gpuCluster) {
			both(f, "Collected")
			both(f.at(20), "Collected Gone")
		}, figures{"preemptions": 0, "evictions": 1, "wasted." + gpu: 80, "queueDepth.mean": 0.9}},
		"nor are they evicted again if they were already going": {func(f gpuCluster) {
			both(f, "DeletionByTaintManager! Deleting")
			both(f.at(60), "Collected Gone")
		}, figures{"evictions": 1, "wasted." + gpu: 80}},
		"a suspension": {func(f gpuCluster) {
			f.edit("x", "spec", `{"parallelism":2,"suspend":true}`)
			f.edit("x", "status", `{"active":0}`)
			both(f.at(11), "Deleting Gone")
		}, figures{"preemptions": 1, "wasted." + gpu: 88, "queueDepth.mean": 0.9}},
		"one whose pods were seen to go first": {func(f gpuCluster) {
			both(f, "Deleting Gone")
			f.at(10.2).edit("x", "spec", `{"parallelism":2,"suspend":true}`)
		}, figures{"preemptions": 1, "wasted." + gpu: 80}},
		"a second, before any pod is back": {func(f gpuCluster) {
			for _, suspend := range []bool{true, false, true} {
				f.edit("x", "spec", fmt.Sprintf(`{"parallelism":2,"suspend":%t}`, suspend))
				both(f, "Gone")
			}
		}, figures{"preemptions": 2, "wasted." + gpu: 80}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newGPUCluster(1)
			s := f.begin(nil)
			f.submit(s, "Job", "x", `{"parallelism":2}`)
			both(f, "Pending Ready")
			test.play(f.at(10))
			f.at(100)
			test.want.check(t, s.end())
		})
	}
}

func TestEachWorkloadBelongsToOneStep(t *testing.T) {
	const preempted = "PreemptionByScheduler! Gone"
	start := func(noWait bool) (gpuCluster, *testStep) {
		f := newGPUCluster(1)
		s := f.begin(nil)
		s.NoWait = noWait
		f.submit(s, "Job", "low", "{}")
		f.at(1).show("low-a", "n0", "Ready")
		return f, s
	}
	t.Run("wait: false leaves it to the step that waits", func(t *testing.T) {
		f, apply := start(true)
		figures{"count": absent}.check(t, apply.end())
		hold := f.begin(f.All)
		f.at(5).show("low-a", "n0", preempted)
		figures{"count": absent}.check(t, hold.end())
		f.Prune()
		wait := f.begin(apply.group)
		wait.Awaits = true
		f.at(9).finish("low-b", "n0")
		figures{"count": 1, "wait.max": 1, "completion.max": 9, "preemptions": 1, "wasted." + gpu: 16}.check(t, wait.end())
		again := f.begin(apply.group)
		again.Awaits = true
		f.at(10)
		figures{"count": absent}.check(t, again.end())
	})
	t.Run("steps in between take nothing from the one that waits and asks", func(t *testing.T) {
		for name, between := range map[string]world.Collector{"a fault with a limit": {Asks: true, LimitsDisruptions: true}, "a wait for some": {Awaits: true}} {
			t.Run(name, func(t *testing.T) {
				f, apply := start(true)
				f.submit(apply, "Job", "quick", "{}")
				apply.end()
				first := f.begin(apply.group)
				first.Awaits, first.Asks, first.LimitsDisruptions = between.Awaits, between.Asks, between.LimitsDisruptions
				f.at(5).show("low-a", "n0", preempted)
				f.at(6).finish("quick-a", "n0")
				figures{"wait.max": 5, "preemptions": 1}.check(t, first.end())
				f.Prune()
				f.at(9).finish("low-b", "n0")
				for _, want := range []figures{
					{"count": 2, "wait.max": 5, "completion.mean": 7, "preemptions": 1, "wasted." + gpu: 16, "queueDepth.max": 2, "queueDepth.mean": 1},
					{"count": absent},
				} {
					wait := f.at(f.Now.Seconds() + 0.5).begin(apply.group)
					wait.Awaits, wait.Asks = true, true
					f.at(f.Now.Seconds() + 0.5)
					want.check(t, wait.end())
				}
			})
		}
	})
	t.Run("a hold is judged on the queue of its own time", func(t *testing.T) {
		f, apply := start(true)
		apply.end()
		hold := f.at(2).begin(f.All)
		hold.Asks = true
		f.at(3)
		figures{"wait.max": 1, "queueDepth.max": 0}.check(t, hold.end())
	})
	t.Run("a later step answers for whom it preempts", func(t *testing.T) {
		f, low := start(false)
		figures{"wait.max": 1, "preemptions": 0}.check(t, low.end())
		high := f.at(2).begin(nil)
		f.submit(high, "Job", "high", "{}")
		f.show("low-a", "n0", preempted)
		f.at(4).finish("high-a", "n0")
		figures{"count": 1, "wait.max": 2, "preemptions": 1, "groups.l.preemptions": 1, "groups.h.preemptions": 0}.check(t, high.end())
	})
	t.Run("a branch answers for its own, and their parent counts once", func(t *testing.T) {
		f := newGPUCluster(1)
		parent, low, high, watch := f.begin(f.All), f.begin(nil), f.begin(nil), f.begin(f.All)
		high.LimitsDisruptions, watch.LimitsDisruptions = true, true
		f.submit(low, "Job", "low", "{}")
		f.submit(high, "Job", "high", "{}")
		f.at(1).show("low-a", "n0", "Ready "+preempted)
		figures{"preemptions": 1}.check(t, watch.end())
		figures{"preemptions": 1}.check(t, low.end())
		figures{"preemptions": 0}.check(t, high.end())
		for _, inner := range []*testStep{watch, low, high} {
			parent.Set.Adopt(inner.Set)
		}
		figures{"count": 2, "preemptions": 1}.check(t, parent.end())
	})
	t.Run("what was expected to stay pending fails no later step, until it starts", func(t *testing.T) {
		f := newGPUCluster(1)
		apply := f.begin(nil)
		f.submit(apply, "Job", "x", "{}")
		f.at(1).show("x-a", "", "Refused")
		f.Accept(f.All.Objects()[0], false, apply.Requester)
		figures{"unstarted": 1}.check(t, apply.end())
		for _, want := range []figures{{"wait.max": absent}, {"wait.max": 2}} {
			later := f.begin(f.All)
			later.Asks = true
			want.check(t, later.end())
			f.at(2).show("x-a", "n0", "Ready")
		}
	})
}

func TestUtilizationIsOfUsableNodes(t *testing.T) {
	f := newGPUCluster(2)
	f.gpuNode("theirs", func(n *corev1.Node) { n.Labels[names.Owner] = "them" })
	f.show("x-a", "n0", "Ready")
	f.show("x-b", "theirs", "Ready")
	f.show("x-c", "late", "Ready")
	s := f.at(100).begin(nil)
	f.at(110).gpuNode("n1", func(n *corev1.Node) { n.Spec.Unschedulable = true })
	f.at(120).gpuNode("late", func(*corev1.Node) {})
	f.at(130).now(timeline.NodeGone{UID: "n0", Name: "n0"})
	f.at(135).show("x-a", "n0", "Collected Gone")
	f.at(140)
	figures{"utilization." + gpu: 100 * (4 + 4 + 8 + 4) / (16 + 8 + 16 + 8.0)}.check(t, s.end())

	empty := newGPUCluster(0)
	s = empty.begin(nil)
	empty.at(1)
	figures{"utilization." + gpu: absent}.check(t, s.end())
}

func TestUtilizationOfDevices(t *testing.T) {
	const driver = "gpu.example.com"
	claim := func(uid, pod, device string, admin bool) timeline.Event {
		c := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid)}}
		c.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", UID: types.UID(pod)}}
		c.Status.Allocation = &resourcev1.AllocationResult{}
		c.Status.Allocation.Devices.Results = []resourcev1.DeviceRequestAllocationResult{{Driver: driver, Pool: "n0", Device: device, AdminAccess: &admin}}
		return timeline.ClaimOf(c)
	}
	f := newGPUCluster(1)
	for _, node := range []string{"n0", "n0", "real"} {
		f.now(timeline.SliceOf(&resourcev1.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{UID: types.UID(node)}, Spec: resourcev1.ResourceSliceSpec{Driver: driver, NodeName: &node, Devices: make([]resourcev1.Device, 4)},
		}))
	}
	s := f.begin(nil)
	f.submit(s, "Job", "x", `{"parallelism":2}`)
	f.now(claim("before", "x-a", "0", false))
	f.show("x-a", "n0", "Ready")
	f.show("x-b", "n0", "Ready")
	f.now(claim("after", "x-b", "1", false), claim("after", "x-b", "1", false), claim("shared", "x-b", "0", false), claim("admin", "x-b", "2", true))
	f.at(10).now(timeline.ClaimGone{UID: "before"})
	f.show("x-a", "n0", "PreemptionByScheduler! Gone")
	f.at(20).show("x-b", "n0", "Succeeded")
	f.at(40)
	figures{"utilization." + driver: 25, "wasted." + driver: 10}.check(t, s.end())
}

func TestManyGroupsAreMergedButForThoseWithLimits(t *testing.T) {
	f := newGPUCluster(1)
	s := f.begin(nil, plan.Limit{Metric: "groups.z.preemptions"})
	s.GroupBy = "id"
	for i := range 300 {
		name := fmt.Sprint("j", i)
		f.submit(s, "Job", name, "{}")
		f.objects[name].SetLabels(map[string]string{"id": cmp.Or(map[int]string{7: "z"}[i], name)})
		f.edit(name, "status", "{}")
	}
	f.at(1)
	step, count := s.end(), 0
	for _, group := range step.Workloads.Groups {
		count += group.Count
	}
	if len(step.Workloads.Groups) != maxGroups+1 || len(step.History.Groups) != maxCourses || count != 300 || step.Checks[0].Verdict() != result.Passed {
		t.Errorf("%d groups of %d workloads, %d courses, and %+v", len(step.Workloads.Groups), count, len(step.History.Groups), step.Checks[0])
	}
}

func TestNodeMap(t *testing.T) {
	f := newGPUCluster(0)
	for name, rack := range map[string]string{"n10": "r1", "n9": "r1", "n1": "r2"} {
		f.gpuNode(name, func(n *corev1.Node) {
			n.Labels["rack"], n.Labels[names.Pool] = rack, "one"
			if name == "n1" {
				delete(n.Status.Allocatable, gpu)
			}
		})
	}
	f.show("x-a", "n10", "Ready")
	s := f.at(10).begin(nil)
	f.at(15).show("x-a", "n10", "Succeeded")
	f.at(20)
	s.end()
	got := fmt.Sprint(*s.NodeMap(f.World, slices.Collect(maps.Values(f.Nodes)), []string{"rack"}))
	if want := "{[n9 n10 n1] 0 [{rack [r1 r1 r2]}] map[cpu:[0 13 0] nvidia.com/gpu:[0 25 -1]]}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDistortion(t *testing.T) {
	for _, test := range []struct {
		scale, latency, wait, completion float64
		distorted                        bool
	}{
		{1, 50, 50, 60, false}, {30, 6, 66, 306, false}, {30, 6, 6, 246, false}, {600, 120, 3000, 9000, false},
		{600, 120, 130, 36000, true}, {60, 12, 100, 110, true},
	} {
		stats := result.WorkloadStats{
			ControllerLatency: &result.Distribution{Mean: test.latency}, Wait: &result.Distribution{Mean: test.wait}, Completion: &result.Distribution{Mean: test.completion},
		}
		if got := Distortion(&result.Workloads{WorkloadStats: stats, TimeScale: test.scale}); (got != "") != test.distorted {
			t.Errorf("%+v: %q", test, got)
		}
	}
}

// The figures are those of Kueue's example, whose mean wait is 453 s with no scale.
func TestLatencyPilesUpInAQueueThatDoesNotEmpty(t *testing.T) {
	for longest, want := range map[float64]bool{300: false, 4000: true} {
		measured := &result.Workloads{TimeScale: 20, LongestQueue: longest, WorkloadStats: result.WorkloadStats{
			Count: 240, ControllerLatency: &result.Distribution{Count: 240, Mean: 10, Max: 60},
			Wait: &result.Distribution{Count: 240, Mean: 691, Max: 2191}, Completion: &result.Distribution{Count: 240, Mean: 1088},
		}}
		bound := plan.Limit{Metric: "wait.mean", Value: 500}
		value, _ := valueOf(metric.Of(&result.Step{Workloads: measured}), bound)
		if doubted := Scaled(measured).decides(bound, value, false); doubted != want || (Distortion(measured) != "") != want {
			t.Errorf("a queue of %g s: doubted is %v, and the distortion %q", longest, doubted, Distortion(measured))
		}
	}
}

func TestAQueueThatMovesIsProgress(t *testing.T) {
	f := newGPUCluster(1)
	mine, theirs := f.begin(nil), f.begin(nil)
	f.submit(mine, "Job", "mine", `{"suspend":true}`)
	stall := Stall{World: f.World, Group: mine.group, Patience: time.Minute}
	for i := range 10 {
		f.submit(theirs, "Job", fmt.Sprint("j", i), "{}")
		f.at(float64(40*i)).finish(fmt.Sprintf("j%d-a", i), "n0")
		if stall.Stalled(f.Now, Progress{}) {
			t.Fatalf("stalled after %d Jobs ahead of it", i)
		}
	}
	if !stall.Stalled(f.Now+2*time.Minute, Progress{}) {
		t.Error("a queue that stands still is not stalled")
	}
}

type arrival struct{ at, service float64 }

func poissonLoad(seed uint64, jobs, servers int) (load []arrival) {
	const meanService, busy = 60, 0.85
	random, at := rand.New(rand.NewPCG(seed, 0)), 0.0
	for range jobs {
		at += random.ExpFloat64() * meanService / (busy * float64(servers))
		load = append(load, arrival{at, random.ExpFloat64() * meanService})
	}
	return load
}

// playQueue is a cluster whose controllers take a moment, and whose scheduler is first come, first served.
func playQueue(load []arrival, nodes int) *result.Step {
	const reaction = 0.02
	f := newGPUCluster(nodes)
	s := f.begin(nil)
	type event struct {
		at float64
		do func()
	}
	var agenda []event
	after := func(delay float64, do func()) {
		at := f.Now.Seconds() + delay
		i, _ := slices.BinarySearchFunc(agenda, at, func(e event, at float64) int { return cmp.Compare(e.at, at) })
		agenda = slices.Insert(agenda, i, event{at, do})
	}
	var waiting []int
	var free []string
	for i := range 2 * nodes {
		free = append(free, fmt.Sprint("n", i/2))
	}
	var schedule func()
	schedule = func() {
		for len(waiting) > 0 && len(free) > 0 {
			job, node := waiting[0], free[0]
			waiting, free = waiting[1:], free[1:]
			pod := fmt.Sprintf("j%d-a", job)
			f.show(pod, node, "Pending Ready")
			after(load[job].service, func() {
				f.finish(pod, node)
				free = append(free, node)
				after(reaction, schedule)
			})
		}
	}
	for job := range load {
		after(load[job].at, func() {
			f.submit(s, "Job", fmt.Sprint("j", job), "{}")
			f.show(fmt.Sprintf("j%d-a", job), "", "Pending Refused")
			waiting = append(waiting, job)
			after(reaction, schedule)
		})
	}
	for len(agenda) > 0 {
		next := agenda[0]
		agenda = agenda[1:]
		f.at(next.at)
		next.do()
	}
	return s.end()
}

// The reference knows no events: each job takes the server that is free first.
func TestMMcQueueAgreesWithAnIndependentCalculation(t *testing.T) {
	const nodes, servers = 2, 4
	for seed := range uint64(3) {
		load := poissonLoad(seed, 1000, servers)
		freeAt, waited, worked := make([]float64, servers), 0.0, 0.0
		for _, job := range load {
			start := max(job.at, freeAt[0])
			freeAt[0], waited, worked = start+job.service, waited+start-job.at, worked+job.service
			slices.Sort(freeAt)
		}
		step, length := playQueue(load, nodes), freeAt[servers-1]
		for name, pair := range map[string][2]float64{
			"mean wait":   {step.Workloads.Wait.Mean, waited / float64(len(load))},
			"queue depth": {step.Workloads.QueueDepth.Mean, waited / length},
			"utilisation": {step.Utilization[gpu], 100 * worked / (servers * length)},
		} {
			t.Logf("seed %d: %s is %.3f, calculated %.3f", seed, name, pair[0], pair[1])
			if math.Abs(pair[0]-pair[1]) > 0.02*pair[1] {
				t.Errorf("seed %d: %s is off by more than 2%%", seed, name)
			}
		}
		if latency := step.Workloads.ControllerLatency.Mean; latency < 0.01 || latency > 0.021 {
			t.Errorf("seed %d: the controllers take 20 ms, and were measured at %g s", seed, latency)
		}
	}
}

func BenchmarkTenThousandJobs(b *testing.B) {
	load := poissonLoad(1, 10000, 200)
	for b.Loop() {
		playQueue(load, 100)
	}
}
