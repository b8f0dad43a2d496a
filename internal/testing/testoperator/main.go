// Testoperator is a small operator for scalesim's own tests, with faults to catch.
//
// Each Widget gets a Deployment that it owns and a ConfigMap that it does not,
// which a finalizer removes. Like a kubebuilder project, the operator finds its
// cluster in $KUBECONFIG or else as a pod does, and its certificate under $TMPDIR.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
)

// The values of -fault.
const (
	idleWrites       = "idle-writes"       // rewrites the status of Widgets that have not changed
	leak             = "leak"              // leaves the ConfigMap behind
	crash            = "crash"             // panics at the first Widget
	forbidden        = "forbidden"         // cannot go on without a Secret that it may not create
	forbiddenIgnored = "forbidden-ignored" // logs that refusal and goes on
	stuckFinalizer   = "stuck-finalizer"   // never removes its finalizer
	memory           = "memory"            // keeps some memory for every Widget it has seen
	staleCache       = "stale-cache"       // makes another Deployment if its cache does not show the first yet
	lostWork         = "lost-work"         // forgets in a crash which Widgets it was working on
	hoardSecrets     = "hoard-secrets"     // caches every Secret of the cluster
	rewriteStatus    = "rewrite-status"    // writes the status in every reconcile, changed or not
	listAll          = "list-all"          // lists all Deployments before it makes one
	throttled        = "throttled"         // keeps client-go's default rate limit
	slowLeak         = "slow-leak"         // keeps a little memory for every Widget it has seen
	noRetry          = "no-retry"          // drops a Widget whose reconcile fails
)

var knownFaults = []string{
	"none", idleWrites, leak, crash, forbidden, forbiddenIgnored, stuckFinalizer, memory, staleCache, lostWork,
	hoardSecrets, rewriteStatus, listAll, throttled, slowLeak, noRetry,
}

func main() {
	fault := flag.String("fault", "none", fmt.Sprint("any of ", knownFaults, ", with commas between"))
	webhookPort := flag.Int("webhook-port", 9443, "the webhooks' port on loopback")
	httpPort := flag.Int("http-port", 0, "the port of /readyz, /metrics and /debug/pprof on loopback")
	get := flag.String("get", "", "only check that this URL answers, for exec steps")
	flag.Parse()
	if *get != "" {
		if response, err := http.Get(*get); err != nil || response.StatusCode != http.StatusOK {
			log.Fatal(response, err)
		}
		return
	}
	faults := strings.Split(*fault, ",")
	for _, fault := range faults {
		if *nodeRulesMode {
			log.Fatal(runNodeRules(*httpPort))
		}
		if !slices.Contains(knownFaults, fault) {
			log.Fatalf("unknown fault %q", fault)
		}
	}
	if err := run(faults, *webhookPort, *httpPort); err != nil {
		log.Fatal(err)
	}
}

func run(faults []string, webhookPort, httpPort int) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	if !slices.Contains(faults, throttled) {
		config.QPS = -1
	}
	c, err := newController(config, faults)
	if err != nil {
		return err
	}
	if err := c.start(ctx); err != nil {
		return err
	}

	http.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/metrics", c.serveMetrics)
	failed := make(chan error, 2)
	go func() { failed <- http.ListenAndServe(loopback(httpPort), nil) }()
	go func() {
		certs := filepath.Join(os.TempDir(), "k8s-webhook-server", "serving-certs")
		failed <- http.ListenAndServeTLS(loopback(webhookPort), filepath.Join(certs, "tls.crt"), filepath.Join(certs, "tls.key"), webhooks())
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		if c.has(lostWork) {
			return c.todo.save()
		}
		return nil
	}
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
