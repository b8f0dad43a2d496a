package world

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Span is a period. To is Never while it lasts.
type Span struct{ From, To time.Duration }

// Within cuts the span to a period that has ended. What is left may be empty.
func (s Span) Within(period Span) Span {
	if s.To == Never {
		s.To = period.To
	}
	from := max(s.From, period.From)
	return Span{from, max(from, min(s.To, period.To))}
}

// Seconds is the length of a span that has ended.
func (s Span) Seconds() float64 { return (s.To - s.From).Seconds() }

// Occupancy is a pod's stay on its node, from being bound until it has ended or gone.
type Occupancy struct {
	Span
	Amounts []timeline.Amount
	// Cut is when the pod was told to go before it had ended.
	Cut time.Duration
}

// nodeAllocation is kept by a node's name, since its pods and devices may be seen before it is.
type nodeAllocation struct {
	allocatable corev1.ResourceList
	// counted says that the node's capacity and pods are part of the recordings' totals.
	counted  bool
	pool     string
	capacity map[string]float64
	held     map[string]gauge
	// freed is when a pod last left it.
	freed time.Duration
}

// gauge is a level, and the area below it so far.
type gauge struct {
	level, area float64
	at          time.Duration
}

func (g gauge) areaAt(now time.Duration) float64 { return g.area + g.level*(now-g.at).Seconds() }

// Allocation records the capacity of the usable nodes, and how much of it pods hold.
type Allocation struct {
	Use
	// Pools has the same for each pool. Nodes of none are under the empty name.
	Pools  map[string]*Use
	opened time.Duration
	// before is each node's areas when the recording began.
	before map[*nodeAllocation]map[string]float64
}

// Use is the capacity of some nodes, and how much of it pods hold.
type Use struct{ Capacity, Allocated Curves }

// total is what a pool has of a resource, or what is held of that.
type total struct {
	pool, resource string
	held           bool
}

// Curves holds one for each resource.
type Curves map[string]*metric.Curve

func (c Curves) add(at time.Duration, amount timeline.Amount) {
	if c[amount.Resource] == nil {
		c[amount.Resource] = &metric.Curve{}
	}
	c[amount.Resource].Add(at, amount.Value)
}

// allocations is who holds what.
type allocations struct {
	// byNode has devices that belong to no one node under the empty name.
	byNode     map[string]*nodeAllocation
	totals     map[total]float64
	recordings []*Allocation
}

func newAllocations() allocations {
	return allocations{byNode: map[string]*nodeAllocation{}, totals: map[total]float64{}}
}

// RecordAllocation starts to record. Only a recording that is perNode can give NodeUtilization.
func (w *World) RecordAllocation(perNode bool) *Allocation {
	m := &Allocation{Use: Use{Curves{}, Curves{}}, Pools: map[string]*Use{}, opened: w.Now, before: map[*nodeAllocation]map[string]float64{}}
	for of, value := range w.allocations.totals {
		m.add(w.Now, of, value)
	}
	if perNode {
		for _, room := range w.allocations.byNode {
			m.before[room] = map[string]float64{}
			for name, held := range room.held {
				m.before[room][name] = held.areaAt(w.Now)
			}
		}
	}
	w.allocations.recordings = append(w.allocations.recordings, m)
	return m
}

// StopRecording stops recording.
func (w *World) StopRecording(m *Allocation) {
	w.allocations.recordings = slices.DeleteFunc(w.allocations.recordings, func(other *Allocation) bool { return other == m })
}

// NodeUtilization is the mean share of a node's resource that pods have held since the recording began.
func (w *World) NodeUtilization(m *Allocation, node, resource string) (share float64, has bool) {
	room := w.allocations.byNode[node]
	if room == nil || room.capacity[resource] <= 0 || w.Now <= m.opened {
		return 0, false
	}
	area := room.held[resource].areaAt(w.Now) - m.before[room][resource]
	return area / (room.capacity[resource] * (w.Now - m.opened).Seconds()), true
}

func (w *World) allocationOf(node string) *nodeAllocation {
	room := w.allocations.byNode[node]
	if room == nil {
		room = &nodeAllocation{counted: node == "", capacity: map[string]float64{}, held: map[string]gauge{}, freed: Never}
		w.allocations.byNode[node] = room
	}
	return room
}

func (w *World) forgetIfUnused(node string) {
	room := w.allocations.byNode[node]
	if w.Nodes[node] == nil && len(room.capacity) == 0 && room.held[string(corev1.ResourcePods)].level == 0 {
		delete(w.allocations.byNode, node)
	}
}

