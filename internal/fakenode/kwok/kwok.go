// Package kwok runs KWOK's node, pod and stage controllers inside a
// scalesim process, driven by the cluster's Stage objects.
//
// The controllers are upstream's. What surrounds them is not: they are fed from
// caches, so an object is looked at again when its node, its lease or a stage
// arrives, and their clients retry. Leases, admission, volumes and the start and
// end of plain pods are handled here; leases.go and direct.go say why.
package kwok

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/kwok/pkg/log"

	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/kube"
)

// Version is the release of KWOK that is linked in.
const Version = stage.KWOKVersion

// Config describes one controller. It is stored as JSON and compared with ==.
type Config struct {
	// Name names the process, such as "kwok" or "kwok-1".
	Name string `json:"name"`
	// Identity holds the nodes' leases. A controller restarted with the same
	// one carries on at once. The default is "scalesim-" followed by Name.
	Identity string `json:"identity,omitempty"`
	// ServiceAccount is "namespace/name". If set, all work is done as that
	// account, and the credentials given to Run only mint a token when it has none that works.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Kubeconfig, if set, is where those credentials are read again each time, so that fresh ones can be handed over.
	Kubeconfig string `json:"-"`
	// Log takes warnings and errors. The default is stderr.
	Log *os.File `json:"-"`
	// AnnotationSelector and LabelSelector choose the nodes. One at least is required.
	AnnotationSelector string `json:"annotationSelector,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	// PodCIDR holds every pod address. The default is 100.64.0.0/10.
	PodCIDR string `json:"podCIDR,omitempty"`
	// LeaseSeconds is the duration of a node's lease, which is renewed four
	// times within it. The default is 40.
	LeaseSeconds int `json:"leaseSeconds,omitempty"`
	// Nodes is the expected size of the fleet, which sets the number of lease workers.
	Nodes int `json:"nodes,omitempty"`
	// Events has the controller write a kubelet's Normal events.
	Events bool `json:"events,omitempty"`
	// EventsFile, if set, does the same while a file of that name exists.
	EventsFile string `json:"-"`
	// NoRealNodes also selects the nodes that lack KWOK's annotation, since no kubelet will come for them.
	NoRealNodes bool `json:"-"`
	// Clock, if set, takes the place of real time for pods.
	Clock clock.WithTicker `json:"-"`
}

// StartedAnnotation is on a canary's lease, and says when the controller that took it
// started. Its identity stays the same across restarts, so only this shows one.
const StartedAnnotation = "scalesim/controller-started"

// controller is what the parts of one Run share.
type controller struct {
	config     Config
	client     *kube.Client
	login      *rest.Config
	recorder   record.EventRecorder
	nodes      *nodes
	leases     *leases
	pods       *pods
	events     *events
	references *references
	started    time.Time
	// background counts the goroutines that Run waits for.
	background sync.WaitGroup
}

// Run drives the selected nodes and their pods until ctx ends, and then returns
// nil. It waits for whatever is not there yet: the server, the account, its
// permissions, the Stage kind and the stages.
func Run(ctx context.Context, config *rest.Config, c Config) error {
	ctx = log.NewContext(ctx, log.NewLogger(quietWriter{cmp.Or(c.Log, os.Stderr)}, log.LevelWarn))
	ctl, err := newController(config, c)
	if err != nil {
		return fmt.Errorf("configure KWOK: %w", err)
	}
	return ctl.run(ctx)
}

func newController(config *rest.Config, c Config) (*controller, error) {
	c.Identity = cmp.Or(c.Identity, "scalesim-"+c.Name)
	c.PodCIDR = cmp.Or(c.PodCIDR, "100.64.0.0/10")
	if c.LeaseSeconds <= 0 {
		c.LeaseSeconds = 40
	}
	annotations, err := labels.Parse(c.AnnotationSelector)
	if err != nil {
		return nil, fmt.Errorf("annotation selector: %w", err)
	}
	nodeLabels, err := labels.Parse(c.LabelSelector)
	if err != nil {
		return nil, fmt.Errorf("label selector: %w", err)
	}
	if annotations.Empty() && nodeLabels.Empty() {
		return nil, errors.New("no node selector: the controller would take over real nodes")
	}
	addresses, err := newAddressPool(c.PodCIDR)
	if err != nil {
		return nil, err
	}
	client, err := newClient(config, c)
	if err != nil {
		return nil, err
	}
	ctl := &controller{config: c, client: client, login: config, started: time.Now()}
	ctl.events, ctl.references = newEvents(ctl), &references{ctl: ctl, recent: cache.NewExpiring()}
	ctl.nodes, ctl.leases, ctl.pods = newNodes(ctl, annotations), newLeases(ctl), newPods(ctl, addresses)
	return ctl, nil
}

// userClient acts as the user, so that KWOK's account needs no right to read Secrets or storage drivers.
func (c *controller) userClient() (*kube.Client, error) {
	login, err := currentLogin(c.login, c.config.Kubeconfig)
	if err != nil {
		return nil, err
	}
	return kube.New(login)
}

func (c *controller) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer c.background.Wait()
	defer cancel()

	events := record.NewBroadcaster(record.WithContext(ctx))
	defer events.Shutdown()
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.client.Typed.CoreV1().Events("")})
	c.recorder = events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kwok_controller"})

	c.events.start(ctx)
	c.leases.start(ctx)
	if err := errors.Join(c.nodes.start(ctx), c.pods.start(ctx)); err != nil {
		return fmt.Errorf("start KWOK: %w", err)
	}
	newStages(c).run(ctx)
	return nil
}

// ReadConfig reads the JSON file that a controller process is started with.
func ReadConfig(path string) (config Config, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return config, err
	}
	err = json.Unmarshal(data, &config)
	return config, err
}

// quietWriter drops log lines about errObsolete. KWOK's logger takes no handler.
type quietWriter struct{ io.Writer }

func (w quietWriter) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(errObsolete.Error())) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}

// LastError returns the last error or warning in a controller's log, or nothing
// if there has been none since the given time.
func LastError(log []byte, since time.Time) string {
	for _, line := range slices.Backward(bytes.Split(log, []byte("\n"))) {
		var entry struct {
			Time            time.Time
			Msg, Err, Stage string
		}
		// client-go's lines are not JSON.
		if json.Unmarshal(line, &entry) != nil || entry.Err == "" || entry.Time.Before(since) {
			continue
		}
		switch {
		case entry.Stage != "":
			entry.Msg = fmt.Sprintf("stage %q", entry.Stage)
		case strings.HasPrefix(entry.Msg, "Failed to preprocess"):
			entry.Msg = "an expression in a stage"
		}
		// A template's error goes on with its whole output.
		cause, _, _ := strings.Cut(entry.Err, "\n")
		return fmt.Sprintf("%s: %.300s", entry.Msg, cause)
	}
	return ""
}
