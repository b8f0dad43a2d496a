package world

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// jumps is the time that the clock has skipped, in which nothing ran on a real timer.
type jumps struct {
	// Skipped is all of it. whileQuiet is the part since the change at quietSince.
	Skipped, whileQuiet, quietSince time.Duration
	// rollouts holds the Deployments whose progress deadline runs.
	rollouts map[*Object]struct{}
}

// Jump notes that the clock has skipped some time.
func (w *World) Jump(by time.Duration) {
	if w.quietSince != w.LastChange {
		w.quietSince, w.whileQuiet = w.LastChange, 0
	}
	w.Skipped, w.whileQuiet = w.Skipped+by, w.whileQuiet+by
}

// Quiet is how long nothing of the run's has changed, in real time.
func (w *World) Quiet() time.Duration {
	if w.quietSince == w.LastChange {
		return w.Now - w.LastChange - w.whileQuiet
	}
	return w.Now - w.LastChange
}

func (w *World) noteRollout(object *Object) {
	if object.Kind == "Deployment" && object.BuiltIn && !object.Gone && (object.State == state.Initializing || object.rollingOut) {
		w.rollouts[object] = struct{}{}
	} else {
		delete(w.rollouts, object)
	}
}

// OnRealTimer names something that one of Kubernetes' controllers will act on after a real time, if there is such a thing.
func (w *World) OnRealTimer() string {
	for _, node := range w.Nodes {
		if node.Faulted || !node.Usable {
			return "a node is down or starting"
		}
	}
	for name, room := range w.allocations.byNode {
		if name != "" && w.Nodes[name] == nil && room.held[string(corev1.ResourcePods)].level > 0 {
			return "pods are bound to a node that does not exist"
		}
	}
	for object := range w.rollouts {
		if !object.Accepted && !object.Finished() && !object.DeleteRequested {
			return "a Deployment is rolling out"
		}
	}
	for pod := range w.waiting {
		if pod.Blocker == timeline.UnboundClaim {
			return "a pod waits for its volume"
		}
	}
	return ""
}

// MayYetCountAsPending reports whether time alone may make a pod count as pending.
func (w *World) MayYetCountAsPending() bool {
	return len(w.waiting) > 0 || w.All.Pods.Blocked > 0 && w.HasNewNode()
}
