package verb

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
)

func TestAPatchOfTaintsKeepsRealPodsOff(t *testing.T) {
	tainted := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{fleet.Taint}}}
	own := map[string]any{"key": fleet.Taint.Key, "effect": string(fleet.Taint.Effect)}
	for _, taints := range []any{nil, []any{}, []any{map[string]any{"key": "other"}}, []any{own}} {
		patch, err := json.Marshal(keepingFakeTaint(map[string]any{"spec": map[string]any{"taints": taints}}, tainted))
		if err != nil || strings.Count(string(patch), fleet.Taint.Key) != 1 {
			t.Errorf("%v became %s, %v", taints, patch, err)
		}
	}
	if patch, _ := json.Marshal(keepingFakeTaint(map[string]any{"spec": map[string]any{"taints": nil}}, &corev1.Node{})); strings.Contains(string(patch), fleet.Taint.Key) {
		t.Errorf("an untainted node gets %s", patch)
	}
}

func TestWhichPodsATaintEvictsAtOnce(t *testing.T) {
	taints := []corev1.Taint{{Key: "out", Effect: corev1.TaintEffectNoExecute}}
	tolerating := func(key string, seconds *int64) corev1.Toleration {
		return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, TolerationSeconds: seconds}
	}
	for _, test := range []struct {
		tolerations []corev1.Toleration
		want        bool
	}{
		{nil, true},
		{[]corev1.Toleration{tolerating("other", nil)}, true},
		{[]corev1.Toleration{tolerating("out", new(int64(0))), tolerating("", nil)}, true},
		{[]corev1.Toleration{tolerating("out", new(int64(5)))}, false},
		{[]corev1.Toleration{tolerating("", nil)}, false},
	} {
		if got := evictedAtOnce(test.tolerations, taints); got != test.want {
			t.Errorf("%+v: got %t", test.tolerations, got)
		}
	}
}
