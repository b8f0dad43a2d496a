package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
)

// A contender keeps all the state of one run in dir.
type contender interface {
	name() string
	// up goes from no cluster to every pod Ready, and returns the driver's cost.
	up(ctx context.Context, dir string, want size) (usage, error)
	components(dir string) []component
	kubeconfig(ctx context.Context, dir string) (string, error)
	// down ends whatever up started, however far that got.
	down(ctx context.Context, dir string) error
}

// measure takes one contender through one run, and leaves nothing behind.
func measure(ctx context.Context, c contender, opts options) (measured run, err error) {
	if opts.scenario != "" {
		return timeScenario(ctx, c.(scalesim), opts)
	}
	dir, err := os.MkdirTemp("", "scalesim-bench-")
	if err != nil {
		return run{}, err
	}
	defer func() { err = errors.Join(err, cleanUp(context.WithoutCancel(ctx), c, dir)) }()

	upCtx, cancel := context.WithTimeoutCause(ctx, opts.timeout, fmt.Errorf("not done within --timeout %s", opts.timeout))
	defer cancel()
	started := time.Now()
	driverUsage, err := c.up(upCtx, dir, opts.size)
	stopped := time.Now()
	if err != nil {
		return run{}, explain(upCtx, err)
	}

	// Read first, before the checks below add their own cost.
	components := c.components(dir)
	measured = run{Contender: c.name(), Seconds: stopped.Sub(started).Seconds()}
	if measured.Usage, err = usageByComponent(components); err != nil {
		return run{}, err
	}
	_, hosted := measured.Usage[hostName]
	for _, name := range componentNames {
		if _, ok := measured.Usage[name]; !ok && !hosted {
			return run{}, fmt.Errorf("no pid file for %s, so the totals would leave it out", name)
		}
	}
	measured.Usage[driver] = driverUsage
	measured.RepeatedBytes = repeatedBytes(components)

	ctx, stop := supervise(ctx, components)
	defer stop()
	defer func() { err = explain(ctx, err) }()
	if err := checkLoopback(ctx, components); err != nil {
		return run{}, err
	}
	kubeconfig, err := c.kubeconfig(ctx, dir)
	if err != nil {
		return run{}, err
	}
	client, err := connect(kubeconfig)
	if err != nil {
		return run{}, err
	}
	if measured.Writes, err = readWrites(ctx, client); err != nil {
		return run{}, err
	}
	if err := verify(ctx, client, opts.size, stopped, c.name() == peerName); err != nil || opts.idle == 0 {
		return measured, err
	}
	progress("holding for %s", opts.idle)
	if measured.Idle, err = hold(ctx, client, components, opts.idle); err != nil {
		return run{}, err
	}
	return measured, verify(ctx, client, opts.size, stopped, c.name() == peerName)
}

// cleanUp keeps the directory if a process may survive: its id is in there.
func cleanUp(ctx context.Context, c contender, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if err := c.down(ctx, dir); err != nil {
		return fmt.Errorf("clean up %s: %w", dir, err)
	}
	return os.RemoveAll(dir)
}

// hold measures a cluster that is left alone, and fails at the first node that
// is not Ready.
func hold(ctx context.Context, client kubernetes.Interface, components []component, duration time.Duration) (*idle, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go follow(ctx, client, "nodes", metav1.NamespaceAll, fields.Everything(), nodeReady, func(name string, ready bool) {
		if !ready {
			cancel(fmt.Errorf("node %s stopped being Ready during the hold", name))
		}
	})

	writesBefore, err := readWrites(ctx, client)
	if err != nil {
		return nil, explain(ctx, err)
	}
	before, err := usageByComponent(components)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	if err := pause(ctx, duration); err != nil {
		return nil, err
	}
	held := &idle{Seconds: time.Since(started).Seconds()}
	if held.Usage, err = usageByComponent(components); err != nil {
		return nil, err
	}
	for name, used := range held.Usage {
		used.CPUSeconds -= before[name].CPUSeconds
		held.Usage[name] = used
	}
	if held.Writes, err = readWrites(ctx, client); err != nil {
		return nil, explain(ctx, err)
	}
	for resource := range held.Writes {
		held.Writes[resource] -= writesBefore[resource]
	}
	// A hold shorter than the grace period cannot show a flap, but does show
	// whether the renewals keep up.
	err = each(ctx, client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List, "", func(lease *coordinationv1.Lease) {
		if renewed := lease.Spec.RenewTime; renewed != nil {
			held.OldestLeaseSeconds = max(held.OldestLeaseSeconds, time.Since(renewed.Time).Seconds())
		}
	})
	return held, explain(ctx, err)
}

// writes counts mutating requests by resource, such as "pods/status".
type writes map[string]float64

var writeVerbs = []string{"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}

func readWrites(ctx context.Context, client kubernetes.Interface) (writes, error) {
	metrics, err := client.CoreV1().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the API server's metrics: %w", err)
	}
	return parseWrites(metrics)
}

func parseWrites(metrics []byte) (writes, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(metrics))
	if err != nil {
		return nil, fmt.Errorf("parse the API server's metrics: %w", err)
	}
	counts := writes{}
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if slices.Contains(writeVerbs, labels["verb"]) {
			counts[strings.Trim(labels["resource"]+"/"+labels["subresource"], "/")] += metric.GetCounter().GetValue()
		}
	}
	if len(counts) == 0 {
		// Every server writes as it starts, so this is no measurement of zero.
		return nil, errors.New("the API server's metrics have no writes in apiserver_request_total")
	}
	return counts, nil
}

func (w writes) total() (total float64) {
	for _, count := range w {
		total += count
	}
	return total
}
