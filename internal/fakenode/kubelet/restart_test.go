package kubelet

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAContainersRulesComeBeforeThePodsPolicy(t *testing.T) {
	rule := func(action, operator string) string {
		return "restartPolicy: Never, restartPolicyRules: [{action: " + action + ", exitCodes: {operator: " + operator + ", values: [137]}}]"
	}
	for _, test := range []struct {
		policy, first string
		code          int32
		want          string
	}{
		{"Always", "", 0, "a b"},
		{"OnFailure", "", 0, ""},
		{"OnFailure", "restartPolicy: Never", 1, "b"},
		{"Never", rule("Restart", "In"), 137, "a"},
		{"Never", rule("Restart", "NotIn"), 137, ""},
		{"Never", rule("RestartAllContainers", "NotIn"), 1, "a b"},
	} {
		spec := parse[corev1.PodSpec](t, "{restartPolicy: "+test.policy+", containers: [{name: a, "+test.first+"}, {name: b}]}")
		if got := strings.Join(Restarted(spec, test.code), " "); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
