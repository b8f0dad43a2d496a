package run

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

func TestAFailureSavesStuckObjectsButNoSecret(t *testing.T) {
	t.Parallel()
	// A diagnosis names objects without their kind, and this Secret has the name of one that is stuck.
	run := onShared(t, 1, twoNodes+`- name: deploy
  apply:
    file: `+e2e.File(t, "objects.yaml", `{apiVersion: v1, kind: Secret, metadata: {name: hungry}, stringData: {a: hunter2}}
---
{apiVersion: v1, kind: Pod, metadata: {name: hungry}, spec: {containers: [{name: main, image: app, resources: {requests: {cpu: 99}}}]}}
---
`+e2e.Deployment("many", 40, "containers: [{name: main, image: app, env: [{name: A, value: hunter2}], resources: {requests: {cpu: 77}}}]"))+"\n")
	run.Says("stuck/deploy.yaml")
	saved := string(e2e.Must(os.ReadFile(filepath.Join(run.OutDir(), "stuck", "deploy.yaml")))(t))
	for text, want := range map[string]int{"\nkind: Deployment": 1, "\nkind: ReplicaSet": 1, "\nkind: Pod": 15, "\nkind: Secret": 0, "hunter2": 0, "managedFields": 0} {
		e2e.Equal(t, "occurrences of "+text, strings.Count(saved, text), want)
	}
	if !strings.Contains(saved, `cpu: "77"`) || !strings.Contains(saved, "Unschedulable") {
		t.Errorf("the requests or the status are missing:\n%.3000s", saved)
	}
}
