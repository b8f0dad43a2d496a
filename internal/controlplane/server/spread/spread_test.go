package spread

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-scheduler/framework"
)

type fakeNode struct {
	framework.NodeInfo
	node       *corev1.Node
	pods       []framework.PodInfo
	generation int64
}

func (n *fakeNode) Node() *corev1.Node           { return n.node }
func (n *fakeNode) GetPods() []framework.PodInfo { return n.pods }
func (n *fakeNode) GetGeneration() int64         { return n.generation }

type fakePod struct {
	framework.PodInfo
	pod *corev1.Pod
}

func (p fakePod) GetPod() *corev1.Pod { return p.pod }

type snapshot struct {
	nodes      []framework.NodeInfo
	generation int64
}

func (s *snapshot) addNode() {
	s.generation++
	s.nodes = append(s.nodes, &fakeNode{generation: s.generation, node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprint("node-", s.generation), Labels: map[string]string{corev1.LabelTopologyZone: fmt.Sprint("zone-", len(s.nodes)%3)},
	}}})
}

func (s *snapshot) setPods(i int, pods []framework.PodInfo) {
	s.generation++
	node := s.nodes[i].(*fakeNode)
	node.pods, node.generation = pods, s.generation
}

func (s *snapshot) place(i int, controller types.UID) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{UID: controller, Controller: new(true)}}}}
	s.setPods(i, append(s.nodes[i].GetPods(), fakePod{pod: pod}))
}

func TestReplicasSpreadOverNodesAndZones(t *testing.T) {
	var s snapshot
	for range 12 {
		s.addNode()
	}
	var tally Tally
	for _, controller := range []types.UID{"web", "db"} {
		onNode, inZone := map[int]int{}, map[int]int{}
		for replica := 1; replica <= 24; replica++ {
			tally.Update(s.nodes)
			scores := tally.Scores(controller, s.nodes)
			best := slices.Index(scores, slices.Max(scores))
			s.place(best, controller)
			onNode[best]++
			inZone[best%3]++
			if slices.Max(slices.Collect(maps.Values(onNode))) > (replica+11)/12 || slices.Max(slices.Collect(maps.Values(inZone))) > (replica+2)/3 {
				t.Fatalf("after %d replicas of %s, nodes hold %v and zones %v", replica, controller, onNode, inZone)
			}
		}
	}
}

func TestRunningCountsEqualAFreshCount(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s snapshot
	var running Tally
	s.addNode()
	for range 2000 {
		i := random.IntN(len(s.nodes))
		switch change := random.IntN(10); {
		case change == 0:
			s.addNode()
		case change == 1 && len(s.nodes) > 1:
			s.nodes = slices.Delete(s.nodes, i, i+1)
		case change == 2:
			s.setPods(i, nil)
		case change == 3:
			s.nodes[0], s.nodes[i] = s.nodes[i], s.nodes[0]
		default:
			s.place(i, types.UID(fmt.Sprint(random.IntN(3))))
		}
		var fresh Tally
		running.Update(s.nodes)
		fresh.Update(s.nodes)
		if want, got := fmt.Sprint(fresh.spreads, fresh.zoneOf), fmt.Sprint(running.spreads, running.zoneOf); got != want {
			t.Fatal(cmp.Diff(want, got))
		}
	}
}
