package kubelet

import (
	"fmt"
	"math/rand/v2"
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
		{[]string{"priority: 2000001000, " + asks("cpu: 3"), asks("memory: 1")}, ""},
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
