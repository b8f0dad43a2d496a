package cluster

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

func TestAKnativeServiceIsConfinedAndItsRefusalNamesTheFeatures(t *testing.T) {
	service, err := input.Parse("test", []byte("{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: a}, spec: {template: {spec: {containers: [{image: a}]}}}}"))
	if err != nil {
		t.Fatal(err)
	}
	fleet.Confine(service[0].Unstructured, names.Owner, "me")
	if !fleet.HasPodTemplate(service[0].Unstructured) || !fleet.IsConfined(service[0].Unstructured) {
		t.Errorf("nothing keeps its pods off real nodes: %v", service[0].Object)
	}
	for fields, hinted := range map[string]bool{
		"spec.template.spec.nodeSelector, spec.template.spec.tolerations": true,
		"spec.template.spec.tolerations":                                  true,
		"spec.template.spec.affinity":                                     false,
	} {
		err := Blame(t.Context(), "app.yaml:1", apierrors.NewBadRequest(
			`admission webhook "validation.webhook.serving.knative.dev" denied the request: validation failed: must not set the field(s): `+fields))
		if text := err.Error(); !strings.Contains(text, fields) || hinted != strings.Contains(text, "kubernetes.podspec-nodeselector and kubernetes.podspec-tolerations") {
			t.Errorf("a refusal of %s reads: %s", fields, text)
		}
	}
}
