package input

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestExportsThatAreNewerOrHaveEnded(t *testing.T) {
	const (
		node    = "- {apiVersion: v1, kind: Node, metadata: {name: a, uid: a}}\n"
		cleaned = "- {apiVersion: v1, kind: Node, metadata: {name: a}}\n"
		doneJob = "- {apiVersion: batch/v1, kind: Job, metadata: {name: j, uid: j}, status: {conditions: [{type: Complete, status: 'True'}]}}\n" +
			"- {apiVersion: v1, kind: Pod, metadata: {name: j-1, uid: p, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, controller: true}]}}\n"
	)
	pod := func(rest string) string {
		return "- {apiVersion: v1, kind: Pod, metadata: {name: p, uid: p}, " + rest + "}\n"
	}
	for name, test := range map[string]struct{ given, want, says string }{
		"newer status": {
			given: "- {apiVersion: v1, kind: Node, metadata: {name: a, uid: a}, status: {nodeInfo: {later: true}, laterResources: [1]}}",
			want:  "- {apiVersion: v1, kind: Node, metadata: {name: a}, status: {nodeInfo: {}}}",
		},
		"newer spec": {
			given: pod("spec: {laterScheduling: false, hostname: a, hostnames: [a], containers: [{name: c, laterPolicy: Always}]}"),
			want:  "- {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {hostname: a, containers: [{name: c}]}}",
			says:  "left out: Pod spec.containers.laterPolicy, Pod spec.hostnames",
		},
		"newer, with no spec": {
			given: "- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: s, uid: s}, laterPolicy: Always}",
			want:  "- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: s}}", says: "left out: StorageClass laterPolicy",
		},
		"not indented":    {given: pod("hostname: a"), says: `unknown field "hostname"`},
		"newer placement": {given: pod("spec: {affinity: {laterRule: {}}}"), says: "it may bear on where pods go"},
		"a slip":          {given: pod("spec: {nodeSelecter: {a: b}}"), says: `did you mean "nodeSelector"`},
		"not an export":   {given: "- {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {laterPolicy: Always}}", says: `unknown field "spec.laterPolicy"`},
		"a pod that ran":  {given: node + pod("status: {phase: Succeeded}"), want: cleaned, says: "not started again: Pod p"},
		"an evicted pod":  {given: node + pod("status: {phase: Failed}"), want: cleaned, says: "not started again: Pod p"},
		"a deleted pod": {
			given: node + "- {apiVersion: v1, kind: Pod, metadata: {name: p, uid: p, deletionTimestamp: '2026-01-01T00:00:00Z'}}", want: cleaned, says: "Pod p",
		},
		"nothing else":     {given: pod("status: {phase: Succeeded}"), says: "remove their status to run them again"},
		"a Job that ran":   {given: node + doneJob, want: cleaned, says: "not started again: Job j"},
		"a Job to be run":  {given: doneJob, want: "- {apiVersion: batch/v1, kind: Job, metadata: {name: j}}"},
		"a release's mark": {given: "- {apiVersion: v1, kind: Node, metadata: {name: a, uid: a, labels: {scalesim/release: x}}}", want: cleaned},
	} {
		var said string
		got, err := ForApplyWarning(mustParse(t, test.given), func(text string) { said += text })
		if err != nil {
			said = err.Error()
		}
		if (err != nil) != (test.want == "") || !strings.Contains(said, test.says) || test.says == "" && said != "" {
			t.Errorf("%s: said %q, want %q", name, said, test.says)
		} else if err == nil {
			if diff := cmp.Diff(contentOf(mustParse(t, test.want)), contentOf(got)); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		}
	}
}
