package kubelet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func TestOnlyABlanketTolerationOnATaintedNodeIsStray(t *testing.T) {
	tainted := parse[corev1.Node](t, `spec: {taints: [{key: kwok.x-k8s.io/node, value: fake, effect: NoSchedule}]}`)
	untainted := parse[corev1.Node](t, `spec: {taints: [{key: gpu, effect: NoSchedule}]}`)
	const blanket = "tolerations: [{operator: Exists}]"
	requires := func(expression string) string {
		return `spec: {` + blanket + `, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [` + expression + `]}]}}}}`
	}
	for text, want := range map[string]bool{
		`spec: {` + blanket + `}`: true,
		`spec: {tolerations: [{operator: Exists, effect: NoSchedule}], nodeSelector: {kubernetes.io/os: linux, type: big}}`: true,
		`{metadata: {annotations: {scalesim/nudge: "1"}, ownerReferences: [{kind: ReplicaSet}]}, spec: {` + blanket + `}}`:  true,
		requires(`{key: scalesim/node, operator: DoesNotExist}`):                                                            true,
		requires(`{key: type, operator: NotIn, values: [kwok]}`):                                                            true,

		`spec: {}`: false,
		`spec: {tolerations: [{operator: Exists, effect: NoExecute}]}`:                                  false,
		`spec: {tolerations: [{operator: Exists}, {key: kwok.x-k8s.io/node, operator: Exists}]}`:        false,
		`spec: {` + blanket + `, nodeSelector: {type: kwok}}`:                                           false,
		`spec: {` + blanket + `, nodeSelector: {scalesim/pool: a}}`:                                     false,
		`spec: {` + blanket + `, nodeSelector: {kubernetes.io/hostname: scalesim-a-node-0}}`:            false,
		`{metadata: {ownerReferences: [{kind: DaemonSet}]}, spec: {` + blanket + `}}`:                   false,
		`{metadata: {labels: {scalesim/owner: me}}, spec: {` + blanket + `}}`:                           false,
		`{metadata: {annotations: {pod-ready.stage.kwok.x-k8s.io/delay: 1s}}, spec: {` + blanket + `}}`: false,
		requires(`{key: scalesim/node, operator: Exists}`):                                              false,
		requires(`{key: type, operator: In, values: [big, kwok]}`):                                      false,
	} {
		pod := parse[corev1.Pod](t, text)
		if got := IsStray(pod, tainted); got != want || IsStray(pod, untainted) {
			t.Errorf("%s: stray is %v on a tainted node, want %v there and false elsewhere", text, got, want)
		}
	}
}
