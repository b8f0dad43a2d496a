package scalesimtest_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/scalesim/scalesim/scalesimtest"
)

// In a test, scalesimtest.New(t, options) replaces Start and Stop.
func Example() {
	ctx := context.Background()
	cluster, err := scalesimtest.Start(ctx, scalesimtest.Options{Nodes: 20})
	if err != nil {
		log.Fatal(err)
	}
	client := kubernetes.NewForConfigOrDie(cluster.Config)

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
	}
	if _, err := client.CoreV1().Pods("default").Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		log.Fatal(err)
	}
	if err := cluster.WaitForPods(ctx, "default", "app=web", 1); err != nil {
		log.Fatal(err)
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the pod is Ready on one of", len(nodes.Items), "nodes")

	if err := cluster.Stop(); err != nil {
		log.Fatal(err)
	}
	// Output: the pod is Ready on one of 20 nodes
}

// A scenario can also be a bundled one, by its name.
func ExampleCluster_Run() {
	ctx := context.Background()
	cluster, err := scalesimtest.Start(ctx, scalesimtest.Options{}) // the scenario brings its own nodes
	if err != nil {
		log.Fatal(err)
	}
	if err := cluster.Run(ctx, "testdata/web.yaml", "--set", "replicas=30"); err != nil {
		log.Fatal(err)
	}
	fmt.Println("passed")

	if err := cluster.Stop(); err != nil {
		log.Fatal(err)
	}
	// Output: passed
}
