package fleet

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

func TestTopologyNestsAndIsBalanced(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		zones, racks := 1+random.IntN(5), 1+random.IntN(12)
		pool := plan.Pool{Count: zones*racks + random.IntN(100), Topology: []plan.TopologyLevel{{Label: "zone", Count: zones}, {Label: "example.com/rack", Count: racks}}}
		zoneOf, sizes := map[string]string{}, map[string]int{}
		for i := range pool.Count {
			labels := Topology(pool, i)
			rack := labels["example.com/rack"]
			if zone, seen := zoneOf[rack]; seen && zone != labels["zone"] {
				t.Fatalf("%+v: %s spans zones", pool, rack)
			}
			zoneOf[rack] = labels["zone"]
			sizes[rack]++
		}
		if counts := slices.Sorted(maps.Values(sizes)); len(counts) != zones*racks || counts[len(counts)-1]-counts[0] > 1 {
			t.Fatalf("%+v: racks of %v", pool, counts)
		}
	}
}

func TestNodesAreTaintedOnlyWhereAsked(t *testing.T) {
	for _, test := range []struct {
		tainted, untainted bool
		want               int
		address            string
	}{{false, false, 0, "255.0.0.1"}, {true, false, 1, "240.0.0.1"}, {true, true, 0, "255.0.0.1"}} {
		pool := plan.Pool{Name: "p", Untainted: test.untainted, Labels: map[string]string{names.Owner: "forged"}}
		node := Fleet{Owner: "me", Prefix: "scalesim-me-", Tainted: test.tainted}.Node(pool, 0, "240.0.0.1", nil)
		if len(node.Spec.Taints) != test.want || node.Labels[names.Owner] != "me" || node.Spec.ProviderID != "" {
			t.Errorf("%+v gave %+v, %v", test, node.Spec, node.Labels)
		}
		_, worker := node.Labels["node-role.kubernetes.io/worker"]
		if worker == test.tainted || node.Labels["node.kubernetes.io/exclude-from-external-load-balancers"] == "" || node.Status.Addresses[0].Address != test.address {
			t.Errorf("%+v gave %v, %v", test, node.Labels, node.Status.Addresses)
		}
	}
}

func parse(t *testing.T, spec string) input.Object {
	t.Helper()
	objects, err := input.Parse("test", []byte("{apiVersion: example.com/v1, kind: Any, metadata: {name: a}, spec: "+spec+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func count(t *testing.T, object input.Object, text string) int {
	t.Helper()
	data, err := json.Marshal(object.Object)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Count(string(data), text)
}

func TestConfineReachesEveryTemplateOnceAndKeepsTheUsersOwn(t *testing.T) {
	object := parse(t, `{head: {template: {spec: {containers: [], nodeSelector: {disk: ssd}, tolerations: [{key: gpu}]}}},
  workers: [{template: {spec: {containers: []}}}], cliques: [{podSpec: {containers: []}}]}`)
	if IsConfined(object.Unstructured) {
		t.Error("it is confined before Confine")
	}
	for range 2 {
		Confine(object.Unstructured, names.Owner, "me")
	}
	got := []int{count(t, object, names.Owner), count(t, object, Taint.Key), count(t, object, "ssd"), count(t, object, "gpu")}
	if !slices.Equal(got, []int{3, 3, 1, 1}) || !IsConfined(object.Unstructured) {
		t.Errorf("selectors, tolerations and the user's own: %v in %v", got, object.Object)
	}
}

func TestSimulateStorageLeavesVolumesMadeByHand(t *testing.T) {
	const size = "resources: {requests: {storage: 1Gi}}"
	object := parse(t, `{claims: [{`+size+`}, {storageClassName: gp3, `+size+`}, {storageClassName: "", `+size+`}, {volumeName: mine, `+size+`}]}`)
	SimulateStorage(object.Unstructured)
	if count(t, object, `"storageClassName":"scalesim"`) != 2 || count(t, object, "gp3") != 0 {
		t.Errorf("got %v", object.Object)
	}
}
