package up

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/test/e2e"
)

const nothing = "\nsteps: [{name: nothing, exec: {command: ['true']}}]"

func TestSettingsThatWouldNotBeHonouredAreRefused(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	for cluster, says := range map[string][]string{
		"\n  featureGates:\n    GenericWorkloads: true\n  apiGroups:\n    resource.k8s.io/v1alpha4: true\n    batch/v1beta1: true\n    apps/v1/deployment: false\n" +
			"  flags:\n    kube-apiserver:\n      --audit_policy_fil: x\n      audit-policy-file: gone.yaml\n      enable-admission-plugins: Nobody\n" +
			"    kube-controller-manager:\n      concurrent-job-syncs: many\n      controllers: '*,-job-controler'\n    kube-scheduler:\n      controllers: x": {
			`:6:5: Kubernetes 1.37 has no feature gate "GenericWorkloads"; did you mean "GenericWorkload"?`,
			`:8:5: Kubernetes 1.37 has no API version "resource.k8s.io/v1alpha4"; did you mean "resource.k8s.io/v1alpha3"?`,
			`:9:5: Kubernetes 1.37 has no API version "batch/v1beta1"`,
			`:10:5: apps/v1 has no resource "deployment"; did you mean "deployments"?`,
			`:13:7: kube-apiserver has no flag "audit-policy-fil"; did you mean "audit-policy-file"?`,
			":14:7: the flag audit-policy-file", `plugin "Nobody" is unknown`, `:17:7: invalid argument "many"`, "job-controler",
			`:20:7: kube-scheduler has no flag "controllers"`,
		},
		"{featureGates: {WorkloadWithJob: true}, scheduler: {percentageOfNodesToScore: 500}}": {"depends on features that are disabled: [GenericWorkload]", "percentageOfNodesToScore"},
		"{featureGates: {GenericWorkload: true}, apiGroups: {scheduling.k8s.io/v1beta1: false}, scheduler: {profiles: [{plugins: {score: {disabled: [{name: ImageLocalty}]}}}]}}": {
			"needs cluster.apiGroups: {scheduling.k8s.io/v1beta1: true}", `did you mean "ImageLocality"?`,
		},
		"{kubernetesVersion: '1.35', flags: {kube-apiserver: {emulated-version: '1.34'}, kube-scheduler: {emulated-version: '1.33'}}}": {
			"already given as 1.35", "must be one of: 1.34",
		},
		"{featureGates: {AllBeta: true}}": {"the gate GenericWorkload is on"},
		"{kubernetesVersion: '1.35', featureGates: {GenericWorkload: true, EvictionRequestAPI: true}}": {"only as Kubernetes 1.37 or later", `1.35 has no feature gate "EvictionRequestAPI"`},
	} {
		user.Run(t, 2, "validate", e2e.Scenario(t, "cluster: "+cluster+nothing)).Says(says...)
	}
	user.Run(t, 2, "run", e2e.Scenario(t, "cluster: {featureGates: {NoSuchGate: true}}"+nothing)).Says("NoSuchGate")
	user.Run(t, 0, "validate", e2e.Scenario(t, "cluster: {apiGroups: {api/beta: true, v1/podtemplates: true, batch/v1beta1: false, apiextensions.k8s.io/v1: true}}"+nothing))
	user.HasNoState(t)
}

func TestSettingsAreHonoured(t *testing.T) {
	t.Parallel()
	scenario := e2e.Scenario(t, `cluster:
  featureGates: {GenericWorkload: true}
  flags:
    kube-apiserver: {audit-policy-file: policy.yaml, audit-log-path: audit.log, enable-priority-and-fairness: true, enable-admission-plugins: TaintNodesByCondition}
  scheduler: {leaderElection: {leaderElect: true, resourceName: mine}}
nodes: [{name: pool, count: 1}]
steps:
- name: web
  apply:
    objects:
    - `+e2e.Deployment("web", 1, e2e.Container)+`
    - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4], selector: {app: web}, ports: [{port: 80}]}}`)
	dir := filepath.Dir(scenario)
	if err := os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, resources: [{resources: [pods/binding]}]}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	user := e2e.NewUser(t)
	user.Run(t, 0, "run", scenario, "--keep", "--name", "kept")
	client := user.Client(t, "kept").Typed

	e2e.Equal(t, "the log beside the scenario has the binding", strings.Contains(string(e2e.Must(os.ReadFile(filepath.Join(dir, "audit.log")))(t)), "/binding"), true)
	e2e.Must(client.SchedulingV1beta1().PodGroups("").List(t.Context(), metav1.ListOptions{}))(t)
	e2e.Must(client.CoordinationV1().Leases("kube-system").Get(t.Context(), "mine", metav1.GetOptions{}))(t)
	services := e2e.Must(client.CoreV1().Services("").List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=web"}))(t)
	e2e.Equal(t, "the Service's addresses", len(services.Items[0].Spec.ClusterIPs), 2)

	// Only a node that is created Ready is spared upstream's taint.
	for status, taints := range map[corev1.ConditionStatus]int{corev1.ConditionTrue: 0, corev1.ConditionFalse: 1} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}}}
		node.Annotations = map[string]string{names.KWOKNode: "no"} // a run takes any other for an autoscaler's, which starts unready
		node = e2e.Must(client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))(t)
		e2e.Equal(t, "the taints with Ready="+string(status), len(node.Spec.Taints), taints)
	}
}
