package input

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestRemovedVersionsNameTheOneToUse(t *testing.T) {
	for text, want := range map[string]string{
		"policy/v1beta1 PodDisruptionBudget":                    "use apiVersion policy/v1",
		"extensions/v1beta1 Ingress":                            "use apiVersion networking.k8s.io/v1",
		"extensions/v1beta1 Deployment":                         "use apiVersion apps/v1",
		"batch/v1beta1 CronJob":                                 "use apiVersion batch/v1",
		"autoscaling/v2beta2 HorizontalPodAutoscaler":           "use apiVersion autoscaling/v2",
		"apiextensions.k8s.io/v1beta1 CustomResourceDefinition": "use apiVersion apiextensions.k8s.io/v1",
		"policy/v1beta1 PodSecurityPolicy":                      "Pod Security admission",
		// Some supported cluster serves these.
		"resource.k8s.io/v1beta1 DeviceClass":             "<nil>",
		"flowcontrol.apiserver.k8s.io/v1beta3 FlowSchema": "<nil>",
		"batch.volcano.sh/v1alpha1 Job":                   "<nil>",
	} {
		apiVersion, kind, _ := strings.Cut(text, " ")
		if got := fmt.Sprint(CheckKind(schema.FromAPIVersionAndKind(apiVersion, kind))); !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q, want it to end in %q", text, got, want)
		}
	}
}

func TestExportsLoseWhatEveryClusterHas(t *testing.T) {
	got, err := ForApply(mustParse(t, `
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: system-node-critical, uid: a}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual, uid: a}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: view, uid: a, labels: {kubernetes.io/bootstrapping: rbac-defaults}}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: written, labels: {kubernetes.io/bootstrapping: rbac-defaults}}}
- {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.apps, uid: a, labels: {kube-aggregator.kubernetes.io/automanaged: onstart}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: kube-system, uid: a}}
- {apiVersion: v1, kind: Event, metadata: {name: e, uid: a}}
- {apiVersion: v1, kind: Endpoints, metadata: {name: web, uid: a, labels: {endpoints.kubernetes.io/managed-by: endpoint-controller}}}
- {apiVersion: v1, kind: Pod, metadata: {name: etcd-a, uid: a, annotations: {kubernetes.io/config.mirror: x}}}
- {apiVersion: v1, kind: Pod, metadata: {name: old, uid: a}, spec: {priority: 0, preemptionPolicy: PreemptLowerPriority}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop, uid: a}, spec: {volumeName: disk}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: disk, uid: a, annotations: {pv.kubernetes.io/provisioned-by: x}}, spec: {claimRef: {namespace: shop, name: data}}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: static, uid: a}}
`))
	if err != nil {
		t.Fatal(err)
	}
	want := mustParse(t, `
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: written, labels: {kubernetes.io/bootstrapping: rbac-defaults}}}
- {apiVersion: v1, kind: Pod, metadata: {name: old}, spec: {}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}, spec: {}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: static}}
`)
	if diff := cmp.Diff(contentOf(want), contentOf(got)); diff != "" {
		t.Error(diff)
	}
}

func TestWithoutUnserved(t *testing.T) {
	const (
		webhooks = "- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: m}, webhooks: ["
		served   = `{name: here, clientConfig: {url: "https://127.0.0.1:9443"}}, {name: named, clientConfig: {service: {namespace: ops, name: local}}}]}
- {apiVersion: v1, kind: Service, metadata: {name: local, namespace: ops}, spec: {type: ExternalName, externalName: localhost}}
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: qs.example.com}, spec: {group: example.com`
		given = webhooks + `{name: jobs, clientConfig: {service: {namespace: ops, name: queue}}}, {name: far, clientConfig: {url: "https://hooks.example.com/x"}}, ` +
			served + `, conversion: {strategy: Webhook, webhook: {clientConfig: {service: {namespace: ops, name: queue}}}}}}
- {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com}, spec: {service: {namespace: ops, name: queue}}}`
	)
	objects := mustParse(t, given)
	kept, unserved := WithoutUnserved(objects)
	want := []Unserved{
		{"Service ops/queue", []string{"webhook jobs", "the conversion webhook of qs.example.com", "APIService v1.example.com"}},
		{"hooks.example.com", []string{"webhook far"}},
	}
	if diff := cmp.Diff(want, unserved) + cmp.Diff(contentOf(mustParse(t, webhooks+served+"}}")), contentOf(kept)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(contentOf(mustParse(t, given)), contentOf(objects)); diff != "" {
		t.Errorf("the argument was changed: %s", diff)
	}
}
