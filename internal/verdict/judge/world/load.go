package world

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/scalesim/scalesim/internal/verdict/metric"
)

// Amount is so much of a resource or of a driver's devices. CPU is in
// thousandths, so that every amount is whole and sums do not drift.
type Amount struct {
	Resource string
	Value    float64
}

// InUnits is the amount as users write it.
func (a Amount) InUnits() float64 {
	if a.Resource == string(corev1.ResourceCPU) {
		return a.Value / 1000
	}
	return a.Value
}

func amountsOf(list corev1.ResourceList) []Amount {
	amounts := make([]Amount, 0, len(list)+1)
	for name, quantity := range list {
		value := quantity.Value()
		if name == corev1.ResourceCPU {
			value = quantity.MilliValue()
		}
		if value > 0 {
			amounts = append(amounts, Amount{string(name), float64(value)})
		}
	}
	return amounts
}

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

// Stint is a pod's stay on its node, from being bound until it has ended or gone.
type Stint struct {
	Span
	Held []Amount
	// Cut is when the pod was told to go before it had ended.
	Cut time.Duration
}

// nodeLoad is kept by a node's name, since its pods and devices may be seen before it is.
type nodeLoad struct {
	allocatable corev1.ResourceList
	// counted says that the node's capacity and pods are part of the meters' totals.
	counted  bool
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

// Meter records the capacity of the usable nodes, and how much of it pods hold.
type Meter struct {
	Capacity, Held Curves
	opened         time.Duration
	// before is each node's areas when the meter was opened.
	before map[*nodeLoad]map[string]float64
}

// Curves holds one for each resource.
type Curves map[string]*metric.Curve

func (c Curves) add(at time.Duration, amount Amount) {
	if c[amount.Resource] == nil {
		c[amount.Resource] = &metric.Curve{}
	}
	c[amount.Resource].Add(at, amount.Value)
}

// loads is who holds what.
type loads struct {
	// byNode has devices that belong to no one node under the empty name.
	byNode         map[string]*nodeLoad
	capacity, held map[string]float64
	meters         []*Meter
}

func newLoads() loads {
	return loads{byNode: map[string]*nodeLoad{}, capacity: map[string]float64{}, held: map[string]float64{}}
}

// OpenMeter starts to record. Only a meter that is perNode can give NodeLoad.
func (w *World) OpenMeter(perNode bool) *Meter {
	m := &Meter{Capacity: Curves{}, Held: Curves{}, opened: w.Now, before: map[*nodeLoad]map[string]float64{}}
	for name, value := range w.loads.capacity {
		m.Capacity.add(w.Now, Amount{name, value})
	}
	for name, value := range w.loads.held {
		m.Held.add(w.Now, Amount{name, value})
	}
	if perNode {
		for _, load := range w.loads.byNode {
			m.before[load] = map[string]float64{}
			for name, held := range load.held {
				m.before[load][name] = held.areaAt(w.Now)
			}
		}
	}
	w.loads.meters = append(w.loads.meters, m)
	return m
}

// CloseMeter stops recording.
func (w *World) CloseMeter(m *Meter) {
	w.loads.meters = slices.DeleteFunc(w.loads.meters, func(other *Meter) bool { return other == m })
}

// NodeLoad is the mean share of a node's resource that pods have held since the meter was opened.
func (w *World) NodeLoad(m *Meter, node, resource string) (share float64, has bool) {
	load := w.loads.byNode[node]
	if load == nil || load.capacity[resource] <= 0 || w.Now <= m.opened {
		return 0, false
	}
	area := load.held[resource].areaAt(w.Now) - m.before[load][resource]
	return area / (load.capacity[resource] * (w.Now - m.opened).Seconds()), true
}

func (w *World) loadOf(node string) *nodeLoad {
	load := w.loads.byNode[node]
	if load == nil {
		load = &nodeLoad{counted: node == "", capacity: map[string]float64{}, held: map[string]gauge{}, freed: Never}
		w.loads.byNode[node] = load
	}
	return load
}

func (w *World) forgetLoadIfUnused(node string) {
	load := w.loads.byNode[node]
	if w.Nodes[node] == nil && len(load.capacity) == 0 && load.held[string(corev1.ResourcePods)].level == 0 {
		delete(w.loads.byNode, node)
	}
}

func (w *World) totalCapacity(change Amount) {
	w.loads.capacity[change.Resource] += change.Value
	for _, m := range w.loads.meters {
		m.Capacity.add(w.Now, change)
	}
}

func (w *World) totalHeld(change Amount) {
	w.loads.held[change.Resource] += change.Value
	for _, m := range w.loads.meters {
		m.Held.add(w.Now, change)
	}
}

// offer adds to a node's capacity, or takes from it.
func (w *World) offer(load *nodeLoad, amounts []Amount, sign float64) {
	for _, amount := range amounts {
		amount.Value *= sign
		load.capacity[amount.Resource] += amount.Value
		if load.capacity[amount.Resource] == 0 {
			delete(load.capacity, amount.Resource)
		}
		if load.counted {
			w.totalCapacity(amount)
		}
	}
}

// occupy adds to what is held of a node, or takes from it.
func (w *World) occupy(load *nodeLoad, amounts []Amount, sign float64) {
	for _, amount := range amounts {
		amount.Value *= sign
		held := load.held[amount.Resource]
		load.held[amount.Resource] = gauge{held.level + amount.Value, held.areaAt(w.Now), w.Now}
		if load.counted {
			w.totalHeld(amount)
		}
	}
}

// weighNode brings a node's part in the totals up to date.
func (w *World) weighNode(name string) {
	node, load := w.Nodes[name], w.loadOf(name)
	var allocatable corev1.ResourceList
	if node != nil {
		allocatable = node.Allocatable
	}
	if !maps.EqualFunc(allocatable, load.allocatable, resource.Quantity.Equal) {
		w.offer(load, amountsOf(load.allocatable), -1)
		w.offer(load, amountsOf(allocatable), 1)
	}
	load.allocatable = allocatable
	counted := node != nil && node.Usable && !node.Cordoned && (node.Mine || w.SharedNodes)
	if counted != load.counted {
		sign := 1.0
		if !counted {
			sign = -1
		}
		for resource, value := range load.capacity {
			w.totalCapacity(Amount{resource, sign * value})
		}
		for resource, held := range load.held {
			w.totalHeld(Amount{resource, sign * held.level})
		}
	}
	load.counted = counted
	w.forgetLoadIfUnused(name)
}

// takesRoom goes by what the scheduler counts.
func (p *Pod) takesRoom() bool { return p.Gone == Never && !p.stopped }

// readRequests works out what a bound pod takes of its node: once, and again if it is resized.
func (w *World) readRequests(pod *Pod, source *corev1.Pod) {
	if pod.Node == "" || !pod.takesRoom() || pod.requests != nil && pod.generation == source.Generation {
		return
	}
	requests := amountsOf(resourcehelper.PodRequests(source, resourcehelper.PodResourcesOptions{}))
	pod.requests, pod.generation = append(requests, Amount{string(corev1.ResourcePods), 1}), source.Generation
	w.weighPod(pod)
}

// weighPod brings a pod's part in its node's load up to date.
func (w *World) weighPod(pod *Pod) {
	if pod.requests == nil || pod.Stint != nil && pod.Stint.To != Never {
		return
	}
	if pod.Stint == nil {
		pod.Stint = &Stint{Span: Span{pod.Bound, Never}, Cut: Never}
	}
	load := w.loadOf(pod.Node)
	w.occupy(load, pod.holds, -1)
	if !pod.takesRoom() {
		pod.holds, pod.Stint.To, load.freed = nil, w.Now, w.Now
		w.forgetLoadIfUnused(pod.Node)
		return
	}
	pod.holds = append(slices.Clip(pod.requests), w.devices.heldBy(pod.UID)...)
	w.occupy(load, pod.holds, 1)
	// The release of a pod's devices can be seen before its end is.
	if len(pod.holds) >= len(pod.Stint.Held) {
		pod.Stint.Held = pod.holds
	}
}
