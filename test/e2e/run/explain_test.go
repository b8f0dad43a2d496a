package run

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

const deadEnd = "no progress is possible"

func apply(object, more string) string {
	return "- {name: load, apply: {object: " + object + "}" + more + "}\n"
}

// Each kind of evidence is gathered from a real cluster here. What is made of it is replayed in package judge.
func TestFailuresAreDiagnosed(t *testing.T) {
	t.Parallel()
	web := e2e.Deployment("web", 2, e2e.Container)
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	quota := "{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {pods: 1}}}"
	for name, test := range map[string]struct {
		steps string
		says  []string
		// alone needs the certainty that no other controller runs.
		alone bool
	}{
		"quota": {steps: "- {name: load, apply: {objects: [" + quota + ", " + web + "]}}",
			says: []string{"1 of 2 pods Ready", deadEnd, "1 never created: exceeded quota: small"}},
		"pods that cannot start": {alone: true, steps: "- {name: load, apply: {pods: {imagePull: fail}, objects: [" + strings.Join([]string{
			web, claim, e2e.Deployment("db", 1, "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}], "+e2e.Container),
			e2e.Deployment("gated", 2, "schedulingGates: [{name: example.com/wait}], "+e2e.Container),
			e2e.Deployment("big", 1, strings.Replace(oneCPU, "cpu: 1", "cpu: 3", 1))}, ", ") + "]}}",
			says: []string{deadEnd, "2 cannot pull image: example.com/app:1", "1 unbound claim", "2 gated: scheduling gate example.com/wait", "1 unschedulable", "Insufficient cpu"}},
		"command": {steps: "- {name: load, exec: {command: [sh, -c, 'echo ::error::boom; exit 4']}}", says: []string{"exit status 4", "boom"}},
		"finalizer": {steps: apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/keep]}}", "") +
			"- {name: remove, delete: {target: load}}", alone: true,
			says: []string{"1 ConfigMap stuck terminating: held by finalizer example.com/keep (held)"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			on := onShared
			if test.alone {
				on = onOwn
			}
			run := on(t, 1, twoNodes+test.steps).Says(test.says...)
			e2e.Equal(t, "verdict", run.Result().Verdict, result.Failed)
			junit := string(e2e.Must(os.ReadFile(filepath.Join(run.OutDir(), "junit.xml")))(t))
			e2e.Equal(t, "a JUnit failure", strings.Contains(junit, "<failure"), true)
			e2e.Must(os.Stat(filepath.Join(run.OutDir(), "events.log")))(t)
			for line := range strings.Lines(run.Text()) {
				e2e.Equal(t, "a CI command in "+line, strings.HasPrefix(strings.TrimSpace(line), "::"), false)
			}
		})
	}
}

func TestPodsThatKWOKLeavesAreNudgedAndNamed(t *testing.T) {
	t.Parallel()
	// This stage outweighs the bundled one, and fails only when it is played.
	onOwn(t, 1, `stages:
- {apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: mine}, spec: {weight: 1000000000, resourceRef: {apiGroup: v1, kind: Pod},
   selector: {matchLabels: {app: web}}, steps: [{patch: {template: "{{ index .spec.containers 5 }}"}}]}}
`+twoNodes+apply(e2e.Deployment("web", 2, e2e.Container), "")).
		Says("nudged 2 bound pods", deadEnd, "2 bound but untouched by KWOK", `KWOK's last error: stage "mine"`, "index out of range")
}
