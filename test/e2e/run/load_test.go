package run

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/scalesim/scalesim/test/e2e"
)

// autoscaled is a step with two pods, and an autoscaler that gives each CPU of load a pod.
var autoscaled = "- {name: web, apply: {objects: [" + e2e.Deployment("web", 2, oneCPU) + ", {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}," +
	" spec: {minReplicas: 2, maxReplicas: 20, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}," +
	" metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 100}}}]}}]}}\n"

func TestALoadIsJudgedWhereItsAutoscalerComesToRest(t *testing.T) {
	t.Parallel()
	// The autoscaler starts at 2, which the first load leaves alone, and passes 4 on its way to 8.
	run := onOwn(t, 1, "cluster: {flags: {kube-controller-manager: {horizontal-pod-autoscaler-sync-period: 1s}}}\nsteps:\n"+autoscaled+
		"- {name: idle, load: {target: web, cpu: 100m}, expect: {podsReady: 2}}\n"+
		"- {name: rush, load: {target: web, cpu: 8}, expect: {podsReady: 4}}")
	rush := run.Says("the workloads have settled, and the step expects 4").Result().Steps[2]
	e2e.Equal(t, "pods Ready", rush.Pods.Ready, 8)
	e2e.Equal(t, "pods started, so none was rolled", rush.Latency.PodReady.Count, 6)
	e2e.Equal(t, "a warning of no metrics", strings.Contains(run.Text(), "has no metrics"), false)
}

func TestMetricsOnAClusterThatUpLeft(t *testing.T) {
	t.Parallel()
	client := shared.Client(t, "default")
	t.Run("usage and loads are reported", func(t *testing.T) {
		t.Parallel()
		run := shared.Start(t, "", "run", "--name", "default", e2e.Scenario(t, "nodes: [{name: measured, count: 1}]\nsteps:\n"+
			"- {name: web, apply: {pods: {usage: {cpu: 9, memory: 1Gi}}, object: "+e2e.Deployment("measured", 3, e2e.Container)+"}}\n"+
			"- {name: rush, load: {target: web, cpu: 1}}\n- {name: stay, exec: {command: [sh, -c, 'until [ -e done ]; do sleep 0.2; done']}}"))
		run.Reaches("rush:")
		metrics := e2e.Must(metricsclient.NewForConfig(client.Config))(t)
		e2e.Eventually(t, func() error {
			nodes := e2e.Must(metrics.NodeMetricses().List(t.Context(), metav1.ListOptions{LabelSelector: "scalesim/pool=measured"}))(t).Items
			pods := e2e.Must(metrics.PodMetricses("").List(t.Context(), metav1.ListOptions{LabelSelector: "app=measured"}))(t).Items
			if len(nodes) != 1 || len(pods) != 3 || nodes[0].Usage.Cpu().String() != "1" || nodes[0].Usage.Memory().String() != "3Gi" {
				return fmt.Errorf("got %v and %v", nodes, pods)
			}
			_, err := metrics.PodMetricses(pods[0].Namespace).Get(t.Context(), pods[0].Name, metav1.GetOptions{})
			return err
		})
		e2e.Equal(t, "error", os.WriteFile(filepath.Join(filepath.Dir(run.Args[len(run.Args)-1]), "done"), nil, 0o600), nil)
		run.Exits(0)
	})
	t.Run("the group is listed for older clients too", func(t *testing.T) {
		t.Parallel()
		e2e.Eventually(t, func() error {
			groups, err := client.Typed.Discovery().RESTClient().Get().AbsPath("/apis").SetHeader("Accept", "application/json").DoRaw(t.Context())
			if !strings.Contains(string(groups), "metrics.k8s.io/v1beta1") {
				return fmt.Errorf("got %s (%w)", groups, err)
			}
			return nil
		})
	})
	t.Run("they need a permission", func(t *testing.T) {
		t.Parallel()
		config := rest.CopyConfig(client.Config)
		config.Impersonate.UserName = "nobody"
		_, err := e2e.Must(metricsclient.NewForConfig(config))(t).NodeMetricses().List(t.Context(), metav1.ListOptions{})
		e2e.Equal(t, "forbidden", apierrors.IsForbidden(err), true)
	})
	t.Run("an autoscaler without any is named", func(t *testing.T) {
		t.Parallel()
		onShared(t, 0, twoNodes+autoscaled).Says("HorizontalPodAutoscaler web has no metrics of cpu")
	})
	t.Run("so is a load that no autoscaler follows", func(t *testing.T) {
		t.Parallel()
		misspelt := strings.Replace(autoscaled, "kind: Deployment, name: web}", "kind: Deployment, name: wbe}", 1)
		onShared(t, 0, twoNodes+misspelt+"- {name: rush, load: {target: web, cpu: 8}, expect: {podsReady: 2}}").Says("rush waits for no autoscaler")
	})
	t.Run("a load is refused where the user names the cluster", func(t *testing.T) {
		t.Parallel()
		kubeconfig := strings.TrimSpace(shared.Run(t, 0, "kubeconfig").Out.String())
		body := twoNodes + autoscaled + "- {name: rush, load: {target: web, cpu: 1}}"
		e2e.NewUser(t).Run(t, 2, "run", e2e.Scenario(t, body), "--kubeconfig", kubeconfig).Says("only the embedded cluster serves metrics")
	})
}
