package kubelet

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestReferencesAreThoseThatStopAPod(t *testing.T) {
	got := References(parse[corev1.PodSpec](t, `
imagePullSecrets: [{name: registry}]
volumes:
- {name: unused, secret: {secretName: unused}}
- {name: a, secret: {secretName: tls, items: [{key: crt}]}}
- {name: b, configMap: {name: maybe, optional: true}}
- {name: c, projected: {sources: [{configMap: {name: kube-root-ca.crt}}, {configMap: {name: conf}}]}}
initContainers:
- {envFrom: [{configMapRef: {name: env}}, {secretRef: {name: maybe, optional: true}}], volumeMounts: [{name: a}]}
containers:
- {env: [{value: x}, {valueFrom: {secretKeyRef: {name: db, key: password}}}], volumeMounts: [{name: b}, {name: c}]}`))
	want := []Reference{
		{Secret, "tls", "", "a"}, {Secret, "tls", "crt", "a"}, {ConfigMap, "conf", "", "c"}, {ConfigMap, "env", "", ""}, {Secret, "db", "password", ""},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
