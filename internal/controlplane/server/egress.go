package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	selectors "k8s.io/apimachinery/pkg/labels"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/server/egressselector"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// loopbackOnly guards every connection that the API server makes for a client:
// webhooks, aggregated APIs, kubelets and proxies. Node, pod and Service
// addresses are made up, and may be real hosts on the user's network.
func loopbackOnly(services listers.ServiceLister) *egressselector.EgressSelector {
	dialService := func(ctx context.Context, network, address string) (net.Conn, error) {
		return dialLoopback(ctx, network, routeService(services, address))
	}
	return egressselector.NewEgressSelectorWithMap(map[egressselector.EgressType]utilnet.DialFunc{
		egressselector.Cluster:      dialService,
		egressselector.ControlPlane: dialLoopback,
	})
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	// No name is resolved: the look-up alone would leave the machine.
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		return nil, fmt.Errorf("%s %s: nothing runs on fake nodes, and the embedded cluster reaches only loopback", kube.NotDialled, address)
	}
	return (&net.Dialer{}).DialContext(ctx, network, net.JoinHostPort(host, port))
}

// routeService does kube-proxy's work for the Service of a process under test:
// it returns the loopback address behind the Service's. Any other stays as it is.
func routeService(services listers.ServiceLister, address string) string {
	host, port, _ := net.SplitHostPort(address) // a bad one matches nothing
	all, _ := services.List(selectors.Everything())
	for _, service := range all {
		if !slices.Contains(service.Spec.ClusterIPs, host) {
			continue
		}
		var routes map[string]int
		err := json.Unmarshal([]byte(service.Annotations[names.LoopbackPorts]), &routes)
		if err == nil && routes[port] > 0 {
			return net.JoinHostPort("127.0.0.1", strconv.Itoa(routes[port]))
		}
	}
	return address
}
