package undertest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/kube"
)

// links are the variables by which a kubelet tells a container of Services.
type links map[string]string

// serviceLinks has those of the pod's namespace, unless it turns them off, and the API server's.
func (p *Process) serviceLinks(ctx context.Context) (links, error) {
	all, pod := links{}, p.install.pod
	if ptr.Deref(pod.Spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks) {
		services, err := kube.List(ctx, p.env.Client.Typed.CoreV1().Services(pod.Namespace).List, metav1.ListOptions{})
		switch {
		case apierrors.IsForbidden(err):
			p.env.Warn(fmt.Sprintf("process %s has no variables for the Services of its namespace: %v", p.spec.Name, err))
		case err != nil:
			return nil, fmt.Errorf("list the Services of its namespace: %w", err)
		default:
			for _, service := range services.Items {
				// The API server is not at its Service's address.
				if ip := service.Spec.ClusterIP; ip != "" && ip != corev1.ClusterIPNone && service.Name != apiService {
					all.add(service.Name, ip, service.Spec.Ports, "")
				}
			}
		}
	}
	if p.standIn.noSandbox == nil {
		host, port, _ := net.SplitHostPort(p.serverAddress())
		all.add(apiService, host, []corev1.ServicePort{{Name: "https", Port: 443}}, port)
	}
	return all, nil
}

const apiService = "kubernetes"

// add links a Service. If actual is set, that is where its ports really are, though the variables keep their names.
func (l links) add(service, host string, ports []corev1.ServicePort, actual string) {
	variable := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	prefix := variable(service)
	l[prefix+"_SERVICE_HOST"] = host
	for i, port := range ports {
		number, protocol := cmp.Or(actual, strconv.Itoa(int(port.Port))), strings.ToLower(string(cmp.Or(port.Protocol, corev1.ProtocolTCP)))
		address := protocol + "://" + net.JoinHostPort(host, number)
		if i == 0 {
			l[prefix+"_SERVICE_PORT"], l[prefix+"_PORT"] = number, address
		}
		if port.Name != "" {
			l[prefix+"_SERVICE_PORT_"+variable(port.Name)] = number
		}
		link := fmt.Sprintf("%s_PORT_%d_%s", prefix, port.Port, variable(protocol))
		l[link], l[link+"_PROTO"], l[link+"_PORT"], l[link+"_ADDR"] = address, protocol, number, host
	}
}
