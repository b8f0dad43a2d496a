package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
)

var nodeRulesMode = flag.Bool("node-rules", false, "in place of Widgets, keep each NodeRule's taint on the nodes that lack its condition")

var nodeRules = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "noderules"}

const nodeWorkers = 8

// nodeController does for examples/node-readiness what a node readiness controller does.
type nodeController struct {
	client       kubernetes.Interface
	rules, nodes cache.SharedIndexInformer
	queue        workqueue.TypedRateLimitingInterface[string]

	mu     sync.Mutex
	failed int
	took   []float64
}

func runNodeRules(httpPort int) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = -1
	typed, typedErr := kubernetes.NewForConfig(config)
	untyped, dynamicErr := dynamic.NewForConfig(config)
	if err := errors.Join(typedErr, dynamicErr); err != nil {
		return err
	}
	c := &nodeController{
		client: typed, nodes: coreinformers.NewNodeInformer(typed, 0, nil),
		rules: dynamicinformer.NewFilteredDynamicInformer(untyped, nodeRules, "", 0, nil, nil).Informer(),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
	}
	ctx := context.Background()
	for informer, enqueue := range map[cache.SharedIndexInformer]func(any){
		c.nodes: func(node any) { c.queue.Add(node.(*corev1.Node).Name) },
		c.rules: func(any) {
			for _, name := range c.nodes.GetStore().ListKeys() {
				c.queue.Add(name)
			}
		},
	} {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }}); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
	}
	cache.WaitForCacheSync(ctx.Done(), c.nodes.HasSynced, c.rules.HasSynced)
	for range nodeWorkers {
		go c.work(ctx)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) { c.writeMetrics(w) })
	return http.ListenAndServe(loopback(httpPort), mux)
}

func (c *nodeController) work(ctx context.Context) {
	for {
		name, _ := c.queue.Get()
		began := time.Now()
		err := c.reconcile(ctx, name)
		c.mu.Lock()
		if c.took = append(c.took, time.Since(began).Seconds()); err != nil {
			log.Printf("reconcile %s: %q", name, err)
			c.failed++
			c.queue.AddRateLimited(name)
		} else {
			c.queue.Forget(name)
		}
		c.mu.Unlock()
		c.queue.Done(name)
	}
}

func (c *nodeController) reconcile(ctx context.Context, name string) error {
	cached, exists, err := c.nodes.GetStore().GetByKey(name)
	if err != nil || !exists {
		return err
	}
	node, changed := cached.(*corev1.Node).DeepCopy(), false
	for _, rule := range c.rules.GetStore().List() {
		spec, _, _ := unstructured.NestedStringMap(rule.(*unstructured.Unstructured).Object, "spec")
		met := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return string(c.Type) == spec["condition"] && c.Status == corev1.ConditionTrue
		})
		switch i := slices.IndexFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == spec["taint"] }); {
		case met && i >= 0:
			node.Spec.Taints, changed = slices.Delete(node.Spec.Taints, i, i+1), true
		case !met && i < 0:
			node.Spec.Taints, changed = append(node.Spec.Taints, corev1.Taint{Key: spec["taint"], Effect: corev1.TaintEffectNoSchedule}), true
		}
	}
	if changed {
		_, err = c.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	}
	return err
}

// writeMetrics has those that controller-runtime would show.
func (c *nodeController) writeMetrics(w io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	const histogram = "controller_runtime_reconcile_time_seconds"
	fmt.Fprintf(w, `controller_runtime_reconcile_total{controller="node"} %d
controller_runtime_reconcile_errors_total{controller="node"} %d
workqueue_depth{name="node"} %d
# TYPE %s histogram
`, len(c.took), c.failed, c.queue.Len(), histogram)
	slices.Sort(c.took)
	for _, bound := range []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10} {
		below, _ := slices.BinarySearch(c.took, bound)
		fmt.Fprintf(w, "%s_bucket{controller=\"node\",le=\"%g\"} %d\n", histogram, bound, below)
	}
	sum := 0.0
	for _, took := range c.took {
		sum += took
	}
	fmt.Fprintf(w, `%[1]s_bucket{controller="node",le="+Inf"} %[2]d
%[1]s_count{controller="node"} %[2]d
%[1]s_sum{controller="node"} %[3]g
`, histogram, len(c.took), sum)
}
