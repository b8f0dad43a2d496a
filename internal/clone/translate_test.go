package clone

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

func sourceOf(t testing.TB, export string) *Source {
	t.Helper()
	source, err := ReadExport(t.Context(), []string{"-"}, strings.NewReader(export))
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func copyOf(t testing.TB, source *Source) *Copy {
	t.Helper()
	made, err := Translate(source)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func sample(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/cluster.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func load(t *testing.T, made *Copy, set map[string]string) (*scenario.Plan, error) {
	t.Helper()
	dir := t.TempDir()
	if err := made.Write(dir); err != nil {
		t.Fatal(err)
	}
	return scenario.Load(filepath.Join(dir, ScenarioFile), set, verb.Table)
}

// flat is all of a copy on one line, with each file after its name in brackets.
func flat(made *Copy) string {
	text := strings.Join(slices.Concat(made.Copied, made.LeftOut), ", ")
	for _, name := range slices.Sorted(maps.Keys(made.Files)) {
		text += " [" + name + "] " + string(made.Files[name])
	}
	return strings.Join(strings.Fields(text), " ")
}

func check(t *testing.T, made *Copy, has, lacks []string) {
	t.Helper()
	text := flat(made)
	for _, pattern := range has {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %q", pattern)
		}
	}
	for _, pattern := range lacks {
		if found := regexp.MustCompile(pattern).FindString(text); found != "" {
			t.Errorf("found %q", found)
		}
	}
	if _, err := load(t, made, nil); err != nil {
		t.Error(err)
	}
	if t.Failed() {
		t.Log(text)
	}
}

func TestTheSampleKeepsWhatSchedulingNeedsAndNothingElse(t *testing.T) {
	source := sourceOf(t, sample(t))
	made := copyOf(t, source)
	check(t, made, []string{
		`4 nodes, `, `1 ConfigMap, 1 HorizontalPodAutoscaler, 1 Secret, 1 finished Job`,
		`name: ip-10-0-1-2.ec2.internal spec: {} status: allocatable: cpu: "8" ephemeral-storage: 1Ti memory: 31999992Ki pods: "58"`,
		`attributes: model: string: \$\${{ big }} capacity: memory: value: 80Gi`,
		`key: kubernetes.io/hostname operator: In values: - ip-10-0-1-2.ec2.internal`, `volumeName: shop.data-db-0`, `driver: ebs.csi.aws.com`,
		`kind: ServiceAccount metadata: name: web`, `name: queue value: 50`, `name: kata overhead: podFixed: cpu: 250m`,
		`name: proxy resources: requests: cpu: 500m`, `hostPort: 9100`, `scalesim/run-time: forever`, `name: etcd-stand-in`, `name: kafka-stand-in`,
		`podsRunning: 11 podsPending: 1 requests: {cpu: 8750m, memory: 4Gi}`, `workload: Deployment/shop/huge podsRunning: 0 podsPending: 1`, `unschedulable: true`,
	}, []string{`hunter2`, `10\.0\.\d\.\d`, `aws:`, `pod-security`, `tolerationSeconds`, `name: done`, `null`, `node-role`})
	if diff := cmp.Diff(made, copyOf(t, source)); diff != "" {
		t.Errorf("a second translation differs: %s", diff)
	}
}

func TestTextThatLooksLikeATemplateStaysText(t *testing.T) {
	plan, err := load(t, copyOf(t, sourceOf(t, sample(t))), nil)
	if err != nil {
		t.Fatal(err)
	}
	objects, err := plan.Steps[1].Action.(*verb.Apply).Objects(0)
	if text := fmt.Sprint(objects[len(objects)-1].Object); err != nil || !strings.Contains(text, "== '${{ big }}'") {
		t.Errorf("%v: %s", err, text)
	}
}

func TestTheFactorRoundsUpWhatItAdds(t *testing.T) {
	objects := []string{nodeYAML("n1", "", "")}
	for i := range 10 {
		objects = append(objects, podYAML(fmt.Sprint("p", i), "", "n1", fmt.Sprintf("containers: [{name: p%d}]", i)))
	}
	made := copyOf(t, sourceOf(t, strings.Join(objects, "\n---\n")))
	for factor, want := range map[string]string{"1.01": "replicas:1 ", "1.1": "replicas:1 ", "1.11": "replicas:2 ", "3": "replicas:20 "} {
		steps := must(load(t, made, map[string]string{"factor": factor})).Steps
		added := must(steps[len(steps)-2].Action.(*verb.Apply).Objects(0))
		if text := fmt.Sprint(added[0].Object); len(added) != 1 || !strings.Contains(text, want) {
			t.Errorf("factor %s adds %d objects: %s", factor, len(added), text)
		}
	}
}

func TestTheParameters(t *testing.T) {
	made := copyOf(t, sourceOf(t, sample(t)))
	const zone = "topology.kubernetes.io/zone"
	for want, set := range map[string]map[string]string{
		"left out: [added scale lose]":              nil,
		"left out: [lose]":                          {"factor": "1.1"},
		"left out: [added scale]":                   {"lose": zone},
		"left out: []":                              {"lose": "kubernetes.io/hostname", "factor": "2"},
		`did you mean "` + zone:                     {"lose": zone + "s"},
		`no node has the label "rack"; the nodes d`: {"lose": "rack"},
		`no node has "eu-west-1c"`:                  {"lose": zone, "domain": "eu-west-1c"},
		`no node has "ip-10-0-9-9"`:                 {"lose": "kubernetes.io/hostname", "domain": "ip-10-0-9-9"},
		"domain must not be empty":                  {"domain": "eu-west-1a"},
		"factor must be a number from 0":            {"factor": "-1"},
	} {
		plan, err := load(t, made, set)
		got := fmt.Sprint(err)
		if err == nil {
			var names []string
			for _, step := range plan.Steps {
				if step.LeftOut {
					names = append(names, step.Name)
				}
			}
			got = fmt.Sprint("left out: ", names)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%v: got %s, want %s", set, got, want)
		}
	}
}

func nodeYAML(name, labels, rest string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, status: {allocatable: {cpu: 10, pods: 110}}, %s}", name, labels, rest)
}

func cpu(n int) string {
	return fmt.Sprintf("containers: [{name: main, resources: {requests: {cpu: %d}}}]", n)
}

func workloadYAML(kind, name string, replicas int, podSpec, rest string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[2]s}},"+
		" template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s}}}, %[5]s}", kind, name, replicas, podSpec, rest)
}

