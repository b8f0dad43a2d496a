package world

import "maps"

// scaled is all that an autoscaler knows of its target.
type scaled struct{ namespace, kind, name string }

func (w *World) noteAutoscaler(autoscaler *Object) {
	target := scaled{autoscaler.Namespace, autoscaler.Scales.Kind, autoscaler.Scales.Name}
	maps.DeleteFunc(w.autoscalers, func(_ scaled, other *Object) bool { return other == autoscaler || other.Gone })
	w.autoscalers[target] = autoscaler
	for _, object := range w.All.Workloads() {
		if object.Name == target.name {
			w.change(object, func() {})
		}
	}
}

// AutoscalerOf is the run's HorizontalPodAutoscaler of a workload, or nil.
func (w *World) AutoscalerOf(object *Object) *Object {
	if a := w.autoscalers[scaled{object.Namespace, object.Kind, object.Name}]; a != nil && !a.Gone && !a.DeleteRequested && w.All.Has(a) {
		return a
	}
	return nil
}
