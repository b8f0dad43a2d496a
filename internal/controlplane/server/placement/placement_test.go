package placement

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/yaml"
)

// side is upstream's whole scheduler, with no API server. With one worker it draws no lots.
type side struct {
	*scheduler.Scheduler
	informers informers.SharedInformerFactory
	snapshot  *cache.Snapshot
	profile   *scoreKeeper
	work      *workCounter
}

type noServer struct{}

func (noServer) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("this test has no API server")
}

// scoreKeeper notes each node's lead over the first.
type scoreKeeper struct {
	framework.Framework
	leads map[string]int64
}

func (k *scoreKeeper) RunScorePlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) ([]fwk.NodePluginScores, *fwk.Status) {
	scores, status := k.Framework.RunScorePlugins(ctx, state, pod, nodes)
	for _, score := range scores {
		k.leads[score.Name] = score.TotalScore - scores[0].TotalScore
	}
	return scores, status
}

// workCounter counts what is asked of upstream about single nodes.
type workCounter struct {
	framework.Framework
	calls int
}

func (c *workCounter) RunFilterPluginsWithNominatedPods(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	c.calls++
	return c.Framework.RunFilterPluginsWithNominatedPods(ctx, state, pod, node)
}

func (c *workCounter) RunFilterPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	c.calls++
	return c.Framework.RunFilterPlugins(ctx, state, pod, node)
}

func (c *workCounter) RunRawScorePlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) ([]fwk.PluginScore, *fwk.Status) {
	c.calls++
	return c.Framework.RunRawScorePlugins(ctx, state, pod, node)
}

func newSide(t testing.TB, wrap func(framework.Framework) framework.Framework) *side {
	client := kubernetes.NewForConfigOrDie(&rest.Config{Transport: noServer{}})
	s := &side{informers: informers.NewSharedInformerFactory(client, 0), snapshot: cache.NewEmptySnapshot()}
	var err error
	s.Scheduler, err = scheduler.New(t.Context(), client, s.informers, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithParallelism(1), scheduler.WithNodeInfoSnapshot(s.snapshot))
	check(t, err)
	s.work = &workCounter{Framework: s.Profiles[corev1.DefaultSchedulerName]}
	s.profile = &scoreKeeper{Framework: wrap(s.work)}
	return s
}

func stock(upstream framework.Framework) framework.Framework { return upstream }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// choice is all that comes of one pod's cycle.
type choice struct {
	Node, Refusal       string
	Evaluated, Feasible int
	Leads               map[string]int64
}

func (s *side) choose(t testing.TB, pod *corev1.Pod) choice {
	check(t, s.Cache.UpdateSnapshot(klog.Background(), s.snapshot))
	info, err := framework.NewPodInfo(pod)
	check(t, err)
	s.profile.leads = map[string]int64{}
	result, err := s.SchedulePod(t.Context(), s.profile, framework.NewCycleState(), &framework.QueuedPodInfo{PodInfo: info})
	if refusal, unfit := errors.AsType[*framework.FitError](err); unfit {
		return choice{Refusal: refusal.Error()}
	}
	check(t, err)
	return choice{Node: result.SuggestedHost, Evaluated: result.EvaluatedNodes, Feasible: result.FeasibleNodes, Leads: s.profile.leads}
}

// cluster makes the same random changes on every side.
type cluster struct {
	testing.TB
	random *rand.Rand
	sides  []*side
	nodes  []*corev1.Node
	pods   []*corev1.Pod
	made   int
}

func (c *cluster) each(change func(*side) error) {
	for _, s := range c.sides {
		check(c, change(s))
	}
}

func (c *cluster) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func pick[T any](c *cluster, from ...T) T { return from[c.random.IntN(len(from))] }

func (c *cluster) name(kind string) string {
	c.made++
	return fmt.Sprint(kind, "-", c.made)
}

func amounts(milliCPU, gibibytes int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(gibibytes<<30, resource.BinarySI),
	}
}

// node is of one of a few shapes. An odd one may lack labels, or have a taint or an image.
func (c *cluster) node(name string, odd bool) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		corev1.LabelHostname: name, corev1.LabelTopologyZone: pick(c, "a", "a", "b", "c"), "pool": pick(c, "general", "general", "spot"),
	}}}
	node.Status.Allocatable = pick(c, amounts(4000, 16), amounts(8000, 8), amounts(10000, 10), amounts(16000, 32))
	node.Status.Allocatable[corev1.ResourcePods] = *resource.NewQuantity(pick[int64](c, 4, 110), resource.DecimalSI)
	node.Status.Allocatable["example.com/gpu"] = *resource.NewQuantity(pick[int64](c, 0, 0, 2), resource.DecimalSI)
	if !odd {
		return node
	}
	pick(c,
		func() { delete(node.Labels, corev1.LabelTopologyZone) },
		func() { delete(node.Labels, corev1.LabelHostname) },
		func() { node.Labels = nil },
		func() { node.Labels[corev1.LabelTopologyZone] = "" },
		func() { node.Spec.Unschedulable = true },
		func() { node.Spec.Taints = []corev1.Taint{{Key: "odd", Effect: corev1.TaintEffectNoSchedule}} },
		func() { node.Spec.Taints = []corev1.Taint{{Key: "odd", Effect: corev1.TaintEffectPreferNoSchedule}} },
		func() {
			node.Status.Images = []corev1.ContainerImage{{Names: []string{"large:1"}, SizeBytes: 50 << 30}}
		},
	)()
	return node
}

