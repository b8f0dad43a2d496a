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
		`4 nodes in 3 pools`, `1 ConfigMap, 1 HorizontalPodAutoscaler, 1 Secret, 1 finished Job`,
		`name: general-eu-west-1a count: 2 resources: {cpu: "8", memory: 31999992Ki, pods: "58"}`,
		`driver: gpu.example.com count: 2 attributes: {model: '\$\${{ big }}'} capacity: {memory: 80Gi}`,
		`key: kubernetes.io/hostname operator: In values: - general-eu-west-1a-1`, `volumeName: shop.data-db-0`,
		`kind: ServiceAccount metadata: name: web`, `name: queue value: 50`, `name: kata overhead: podFixed: cpu: 250m`,
		`name: proxy resources: requests: cpu: 500m`, `hostPort: 9100`, `scalesim/run-time: forever`, `name: etcd-stand-in`, `name: kafka-stand-in`,
		`podsRunning: 11 podsPending: 1 requests: {cpu: 8750m, memory: 4Gi}`, `workload: Deployment/shop/huge podsRunning: 0 podsPending: 1`,
		`cordon-empty`, `\? 'eu-west-1a'`, `stands in for: packer`,
	}, []string{`hunter2`, `10.0.\d.\d`, `aws:`, `pod-security`, `tolerationSeconds`, `schedulerName`, `controller-uid`, `name: done`, `null`, `: {} [a-z]`})
	if diff := cmp.Diff(made, copyOf(t, source)); diff != "" {
		t.Errorf("a second translation differs: %s", diff)
	}
}

func TestTextThatLooksLikeATemplateStaysText(t *testing.T) {
	plan, err := load(t, copyOf(t, sourceOf(t, sample(t))), nil)
	if err != nil {
		t.Fatal(err)
	}
	if model := plan.Nodes[1].Devices[0].Attributes["model"]; *model.StringValue != "${{ big }}" {
		t.Errorf("the model is %q", *model.StringValue)
	}
	objects, err := plan.Steps[0].Action.(*verb.Apply).Objects(0)
	if text := fmt.Sprint(objects[len(objects)-1].Object); err != nil || !strings.Contains(text, "== '${{ big }}'") {
		t.Errorf("%v: %s", err, text)
	}
}

