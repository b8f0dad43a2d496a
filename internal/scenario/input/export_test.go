package input

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/kube/manifest"
)

const exportedWorkloads = `
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: web
    uid: d
    resourceVersion: "7"
    generation: 2
    creationTimestamp: 2024-01-02T03:04:05Z
    managedFields: [{manager: kubectl}]
    annotations: {deployment.kubernetes.io/revision: "2", kubectl.kubernetes.io/last-applied-configuration: "{}"}
  spec: {replicas: 2}
  status: {fieldOfALaterVersion: 1}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: web-old, uid: r, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: d, controller: true}]}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-abc-x
    uid: p
    labels: {pod-template-hash: abc}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, uid: absent, controller: true}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: alone
    uid: q
    finalizers: [batch.kubernetes.io/job-tracking]
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: absent, uid: absent, controller: true}]
  spec:
    nodeName: real-1
    volumes: [{name: kube-api-access-x1}, {name: data}]
    containers: [{name: c, volumeMounts: [{name: kube-api-access-x1, mountPath: /var/run}]}]
- {apiVersion: v1, kind: Service, metadata: {name: kubernetes, namespace: default, uid: k}}
- {apiVersion: v1, kind: Service, metadata: {name: web, uid: s}, spec: {clusterIP: 10.0.0.9, clusterIPs: [10.0.0.9], ports: [{port: 80, nodePort: 30001}]}}
- {apiVersion: v1, kind: Service, metadata: {name: headless, uid: h}, spec: {clusterIP: None}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: once, uid: j, labels: {controller-uid: j}}
  spec:
    selector: {matchLabels: {batch.kubernetes.io/controller-uid: j}}
    template: {metadata: {labels: {app: once, batch.kubernetes.io/controller-uid: j, job-name: once}}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, uid: c, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
  spec: {volumeName: pvc-1}
`

func TestForApplyCleansExports(t *testing.T) {
	exported := mustParse(t, exportedWorkloads)
	got, err := ForApply(exported)
	if err != nil {
		t.Fatal(err)
	}
	want := mustParse(t, `
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}
- {apiVersion: v1, kind: Pod, metadata: {name: alone}, spec: {volumes: [{name: data}], containers: [{name: c}]}}
- {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {metadata: {labels: {app: once}}}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {}}
`)
	if diff := cmp.Diff(contentOf(want), contentOf(got)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(contentOf(mustParse(t, exportedWorkloads)), contentOf(exported)); diff != "" {
		t.Errorf("the argument was changed: %s", diff)
	}
}

func TestForApplyKeepsWhatWasWritten(t *testing.T) {
	written := mustParse(t, `
- {apiVersion: v1, kind: Pod, metadata: {generateName: p-}, spec: {nodeName: n1, containers: [{name: c, resources: {limits: {cpu: 0.5, memory: 1Ei}}}]}}
- {apiVersion: v1, kind: Pod, metadata: {generateName: p-}}
- {apiVersion: v1, kind: Service, metadata: {name: s}, spec: {clusterIP: 10.0.0.9, ports: [{port: 80, targetPort: http, nodePort: 30001}]}}
- {apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: s}, spec: {anything: 1}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "system:Mine"}}
- {apiVersion: v1, kind: Node, metadata: {name: n1}, status: {capacity: {cpu: 4}}}
`)
	got, err := ForApply(written)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(contentOf(written), contentOf(got)); diff != "" {
		t.Error(diff)
	}
}

func TestForApplyReportsEveryField(t *testing.T) {
	_, err := ForApply(mustParse(t, `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replica: 3
  minReadySeconds: "5"
  revisionHistoryLimit: 4294967296
  template:
    spec:
      containers:
      - name: c
        env: [{name: DEBUG, value: yes}]
        resources: {limits: {memory: 1GB}, requests: {cpu: "1e-999999999"}}
        args: --verbose
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}
---
{apiVersion: v1, kind: Job, metadata: {name: j}}
---
{apiVersion: v1, kind: Secret, metadata: {name: My_Secret}, data: {key: "hunter 2"}}
---
{apiVersion: x.io/v1, kind: Thing, metadata: {name: t, lables: {}, labels: {a: "b c"}}}
`))
	wantProblems(t, err,
		`f.yaml:5:3: Deployment: unknown field "spec.replica"; did you mean "replicas"?`,
		`f.yaml:6:20: Deployment: spec.minReadySeconds must be a whole number, not the text "5"`,
		`f.yaml:7:25: Deployment: spec.revisionHistoryLimit is out of range`,
		`f.yaml:12:36: Deployment: spec.template.spec.containers.0.env.0.value must be text, not the boolean true; write "yes"`,
		`f.yaml:13:38: Deployment: spec.template.spec.containers.0.resources.limits.memory must be a quantity`,
		`resources.requests.cpu must be a quantity`,
		`f.yaml:14:15: Deployment: spec.template.spec.containers.0.args must be a list`,
		`f.yaml:16:1: Deployment "web" is given twice, first at f.yaml:1`,
		`f.yaml:18:24: v1 has no kind "Job"; it is in apiVersion batch/v1`,
		`"My_Secret" is not a valid name`,
		`Secret: data.key must be base64`,
		`unknown field "metadata.lables"; did you mean "labels"?`,
		`"a" with the text "b c" is not a valid label`,
	)
}

func TestForApplyRefusesAmountsThatNoPodMayAskFor(t *testing.T) {
	_, err := ForApply(mustParse(t, `apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
  - name: c
    resources:
      requests: {cpu: 0.5, memory: -1Gi, kubernetes.io/batch-cpu: 0.5}
      limits: {nvidia.com/gpu: 0.5, amd.com/gpu: 2000m, example.com/nic: 0}
`))
	wantProblems(t, err,
		`f.yaml:8:36: Pod: spec.containers.0.resources.requests.memory must be 0 or more, not the text "-1Gi"`,
		`f.yaml:9:32: Pod: spec.containers.0.resources.limits.nvidia.com/gpu must be a whole number, not the number 0.5`,
	)
}

func TestPodTemplates(t *testing.T) {
	const pod = "{spec: {containers: [{name: c}]}}"
	for text, want := range map[string]int{
		"kind: Pod\nspec: {containers: [{name: c}]}":                                                      1,
		"kind: Deployment\nspec: {template: " + pod + "}\nstatus: {last: " + pod + "}":                    1,
		"kind: CronJob\nspec: {jobTemplate: {spec: {template: " + pod + "}}}":                             1,
		"kind: RayCluster\nspec: {head: {template: " + pod + "}, workers: [{template: " + pod + "}, {}]}": 2,
		"kind: PodTemplate\ntemplate: " + pod:                                                             1,
		"kind: Prometheus\nspec: {containers: [{name: sidecar}]}":                                         0,
		"kind: CustomResourceDefinition\nspec: {default: " + pod + "}":                                    0,
		"kind: Stage\nspec: {next: " + pod + "}":                                                          0,
	} {
		object := mustParse(t, "apiVersion: v1\nmetadata: {name: a}\n"+text)[0].Object
		manifest.PodTemplates(object, func(metadata, _ map[string]any) { metadata["marked"] = true })
		marked := 0
		manifest.PodTemplates(object, func(metadata, spec map[string]any) {
			if metadata["marked"] == true && spec["containers"] != nil {
				marked++
			}
		})
		if marked != want {
			t.Errorf("%s: %d templates, want %d", text, marked, want)
		}
	}
}
