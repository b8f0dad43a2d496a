package fleet

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/names"
)

func TestARevisionIsConfinedAsItsStatefulSetIs(t *testing.T) {
	set, revision := parse(t, `{template: {spec: {containers: []}}}`), parse(t, `{template: {spec: {containers: []}}}`)
	revision.Object = map[string]any{"kind": "ControllerRevision", "data": revision.Object}
	Confine(set.Unstructured, names.Owner, "me")
	Confine(revision.Unstructured, names.Owner, "me")
	if diff := cmp.Diff(any(set.Object), revision.Object["data"]); diff != "" || count(t, revision, names.Owner) != 1 {
		t.Errorf("got %v: %s", revision.Object, diff)
	}
}
