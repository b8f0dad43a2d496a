package up

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/test/e2e"
)

func claim(name, spec string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, " + spec + "}}"
}

func staticVolume(name, spec string) string {
	return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: " + name + "}, spec: {accessModes: [ReadWriteOnce], hostPath: {path: /nonexistent}, " + spec + "}}"
}

func storageClass(name, fields string) string {
	return "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: " + name + "}, " + fields + "}"
}

func customKind(kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]ss.example.com}, spec: {group: example.com,
  scope: Namespaced, names: {kind: %[1]s, plural: %[2]ss}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
{apiVersion: example.com/v1, kind: %[1]s, metadata: {name: one}}`, kind, strings.ToLower(kind))
}

// One cluster serves all of these. It is large enough for the fast profile's cheaper scoring.
func TestAnOlderClusterTakesOrdinaryFiles(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Run(t, 0, "up", "--kubernetes-version", "1.34", "--events", "--nodes", "100", "--pods", "0")
	client := user.Client(t, "default")
	up := func(t *testing.T, code int, manifests ...string) *e2e.Command {
		t.Helper()
		return user.Run(t, code, "up", "-f", e2e.File(t, "in.yaml", strings.Join(manifests, "\n---\n")))
	}

	t.Run("the version is emulated, recorded and kept", func(t *testing.T) {
		e2e.Equal(t, "the emulated minor", e2e.Must(client.Typed.Discovery().ServerVersion())(t).EmulationMinor, "34")
		e2e.Equal(t, "the kubelet's version", e2e.Nodes(t, client)[0].Status.NodeInfo.KubeletVersion, "v1.34.0+emulated")
		res := user.Run(t, 0, "run", "smoke", "--name", "default", "--set", "nodes=1", "--set", "pods=1").Result()
		e2e.Equal(t, "the result's version", res.Environment.Kubernetes, "v1.34.0+emulated")
		user.Run(t, 2, "up", "--kubernetes-version", "1.35").Says("is Kubernetes 1.34 and cannot change")
		user.Run(t, 2, "run", "smoke", "--name", "default", "--kubernetes-version", "1.36").Says("is Kubernetes 1.34, not 1.36")
	})
	t.Run("a version that is not served names the one to use", func(t *testing.T) {
		up(t, 2, "{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: old}}").Says("use apiVersion flowcontrol.apiserver.k8s.io/v1")
		up(t, 2, "{apiVersion: coordination.k8s.io/v1beta1, kind: LeaseCandidate, metadata: {name: beta}}").Says("cluster.apiGroups")
	})
	t.Run("replicas spread, and their events are kept", func(t *testing.T) {
		up(t, 0, e2e.Deployment("web", 9, e2e.Container))
		zoneOf, nodes, zones := map[string]string{}, map[string]int{}, map[string]int{}
		for _, node := range e2e.Nodes(t, client) {
			zoneOf[node.Name] = node.Labels[corev1.LabelTopologyZone]
		}
		for _, pod := range e2e.ReadyPods(t, client, "default") {
			nodes[pod.Spec.NodeName]++
			zones[zoneOf[pod.Spec.NodeName]]++
		}
		e2e.Equal(t, "nodes in use", len(nodes), 9)
		e2e.Equal(t, "pods by zone", fmt.Sprint(zones), "map[zone-0:3 zone-1:3 zone-2:3]")
		for _, reason := range []string{"Scheduled", "SuccessfulCreate"} {
			e2e.Eventually(t, func() error {
				if events := e2e.Must(client.Typed.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason}))(t); len(events.Items) == 0 {
					return errors.New("no event says " + reason)
				}
				return nil
			})
		}
	})
	t.Run("claims of any class bind, and the rest are named", func(t *testing.T) {
		const late = "volumeBindingMode: WaitForFirstConsumer"
		manifests := []string{
			storageClass("quick", "provisioner: disks.example.com"), storageClass("late", "provisioner: kubernetes.io/gce-pd, "+late),
			storageClass("local", "provisioner: kubernetes.io/no-provisioner, "+late),
			staticVolume("named", "capacity: {storage: 1Gi}"), staticVolume("manual", "storageClassName: manual, capacity: {storage: 1Gi}"),
			claim("named", "volumeName: named"), claim("unused", "storageClassName: late"),
		}
		volumes := []string{"{name: named, persistentVolumeClaim: {claimName: named}}"}
		for _, class := range []string{"quick", "late", "local", "manual", "absent"} {
			manifests = append(manifests, claim(class, "storageClassName: "+class))
			volumes = append(volumes, fmt.Sprintf("{name: %[1]s, persistentVolumeClaim: {claimName: %[1]s}}", class))
		}
		manifests = append(manifests, e2e.Deployment("db", 1, "volumes: ["+strings.Join(volumes, ", ")+"], "+e2e.Container))
		up(t, 0, manifests...).Says(`class "absent" got simulated volumes`, "default/unused is still Pending: no pod that uses it")
		manual := e2e.Must(client.Typed.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), "manual", metav1.GetOptions{}))(t)
		e2e.Equal(t, "the volume of a class with static ones", manual.Spec.VolumeName, "manual")
	})
	t.Run("a disk has a zone and one node, and its driver's capacity is reported", func(t *testing.T) {
		disk := func(replicas int) string {
			return e2e.Deployment("disk", replicas, "volumes: [{name: v, persistentVolumeClaim: {claimName: disk}}], "+
				"containers: [{name: c, image: a, ports: [{containerPort: 80, hostPort: 80}]}]")
		}
		up(t, 0, "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: tracked.example.com}, spec: {storageCapacity: true}}",
			storageClass("tracked", "provisioner: tracked.example.com, volumeBindingMode: WaitForFirstConsumer"), claim("disk", "storageClassName: tracked"), disk(1))
		up(t, 1, disk(2)).Says("1 waiting for a volume", "is ReadWriteOnce, and in use on node")
		zones := map[string]bool{}
		for _, pod := range e2e.Must(client.Typed.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{LabelSelector: "app=disk"}))(t).Items {
			zones[e2e.Must(client.Typed.CoreV1().Nodes().Get(t.Context(), pod.Spec.NodeName, metav1.GetOptions{}))(t).Labels[corev1.LabelTopologyZone]] = true
		}
		bound := e2e.Must(client.Typed.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), "disk", metav1.GetOptions{}))(t).Spec.VolumeName
		tied := e2e.Must(client.Typed.CoreV1().PersistentVolumes().Get(t.Context(), bound, metav1.GetOptions{}))(t).Spec.NodeAffinity
		e2e.Equal(t, "the pods' zones", fmt.Sprint(zones), "map["+tied.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]+":true]")
		up(t, 0, disk(0))
	})
	t.Run("a node made by hand is simulated, and a stage can label it", func(t *testing.T) {
		nodes := client.Typed.CoreV1().Nodes()
		e2e.Apply(t, client, "{apiVersion: v1, kind: Node, metadata: {name: by-hand, labels: {made: by-hand}}}")
		defer func() { e2e.Equal(t, "error", nodes.Delete(t.Context(), "by-hand", metav1.DeleteOptions{}), nil) }()
		up(t, 0, `{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: inspect}, spec: {resourceRef: {kind: Node},
  selector: {matchLabels: {made: by-hand}}, steps: [{patch: {root: metadata, template: 'labels: {made: inspected}'}}]}}`)
		e2e.Eventually(t, func() error {
			if node := e2e.Must(nodes.Get(t.Context(), "by-hand", metav1.GetOptions{}))(t); node.Labels["made"] != "inspected" || node.Status.Phase != corev1.NodeRunning {
				return fmt.Errorf("it has the labels %v and the phase %q", node.Labels, node.Status.Phase)
			}
			return nil
		})
	})
	t.Run("what nothing can serve or answer is left out, once", func(t *testing.T) {
		webhook := func(name string) string {
			return "{name: " + name + `.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: ops, name: queue}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}`
		}
		done := up(t, 0, customKind("Target"), e2e.Deployment("shop", 1, e2e.Container),
			"{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: queue}, webhooks: ["+webhook("a")+", "+webhook("b")+"]}")
		e2e.Equal(t, "warnings about the Service", strings.Count(done.Says("cluster for Target, so").Text(), "ops/queue"), 1)
	})
	t.Run("a kind that a stage answers is waited for", func(t *testing.T) {
		done := up(t, 0, customKind("Gadget"), `{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: gadget-ready}, spec: {
  resourceRef: {apiGroup: example.com/v1, kind: Gadget}, selector: {matchExpressions: [{key: .status.conditions, operator: DoesNotExist}]},
  steps: [{patch: {subresource: status, root: status, template: 'conditions: [{type: Ready, status: "True"}]'}}]}}`,
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: gadgets}, rules: [{apiGroups: [example.com], resources: ["*"], verbs: ["*"]}]}`,
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: gadgets}, roleRef: {kind: ClusterRole, name: gadgets},
  subjects: [{kind: ServiceAccount, namespace: kube-system, name: scalesim-kwok}]}`)
		e2e.Equal(t, "the kind is excused", strings.Contains(done.Text(), "does not wait"), false)
	})
	t.Run("exported nodes are counted, and faults can hit them", func(t *testing.T) {
		node := func(name string) string {
			return "{apiVersion: v1, kind: Node, metadata: {name: " + name + `, uid: a, labels: {pool: blue}}, spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]},
  status: {capacity: {cpu: 16}, addresses: [{type: InternalIP, address: 192.0.2.1}], conditions: [{type: Ready, status: Unknown}]}}`
		}
		blue := e2e.Deployment("blue", 2, "nodeSelector: {pool: blue}, "+e2e.Container)
		up(t, 0, node("worker-a"), blue).Says("101 nodes and 2 pods Ready")
		up(t, 0, node("worker-b"), node("worker-a")).Says("102 nodes")
		addresses := map[string]bool{}
		for _, node := range e2e.Nodes(t, client) {
			addresses[node.Status.Addresses[0].Address] = true
		}
		e2e.Equal(t, "distinct addresses", len(addresses), 102)
		user.Run(t, 0, "run", "--name", "default", e2e.Scenario(t, "nodes: []\nsteps:\n- {name: fleet, apply: {objects: ["+node("guest-a")+", "+node("guest-b")+"]}}\n"+
			"- {name: load, apply: {object: "+blue+"}}\n- {name: drain, drain: {count: 1}, expect: {podsReady: 2}}"))
	})
	t.Run("a folder can be read at its top level", func(t *testing.T) {
		const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
		dir := filepath.Dir(e2e.File(t, "app.yaml", settings))
		if err := errors.Join(os.Mkdir(filepath.Join(dir, "large"), 0o700), os.WriteFile(filepath.Join(dir, "large", "app.yaml"), []byte(settings), 0o600)); err != nil {
			t.Fatal(err)
		}
		user.Run(t, 2, "up", "-f", dir).Says("given twice", "--recursive=false")
		user.Run(t, 0, "up", "--recursive=false", "-f", dir)
	})
}
