package check

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// The bounds on what a result keeps for plots.
const (
	intervals         = 120
	maxCourses        = 12
	maxPlotted        = 4
	maxMappedNodes    = 5000
	maxTopologyLabels = 4
)

// plotted picks the resources that pods held, accelerators and devices first.
// The number of pods is of interest only if they ask for nothing.
func (s Queues) plotted() (resources []string) {
	for resource, held := range s.Allocation.Allocated {
		if held.Area(s.Period.From, s.Period.To) > 0 && s.Allocation.Capacity[resource].Area(s.Period.From, s.Period.To) > 0 {
			resources = append(resources, resource)
		}
	}
	if len(resources) > 1 {
		resources = slices.DeleteFunc(resources, func(resource string) bool { return resource == string(corev1.ResourcePods) })
	}
	slices.SortFunc(resources, func(a, b string) int {
		return cmp.Or(strings.Count(b, ".")-strings.Count(a, "."), cmp.Compare(a, b))
	})
	return resources[:min(len(resources), maxPlotted)]
}

// interval is one of the equal parts of the period.
func (s Queues) interval(i int) world.Span {
	length := s.Period.To - s.Period.From
	// Years of nanoseconds overflow if they are multiplied first.
	edge := func(i time.Duration) time.Duration {
		return s.Period.From + length/intervals*i + length%intervals*i/intervals
	}
	return world.Span{From: edge(time.Duration(i)), To: edge(time.Duration(i + 1))}
}

// spread adds a level that lasted for a span to the area of each interval.
func (s Queues) spread(areas []float64, span world.Span, level float64) {
	span = span.Within(s.Period)
	for i := int((span.From - s.Period.From) / (s.interval(0).To - s.Period.From + 1)); i < intervals && s.interval(i).From < span.To; i++ {
		areas[i] += level * span.Within(s.interval(i)).Seconds()
	}
}

func (s Queues) history(all *subset, groups map[string]*subset) *result.History {
	if s.Period.To-s.Period.From < intervals {
		return nil
	}
	resources := s.plotted()
	h := &result.History{Interval: s.Period.Seconds() * s.TimeScale / intervals}
	h.Course = s.course(all, resources, func(resource string, areas []float64) {
		for i := range areas {
			areas[i] = s.Allocation.Allocated[resource].Area(s.interval(i).From, s.interval(i).To)
		}
	})
	if len(groups) > 0 {
		h.Groups = map[string]result.Course{}
	}
	for value, group := range largest(groups, maxCourses) {
		h.Groups[value] = s.course(group, resources, func(resource string, areas []float64) {
			for _, occupancy := range group.occupancies {
				for _, amount := range occupancy.Amounts {
					if amount.Resource == resource {
						s.spread(areas, occupancy.Span, amount.Value)
					}
				}
			}
		})
	}
	return h
}

// course has held fill in the area that was held of a resource in each interval.
func (s Queues) course(c *subset, resources []string, held func(resource string, areas []float64)) result.Course {
	coarse := func(value float64) float64 { return math.Round(value*100) / 100 }
	course := result.Course{Utilization: map[string][]float64{}, QueueDepth: make([]float64, intervals)}
	for _, resource := range resources {
		values := make([]float64, intervals)
		held(resource, values)
		for i, area := range values {
			values[i] = coarse(percent(area, s.Allocation.Capacity[resource].Area(s.interval(i).From, s.interval(i).To)))
		}
		course.Utilization[resource] = values
	}
	for _, span := range c.queued(s.Period) {
		s.spread(course.QueueDepth, span, 1)
	}
	for i, area := range course.QueueDepth {
		course.QueueDepth[i] = coarse(area / s.interval(i).Seconds())
	}
	return course
}

// NodeMap gives the load of the nodes that there are now. topology names the
// labels that the scenario divides its pools by.
func (s Queues) NodeMap(w *world.World, nodes []*world.Node, topology []string) *result.NodeMap {
	resources := s.plotted()
	if len(nodes) == 0 || len(resources) == 0 {
		return nil
	}
	dividers := dividingLabels(nodes, topology)
	slices.SortFunc(nodes, func(a, b *world.Node) int {
		for _, label := range dividers {
			if order := naturally(a.Labels[label], b.Labels[label]); order != 0 {
				return order
			}
		}
		return naturally(a.Name, b.Name)
	})
	out := &result.NodeMap{Omitted: max(0, len(nodes)-maxMappedNodes), Utilization: map[string][]int{}}
	for _, label := range dividers {
		out.Topology = append(out.Topology, result.NodeLabel{Label: label})
	}
	for _, node := range nodes[:len(nodes)-out.Omitted] {
		out.Names = append(out.Names, node.Name)
		for i, label := range dividers {
			out.Topology[i].Values = append(out.Topology[i].Values, node.Labels[label])
		}
		for _, resource := range resources {
			held := result.NoCapacity
			if share, has := w.NodeUtilization(s.Allocation, node.Name, resource); has {
				held = int(math.Round(percent(share, 1)))
			}
			out.Utilization[resource] = append(out.Utilization[resource], held)
		}
	}
	return out
}

// naturally puts rack-9 before rack-10.
func naturally(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), len(a)-len(b), cmp.Compare(a, b))
}

// dividingLabels lists the labels of pools and topology on which the nodes differ, the coarsest first.
func dividingLabels(nodes []*world.Node, topology []string) []string {
	values := map[string]map[string]bool{}
	for _, node := range nodes {
		for label := range node.Labels {
			if values[label] == nil && (label == names.Pool || strings.Contains(label, "topology") || slices.Contains(topology, label)) {
				values[label] = map[string]bool{}
			}
		}
	}
	for label, seen := range values {
		for _, node := range nodes {
			seen[node.Labels[label]] = true
		}
		if len(seen) == 1 {
			delete(values, label)
		}
	}
	dividers := slices.SortedFunc(maps.Keys(values), func(a, b string) int {
		return cmp.Or(len(values[a])-len(values[b]), slices.Index(topology, a)-slices.Index(topology, b), cmp.Compare(a, b))
	})
	return dividers[:min(len(dividers), maxTopologyLabels)]
}