// podYAML has the app that its name starts with. Its owner is "Kind/name", or empty.
func podYAML(name, owner, node, spec string) string {
	app, _, _ := strings.Cut(name, "-")
	if kind, ownerName, owned := strings.Cut(owner, "/"); owned {
		owner = fmt.Sprintf("{apiVersion: apps/v1, kind: %s, name: %s}", kind, ownerName)
	}
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}, ownerReferences: [%s]}, spec: {nodeName: %q, %s}}", name, app, owner, node, spec)
}

func TestTranslate(t *testing.T) {
	n1 := nodeYAML("n1", "topology.kubernetes.io/zone: a", "")
	quota := "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 1}}}"
	mounts := cpu(1) + ", volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, %s}, status: {phase: %s}}"
	meantFor := func(node string) string {
		return ", affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [" + node + "]}]}]}}}"
	}
	n2 := nodeYAML("n2", "topology.kubernetes.io/zone: b", "")
	web := workloadYAML("Deployment", "web", 1, cpu(1), "")
	spread := ", topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, %s}]"
	unsized := workloadYAML("Deployment", "web", 1, "containers: [{name: main, image: app}]", "")
	defaultCPU := func(n int) string {
		return fmt.Sprintf("{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, defaultRequest: {cpu: %d}}]}}", n)
	}
	limits := "{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, max: {cpu: 2}}]}}"
	job := "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {%s, template: {spec: {restartPolicy: Never, " + cpu(1) + "}}}, status: {active: 1, failed: 2}}"
	daemons := func(name, spec string) string {
		return strings.Replace(workloadYAML("DaemonSet", name, 0, spec, ""), "replicas: 0,", "", 1)
	}
	webPod := func(name, node, spec string) string { return podYAML(name, "ReplicaSet/"+name[:5], node, spec) }
	with := func(object, fields string) string { return strings.Replace(object, "{", "{"+fields+", ", 1) }
	in := func(object, metadata string) string {
		return strings.Replace(object, "metadata: {", "metadata: {"+metadata+", ", 1)
	}
	unlike := func(d difference, workloads ...string) string {
		pattern := "- why: " + regexp.QuoteMeta(d.Why)
		if len(workloads) > 0 {
			pattern += "[a-zA-Z: ]* workloads: - " + strings.Join(workloads, " - ") + " (- [wn{]|#)"
		}
		return pattern
	}
	const scales, sure = `scale: "true" name`, "unlike:"
	dead := "{apiVersion: v1, kind: Node, metadata: {name: dead}, status: {conditions: [{type: Ready, status: Unknown}]}}"
	kubelet := "{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {images: [{names: [a]}]}}"
	refused := `status: {conditions: [{type: ReplicaFailure, status: "True"}]}`
	class := "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: disk.example.com}"
	db := strings.Replace(workloadYAML("StatefulSet", "db", 1, cpu(1), ""), "replicas: 1,",
		"volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: disk}}],", 1)
	for name, c := range map[string]struct{ objects, has, lacks []string }{
		"a node has its name and labels, and no others": {
			[]string{nodeYAML("n1", "example.com/rack: r1, example.com/instance-id: i-1", "")}, []string{"labels: example.com/rack: r1 kubernetes.io/hostname: n1 name: n1"}, nil,
		},
		"a machine's identity stays if something selects it": {
			[]string{nodeYAML("n1", "example.com/instance-id: i-1", ""), workloadYAML("Deployment", "web", 1, cpu(1)+", nodeSelector: {example.com/instance-id: i-1}", "")},
			[]string{`\[nodes.yaml\] apiVersion: v1 kind: Node metadata: labels: example.com/instance-id`}, nil,
		},
		"scalesim's own labels move aside": {
			[]string{nodeYAML("n1", "scalesim/pool: p, scalesim/owner: o", ""), workloadYAML("Deployment", "web", 1, cpu(1)+", nodeSelector: {scalesim/pool: p}", "")},
			[]string{`labels: clone.scalesim/source-pool: p`, `nodeSelector: clone.scalesim/source-pool: p`}, []string{"owner"},
		},
		"a node offers at least what it holds": {
			[]string{nodeYAML("n1", "", "spec: {unschedulable: true}"), podYAML("p", "", "n1", cpu(30))}, []string{`unschedulable: true status: allocatable: cpu: "30"`, "nodeName: n1"}, nil,
		},
		"without nodes there are no totals": {[]string{web}, []string{`nodes: \[\]`, "no Node was found"}, []string{"source:"}},
		"a pod keeps its node, and its template is free": {
			[]string{n1, n2, web, webPod("web-1-a", "n2", cpu(1)+", nodeSelector: {since: removed}")},
			[]string{`\[pods.yaml\].*cpu: "1" nodeName: n2 \[replica-sets.yaml\]`}, []string{`\[replica-sets.yaml\].*(nodeName|ffinity)`, sure},
		},
		"the Pending pods come after the others": {
			[]string{n1, workloadYAML("Deployment", "web", 2, cpu(6), ""), webPod("web-1-a", "n1", cpu(6)), webPod("web-1-b", "", cpu(6))},
			[]string{`name: pods,.*name: pending-pods,`, scales, "Deployment/default/web podsRunning: 1 podsPending: 1"}, nil,
		},
		"a rollout stops where it is": {
			[]string{n1, web, webPod("web-1-a", "n1", cpu(4)), webPod("web-2-a", "n1", cpu(1))},
			[]string{`podsRunning: 2 podsPending: 0 requests: {cpu: "5"}`, "web-2-stand-in", unlike(rollingOut, "Deployment/default/web")}, []string{"short:"},
		},
		"a stuck rollout is copied as it ran": {
			[]string{n1, workloadYAML("Deployment", "web", 1, cpu(50), ""), webPod("web-1-a", "n1", cpu(4)), webPod("web-2-a", "", cpu(50))},
			[]string{`\[workloads.yaml\].*kind: Deployment.*cpu: "4"`, "ReplicaSet/default/web-2-stand-in podsRunning: 0 podsPending: 1"}, []string{sure},
		},
		"requests that admission raised": {
			[]string{n1, web, webPod("web-1-a", "n1", cpu(4)+", tolerations: [{key: gpu, operator: Exists}]")}, []string{`\[workloads.yaml\].*cpu: "4" tolerations: - key: gpu`}, nil,
		},
		"or lowered": {[]string{n1, workloadYAML("Deployment", "web", 1, cpu(9), ""), webPod("web-1-a", "n1", cpu(2))}, []string{`\[workloads.yaml\].*cpu: "2"`}, []string{`"9"`, sure}},
		"a pod that is shrinking still holds its old size": {
			[]string{n1, web, with(in(webPod("web-1-a", "n1", cpu(2)), "generation: 2"), "status: {containerStatuses: [{name: main, resources: {requests: {cpu: 3}}}]}")},
			[]string{`requests: {cpu: "3"}`, unlike(resized, "Deployment/default/web")}, nil,
		},
		"rules that admission added": {
			[]string{n1, web, webPod("web-1-a", "n1", cpu(1)+", runtimeClassName: kata"+meantFor("n1")+
				fmt.Sprintf(spread, "matchLabelKeys: [pod-template-hash], labelSelector: {matchExpressions: [{key: pod-template-hash, operator: In, values: [old]}]}"))},
			[]string{`\[workloads.yaml\].*values: - n1.*runtimeClassName: kata.*matchLabelKeys: - pod-template-hash`}, []string{"- old"},
		},
		"a DaemonSet wants pods where it had them": {
			[]string{n1, n2, daemons("log", cpu(1)), podYAML("log-a", "DaemonSet/log", "n1", cpu(1)+meantFor("n1"))},
			[]string{"operator: NotIn values: - n2", `pod-template-generation: "1"`, "podsRunning: 1 "}, []string{"matchFields"},
		},
		"or, if that is not known, on each node": {[]string{n1, n2, daemons("log", cpu(1))}, []string{`podsRunning: 2 podsPending: 0 requests: {cpu: "2"}`}, nil},
		"a Pending daemon stays so": {
			[]string{n1, daemons("big", cpu(11)), podYAML("big-a", "DaemonSet/big", "", cpu(11)+meantFor("n1"))}, []string{"DaemonSet/default/big podsRunning: 0 podsPending: 1"}, nil,
		},
		"a taint of the user's own is no cordon": {
			[]string{nodeYAML("n1", "", "spec: {taints: [{key: node.kubernetes.io/lifecycle, value: spot, effect: NoSchedule}]}")}, []string{"key: node.kubernetes.io/lifecycle"}, []string{"unschedulable"},
		},
		"a long toleration is cut, and doubted": {
			[]string{n1, workloadYAML("Deployment", "web", 1, cpu(1)+", tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 86400}]", "")},
			[]string{unlike(patient, "Deployment/default/web")}, []string{"86400"},
		},
		"a default request that has changed since the newest pod": {
			[]string{n1, defaultCPU(3), unsized, webPod("web-1-a", "n1", cpu(1))}, []string{unlike(otherDefaults, "Deployment/default/web")}, nil,
		},
		"or has not":          {[]string{n1, defaultCPU(1), unsized, webPod("web-1-a", "n1", cpu(1))}, nil, []string{sure}},
		"or is not the pod's": {[]string{n1, defaultCPU(3), web, webPod("web-1-a", "n1", cpu(1))}, nil, []string{sure}},
		"a LimitRange comes after the pods that ran": {
			[]string{n1, limits, web, webPod("web-1-a", "n1", cpu(4))}, []string{"1 LimitRange", "name: pods,.*name: limit-ranges.*name: replica-sets"}, nil,
		},
		"and leaves the size of the others open":  {[]string{n1, limits, web}, []string{"name: limit-ranges.*name: unplaced"}, []string{"requests: {"}},
		"a Job has the retries that it had left":  {[]string{n1, fmt.Sprintf(job, "backoffLimit: 3")}, []string{"backoffLimit: 1 ", "job-name: j"}, nil},
		"and none if an index has none":           {[]string{n1, fmt.Sprintf(job, "backoffLimit: 2147483647, backoffLimitPerIndex: 0")}, []string{"backoffLimit: 0 "}, nil},
		"the factor grows a ReplicaSet and a Job": {[]string{n1, workloadYAML("ReplicaSet", "argo", 1, cpu(1), ""), fmt.Sprintf(job, "parallelism: 1")}, []string{scales + ": argo", "name: j-added"}, nil},
		"and an operator's pods, with disks of their own": {
			[]string{n1, podYAML("k-0", "PodSet/k", "n1", mounts), fmt.Sprintf(claim, "volumeName: gone", "Bound")},
			[]string{`\[added.yaml\].*- ephemeral:`, unlike(unknownController, "ReplicaSet/default/k-stand-in", "ReplicaSet/default/k-stand-in-added")}, []string{scales},
		},
		"and what waits for room": {[]string{n1, web, webPod("web-1-a", "", cpu(9))}, []string{scales}, nil},
		"but not what never runs": {[]string{n1, web, webPod("web-1-a", "", cpu(11))}, []string{neverRunsNote}, []string{scales}},
		"nor add-ons": {
			[]string{
				n1, in(web, "namespace: kube-system"), in(web, "namespace: openshift-dns"), in(web, "labels: {addonmanager.kubernetes.io/mode: Reconcile}"),
				workloadYAML("Deployment", "vital", 1, cpu(1)+", priorityClassName: system-cluster-critical", ""), in(podYAML("p", "", "n1", cpu(1)), "namespace: kube-system"),
			},
			[]string{addOnNote + `.*\(5 in all\)`}, []string{scales, `\[added`},
		},
		"a user's namespace may be named like one": {[]string{n1, in(web, "namespace: billing-system")}, []string{scales}, nil},
		"nodes alone survive nothing":              {[]string{n1, n2}, []string{noWorkloadsNote, "limits: {recovery: 10m}"}, nil},
		"a node's name becomes a selector that passes its taints": {
			[]string{nodeYAML("n1", "kubernetes.io/hostname: h1", ""), workloadYAML("Deployment", "web", 1, cpu(1)+", nodeName: n1", "")},
			[]string{"hostname: h1 tolerations: - effect: NoSchedule operator: Exists"}, []string{"nodeName"},
		},
		"an export of one namespace is suspect": {[]string{n1, web}, []string{oneNamespaceNote + ": default"}, []string{sure}},
		"and partial, if its nodes are real":    {[]string{kubelet, in(web, "namespace: shop")}, []string{unlike(partialExport)}, nil},
		"as is a dump of the usual two":         {[]string{kubelet, web, in(web, "namespace: kube-system")}, []string{unlike(partialExport)}, nil},
		"but not one of all":                    {[]string{kubelet, in(web, "namespace: shop"), in(web, "namespace: kube-system")}, nil, []string{sure}},
		"an export that lacks pods":             {[]string{n1, with(web, "status: {readyReplicas: 1}")}, []string{unlike(missingPods)}, nil},
		"or nodes":                              {[]string{n1, web, webPod("web-1-a", "n9", cpu(1))}, []string{unlike(missingNodes), "name: unplaced"}, []string{"n9"}},
		"nodes that come on demand":             {[]string{nodeYAML("n1", "karpenter.sh/nodepool: p", ""), web}, []string{unlike(nodesOnDemand)}, nil},
		"another scheduler":                     {[]string{n1, web, webPod("web-1-a", "n1", cpu(1)+", schedulerName: packer")}, []string{unlike(otherScheduler, "Deployment/default/web")}, []string{"schedulerName"}},
		"a queue":                               {[]string{n1, in(web, "labels: {kueue.x-k8s.io/queue-name: q}")}, []string{unlike(queued, "Deployment/default/web")}, nil},
		"a later release's fields are left out": {[]string{with(n1, "later: 1"), workloadYAML("Deployment", "web", 1, cpu(1)+", later: 1", "")}, nil, []string{"later", sure}},
		"and its rules doubted":                 {[]string{n1, workloadYAML("Deployment", "web", 1, cpu(1)+", affinity: {later: {}}", "")}, []string{unlike(newerRules)}, []string{"later"}},
		"as are its operators":                  {[]string{n1, workloadYAML("Deployment", "web", 1, cpu(1)+", tolerations: [{key: k, operator: Later}]", "")}, []string{unlike(newerRules)}, []string{"Later"}},
		"a quota kept pods from being made": {
			[]string{n1, quota, workloadYAML("Deployment", "web", 3, cpu(1), refused), webPod("web-1-a", "n1", cpu(1))},
			[]string{"name: pods,.*quotas-in-force.*name: workloads", "web podsRunning: 1 podsPending: 0"}, []string{sure},
		},
		"or something that the copy lacks": {
			[]string{n1, workloadYAML("Deployment", "web", 3, cpu(1), refused), webPod("web-1-a", "n1", cpu(1))}, []string{unlike(refusedPods, "Deployment/default/web")}, []string{"replicas: 3", "short:"},
		},
		"a StatefulSet stops at its Pending pod": {
			[]string{n1, workloadYAML("StatefulSet", "db", 5, cpu(6), ""), podYAML("db-0", "StatefulSet/db", "n1", cpu(6)), podYAML("db-1", "StatefulSet/db", "", cpu(6))},
			[]string{"db podsRunning: 1 podsPending: 1", "replicas: 5", "controller-revision-hash: db-source"}, []string{"ffinity"},
		},
		"a pod that is tied to a dead node is Pending, and one that is not moves": {
			[]string{
				n1, dead, web, webPod("web-1-a", "dead", cpu(1)), workloadYAML("StatefulSet", "db", 1, cpu(1)+meantFor("dead"), ""),
				in(podYAML("db-0", "StatefulSet/db", "dead", cpu(1)+meantFor("dead")), `deletionTimestamp: "2026-01-01T00:00:00Z"`),
			},
			[]string{"podsRunning: 1 podsPending: 1 .*short: - workload: StatefulSet/default/db podsRunning: 0 podsPending: 1 - name: scale", `pods: "0"`}, []string{"nodeName"},
		},
		"gated pods stay gated": {[]string{n1, podYAML("p", "", "", cpu(1)+", schedulingGates: [{name: example.com/queue}]")}, []string{"name: example.com/queue", "Pod/default/p podsRunning: 0 podsPending: 1"}, nil},
		"equal stand-ins share a ReplicaSet": {
			[]string{n1, podYAML("x-a", "ReplicaSet/x", "n1", cpu(1)), podYAML("x-b", "ReplicaSet/x", "n1", cpu(1)), podYAML("x-c", "ReplicaSet/x", "n1", cpu(2))},
			[]string{"2 ReplicaSets", scales + ": x-stand-in namespace: default spec: replicas: 2", "x-stand-in-2"}, []string{sure},
		},
		"a volume that was not found is in its pod's zone": {
			[]string{n1, podYAML("p", "", "n1", mounts), fmt.Sprintf(claim, "volumeName: gone", "Bound")},
			[]string{"key: topology.kubernetes.io/zone operator: In values: - a", unlike(missingVolumes)}, nil,
		},
		"a claim that never bound does not bind": {[]string{n1, podYAML("p", "", "", mounts), fmt.Sprintf(claim, "storageClassName: ''", "Pending")}, []string{"never-provisioned"}, nil},
		"a node attaches only so many volumes": {
			[]string{n1, n2, class, db, "{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: n1}, spec: {drivers: [{name: disk.example.com, allocatable: {count: 3}}]}}"},
			[]string{`disk.example.com: "3" ---.*disk.example.com: 1M`, `requests: cpu: "1" volumes.clone.scalesim/disk.example.com: "1"`, `requests: {cpu: "1"}`}, nil,
		},
		"and a class has only so much capacity": {
			[]string{n1, class, db, "{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: c}, storageClassName: disk}"}, []string{unlike(storageCapacity, "StatefulSet/default/db")}, nil,
		},
		"without pods, a roomy cluster needs no order": {
			[]string{n1, workloadYAML("Deployment", "a", 1, cpu(1), ""), workloadYAML("Deployment", "b", 1, cpu(2), "")}, []string{"unplaced.yaml"}, []string{"unplaced-1"},
		},
		"and a tight one places priority first, then size": {
			[]string{
				n1, workloadYAML("Deployment", "small", 2, cpu(1), ""), workloadYAML("Deployment", "large", 1, cpu(6), ""),
				workloadYAML("Deployment", "vital", 1, cpu(1)+", priorityClassName: system-cluster-critical", ""),
			},
			[]string{`unplaced-1.yaml\].*vital.*unplaced-2.yaml\].*large.*unplaced-3.yaml\].*small`}, []string{"kind: PriorityClass"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			check(t, copyOf(t, sourceOf(t, strings.Join(c.objects, "\n---\n"))), c.has, c.lacks)
		})
	}
}

func TestNothingToClone(t *testing.T) {
	if _, err := Translate(sourceOf(t, "{apiVersion: v1, kind: Secret, metadata: {name: s}}")); err == nil {
		t.Error("a Secret alone gave a scenario")
	}
}

func TestWriteReplacesNothingAndLeavesNoPart(t *testing.T) {
	dir, made := t.TempDir(), copyOf(t, sourceOf(t, sample(t)))
	mine := filepath.Join(dir, "setup.yaml")
	if err := os.WriteFile(mine, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := made.Write(dir); err == nil || !strings.Contains(err.Error(), "setup.yaml already exists") {
		t.Errorf("got %v", err)
	}
	left, _ := os.ReadDir(dir)
	if content, _ := os.ReadFile(mine); len(left) != 1 || string(content) != "mine" {
		t.Errorf("left %v, and %q", left, content)
	}
	if CheckFolder(mine) == nil || CheckFolder(dir) != nil {
		t.Error("only the file should be refused as a folder")
	}
}