// count adds to the totals of all nodes, and of one pool.
func (w *World) count(pool string, change timeline.Amount, held bool) {
	w.allocations.totals[total{pool, change.Resource, held}] += change.Value
	for _, m := range w.allocations.recordings {
		m.add(w.Now, total{pool, change.Resource, held}, change.Value)
	}
}

func (m *Allocation) add(at time.Duration, to total, value float64) {
	if m.Pools[to.pool] == nil {
		m.Pools[to.pool] = &Use{Curves{}, Curves{}}
	}
	for _, use := range []*Use{&m.Use, m.Pools[to.pool]} {
		curves := use.Capacity
		if to.held {
			curves = use.Allocated
		}
		curves.add(at, timeline.Amount{Resource: to.resource, Value: value})
	}
}

// offer adds to a node's capacity, or takes from it.
func (w *World) offer(room *nodeAllocation, amounts []timeline.Amount, sign float64) {
	for _, amount := range amounts {
		amount.Value *= sign
		room.capacity[amount.Resource] += amount.Value
		if room.capacity[amount.Resource] == 0 {
			delete(room.capacity, amount.Resource)
		}
		if room.counted {
			w.count(room.pool, amount, false)
		}
	}
}

// occupy adds to what is held of a node, or takes from it.
func (w *World) occupy(room *nodeAllocation, amounts []timeline.Amount, sign float64) {
	for _, amount := range amounts {
		amount.Value *= sign
		held := room.held[amount.Resource]
		room.held[amount.Resource] = gauge{held.level + amount.Value, held.areaAt(w.Now), w.Now}
		if room.counted {
			w.count(room.pool, amount, true)
		}
	}
}

// allocateNode brings a node's part in the totals up to date.
func (w *World) allocateNode(name string) {
	node, room := w.Nodes[name], w.allocationOf(name)
	var allocatable corev1.ResourceList
	if node != nil {
		allocatable = node.Allocatable
	}
	if !maps.EqualFunc(allocatable, room.allocatable, resource.Quantity.Equal) {
		w.offer(room, timeline.AmountsOf(room.allocatable), -1)
		w.offer(room, timeline.AmountsOf(allocatable), 1)
	}
	room.allocatable = allocatable
	counted := node != nil && node.Usable && !node.Cordoned && (node.Mine || w.SharedNodes)
	if pool := w.NodeLabels(name)[names.Pool]; counted != room.counted || pool != room.pool {
		w.countRoom(room, -1)
		room.counted, room.pool = counted, pool
		w.countRoom(room, 1)
	}
	w.forgetIfUnused(name)
}

// countRoom adds a node that is counted to the totals, or takes it away.
func (w *World) countRoom(room *nodeAllocation, sign float64) {
	if !room.counted {
		return
	}
	for resource, value := range room.capacity {
		w.count(room.pool, timeline.Amount{Resource: resource, Value: sign * value}, false)
	}
	for resource, held := range room.held {
		w.count(room.pool, timeline.Amount{Resource: resource, Value: sign * held.level}, true)
	}
}

// takesRoom goes by what the scheduler counts.
func (p *Pod) takesRoom() bool { return p.Gone == Never && !p.stopped }

// readRequests works out what a bound pod takes of its node: once, and again if it is resized.
func (w *World) readRequests(pod *Pod) {
	if pod.Node == "" || !pod.takesRoom() || pod.requests != nil && pod.generation == pod.Generation {
		return
	}
	pod.requests, pod.generation = pod.Requests, pod.Generation
	w.allocatePod(pod)
}

// allocatePod brings a pod's part in its node's allocation up to date.
func (w *World) allocatePod(pod *Pod) {
	if pod.requests == nil || pod.Occupancy != nil && pod.Occupancy.To != Never {
		return
	}
	if pod.Occupancy == nil {
		pod.Occupancy = &Occupancy{Span: Span{pod.Bound, Never}, Cut: Never}
	}
	room := w.allocationOf(pod.Node)
	w.occupy(room, pod.holds, -1)
	if !pod.takesRoom() {
		pod.holds, pod.Occupancy.To, room.freed = nil, w.Now, w.Now
		w.forgetIfUnused(pod.Node)
		return
	}
	pod.holds = append(slices.Clip(pod.requests), w.devices.heldBy(pod.UID)...)
	w.occupy(room, pod.holds, 1)
	// The release of a pod's devices can be seen before its end is.
	if len(pod.holds) >= len(pod.Occupancy.Amounts) {
		pod.Occupancy.Amounts = pod.holds
	}
}
