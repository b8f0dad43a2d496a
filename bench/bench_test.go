package main

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// wantError fails unless err holds want, or is nil for an empty want.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want %q", err, want)
	}
}

// A peer built from other versions would make the comparison unfair.
func TestSharedModulesHaveTheMainModulesVersions(t *testing.T) {
	versions := func(file string) map[string]string {
		text, err := output(exec.Command("go", "mod", "edit", "-json", file))
		if err != nil {
			t.Fatal(err)
		}
		var module struct {
			Require []struct{ Path, Version string }
		}
		if err := json.Unmarshal([]byte(text), &module); err != nil {
			t.Fatal(err)
		}
		byPath := map[string]string{}
		for _, required := range module.Require {
			byPath[required.Path] = required.Version
		}
		if byPath["k8s.io/kubernetes"] == "" {
			t.Fatalf("%s does not require Kubernetes", file)
		}
		return byPath
	}
	main := versions("../go.mod")
	for path, version := range versions("go.mod") {
		if want := main[path]; want != "" && want != version {
			t.Errorf("%s is %s here and %s in the main module", path, version, want)
		}
	}
}

func TestParseOptions(t *testing.T) {
	for args, want := range map[string]string{
		"":                                 "",
		"--pods 0 --peer=false --idle 10m": "",
		"--nodes 1 --pods 110 --profiles=": "",
		"--nodes 1 --pods 111":             "do not fit",
		"--pairs 0":                        "above zero",
		"--pods -1":                        "negative",
		"--profiles quick":                 "fast and stock",
		"--profiles fast,fast":             "once each",
		"--peer=false --profiles=":         "nothing to run",
		"--profiles turbo --scenario smoke --peer=false": "",
		"--scenario smoke": "needs --peer=false",
		"--peer false":     "unexpected argument",
	} {
		t.Run(args, func(t *testing.T) {
			_, err := parseOptions(strings.Fields(args))
			wantError(t, err, want)
		})
	}
}

func TestMedian(t *testing.T) {
	for want, times := range map[float64][]float64{7: {7}, 2: {90, 1, 2}, 2.5: {4, 1, 3, 2}} {
		var runs []run
		for _, seconds := range times {
			runs = append(runs, run{Seconds: seconds})
		}
		if got := median(runs, wallSeconds); got != want {
			t.Errorf("median of %v = %v, want %v", times, got, want)
		}
	}
}

func TestParseWrites(t *testing.T) {
	const reads = `# TYPE apiserver_request_total counter
apiserver_request_total{code="200",resource="pods",subresource="",verb="LIST"} 7
apiserver_request_total{code="200",resource="pods",subresource="",verb="WATCH"} 7
`
	for name, test := range map[string]struct {
		metrics string
		want    writes
		err     string
	}{
		"writes": {metrics: reads + `apiserver_request_total{code="201",resource="pods",subresource="",verb="POST"} 1.5e+06
apiserver_request_total{code="200",resource="pods",subresource="status",verb="PATCH"} 3
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 4
apiserver_request_total{code="409",resource="leases",subresource="",verb="APPLY"} 1
apiserver_request_duration_seconds_count{resource="pods",subresource="",verb="POST"} 9
`, want: writes{"pods": 1500000, "pods/status": 3, "leases": 5}},
		"reads only":  {metrics: reads, err: "no writes"},
		"empty":       {err: "no writes"},
		"not metrics": {metrics: "<html>\n", err: "parse"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := parseWrites([]byte(test.metrics))
			wantError(t, err, test.err)
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestProcBytes(t *testing.T) {
	for status, want := range map[string]uint64{
		"Name:\tetcd\nVmPeak:\t 9000 kB\nVmHWM:\t    2048 kB\nVmRSS:\t 1 kB\n": 2 << 20,
		"Name:\tetcd\nState:\tZ (zombie)\n":                                    0,
		"":                                                                     0,
	} {
		if got := procBytes(status, "VmHWM"); got != want {
			t.Errorf("VmHWM of %q = %d, want %d", status, got, want)
		}
	}
}

func TestLoopbackListenerPasses(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	wantError(t, checkLoopback(t.Context(), []component{{name: "test", pid: os.Getpid()}}), "")
}

func TestDeploymentsHoldEveryPod(t *testing.T) {
	for pods, want := range map[int][]int32{0: nil, 1: {1}, 100: {100}, 250: {100, 100, 50}} {
		var got []int32
		work := size{Pods: pods}
		for i := range work.deployments() {
			got = append(got, *work.newDeployment(i).Spec.Replicas)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%d pods: %s", pods, diff)
		}
	}
}

func TestCensus(t *testing.T) {
	now := metav1.Now()
	later := metav1.NewTime(now.Add(time.Hour))
	readyPod := func(name, ip string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}},
			Spec:       size{Pods: 1}.newDeployment(0).Spec.Template.Spec,
			Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: now},
			}},
		}
	}
	var (
		pod   *corev1.Pod
		node  *corev1.Node
		found *census
	)
	for want, spoil := range map[string]func(){
		"":                            func() {},
		"pod b is not Ready":          func() { pod.Status.Phase = corev1.PodSucceeded },
		"after the clock stopped":     func() { pod.Status.Conditions[0].LastTransitionTime = later },
		"has no IP":                   func() { pod.Status.PodIP = "" },
		"pods a and b share IP":       func() { pod.Status.PodIP = "10.0.0.1" },
		"has no ReplicaSet":           func() { pod.OwnerReferences = nil },
		"container and request":       func() { pod.Spec.Containers[0].Resources.Requests = nil },
		"node node-0 is not Ready":    func() { node.Status.Conditions[0].Status = corev1.ConditionUnknown },
		"was not Ready until":         func() { node.Status.Conditions[0].LastTransitionTime = later },
		"not of the benchmark's size": func() { node.Status.Allocatable = nil },
		"NodeNotReady event":          func() { found.addNotReadyEvent(&corev1.Event{}) },
		"3 pods, want 1 and 2":        func() { found.addPod(readyPod("c", "10.0.0.3")) },
	} {
		t.Run(want, func(t *testing.T) {
			pod, node, found = readyPod("b", "10.0.0.2"), newNode(0), newCensus(now.Time)
			node.CreationTimestamp = node.Status.Conditions[0].LastTransitionTime
			spoil()
			found.addPod(readyPod("a", "10.0.0.1"))
			found.addPod(pod)
			found.addNode(node)
			wantError(t, found.check(size{Nodes: 1, Pods: 2}), want)
		})
	}
	found = newCensus(now.Time)
	found.mayShareIPs = true
	found.addPod(readyPod("a", "10.0.0.1"))
	found.addPod(readyPod("b", "10.0.0.1"))
	if err := found.check(size{Pods: 2}); err != nil {
		t.Errorf("the peer may repeat an address: %v", err)
	}
}

