package kwok

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/manifests"
)

const podWorkers = 32

// pods plays the stages of the pods on managed nodes and gives them addresses.
type pods struct {
	ctl     *controller
	records *mirror[*corev1.Pod, *podRecord]
	feed    *feed[*corev1.Pod]
	// custom says that some pod stage is not a bundled one, so that any field
	// of any pod may matter.
	custom atomic.Bool
	// shortcut says that plain pods go to the direct queue and not to the stages.
	shortcut atomic.Bool
	direct   *workqueue.Typed[cache.ObjectName]
	// referencesFound has the UID of each Pending pod that need wait no longer for ConfigMaps and Secrets.
	referencesFound sync.Map
	// With a Clock, delays has each stage with its delay by name, and skippedAtDeletion a duration by UID.
	delays, skippedAtDeletion sync.Map

	mu     sync.Mutex
	onNode map[string]*residents
	pool   *addressPool
	// attachments covers the pods of every node, also those of other controllers.
	attachments kubelet.Attachments
	// addresses holds what each pod has, or has been promised.
	addresses map[types.UID]netip.Addr
}

// residents are the pods bound to one node.
type residents struct {
	keys map[cache.ObjectName]struct{}
	held kubelet.Occupancy
}

func newPods(ctl *controller, pool *addressPool) *pods {
	p := &pods{
		ctl: ctl, pool: pool, direct: workqueue.NewTyped[cache.ObjectName](),
		onNode:    map[string]*residents{},
		addresses: map[types.UID]netip.Addr{},
	}
	p.records = newMirror(newPodRecord, p.podChanged)
	p.feed = newFeed(ctl.config.Clock, func() *corev1.Pod { return &corev1.Pod{} }, p.lookup, func(visit func(cache.ObjectName)) {
		p.records.each(func(key cache.ObjectName, record *podRecord) {
			if p.mayMatch(record) {
				visit(key)
			}
		})
	})
	return p
}

