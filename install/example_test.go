package install_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/scalesim/scalesim/install"
)

// This example makes a node with no machine behind it. config is a *rest.Config
// for any cluster, such as envtest's or kind's.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	if err := install.Install(ctx, config, install.Options{}); err != nil {
		log.Panic(err)
	}

	nodes := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes()
	node, err := nodes.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:        "fake-0",
		Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"},
		Labels:      map[string]string{"scalesim/owner": "install"}, // Uninstall then removes it.
	}}, metav1.CreateOptions{})
	if err != nil {
		log.Panic(err)
	}
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		node, err = nodes.Get(ctx, "fake-0", metav1.GetOptions{})
		return err == nil && node.Status.Phase == corev1.NodeRunning, err
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(node.Name, "is", node.Status.Phase)

	if err := install.Uninstall(ctx, config, install.Options{}); err != nil {
		log.Panic(err)
	}
	_, err = nodes.Get(ctx, "fake-0", metav1.GetOptions{})
	fmt.Println(err)
	// Output:
	// fake-0 is Running
	// nodes "fake-0" not found
}

// Two users share one KWOK, which stays until both have gone.
func Example_shared() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	users := []install.Options{{Name: "first"}, {Name: "second"}}
	for _, user := range users {
		if err := install.Install(ctx, config, user); err != nil {
			log.Panic(err)
		}
	}
	for _, user := range users {
		if err := install.Uninstall(ctx, config, user); err != nil {
			log.Panic(err)
		}
		_, err := kubernetes.NewForConfigOrDie(config).Discovery().RESTClient().Get().
			AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/stages.kwok.x-k8s.io").DoRaw(ctx)
		fmt.Printf("installed after %s has gone: %t\n", user.Name, err == nil)
	}
	// Output:
	// installed after first has gone: true
	// installed after second has gone: false
}
