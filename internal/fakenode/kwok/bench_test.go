package kwok

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BenchmarkPodReady reports what it costs to make b.N bound pods Ready. CPU
// milliseconds a pod are tens of CPU seconds for 10,000. Use -benchtime=5000x.
func BenchmarkPodReady(b *testing.B) {
	f := installed(b)
	var creators errgroup.Group
	creators.SetLimit(16)
	var node string
	for i := range b.N {
		if i%100 == 0 {
			node = f.addNode()
		}
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("web-%d", i), Labels: map[string]string{"app": "web"}},
			Spec:       podSpec(node),
		}
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("100m")}
		creators.Go(func() error {
			_, err := f.Typed.CoreV1().Pods(f.name).Create(b.Context(), pod, metav1.CreateOptions{})
			return err
		})
	}
	f.check(creators.Wait())
	c := f.config()
	c.LeaseSeconds = 400

	heap := liveHeap()
	own, server := f.cpuSeconds()
	b.ResetTimer()
	f.runLocal(shared.Config, c)
	for pending := true; pending; time.Sleep(time.Second) {
		pods, err := f.Typed.CoreV1().Pods(f.name).List(b.Context(), metav1.ListOptions{FieldSelector: "status.phase=Pending", Limit: 1})
		f.check(err)
		pending = len(pods.Items) > 0
	}
	b.StopTimer()
	ownAfter, serverAfter := f.cpuSeconds()
	b.ReportMetric((ownAfter-own)*1000/float64(b.N), "kwok-cpu-ms/pod")
	b.ReportMetric((serverAfter-server)*1000/float64(b.N), "apiserver-cpu-ms/pod")
	b.ReportMetric((liveHeap()-heap)/float64(b.N), "heap-B/pod")
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// cpuSeconds returns the CPU time of this process and of its API server.
func (f fleet) cpuSeconds() (own, server float64) {
	used := func(p *process.Process) float64 {
		times, err := p.Times()
		f.check(err)
		return times.User + times.System
	}
	self, err := process.NewProcess(int32(os.Getpid()))
	f.check(err)
	children, err := self.Children()
	f.check(err)
	for _, child := range children {
		if command, err := child.Cmdline(); err == nil && strings.Contains(command, "--etcd-servers") {
			server += used(child)
		}
	}
	return used(self), server
}