func (c *cluster) addNode(odd bool) {
	node := c.node(c.name("node"), odd)
	c.nodes = append(c.nodes, node)
	c.each(func(s *side) error { s.Cache.AddNode(klog.Background(), node); return nil })
}

// demands are parts of a pod's spec. Most workloads have none.
var demands = []string{
	`nodeSelector: {pool: spot}`,
	`tolerations: [{key: odd, operator: Exists}]`,
	`overhead: {cpu: 1}`,
	`resources: {requests: {cpu: 5, memory: 5Gi}}`,
	`initContainers: [{name: init, image: "large:1", resources: {requests: {cpu: 6}}}]`,
	`initContainers: [{name: sidecar, restartPolicy: Always, ports: [{hostPort: 80}], resources: {requests: {memory: 2Gi}}}]`,
	`initContainers: [{name: gpu, resources: {requests: {example.com/gpu: 1}}}]`,
	`volumes: [{name: model, image: {reference: "large:1"}}]`,
	`volumes: [{name: disk, iscsi: {iqn: one}}]`,
	`affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 9, preference: {matchExpressions: [{key: pool, operator: In, values: [spot]}]}}]}}`,
	`affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {tier: front}}}]}}`,
	`affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, podAffinityTerm: {topologyKey: pool, labelSelector: {matchLabels: {tier: back}}}}]}}`,
	`topologySpreadConstraints: [{maxSkew: 1, topologyKey: pool, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {tier: back}}}]`,
	`topologySpreadConstraints: [{maxSkew: 9, topologyKey: pool, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {tier: back}}}]`,
}

// addWorkload returns its pod. Some have no controller, and some share a selector or a Service with others.
func (c *cluster) addWorkload(demand string) *corev1.Pod {
	name := c.name("workload")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: pick(c, "one", "two"), Labels: map[string]string{"app": pick(c, name, name, "shared"), "tier": pick(c, "front", "back", "back")},
	}}
	check(c, yaml.UnmarshalStrict([]byte(demand), &pod.Spec))
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	pod.Spec.Containers = []corev1.Container{{Name: "main", Image: pick(c, "small:1", "large:1"), Resources: corev1.ResourceRequirements{
		Requests: pick(c, nil, amounts(500, 1), amounts(2000, 0), amounts(3000, 8), amounts(7000, 1), amounts(8000, 3)),
	}}}
	meta, selector := metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}, &metav1.LabelSelector{MatchLabels: map[string]string{"app": pod.Labels["app"]}}
	kind := pick(c, "ReplicaSet", "ReplicaSet", "StatefulSet", "Other", "")
	if kind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
	}
	served := c.oneIn(8)
	c.each(func(s *side) (err error) {
		if served {
			err = s.informers.Core().V1().Services().Informer().GetStore().Add(&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: map[string]string{"tier": pod.Labels["tier"]}}})
		}
		apps := s.informers.Apps().V1()
		return errors.Join(err,
			apps.ReplicaSets().Informer().GetStore().Add(&appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Selector: selector}}),
			apps.StatefulSets().Informer().GetStore().Add(&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector}}))
	})
	return pod
}

// replica has a volume of its own name, as admission gives it.
func (c *cluster) replica(template *corev1.Pod) *corev1.Pod {
	pod := template.DeepCopy()
	pod.Name = c.name("pod")
	pod.UID = types.UID(pod.Name)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: pod.Name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}}})
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: pod.Name}}
	return pod
}

// place fails the test unless every side chooses alike.
func (c *cluster) place(pod *corev1.Pod) (placed bool) {
	want := c.sides[0].choose(c, pod)
	for _, s := range c.sides[1:] {
		got := s.choose(c, pod)
		if got.Node != want.Node || got.Refusal != want.Refusal || got.Evaluated != want.Evaluated || got.Feasible != want.Feasible || !maps.Equal(got.Leads, want.Leads) {
			c.Fatalf("%s, with %+v (-upstream +ours):\n%s", pod.Name, pod.Spec, cmp.Diff(want, got))
		}
	}
	if want.Node == "" {
		return false
	}
	pod = pod.DeepCopy()
	pod.Spec.NodeName = want.Node
	c.pods = append(c.pods, pod)
	c.each(func(s *side) error { return s.Cache.AddPod(klog.Background(), pod) })
	return true
}

