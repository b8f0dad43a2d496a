package installer

import (
	"net/http"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
)

func TestStatusBlamesAnEtcdThatDoesNotAnswer(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel() // It only waits.
	stored := func(r *testproxy.Request) bool { return r.Resource != "" }
	hung := testproxy.New(t, shared.Config, testproxy.Only(stored, func(_ http.ResponseWriter, r *testproxy.Request, _ func(http.ResponseWriter)) {
		<-r.Context().Done()
	}))
	_, err := Inspect(t.Context(), hung.Client)
	wantError(t, err, "its etcd did not")
}

func TestWhenALeaseIsOverdue(t *testing.T) {
	created := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	heldBy := func(holder string) *coordinationv1.Lease {
		return decode[coordinationv1.Lease](`{metadata: {name: node, managedFields: [{time: "2026-01-01T00:10:00Z"}]},
  spec: {holderIdentity: "` + holder + `", leaseDurationSeconds: 40, renewTime: "2020-01-01T00:00:00.000000Z"}}`)
	}
	for name, test := range map[string]struct {
		lease *coordinationv1.Lease
		after time.Duration
		want  bool
	}{
		"a new node has none yet":     {nil, time.Second, false},
		"an old node never got one":   {nil, time.Minute, true},
		"one renewal is late":         {heldBy("kwok"), 10*time.Minute + 15*time.Second, false},
		"two renewals are missed":     {heldBy("kwok"), 10*time.Minute + 25*time.Second, true},
		"nobody took it over":         {heldBy(""), time.Hour, true},
		"a fault holds the node down": {heldBy("scalesim-fault"), time.Hour, false},
	} {
		if got := overdue(test.lease, created, created.Add(test.after)); got != test.want {
			t.Errorf("%s: overdue is %t", name, got)
		}
	}
}
