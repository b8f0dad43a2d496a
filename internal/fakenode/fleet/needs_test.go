package fleet

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

func TestNeedsAreWhatTheObjectsDoNotInclude(t *testing.T) {
	parsed, err := input.Parse("test", []byte(`
{apiVersion: example.com/v1, kind: Any, metadata: {name: web, namespace: a}, spec: {template: {spec: {containers: [
  {envFrom: [{secretRef: {name: given}}, {secretRef: {name: absent}}, {configMapRef: {name: given}}, {secretRef: {name: absent}}]}]}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: given, namespace: a}}
---
{apiVersion: v1, kind: Pod, metadata: {name: other, namespace: b}, spec: {containers: [{name: c, envFrom: [{secretRef: {name: given}}]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: waits, namespace: b, annotations: {scalesim/references: honor}},
  spec: {containers: [{name: c, envFrom: [{secretRef: {name: late}}]}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	var objects []*unstructured.Unstructured
	for _, object := range parsed {
		objects = append(objects, object.Unstructured)
	}
	want := []Need{{"Secret", "a", "absent", "Any web"}, {"ConfigMap", "a", "given", "Any web"}, {"Secret", "b", "given", "Pod other"}}
	if diff := cmp.Diff(want, Needs(objects)); diff != "" {
		t.Error(diff)
	}
}