func TestTheParameters(t *testing.T) {
	made := copyOf(t, sourceOf(t, sample(t)))
	const zone = "topology.kubernetes.io/zone"
	for want, set := range map[string]map[string]string{
		"left out: [scale lose]":                    nil,
		"left out: [lose]":                          {"factor": "1.1"},
		"left out: [scale]":                         {"lose": zone},
		"left out: []":                              {"lose": "kubernetes.io/hostname", "factor": "2"},
		`did you mean "` + zone:                     {"lose": zone + "s"},
		`no node has the label "rack"; the nodes d`: {"lose": "rack"},
		`no node has "eu-west-1c"`:                  {"lose": zone, "domain": "eu-west-1c"},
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
	limits := "{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, max: {cpu: 2}}]}}"
	job := "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {%s, template: {spec: {restartPolicy: Never, " + cpu(1) + "}}}, status: {active: 1, failed: 2}}"
	var named []string
	for i := range manyNodes {
		named = append(named, nodeYAML(fmt.Sprint("n", i), fmt.Sprintf("example.com/serial: s%d, example.com/rack: r%d", i, i%2), ""))
	}
	for name, c := range map[string]struct{ objects, has, lacks []string }{
		"nodes without a zone get no three zones":   {[]string{nodeYAML("n1", "", "")}, []string{`topology: \[{label: topology.kubernetes.io/zone, count: 1}\]`}, nil},
		"a rack is kept and a serial number is not": {named, []string{"10 nodes in 2 pools", "rack: r1"}, []string{"serial"}},
		"unless something selects it": {
			append(slices.Clone(named), workloadYAML("Deployment", "web", 1, cpu(1)+", nodeSelector: {example.com/serial: s3}", "")), []string{"10 nodes in 10 pools"}, nil,
		},
		"scalesim's own labels move aside": {
			[]string{nodeYAML("n1", "scalesim/pool: p, scalesim/owner: o", ""), workloadYAML("Deployment", "web", 1, cpu(1)+", nodeSelector: {scalesim/pool: p}", "")},
			[]string{`labels: clone.scalesim/source-pool: p`, `nodeSelector: clone.scalesim/source-pool: p`}, []string{"owner"},
		},
		"rules follow a node to its new name": {
			[]string{
				n1, workloadYAML("Deployment", "a", 1, cpu(1)+", nodeName: n1", ""), workloadYAML("Deployment", "b", 1, cpu(1)+meantFor("n1"), ""),
				workloadYAML("Deployment", "c", 1, cpu(1)+", nodeSelector: {kubernetes.io/hostname: gone}", ""),
			},
			[]string{"hostname: nodes-a-0", "values: - nodes-a-0", "hostname: absent-node"}, []string{`\bn1\b`},
		},
		"a cordoned node offers only what it held": {
			[]string{nodeYAML("n1", "", "spec: {unschedulable: true}"), podYAML("p", "", "n1", cpu(3))},
			[]string{`resources: {cpu: "3", pods: "1"}`, `name: workloads,.*cordon-occupied`, `kind: Pod`}, []string{"nodeName"},
		},
		"without nodes the run has none": {[]string{workloadYAML("Deployment", "web", 2, cpu(1), "")}, []string{`nodes: \[\]`, "no Node was found", `podsRunning: 2 podsPending: 0 requests: {cpu: "2"}`}, nil},
		"the Pending replicas come last": {
			[]string{n1, workloadYAML("Deployment", "web", 2, cpu(6), ""), podYAML("web-1-a", "ReplicaSet/web-1", "n1", cpu(6)), podYAML("web-1-b", "ReplicaSet/web-1", "", cpu(6))},
			[]string{`\[pending.yaml\].*scale: "true".*replicas: 2.*\[workloads.yaml\].*replicas: 1`, "Deployment/default/web podsRunning: 1 podsPending: 1"}, nil,
		},
		"a rollout counts as ended": {
			[]string{n1, workloadYAML("Deployment", "web", 1, cpu(1), ""), podYAML("web-1-a", "ReplicaSet/web-1", "n1", cpu(4)), podYAML("web-2-a", "ReplicaSet/web-2", "n1", cpu(1))},
			[]string{"mid-rollout", `podsRunning: 2 podsPending: 0 requests: {cpu: "5"}`}, []string{`cpu: "4"`, "short:"},
		},
		"a stuck rollout is copied as it ran": {
			[]string{n1, workloadYAML("Deployment", "web", 1, cpu(50), ""), podYAML("web-1-a", "ReplicaSet/web-1", "n1", cpu(4)), podYAML("web-2-a", "ReplicaSet/web-2", "", cpu(50))},
			[]string{`\[workloads.yaml\].*kind: Deployment.*cpu: "4"`, "ReplicaSet/default/web-2-stand-in podsRunning: 0 podsPending: 1"}, nil,
		},
		"requests that admission raised": {
			[]string{n1, workloadYAML("Deployment", "web", 1, cpu(1), ""), podYAML("web-1-a", "ReplicaSet/web-1", "n1", cpu(4)+", tolerations: [{key: gpu, operator: Exists}]")},
			[]string{`\[workloads.yaml\].*cpu: "4" tolerations: - key: gpu`}, nil,
		},
		"rules that admission added": {
			[]string{n1, web, podYAML("web-1-a", "ReplicaSet/web-1", "n1", cpu(1)+", runtimeClassName: kata"+meantFor("n1")+
				fmt.Sprintf(spread, "matchLabelKeys: [pod-template-hash], labelSelector: {matchExpressions: [{key: pod-template-hash, operator: In, values: [old]}]}"))},
			[]string{`\[workloads.yaml\].*values: - nodes-a-0.*runtimeClassName: kata.*matchLabelKeys: - pod-template-hash`}, []string{"- old", zonelessLabel},
		},
		"a daemon's pod does not tie the others to its node": {
			[]string{n1, n2, strings.Replace(workloadYAML("DaemonSet", "log", 0, cpu(1), ""), "replicas: 0,", "", 1), podYAML("log-a", "DaemonSet/log", "n1", cpu(1)+meantFor("n1"))},
			[]string{"kind: DaemonSet"}, []string{"ffinity"},
		},
		"a pod that nothing replaces keeps to its zone": {
			[]string{n1, n2, workloadYAML("StatefulSet", "db", 1, cpu(1), ""), podYAML("db-0", "StatefulSet/db", "n2", cpu(1))},
			[]string{"preference: matchExpressions: - key: topology.kubernetes.io/zone operator: In values: - b weight: 100"}, nil,
		},
		"a Deployment's need not": {[]string{n1, n2, web, podYAML("web-1-a", "ReplicaSet/web-1", "n2", cpu(1))}, nil, []string{"ffinity"}},
		"a spread passes over nodes without a zone": {
			[]string{n1, nodeYAML("n2", "", ""), workloadYAML("Deployment", "web", 2, cpu(1)+fmt.Sprintf(spread, ""), "")},
			[]string{zonelessLabel + `: "true"`, "key: " + zonelessLabel + " operator: DoesNotExist"}, nil,
		},
		"a taint of the user's own is no cordon": {
			[]string{nodeYAML("n1", "", "spec: {taints: [{key: node.kubernetes.io/lifecycle, value: spot, effect: NoSchedule}]}")}, []string{"key: node.kubernetes.io/lifecycle"}, []string{"cordon"},
		},
		"a long toleration is cut and named": {
			[]string{n1, workloadYAML("Deployment", "web", 1, cpu(1)+", tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 86400}]", "")},
			[]string{patientNote + ": default/web"}, []string{"86400"},
		},
		"a LimitRange comes after the pods that ran": {
			[]string{n1, limits, web, podYAML("web-1-a", "ReplicaSet/web-1", "n1", cpu(4))}, []string{"1 LimitRange", "name: workloads,.*name: limit-ranges"}, nil,
		},
		"and before those that need its defaults": {[]string{n1, limits, web}, []string{`\[setup.yaml\].*kind: LimitRange`}, []string{"limit-ranges"}},
		"a Job has the retries that it had left":  {[]string{n1, fmt.Sprintf(job, "backoffLimit: 3")}, []string{"backoffLimit: 1 "}, nil},
		"and none if an index has none":           {[]string{n1, fmt.Sprintf(job, "backoffLimit: 2147483647, backoffLimitPerIndex: 0")}, []string{"backoffLimit: 0 "}, nil},
		"what factor gets wrong is named": {
			[]string{n1, workloadYAML("ReplicaSet", "argo", 1, cpu(1), ""), workloadYAML("Deployment", "wiki", 1, mounts, ""), fmt.Sprintf(claim, "volumeName: gone", "Bound")},
			[]string{unscaledNote + ": default/argo", sharedDiskNote + ": default/wiki"}, nil,
		},
		"nodes alone survive nothing": {[]string{n1, n2}, []string{noWorkloadsNote, "limits: {recovery: 10m}"}, nil},
		"a node's name becomes a selector that passes its taints": {
			[]string{nodeYAML("n1", "", "spec: {taints: [{key: own, effect: NoSchedule}]}"), workloadYAML("Deployment", "web", 1, cpu(1)+", nodeName: n1", "")},
			[]string{"hostname: nodes-0 tolerations: - effect: NoSchedule key: own"}, []string{"nodeName"},
		},
		"an export of one namespace is suspect": {[]string{n1, web}, []string{oneNamespaceNote + ": default"}, nil},
		"a quota kept pods from being made": {
			[]string{n1, quota, workloadYAML("Deployment", "web", 3, cpu(1), `status: {conditions: [{type: ReplicaFailure, status: "True"}]}`), podYAML("web-1-a", "ReplicaSet/web-1", "n1", cpu(1))},
			[]string{"quotas-in-force.*name: pending", "web podsRunning: 1 podsPending: 0"}, nil,
		},
		"a StatefulSet stops at its Pending pod": {
			[]string{n1, workloadYAML("StatefulSet", "db", 5, cpu(6), ""), podYAML("db-0", "StatefulSet/db", "n1", cpu(6)), podYAML("db-1", "StatefulSet/db", "", cpu(6))},
			[]string{"db podsRunning: 1 podsPending: 1", "replicas: 5"}, []string{"Parallel"},
		},
		"unless later ones ran": {
			[]string{n1, workloadYAML("StatefulSet", "db", 2, cpu(6), ""), podYAML("db-0", "StatefulSet/db", "", cpu(6)), podYAML("db-1", "StatefulSet/db", "n1", cpu(6))},
			[]string{"db podsRunning: 1 podsPending: 1", "Parallel"}, []string{"workloads.yaml"},
		},
		"a daemon that no empty node could hold": {
			[]string{n1, strings.Replace(workloadYAML("DaemonSet", "big", 0, cpu(11), ""), "replicas: 0,", "", 1), podYAML("big-a", "DaemonSet/big", "", cpu(11)+meantFor("n1"))},
			[]string{"DaemonSet/default/big podsRunning: 0 podsPending: 1"}, nil,
		},
		"a pod that is tied to a dead node is Pending, and one that is not moves": {
			[]string{
				n1, "{apiVersion: v1, kind: Node, metadata: {name: dead}, status: {conditions: [{type: Ready, status: Unknown}]}}",
				podYAML("free", "", "dead", cpu(1)), workloadYAML("StatefulSet", "db", 1, cpu(1)+meantFor("dead"), ""),
				strings.Replace(podYAML("db-0", "StatefulSet/db", "dead", cpu(1)+meantFor("dead")), "metadata: {", `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z", `, 1),
			},
			[]string{"short: - workload: StatefulSet/default/db podsRunning: 0 podsPending: 1 - name: scale"}, nil,
		},
		"gated pods stay gated": {[]string{n1, podYAML("p", "", "", cpu(1)+", schedulingGates: [{name: example.com/queue}]")}, []string{"name: example.com/queue", "Pod/default/p podsRunning: 0 podsPending: 1"}, nil},
		"equal stand-ins share a ReplicaSet": {
			[]string{n1, podYAML("x-a", "CloneSet/x", "n1", cpu(1)), podYAML("x-b", "CloneSet/x", "n1", cpu(1)), podYAML("x-c", "CloneSet/x", "n1", cpu(2))},
			[]string{"2 ReplicaSets", "name: x-stand-in namespace: default spec: replicas: 2", "x-stand-in-2"}, []string{`scale: "true" name`},
		},
		"a volume that was not found is in its pod's zone": {
			[]string{n1, podYAML("p", "", "n1", mounts), fmt.Sprintf(claim, "volumeName: gone", "Bound")},
			[]string{"key: topology.kubernetes.io/zone operator: In values: - a", "tied to the zone of their pod"}, nil,
		},
		"a claim that never bound does not bind": {[]string{n1, podYAML("p", "", "", mounts), fmt.Sprintf(claim, "storageClassName: ''", "Pending")}, []string{"never-provisioned"}, nil},
		"a roomy cluster needs no order": {
			[]string{n1, workloadYAML("Deployment", "a", 1, cpu(1), ""), workloadYAML("Deployment", "b", 1, cpu(2), "")}, []string{"workloads.yaml"}, []string{"workloads-1"},
		},
		"a tight one places priority first, then size": {
			[]string{
				n1, workloadYAML("Deployment", "small", 2, cpu(1), ""), workloadYAML("Deployment", "large", 1, cpu(6), ""),
				workloadYAML("Deployment", "vital", 1, cpu(1)+", priorityClassName: system-cluster-critical", ""),
			},
			[]string{`workloads-1.yaml\].*vital.*workloads-2.yaml\].*large.*workloads-3.yaml\].*small`}, []string{"kind: PriorityClass"},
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
