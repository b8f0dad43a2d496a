package kubelet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

var data = []types.NamespacedName{{Namespace: "ns", Name: "data"}}

func TestAVolumeGoesToTheNodeThatAskedFirst(t *testing.T) {
	var a Attachments
	for i, node := range []string{"a", "c", "b", "a"} {
		a.Use(data[0], node, types.UID(fmt.Sprint(i)), false)
	}
	if own, other := a.Conflict(data, "a"), a.Conflict(data, "b"); own != nil || *other != (Conflict{data[0], "a", false}) {
		t.Errorf("conflicts on the first node and on another: %v, %v", own, other)
	}
	if got := []string{a.Release(data[0], "a", "0"), a.Release(data[0], "a", "3")}; !slices.Equal(got, []string{"", "c"}) {
		t.Errorf("the volume moved to %q", got)
	}
	// After a restart, pods are listed by name.
	if !a.Use(data[0], "b", "2", true) || a.Conflict(data, "b") != nil {
		t.Error("a node that has the volume mounted did not get it")
	}
	if a.Learn(data[0], true); !a.Conflict(data, "c").Certain {
		t.Error("the conflict is not certain")
	}
	if a.Learn(data[0], false); a.Conflict(data, "c") != nil {
		t.Error("a volume for many nodes has a conflict")
	}
}

func TestExactlyOneNodeHasAVolumeInUse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var a Attachments
	mounted := map[int]bool{}
	node := func(pod int) string { return fmt.Sprint(pod % 3) }
	for range 2000 {
		if pod := random.IntN(6); random.IntN(2) == 0 {
			a.Release(data[0], node(pod), types.UID(fmt.Sprint(pod)))
			delete(mounted, pod)
		} else {
			_, known := mounted[pod]
			mounted[pod] = known && a.Conflict(data, node(pod)) == nil
			a.Use(data[0], node(pod), types.UID(fmt.Sprint(pod)), mounted[pod])
		}
		free := map[string]bool{}
		for pod, has := range mounted {
			if a.Conflict(data, node(pod)) == nil {
				free[node(pod)] = true
			} else if has {
				t.Fatalf("pod %d lost its volume: %v", pod, mounted)
			}
		}
		if want := min(len(mounted), 1); len(free) != want || len(a.claims) != want {
			t.Fatalf("with the pods %v, the nodes %v have the volume, and %d claims are kept", mounted, free, len(a.claims))
		}
	}
}