func (p *pods) start(ctx context.Context) error {
	ctl := p.ctl
	context.AfterFunc(ctx, p.direct.ShutDown)
	player, err := controllers.NewPodController(controllers.PodControllerConfig{
		TypedClient:              guardedClient{ctl.client.Typed, ctl},
		DynamicClient:            ctl.client.Dynamic,
		RESTMapper:               mapper{ctx: ctx, client: ctl.client},
		ImpersonatingTypedClient: &impersonator{config: ctl.client.Config},
		// The feed has already chosen the pods.
		NodeGetFunc:          func(string) (*controllers.NodeInfo, bool) { return nil, true },
		Lifecycle:            p.feed,
		PlayStageParallelism: podWorkers,
		FuncMap:              p.templateFuncs(),
		Recorder:             ctl.recorder,
	})
	if err != nil {
		return err
	}
	ctl.background.Go(func() {
		follow(ctx, p.records, "pods", ctl.client.Typed.CoreV1().Pods(""), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	})
	ctl.background.Go(func() {
		// No address is given out until all that are taken are known.
		p.records.ready(ctx)
		p.feed.run(ctx)
	})
	for range podWorkers {
		ctl.background.Go(func() { p.workDirectly(p.feed.watchWrites(ctx)) })
	}
	return player.Start(p.feed.watchWrites(ctx), p.feed.events)
}

// setStages has the feed go over every pod that an old or a new stage may match.
func (p *pods) setStages(stages lifecycle.Lifecycle, custom bool) {
	if custom {
		p.custom.Store(true)
	}
	has := func(name string) bool {
		return slices.ContainsFunc(stages, func(s *lifecycle.Stage) bool { return s.Name() == name })
	}
	p.shortcut.Store(!custom && has(readyStage) && has(deleteStage))
	p.feed.setStages(stages)
	p.custom.Store(custom)
}

func (p *pods) mayMatch(record *podRecord) bool {
	return !record.settled || p.custom.Load()
}

// lookup returns a pod as the stages are to see it. It admits pods in the order
// in which they were bound, and passes some on to the direct queue.
func (p *pods) lookup(key cache.ObjectName) (*corev1.Pod, bool) {
	record := p.records.get(key)
	if record == nil || !p.mayMatch(record) {
		return nil, false
	}
	node := p.ctl.nodes.getManaged(record.node)
	if node == nil {
		return nil, false
	}
	refusal, err := p.admit(key, record, node)
	if err != nil {
		return nil, false
	}
	if p.isDirect(record, node, refusal) {
		p.direct.Add(key)
		return nil, false
	}
	pod, err := record.decode()
	if err != nil {
		return nil, false
	}
	if record.resizeDeferred {
		undoResize(pod)
		p.feed.addAfter(key, recheckPause)
	}
	if record.honorsReferences {
		// They have been found. A stage that sees the annotation takes it that nobody looked.
		delete(pod.Annotations, names.References)
	}
	if !p.custom.Load() {
		trimForBundledStages(pod)
	}
	return pod, p.ctl.config.Clock == nil || !p.heldBack(context.Background(), key, record, pod)
}

func (p *pods) podChanged(key cache.ObjectName, before, after *podRecord) {
	replaced := before != nil && (after == nil || after.uid != before.uid)
	p.mu.Lock()
	if replaced {
		p.forget(key, before)
	}
	if after != nil {
		p.note(key, after)
	}
	p.mu.Unlock()
	if before != nil && before.honorsReferences && (replaced || !after.honorsReferences) {
		p.referencesFound.Delete(before.uid)
	}
	if before != nil && !replaced && p.ctl.events.wanted() && p.ctl.nodes.managed(after.node) {
		p.ctl.events.announceStarts(before, after)
	}
	if after == nil || p.mayMatch(after) {
		p.feed.add(key)
	}
}

// note records a pod's address, its claims and the room that it takes. The caller holds mu.
func (p *pods) note(key cache.ObjectName, record *podRecord) {
	if record.address.IsValid() {
		p.setAddress(record.uid, record.address)
	}
	here := p.onNode[record.node]
	if here == nil {
		here = &residents{keys: map[cache.ObjectName]struct{}{}}
		p.onNode[record.node] = here
	}
	here.keys[key] = struct{}{}
	p.noteClaims(record)
	switch {
	case record.demand == nil:
		here.held.Release(record.uid)
	case record.resizing && here.held.Holds(record.uid):
		// The new size may have been admitted already.
	case record.allocated != nil:
		here.held.Hold(record.uid, record.allocated)
	}
}

// forget undoes note. The caller holds mu.
func (p *pods) forget(key cache.ObjectName, record *podRecord) {
	p.setAddress(record.uid, netip.Addr{})
	p.skippedAtDeletion.Delete(record.uid)
	here := p.onNode[record.node]
	here.held.Release(record.uid)
	p.releaseClaims(record)
	delete(here.keys, key)
	if len(here.keys) == 0 {
		delete(p.onNode, record.node)
	}
}

// nodeChanged looks at a node's pods again, since its lease or its taint changed.
func (p *pods) nodeChanged(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lookAgain(name)
}

// lookAgain queues a node's pods. The caller holds mu.
func (p *pods) lookAgain(node string) {
	if here := p.onNode[node]; here != nil {
		for key := range here.keys {
			p.feed.add(key)
		}
	}
}

// setAddress records a pod's address, or with the zero value releases it. The caller holds mu.
func (p *pods) setAddress(uid types.UID, address netip.Addr) {
	old, had := p.addresses[uid]
	if old == address {
		return
	}
	if had {
		if p.pool.full() {
			p.feed.resyncSoon()
		}
		p.pool.release(old)
		delete(p.addresses, uid)
	}
	if address.IsValid() {
		p.pool.hold(address)
		p.addresses[uid] = address
	}
}

// podIPs gives a pod the same address however often a stage asks.
func (p *pods) podIPs(node string, hostNetwork bool, uid, name, namespace string) ([]string, error) {
	if hostNetwork {
		return p.ctl.nodes.addresses(node), nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	address, ok := p.addresses[types.UID(uid)]
	if !ok {
		var err error
		if address, err = p.pool.next(); err != nil {
			return nil, err
		}
		// Nothing would release the address of a pod that is gone.
		if record := p.records.get(cache.ObjectName{Namespace: namespace, Name: name}); record != nil && string(record.uid) == uid {
			p.setAddress(record.uid, address)
		}
	}
	return []string{address.String()}, nil
}

// templateFuncs replaces upstream's address functions, whose pool forgets what
// is taken at a restart and counts on past the end of its range.
func (p *pods) templateFuncs() gotpl.FuncMap {
	first := func(addresses []string, err error) (string, error) {
		if len(addresses) == 0 {
			return "", err
		}
		return addresses[0], nil
	}
	return gotpl.FuncMap{
		"Version":    func() string { return Version + manifests.LocalVersion },
		"Now":        func() string { return p.ctl.now().Format(time.RFC3339Nano) },
		"PodIPsWith": p.podIPs,
		"PodIPWith": func(node string, hostNetwork bool, uid, name, namespace string) (string, error) {
			return first(p.podIPs(node, hostNetwork, uid, name, namespace))
		},
		"PodIP":       func() (string, error) { return first(p.podIPs("", false, "", "", "")) },
		"NodeIPsWith": p.ctl.nodes.addresses,
		"NodeIPWith":  func(node string) (string, error) { return first(p.ctl.nodes.addresses(node), nil) },
	}
}
