package server

import (
	"encoding/json"
	"net"
	"slices"
	"strconv"

	selectors "k8s.io/apimachinery/pkg/labels"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/scalesim/scalesim/internal/names"
)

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
