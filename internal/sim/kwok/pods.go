package kwok

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"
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
	// shortcut says that plain pods go to the plain queue and not to the stages.
	shortcut atomic.Bool
	plain    *workqueue.Typed[cache.ObjectName]

	mu     sync.Mutex
	onNode map[string]map[cache.ObjectName]struct{}
	pool   *addressPool
	// addresses holds what each pod has, or has been promised.
	addresses map[types.UID]netip.Addr
}

func newPods(ctl *controller, pool *addressPool) *pods {
	p := &pods{
		ctl: ctl, pool: pool, plain: workqueue.NewTyped[cache.ObjectName](),
		onNode:    map[string]map[cache.ObjectName]struct{}{},
		addresses: map[types.UID]netip.Addr{},
	}
	p.records = newMirror(newPodRecord, p.podChanged)
	p.feed = newFeed(func() *corev1.Pod { return &corev1.Pod{} }, p.lookup, func(visit func(cache.ObjectName)) {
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
	context.AfterFunc(ctx, p.plain.ShutDown)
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
		ctl.background.Go(func() { p.startPlainPods(p.feed.watchWrites(ctx)) })
	}
	return player.Start(p.feed.watchWrites(ctx), p.feed.events)
}

// setStages has the feed go over every pod that an old or a new stage may match.
func (p *pods) setStages(stages lifecycle.Lifecycle, custom bool) {
	if custom {
		p.custom.Store(true)
	}
	p.shortcut.Store(!custom && slices.ContainsFunc(stages, func(s *lifecycle.Stage) bool { return s.Name() == readyStage }))
	p.feed.setStages(stages)
	p.custom.Store(custom)
}

func (p *pods) mayMatch(record *podRecord) bool {
	return !record.settled || p.custom.Load()
}

func (p *pods) lookup(key cache.ObjectName) (*corev1.Pod, bool) {
	record := p.records.get(key)
	if record == nil || !p.mayMatch(record) || !p.ctl.nodes.managed(record.node) {
		return nil, false
	}
	if record.plain && p.shortcut.Load() {
		p.plain.Add(key)
		return nil, false
	}
	pod, err := record.decode()
	if err != nil {
		return nil, false
	}
	if !p.custom.Load() {
		trimForBundledStages(pod)
	}
	return pod, true
}

func (p *pods) podChanged(key cache.ObjectName, before, after *podRecord) {
	replaced := before != nil && (after == nil || after.uid != before.uid)
	p.mu.Lock()
	if replaced {
		p.setAddress(before.uid, netip.Addr{})
		if delete(p.onNode[before.node], key); len(p.onNode[before.node]) == 0 {
			delete(p.onNode, before.node)
		}
	}
	if after != nil {
		if after.address.IsValid() {
			p.setAddress(after.uid, after.address)
		}
		if p.onNode[after.node] == nil {
			p.onNode[after.node] = map[cache.ObjectName]struct{}{}
		}
		p.onNode[after.node][key] = struct{}{}
	}
	p.mu.Unlock()
	if after == nil || p.mayMatch(after) {
		p.feed.add(key)
	}
}

// nodeChanged looks at a node's pods again, since it became managed or ceased to be.
func (p *pods) nodeChanged(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.onNode[name] {
		p.feed.add(key)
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
		"PodIPsWith": p.podIPs,
		"PodIPWith": func(node string, hostNetwork bool, uid, name, namespace string) (string, error) {
			return first(p.podIPs(node, hostNetwork, uid, name, namespace))
		},
		"PodIP":       func() (string, error) { return first(p.podIPs("", false, "", "", "")) },
		"NodeIPsWith": p.ctl.nodes.addresses,
		"NodeIPWith":  func(node string) (string, error) { return first(p.ctl.nodes.addresses(node), nil) },
	}
}
