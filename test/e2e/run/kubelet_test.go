package run

import (
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

func TestWhatAKubeletWouldNotStartIsNamed(t *testing.T) {
	t.Parallel()
	needy := e2e.Deployment("needy", 1, "containers: [{name: c, image: a, envFrom: [{secretRef: {name: absent}}, {secretRef: {name: earlier}}]}]")
	const secret = "- {name: secret, apply: {object: {apiVersion: v1, kind: Secret, metadata: {name: earlier}}}}\n"
	t.Run("a missing Secret is a warning", func(t *testing.T) {
		t.Parallel()
		onShared(t, 0, twoNodes+secret+apply(needy, "")).Says("1 object that the cluster lacks", "/absent (for Deployment needy)")
	})
	t.Run("or a cause", func(t *testing.T) {
		t.Parallel()
		onShared(t, 1, twoNodes+"- {name: load, timeout: 10s, apply: {pods: {references: honor}, object: "+needy+"}}").Says(`secret "absent" not found`)
	})
	t.Run("refused pods are a cause", func(t *testing.T) {
		t.Parallel()
		job := "{apiVersion: batch/v1, kind: Job, metadata: {name: big}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, " +
			"nodeName: small-0, containers: [{name: c, image: a, resources: {requests: {cpu: 100}}}]}}}}"
		onOwn(t, 1, "nodes: [{name: small, count: 1}]\nsteps:\n"+apply(job, "")).Says("1 refused by their node: OutOfcpu")
	})
}
