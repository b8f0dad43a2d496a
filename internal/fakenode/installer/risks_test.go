package installer

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/testing/testproxy"
)

func decode[T any](text string) *T {
	var value T
	check(yaml.UnmarshalStrict([]byte(text), &value))
	return &value
}

func plannedNode(taints string) *corev1.Node {
	return decode[corev1.Node](`{metadata: {name: fake, labels: {zone: zone-0, region: shared, os: linux}}, spec: {taints: [` + taints + `]}}`)
}

const (
	taint   = "{key: kwok.x-k8s.io/node, value: fake, effect: NoSchedule}"
	blanket = "tolerations: [{operator: Exists}]"
)

func spreadOver(key, more string) string {
	return "topologySpreadConstraints: [{topologyKey: " + key + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule" + more + "}]"
}

func TestWhatFakeNodesDoToAWorkload(t *testing.T) {
	const elsewhere = ", nodeSelector: {pool: real}"
	for _, test := range []struct {
		spec, taints string
		want         risk
	}{
		{"", taint, ""},
		{"", "", riskUntainted},
		{"", "{key: soft, effect: PreferNoSchedule}", riskUntainted},
		{"", "{key: gpu, effect: NoSchedule}", ""},
		{"nodeSelector: {pool: real}", "", ""},

		{blanket, taint, riskTolerates},
		{blanket + ", nodeSelector: {os: linux}", taint, riskTolerates},
		{blanket + ", " + spreadOver("zone", ""), taint, riskTolerates},
		{blanket + elsewhere, taint, ""},
		{"tolerations: [{operator: Exists, effect: NoExecute}]", taint, ""},
		{"tolerations: [{operator: Exists, effect: NoSchedule}]", taint + ", {key: gpu, effect: NoExecute}", ""},
		{"tolerations: [{key: kwok.x-k8s.io/node, operator: Exists}]", taint, ""},

		{spreadOver("zone", ""), taint, riskSpread},
		{spreadOver("zone", ", nodeTaintsPolicy: Honor"), taint, ""},
		{spreadOver("zone", "") + elsewhere, taint, ""},
		{spreadOver("zone", ", nodeAffinityPolicy: Ignore") + elsewhere, taint, riskSpread},
		{spreadOver("zone", ", nodeAffinityPolicy: Ignore, nodeTaintsPolicy: Honor") + elsewhere, "", riskSpread},
		{spreadOver("rack", ""), taint, ""},
		{spreadOver("region", ""), taint, ""},
		{spreadOver("zone", "}, {topologyKey: rack, whenUnsatisfiable: DoNotSchedule"), taint, ""},
		{spreadOver("zone", "}, {topologyKey: rack, whenUnsatisfiable: ScheduleAnyway"), taint, riskSpread},
		{"topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]", taint, ""},

		{"containers: [{image: 'example.com/cpa/cluster-proportional-autoscaler:v1'}]", taint, riskProportion},
		{"containers: [{image: example.com/metrics-server}, {image: example.com/addon-resizer}]", taint, riskProportion},
		{"containers: [{image: 'example.com/autoscaling/cluster-autoscaler:v1'}]", taint, riskCloud},
		{"containers: [{image: 'example.com/karpenter/controller:1'}]", taint, riskCloud},
		{"containers: [{image: 'example.com/karpenter/dashboard:1'}]", taint, ""},
	} {
		s := survey{planned: []*corev1.Node{plannedNode(test.taints)}, real: []corev1.Node{*decode[corev1.Node]("metadata: {labels: {region: shared}}")}}
		if got := s.risksOf(decode[corev1.PodSpec]("{" + test.spec + "}")); !got.Equal(sets.New(test.want).Delete("")) {
			t.Errorf("{%s} beside a node with the taints [%s]:\n got %q\nwant %q", test.spec, test.taints, sets.List(got), test.want)
		}
	}
}

func TestWorkloadsAtRiskAreNamedBeforeAnythingIsWritten(t *testing.T) {
	leavesNothing(t)
	workload := func(kind, name, more, spec string) string {
		return strings.NewReplacer("KIND", kind, "NAME", name, "MORE", more, "SPEC", spec).Replace(`
---
{apiVersion: apps/v1, kind: KIND, metadata: {name: NAME, namespace: default}, spec: {MORE selector: {matchLabels: {app: NAME}},
  template: {metadata: {labels: {app: NAME}}, spec: {SPEC, containers: [{name: c, image: c}]}}}}`)
	}
	bystanders(t, parse(workload("Deployment", "shop", "replicas: 2,", spreadOver("zone", ""))+
		workload("Deployment", "calm", "replicas: 1,", "priority: 0")+
		workload("StatefulSet", "idle", "replicas: 0,", blanket)+
		workload("ReplicaSet", "addon", "replicas: 2,", blanket)))
	eventually(t, "their pods", func() bool { return len(listPods("app in (shop, addon)")) == 4 })

	u, declined := newUser(t, "asked"), errors.New("declined")
	u.client = testproxy.New(t, shared.Config, testproxy.Observe(func(r *testproxy.Request) {
		if r.Writes() && r.Resource != "selfsubjectaccessreviews" {
			t.Errorf("%s %s", r.Method, r.URL)
		}
	})).Client
	err := u.tryInstall(t.Context(), Options{Planned: []*corev1.Node{plannedNode(taint)}, Confirm: func(context.Context) error { return declined }})
	if !errors.Is(err, declined) {
		t.Errorf("got %v", err)
	}
	want := "Fake nodes put real workloads at risk.\n" +
		"  " + string(riskSpread) + ": Deployment default/shop\n" +
		"  " + string(riskTolerates) + ": ReplicaSet default/addon, StatefulSet default/idle\n"
	if diff := cmp.Diff(want, u.output.String()); diff != "" {
		t.Error(diff)
	}
}
