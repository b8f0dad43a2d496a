package timeline

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestCountLeavesOutWhatIsOnItsWayOut(t *testing.T) {
	of := func(owners ...types.UID) []types.UID { return owners }
	got := Inventory{
		"applied": {Kind: "Widget", Expected: true}, "child": {Kind: "Deployment", Owners: of("gone", "applied")}, "ownerless": {Kind: "ConfigMap"},
		"orphan": {Kind: "Deployment", Owners: of("gone")}, "orphan's": {Kind: "Pod", Owners: of("orphan")},
		"held": {Kind: "Widget", Deleting: true, Finalizers: []string{"a"}}, "held one's": {Kind: "Deployment", Owners: of("held")},
		"own owner": {Kind: "Loop", Owners: of("own owner")},
	}.Count()
	want := &result.Inventory{Kinds: map[string]int{"Deployment": 1, "ConfigMap": 1, "Loop": 1}, Finalizers: map[string]int{"a": 1}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
