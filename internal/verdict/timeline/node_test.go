package timeline

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/names"
)

func TestANodeSaysWhetherAPatchMadeItUnreadyAndTaintsAreDue(t *testing.T) {
	for _, test := range []struct {
		ready                  corev1.ConditionStatus
		patched, taint         string
		madeUnready, taintsDue bool
	}{
		{ready: "True"},
		{ready: "False", patched: "False", madeUnready: true, taintsDue: true},
		{ready: "False", patched: "False", taint: corev1.TaintNodeNotReady, madeUnready: true},
		{ready: "Unknown", patched: "Unknown", taint: corev1.TaintNodeNotReady, madeUnready: true, taintsDue: true},
		{ready: "True", patched: "True", taint: corev1.TaintNodeUnreachable, taintsDue: true},
		{ready: "True", taint: corev1.TaintNodeUnschedulable, taintsDue: true},
		// Once a patch has made it Ready again, going down is a flap.
		{ready: "Unknown", patched: "True", taint: corev1.TaintNodeUnreachable},
	} {
		var node corev1.Node
		node.Annotations = map[string]string{names.ConditionPrefix + "Ready": test.patched}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: test.ready}}
		node.Spec.Taints = []corev1.Taint{{Key: test.taint, Effect: corev1.TaintEffectNoSchedule}}
		if got := NodeOf(&node); got.MadeUnready != test.madeUnready || got.TaintsDue != test.taintsDue {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}
