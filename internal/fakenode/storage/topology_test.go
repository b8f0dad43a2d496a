package storage

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func nodesIn(t *testing.T, zones ...string) (nodes []*corev1.Node) {
	for _, zone := range zones {
		nodes = append(nodes, parse[*corev1.Node](t, fmt.Sprintf("metadata: {labels: {kubernetes.io/hostname: one, topology.kubernetes.io/zone: %s, rack: r}}", zone)))
	}
	return nodes
}

func describe(selector *corev1.NodeSelector) string {
	var parts []string
	if selector != nil {
		for _, r := range selector.NodeSelectorTerms[0].MatchExpressions {
			parts = append(parts, fmt.Sprint(r.Key[strings.Index(r.Key, "/")+1:], r.Values))
		}
	}
	return strings.Join(parts, " ")
}

func TestWhereAVolumeCanBeUsed(t *testing.T) {
	const (
		immediate = "spec: {accessModes: [ReadWriteOnce]}"
		chosen    = "metadata: {annotations: {volume.kubernetes.io/selected-node: one}}, "
		disk      = "provisioner: disk.example.com"
	)
	only := func(key, values string) string {
		return ", allowedTopologies: [{matchLabelExpressions: [{key: " + key + ", values: [" + values + "]}]}]"
	}
	for _, test := range []struct{ claim, class, driver, want string }{
		{immediate, disk, "null", ""},
		{chosen + immediate, disk, "null", "zone[a]"},
		{chosen + immediate, disk, "spec: {attachRequired: false}", ""},
		{chosen + immediate, disk + only("rack", "r, s"), "null", "rack[r] zone[a]"},
		{chosen + "spec: {accessModes: [ReadWriteMany]}", disk, "null", ""},
		{chosen + "spec: {accessModes: [ReadWriteMany]}", disk + only(corev1.LabelTopologyZone, "a, b"), "null", "zone[a b]"},
		{immediate, disk + only(corev1.LabelTopologyZone, "a, empty"), "null", "zone[a]"},
		{immediate, disk + only(corev1.LabelTopologyZone, "empty"), "null", "zone[empty]"},
		{immediate, "provisioner: ebs.csi.aws.com", "null", "zone[a]"},
		{chosen + immediate, "provisioner: disk.csi.azure.com, parameters: {skuName: Premium_ZRS}", "null", ""},
		{chosen + immediate, "provisioner: rook-ceph.rbd.csi.ceph.com", "null", ""},
		{chosen + immediate, "provisioner: rancher.io/local-path", "null", "hostname[one]"},
	} {
		claim, class := parse[*corev1.PersistentVolumeClaim](t, "{"+test.claim+"}"), parse[*storagev1.StorageClass](t, "{"+test.class+"}")
		keys := tiedBy(claim, class, parse[*storagev1.CSIDriver](t, test.driver))
		if got := describe(place(claim, class, keys, nodesIn(t, "a"))); got != test.want {
			t.Errorf("%s of %s: got %q, want %q", test.claim, test.class, got, test.want)
		}
	}
}

func TestReplicasTakeZonesInTurnAndTheirClaimsAgree(t *testing.T) {
	zoneOf := func(name string) string {
		claim := parse[*corev1.PersistentVolumeClaim](t, "metadata: {name: "+name+"}")
		return describe(place(claim, &storagev1.StorageClass{}, []string{corev1.LabelTopologyZone}, nodesIn(t, "a", "a", "b", "c")))
	}
	zones := []string{zoneOf("data-db-0"), zoneOf("data-db-1"), zoneOf("data-db-2")}
	if zoneOf("logs-db-1") != zones[1] || len(slices.Compact(slices.Sorted(slices.Values(zones)))) != 3 {
		t.Errorf("the zones are %v, and that of the second replica's logs is %s", zones, zoneOf("logs-db-1"))
	}
}

func TestCapacityIsReportedUnlessTheUserDoes(t *testing.T) {
	class := func(name, provisioner string) string {
		return fmt.Sprintf("{metadata: {name: %s, uid: %[1]s}, provisioner: %s},", name, provisioner)
	}
	ours := func(class string) string {
		return fmt.Sprintf("{metadata: {name: scalesim-%s, namespace: kube-system, labels: {scalesim/simulated: 'true'}}, storageClassName: %[1]s},", class)
	}
	missing, surplus := planReports(
		parse[[]*storagev1.StorageClass](t, "["+class("new", "tracks")+class("known", "tracks")+class("users", "tracks")+class("plain", "other")+"]"),
		parse[[]*storagev1.CSIDriver](t, "[{metadata: {name: tracks}, spec: {storageCapacity: true}}, {metadata: {name: other}}]"),
		parse[[]*storagev1.CSIStorageCapacity](t, "["+ours("known")+ours("users")+ours("gone")+"{metadata: {namespace: kube-system}, storageClassName: users}]"))
	if slices.Sort(surplus); len(missing) != 1 || missing[0].StorageClassName != "new" || !slices.Equal(surplus, []string{"scalesim-gone", "scalesim-users"}) {
		t.Errorf("missing: %v; surplus: %v", missing, surplus)
	}
}
