package undertest

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestACAThatTheProcessWritesIsInjected(t *testing.T) {
	p := &Process{env: newEnv(t)}
	objects := parse(t, `
{apiVersion: v1, kind: Secret, metadata: {name: own-ca, namespace: default, annotations: {cert-manager.io/allow-direct-injection: "true"}}, stringData: {ca.crt: its own}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: own-ca, annotations: {cert-manager.io/inject-ca-from-secret: default/own-ca}}
webhooks: [{name: own.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: own, namespace: default}}}]`)
	webhook, configurations := hooksOf(objects[1])[0], p.env.Client.Typed.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	must(p.env.Client.Apply(t.Context(), objects[1].Unstructured))(t)
	_, err := p.liveBundle(t.Context(), webhook)
	wantError(t, err, "has no caBundle")

	must(p.env.Client.Apply(t.Context(), objects[0].Unstructured))(t)
	must(p.liveBundle(t.Context(), webhook))(t)
	if got := must(configurations.Get(t.Context(), "own-ca", metav1.GetOptions{}))(t).Webhooks[0].ClientConfig.CABundle; string(got) != "its own" {
		t.Errorf("got the caBundle %q", got)
	}
	if err := configurations.Delete(t.Context(), "own-ca", metav1.DeleteOptions{}); err != nil {
		t.Error(err)
	}
}
