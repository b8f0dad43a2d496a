package undertest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

const (
	webhookPort = "webhook"
	// defaultWebhookPort is controller-runtime's.
	defaultWebhookPort = 9443

	// Ports come from below the ranges that Linux and macOS give to outgoing
	// connections, one of which could otherwise take a port before the process
	// binds it, or during a restart.
	firstPort = 20000
	portCount = 12000
)

// nextPort only grows, so that a port that a slow process has yet to bind is
// not offered to another. A random start keeps concurrent runs apart.
var (
	nextPort   atomic.Int64
	portOffset = rand.Int64N(portCount)
)

func loopbackAddress(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func checkFree(port int) error {
	listener, err := net.Listen("tcp", loopbackAddress(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func freePort() (port int, err error) {
	for range 100 {
		port = firstPort + int((portOffset+nextPort.Add(1))%portCount)
		if err = checkFree(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// pickPorts gives each name a free port. A process that is never told its
// webhook port can only be listening where its pod would, so that one is used.
func (p *Process) pickPorts() (map[string]int, error) {
	ports := map[string]int{}
	for _, name := range append([]string{webhookPort}, p.spec.Ports...) {
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		ports[name] = port
	}
	fixed, err := p.fixedWebhookPort()
	if fixed == 0 {
		return ports, err
	}
	if err := checkFree(fixed); err != nil {
		return nil, fmt.Errorf("its webhooks need port %d, as in its manifests; to use a free port, pass it ${{ process.ports.webhook }}: %w", fixed, err)
	}
	ports[webhookPort] = fixed
	return ports, nil
}

// fixedWebhookPort is the port of a command that is not told one, and otherwise 0.
func (p *Process) fixedWebhookPort() (fixed int, err error) {
	if p.spec.AsShipped || p.isToldWebhookPort() {
		return 0, nil
	}
	for _, h := range p.install.served {
		if h.unused {
			continue
		}
		port := p.install.containerPort(h)
		if fixed != 0 && port != fixed {
			return 0, fmt.Errorf("its webhooks are on two ports, %d and %d: make it serve them all on ${{ process.ports.webhook }}", fixed, port)
		}
		fixed = port
	}
	return fixed, nil
}

// isToldWebhookPort reports whether the port reaches the process's command,
// environment or files.
func (p *Process) isToldWebhookPort() bool {
	a, errA := p.spec.Launch(sampleRuntime(p.spec, 1))
	b, errB := p.spec.Launch(sampleRuntime(p.spec, 2))
	return errA != nil || errB != nil || !reflect.DeepEqual(a.Command, b.Command) || !reflect.DeepEqual(a.Files, b.Files)
}

// containerPort is the port to which a hook's Service would send it.
func (in *installation) containerPort(h hook) int {
	for _, port := range in.serviceOf(h).Spec.Ports {
		if int64(port.Port) != cmp.Or(h.port, 443) {
			continue
		}
		if port.TargetPort.Type == intstr.Int {
			return int(cmp.Or(port.TargetPort.IntVal, port.Port))
		}
		for _, container := range in.containers() {
			for _, named := range container.Ports {
				if named.Name == port.TargetPort.StrVal {
					return int(named.ContainerPort)
				}
			}
		}
	}
	return defaultWebhookPort
}

func (in *installation) containers() []corev1.Container {
	if in.replaced == nil {
		return nil
	}
	return in.replaced.Spec.Template.Spec.Containers
}

// forwardPorts makes a stand-in's ports reachable on this machine's loopback. It
// returns the named ones as the process sees them, and as the machine does.
func (p *Process) forwardPorts() (inside, outside map[string]int, err error) {
	in := p.install
	inside, outside = map[string]int{webhookPort: defaultWebhookPort}, map[string]int{}
	var shipped []int
	for _, probe := range []*corev1.Probe{in.pod.probe(), in.pod.container.StartupProbe, in.pod.container.LivenessProbe} {
		if port, _ := in.pod.probePort(probe); port != 0 { // it has been checked
			shipped = append(shipped, port)
		}
	}
	for _, h := range slices.Backward(in.served) {
		if port, err := in.targetOf(h); err == nil {
			inside[webhookPort], shipped = port, append(shipped, port)
		}
	}
	for _, port := range in.pod.container.Ports {
		if cmp.Or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			inside[port.Name], shipped = int(port.ContainerPort), append(shipped, int(port.ContainerPort))
		}
	}
	delete(inside, "")
	for _, port := range shipped {
		// Another program's answer on one of these would pass for the process's.
		if !p.standIn.ownNetwork {
			if err := checkFree(port); err != nil {
				return nil, nil, fmt.Errorf("it has no network of its own, and needs port %d, as in its manifests: %w", port, err)
			}
		}
	}
	for _, name := range p.spec.Ports {
		if inside[name] != 0 {
			continue
		}
		// A port that scalesim picks has the same number on both sides.
		if inside[name], err = freePort(); err == nil {
			_, err = p.forward(inside[name], inside[name])
		}
		if err != nil {
			return nil, nil, err
		}
	}
	for _, port := range append(shipped, inside[webhookPort]) {
		if _, err := p.forward(port, 0); err != nil {
			return nil, nil, err
		}
	}
	for name, port := range inside {
		outside[name] = p.standIn.forwards[port]
	}
	return inside, outside, nil
}

// forward returns the machine's port that leads to one of the process's, across
// restarts. If there is none yet it opens from, or any for 0.
func (p *Process) forward(port, from int) (int, error) {
	s := p.standIn
	if !s.ownNetwork {
		s.forwards[port] = port
	}
	if s.forwards[port] == 0 {
		listener, err := net.Listen("tcp", loopbackAddress(from))
		if err != nil {
			return 0, err
		}
		s.forwards[port] = listener.Addr().(*net.TCPAddr).Port
		s.closers = append(s.closers, func() { _ = listener.Close() })
		go relay(listener, func() (net.Conn, error) { return p.Dial(context.Background(), port) })
	}
	return s.forwards[port], nil
}

// relay joins each connection to a new one, until the listener is closed.
func relay(listener net.Listener, dial func() (net.Conn, error)) {
	pour := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil {
			_ = to.Close()
		} else {
			_ = to.(*net.TCPConn).CloseWrite()
		}
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			server, err := dial()
			if err != nil {
				return
			}
			defer server.Close()
			var sending sync.WaitGroup
			sending.Go(func() { pour(server, client) })
			pour(client, server)
			sending.Wait()
		}()
	}
}

// targetOf is the container's port to which a hook's Service leads.
func (in *installation) targetOf(h hook) (int, error) {
	for _, port := range in.serviceOf(h).Spec.Ports {
		if int64(port.Port) == cmp.Or(h.port, 443) {
			return in.pod.target(port)
		}
	}
	return 0, fmt.Errorf("its Service %s has no port %d", h.service, cmp.Or(h.port, 443))
}

func (p *pod) target(port corev1.ServicePort) (int, error) {
	number, err := p.port(cmp.Or(port.TargetPort, intstr.FromInt32(port.Port)))
	if err := p.checkOwnPort(number); err != nil {
		return 0, err
	}
	return number, err
}

func (p *pod) checkOwnPort(number int) error {
	for _, other := range slices.Concat(p.Spec.Containers, p.Spec.InitContainers) {
		if other.Name != p.container.Name && slices.ContainsFunc(other.Ports, func(c corev1.ContainerPort) bool { return int(c.ContainerPort) == number }) {
			return fmt.Errorf("port %d is that of container %s, which is not run", number, other.Name)
		}
	}
	return nil
}

// routeServices notes on each Service that selects the pod where its ports lead, for
// the embedded API server. Webhooks can then stay as they ship: they name the
// Service, as the operator's certificate does, and the operator may rewrite them.
func (p *Process) routeServices() error {
	for _, object := range p.install.objects {
		var service corev1.Service
		if object.GroupVersionKind().GroupKind() != serviceKind || decode(object, &service) != nil || !p.install.selects(service) {
			continue
		}
		routes := map[int32]int{}
		for _, port := range service.Spec.Ports {
			target, err := p.install.pod.target(port)
			if err != nil { // no webhook needs it, as has been checked
				continue
			}
			if routes[port.Port], err = p.forward(target, 0); err != nil {
				return err
			}
		}
		encoded, err := json.Marshal(routes)
		if err != nil {
			return err
		}
		annotate(object, names.LoopbackPorts, string(encoded))
	}
	return nil
}

func annotate(object input.Object, key, value string) {
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	annotations[key] = value
	object.SetAnnotations(annotations)
}