// disturb changes one pod or node, or holds a node's room for a pod that has preempted others.
func (c *cluster) disturb(odd bool, template *corev1.Pod) {
	log, p, n := klog.Background(), c.random.IntN(len(c.pods)), c.random.IntN(len(c.nodes))
	pod, node := c.pods[p], c.nodes[n]
	changePod := func(change func(*corev1.Pod)) {
		c.pods[p] = pod.DeepCopy()
		change(c.pods[p])
		c.each(func(s *side) error { return s.Cache.UpdatePod(log, pod, c.pods[p]) })
	}
	pick(c,
		func() { changePod(func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }) },
		func() { changePod(func(pod *corev1.Pod) { pod.Labels["app"] = "shared" }) },
		func() {
			c.pods = slices.Delete(c.pods, p, p+1)
			c.each(func(s *side) error { return s.Cache.RemovePod(log, pod) })
		},
		func() { c.addNode(odd) },
		func() {
			c.nodes[n] = c.node(node.Name, odd)
			c.each(func(s *side) error { s.Cache.UpdateNode(log, node, c.nodes[n]); return nil })
		},
		func() {
			c.nodes = slices.Delete(c.nodes, n, n+1)
			c.each(func(s *side) error { return s.Cache.RemoveNode(log, node) })
		},
		func() {
			nominated := c.replica(template)
			nominated.Status.NominatedNodeName = node.Name
			c.each(func(s *side) error {
				err := s.informers.Core().V1().Pods().Informer().GetStore().Add(nominated)
				s.SchedulingQueue.Add(c.Context(), nominated)
				if len(s.SchedulingQueue.NominatedPodsForNode(node.Name)) == 0 {
					return errors.New("the pod was not nominated")
				}
				return err
			})
		},
	)()
}

var seeds = flag.Int("seeds", 9, "how many clusters to compare with upstream's scheduler")

// Each cluster is filled until pods are refused. Above 100 nodes, upstream looks at only some of them.
func TestEveryChoiceIsUpstreams(t *testing.T) {
	sizes := []int{12, 12, 40, 40, 40, 100, 130, 130, 260}
	for seed := range *seeds {
		size := sizes[seed%len(sizes)]
		t.Run(fmt.Sprintf("seed %d, %d nodes", seed, size), func(t *testing.T) {
			c := &cluster{TB: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), sides: []*side{newSide(t, stock), newSide(t, Cheaper)}}
			odd := seed%3 != 0
			for range size {
				c.addNode(odd && c.oneIn(5))
			}
			var workloads []*corev1.Pod
			for _, i := range c.random.Perm(len(demands))[:seed%(len(demands)-1)+2] {
				workloads = append(workloads, c.addWorkload(demands[i]), c.addWorkload(""))
			}
			refused := 0
			for range 5 * size {
				if !c.place(c.replica(pick(c, workloads...))) {
					refused++
				}
				if len(c.pods) > 0 && c.oneIn(8) {
					c.disturb(odd, pick(c, workloads...))
				}
			}
			t.Logf("%d pods were placed or refused alike, %d of them refused", 5*size, refused)
			if refused == 0 || len(c.pods) < size {
				t.Errorf("the cluster is not tightly packed: it holds %d pods, and refused %d", len(c.pods), refused)
			}
		})
	}
}

func TestAnUnchangedNodeIsJudgedOnce(t *testing.T) {
	const nodes, pods = 50, 100
	ours := newSide(t, Cheaper)
	c := &cluster{TB: t, random: rand.New(rand.NewPCG(1, 0)), sides: []*side{ours}}
	for range nodes {
		c.addNode(false)
	}
	template := c.addWorkload("")
	for range pods {
		c.place(c.replica(template))
	}
	// A filter and a score for each node at first, and then for the one that took the last pod.
	if most := 2 * (nodes + pods); len(c.pods) == 0 || ours.work.calls > most {
		t.Errorf("%d pods were placed with %d calls, want at most %d", len(c.pods), ours.work.calls, most)
	}
}

func BenchmarkPlacement(b *testing.B) {
	for name, wrap := range map[string]func(framework.Framework) framework.Framework{"upstream": stock, "cheaper": Cheaper} {
		b.Run(name, func(b *testing.B) {
			c := &cluster{TB: b, random: rand.New(rand.NewPCG(1, 0)), sides: []*side{newSide(b, wrap)}}
			for range 1000 {
				c.addNode(false)
			}
			var template *corev1.Pod
			for n := 0; b.Loop(); n++ {
				if n%100 == 0 {
					template = c.addWorkload("")
					template.Spec.Containers[0].Resources.Requests = amounts(100, 0)
				}
				c.place(c.replica(template))
			}
		})
	}
}
