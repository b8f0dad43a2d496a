package kubelet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const smallNode = `{metadata: {labels: {disk: ssd}}, status: {allocatable: {cpu: 2, memory: 1Gi, pods: 2, example.com/gpu: 1}}}`

func demand(t *testing.T, spec string) *Demand {
	return DemandOf(parse[corev1.Pod](t, "{status: {phase: Pending}, spec: {"+spec+"}}"))
}

func asks(requests string) string { return "containers: [{resources: {requests: {" + requests + "}}}]" }

func TestTheLastPodIsRefusedForWhatItsNodeLacks(t *testing.T) {
	const port = "containers: [{ports: [{hostPort: 80, protocol: TCP}]}]"
	for _, test := range []struct {
		pods []string
		want string
	}{
		{[]string{asks("cpu: 1"), asks("cpu: 1")}, ""},
		{[]string{asks("cpu: 1"), asks("cpu: 1001m")}, "OutOfcpu"},
		{[]string{asks("cpu: 3, memory: 2Gi")}, "OutOfcpu"},
		{[]string{asks("memory: 2Gi")}, "OutOfmemory"},
		{[]string{"", "", asks("cpu: 3")}, "OutOfpods"},
		{[]string{asks("example.com/gpu: 1"), asks("example.com/gpu: 1")}, "OutOfexample.com/gpu"},
		{[]string{asks("example.com/licence: 1")}, ""},
		{[]string{asks("hugepages-2Mi: 2Mi")}, "OutOfhugepages-2Mi"},
		{[]string{"initContainers: [{resources: {requests: {cpu: 2}}}], " + asks("cpu: 1")}, ""},
		{[]string{"initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 2}}}], " + asks("cpu: 1")}, "OutOfcpu"},
		{[]string{"overhead: {cpu: 1}, " + asks("cpu: 2")}, "OutOfcpu"},
		{[]string{"priority: 2000001000, " + asks("cpu: 3")}, "UnexpectedAdmissionError"},
		{[]string{"os: {name: linux}"}, ""},
		{[]string{"os: {name: windows}, " + asks("cpu: 3")}, "PodOSNotSupported"},
		{[]string{"nodeSelector: {disk: ssd}"}, ""},
		{[]string{"nodeSelector: {disk: hdd}"}, "NodeAffinity"},
		{[]string{port, port}, "NodePorts"},
		{[]string{port, "containers: [{ports: [{hostPort: 80, protocol: UDP}, {containerPort: 80, protocol: TCP}]}]"}, ""},
	} {
		var occupancy Occupancy
		for i, spec := range test.pods {
			got, want := "", ""
			if refusal := occupancy.Admit(types.UID(fmt.Sprint(i)), demand(t, spec), parse[corev1.Node](t, smallNode)); refusal != nil {
				got = refusal.Reason
			}
			if i == len(test.pods)-1 {
				want = test.want
			}
			if got != want {
				t.Errorf("pod %d of %q: refused for %q, want %q", i, test.pods, got, want)
			}
		}
	}
}

func TestOnlyATaintThatEvictsKeepsAPodOff(t *testing.T) {
	node := parse[corev1.Node](t, `spec: {taints: [{key: a, effect: NoSchedule}, {key: b, effect: NoExecute}]}`)
	if refusal := new(Occupancy).Admit("p", demand(t, "tolerations: [{key: a, operator: Exists}]"), node); refusal == nil || refusal.Reason != "TaintToleration" {
		t.Errorf("a pod that does not tolerate it: %v", refusal)
	}
	if refusal := new(Occupancy).Admit("p", demand(t, "tolerations: [{key: b, operator: Exists}]"), node); refusal != nil {
		t.Errorf("a pod that does: %v", refusal)
	}
}

func TestACriticalPodPreemptsTheLeastOfTheLowestClass(t *testing.T) {
	node := parse[corev1.Node](t, `status: {allocatable: {cpu: 12, pods: 9}}`)
	var occupancy Occupancy
	for pod, spec := range map[types.UID]string{"small": asks("cpu: 1"), "large": asks("cpu: 3"), "guaranteed": asks("cpu: 4"), "critical": "priority: 2000000000, " + asks("cpu: 4")} {
		d := demand(t, spec)
		if d.class = corev1.PodQOSBurstable; pod == "guaranteed" {
			d.class = corev1.PodQOSGuaranteed
		}
		occupancy.Hold(pod, d)
	}
	for cpus, want := range map[int][]types.UID{1: {"small"}, 2: {"large"}, 4: {"large", "small"}, 5: {"guaranteed", "small"}, 9: nil} {
		if got := occupancy.Admit("new", demand(t, "priority: 2000000000, "+asks(fmt.Sprint("cpu: ", cpus))), node); !slices.Equal(got.Victims, want) {
			t.Errorf("for %d CPUs: got %v, want %v", cpus, got, want)
		}
	}
}

func TestLoadAgreesWithARecount(t *testing.T) {
	node := parse[corev1.Node](t, `status: {allocatable: {cpu: 10, pods: 5}}`)
	random := rand.New(rand.NewPCG(1, 1))
	var occupancy Occupancy
	held := map[types.UID]int{}
	for range 1000 {
		pod, cpus := types.UID(fmt.Sprint(random.IntN(8))), 1+random.IntN(5)
		if random.IntN(3) == 0 {
			occupancy.Release(pod)
			delete(held, pod)
			continue
		}
		pods, total := 1, cpus
		for other, size := range held {
			if other != pod {
				pods, total = pods+1, total+size
			}
		}
		fits := pods <= 5 && total <= 10
		if refusal := occupancy.Admit(pod, demand(t, asks(fmt.Sprint("cpu: ", cpus))), node); (refusal == nil) != fits {
			t.Fatalf("pod %s with %d CPUs beside %v: %v", pod, cpus, held, refusal)
		}
		if fits {
			held[pod] = cpus
		}
	}
}