func TestAScenarioHasOnlyItsTime(t *testing.T) {
	got := results{Scenario: "smoke", Machine: "here", Runs: []run{{Contender: "scalesim fast", Seconds: 6}, {Contender: "scalesim turbo", Seconds: 4}}}.markdown()
	want := "The whole of scalesim run smoke, median of 1, on here.\n\n|  | scalesim fast | scalesim turbo |\n|---|--:|--:|\n" +
		"| **Wall time (s)** | 6.0 | 4.0 |\n| every run | 6.0 | 4.0 |\n"
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestMarkdown(t *testing.T) {
	sample := func(contender string, seconds, etcdCPU float64) run {
		return run{
			Contender: contender, Seconds: seconds, Writes: writes{"pods": 100, "events": 250}, RepeatedBytes: 6 << 20,
			Usage: map[string]usage{"etcd": {CPUSeconds: etcdCPU, PeakBytes: 30 << 20}, driver: {CPUSeconds: 1, PeakBytes: 10 << 20}},
			Idle:  &idle{Seconds: 600, Writes: writes{"leases": 300}, Usage: map[string]usage{"etcd": {CPUSeconds: 60}}},
		}
	}
	got := results{size: size{Nodes: 5, Pods: 100}, Runs: []run{
		sample(peerName, 30, 19), sample("scalesim fast", 9, 9),
		sample(peerName, 20, 19), sample("scalesim fast", 7, 9),
	}}.markdown()
	for _, line := range []string{
		"|  | kwokctl | scalesim fast |",
		"| **Wall time (s)** | 25.0 | 8.0 |",
		"| every run | 30.0, 20.0 | 9.0, 7.0 |",
		"| **API writes per pod** | 3.50 | 3.50 |",
		"| **CPU (s)** | 20.0 | 10.0 |",
		"| driver's share | 5.0% | 10.0% |",
		"| **Sum of peak memory (MiB)** | 40 | 40 |",
		"| **The same, shared pages counted once (MiB)** | 34 | 34 |",
		"- scalesim fast: **3.12×** the speed of kwokctl, with 0.50× its CPU and 1.00× its peak memory",
		"| **CPU (cores)** | 0.100 | 0.100 |",
		"| **Lease writes/s** | 0.50 | 0.50 |",
	} {
		if !strings.Contains(got, "\n"+line+"\n") {
			t.Errorf("no line %q in:\n%s", line, got)
		}
	}
}
