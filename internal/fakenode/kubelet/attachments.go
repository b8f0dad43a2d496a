package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Attachments says which node has the volume of each claim that is in use. That
// follows from the order of the pods' events alone, so controllers that split a
// cluster's nodes agree on it. The zero value has none.
type Attachments struct {
	claims   map[types.NamespacedName]*attachment
	arrivals int
}

type attachment struct {
	node  string
	users map[string]*users
	// exclusive is nil until somebody has looked.
	exclusive *bool
}

// users are the pods of one node that use a claim.
type users struct {
	arrival int
	// mounted says of each whether it has got past waiting for its volumes.
	mounted map[types.UID]bool
}

func (u *users) anyMounted() bool {
	for _, mounted := range u.mounted {
		if mounted {
			return true
		}
	}
	return false
}

// Claims lists the claims that a pod may share with others.
func Claims(pod *corev1.Pod) (claims []types.NamespacedName) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, types.NamespacedName{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName})
		}
	}
	return claims
}

// Use notes a bound pod that has not ended. The first node to ask gets the
// volume, unless another is found to have it mounted. It reports whether the volume moved to this one.
func (a *Attachments) Use(claim types.NamespacedName, node string, pod types.UID, mounted bool) (moved bool) {
	if a.claims == nil {
		a.claims = map[types.NamespacedName]*attachment{}
	}
	at := a.claims[claim]
	if at == nil {
		at = &attachment{node: node, users: map[string]*users{}}
		a.claims[claim] = at
	}
	if at.users[node] == nil {
		a.arrivals++
		at.users[node] = &users{a.arrivals, map[types.UID]bool{}}
	}
	at.users[node].mounted[pod] = mounted
	if moved = mounted && at.node != node && !at.users[at.node].anyMounted(); moved {
		at.node = node
	}
	return moved
}

// Release forgets a pod, and returns the node that the volume moves to, if it does.
func (a *Attachments) Release(claim types.NamespacedName, node string, pod types.UID) (next string) {
	at := a.claims[claim]
	if at == nil || at.users[node] == nil {
		return ""
	}
	if delete(at.users[node].mounted, pod); len(at.users[node].mounted) > 0 {
		return ""
	}
	if delete(at.users, node); at.node != node {
		return ""
	}
	for name, candidate := range at.users {
		if candidate.anyMounted() {
			next = name
			break
		}
		if next == "" || candidate.arrival < at.users[next].arrival {
			next = name
		}
	}
	if at.node = next; next == "" {
		delete(a.claims, claim)
	}
	return next
}

// Conflict is a claim whose volume another node has.
type Conflict struct {
	Claim types.NamespacedName
	Node  string
	// Certain says that the volume is known to attach to one node only.
	Certain bool
}

// Conflict returns the first of a pod's claims that may keep it from starting on its node, or nil.
func (a *Attachments) Conflict(claims []types.NamespacedName, node string) *Conflict {
	for _, claim := range claims {
		if at := a.claims[claim]; at != nil && at.node != node && (at.exclusive == nil || *at.exclusive) {
			return &Conflict{claim, at.node, at.exclusive != nil}
		}
	}
	return nil
}

// Learn notes whether a claim's volume attaches to one node only, for as long as it is in use.
func (a *Attachments) Learn(claim types.NamespacedName, exclusive bool) {
	if at := a.claims[claim]; at != nil {
		at.exclusive = &exclusive
	}
}

// ForManyNodes reports whether access modes let several nodes have a volume.
func ForManyNodes(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}
