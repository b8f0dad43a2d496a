package judge

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// awaitDropped lets the pods of an earlier revision give up their room before the new ones are judged.
func (s *step) awaitDropped(uids []types.UID) {
	if s.spec.NoWait && !s.spec.Settles {
		return // the world forgets them when they are gone
	}
	w := s.world
	var workloads, others []*world.Object
	for _, uid := range uids {
		switch object := w.Object(uid); {
		case object == nil:
		case object.Passive && object.Pods.Exist == 0:
			others = append(others, object)
		default:
			workloads = append(workloads, object)
		}
	}
	w.Forget(w.GroupOf(others))
	group := w.GroupOf(workloads)
	s.await(&waiting{Wait: check.NewDeletion(w, group, group.Pods.Exist), group: group, closed: func() { w.Forget(group) }})
}
