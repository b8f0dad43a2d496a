package manifests

import (
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"

	"github.com/scalesim/scalesim/internal/names"
)

func TestHeartbeatsKeepTheConditionsThatAStepHasSet(t *testing.T) {
	none := func() string { return "" }
	renderer, stages := gotpl.NewRenderer(gotpl.FuncMap{"NodeIP": none, "NodeName": none, "NodePort": none}), nodeStages()
	for want, annotations := range map[string]map[string]string{
		"Ready=True MemoryPressure=False DiskPressure=False ": nil,
		"Ready=False MemoryPressure=False DiskPressure=True ": {names.ConditionPrefix + "Ready": "False", names.ConditionPrefix + "DiskPressure": "True"},
	} {
		var node, started, beaten corev1.Node
		node.Annotations, node.ResourceVersion = annotations, "1"
		for template, into := range map[string]any{stages[0].Spec.Next.StatusTemplate: &started.Status, stages[1].Spec.Steps[0].Patch.Template: &beaten} {
			patch, err := renderer.ToJSON(template, &node)
			if err == nil {
				err = json.Unmarshal(patch, into)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		for _, patched := range []corev1.Node{started, beaten} {
			got := ""
			for _, condition := range patched.Status.Conditions[:3] {
				got += fmt.Sprintf("%s=%s ", condition.Type, condition.Status)
			}
			if got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}
