package undertest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"reflect"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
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
