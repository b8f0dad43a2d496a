package input

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Unserved is what was left out for one server that cannot run.
type Unserved struct {
	// Server is "Service namespace/name", or a URL's host.
	Server string
	// Callers describes the webhooks and APIServices that would have called it.
	Callers []string
}

// WithoutUnserved is for a cluster in which no pod runs and only loopback is
// reached. It leaves out the admission webhooks, conversion webhooks and
// APIServices that would call anything else, and changes none of its arguments.
func WithoutUnserved(objects []Object) (kept []Object, unserved []Unserved) {
	onLoopback := map[string]bool{}
	for _, object := range objects {
		if object.GroupVersionKind().GroupKind().String() == "Service" && IsLoopback(textAt(object.Object, "spec", "externalName")) {
			onLoopback[serviceName(object.GetNamespace(), object.GetName())] = true
		}
	}
	leavesOut := func(caller string, client map[string]any) bool {
		server := unreachableServer(client)
		if server == "" || onLoopback[server] {
			return false
		}
		i := slices.IndexFunc(unserved, func(u Unserved) bool { return u.Server == server })
		if i < 0 {
			i, unserved = len(unserved), append(unserved, Unserved{Server: server})
		}
		unserved[i].Callers = append(unserved[i].Callers, caller)
		return true
	}
	for _, object := range objects {
		switch object.GroupVersionKind().GroupKind().String() {
		case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
			object.Unstructured = object.DeepCopy()
			deleteItems(object.Object, "webhooks", func(item any) bool {
				webhook, _ := item.(map[string]any)
				return leavesOut("webhook "+textAt(webhook, "name"), mapAt(webhook, "clientConfig"))
			})
		case "CustomResourceDefinition.apiextensions.k8s.io":
			if leavesOut("the conversion webhook of "+object.GetName(), mapAt(object.Object, "spec", "conversion", "webhook", "clientConfig")) {
				object.Unstructured = object.DeepCopy()
				unstructured.RemoveNestedField(object.Object, "spec", "conversion")
			}
		case "APIService.apiregistration.k8s.io":
			if leavesOut("APIService "+object.GetName(), mapAt(object.Object, "spec")) {
				continue
			}
		}
		kept = append(kept, object)
	}
	return kept, unserved
}

// unreachableServer is empty for loopback, and for a mistake that the API server will name.
func unreachableServer(client map[string]any) string {
	if service := mapAt(client, "service"); service != nil {
		return serviceName(textAt(service, "namespace"), textAt(service, "name"))
	}
	address, err := url.Parse(textAt(client, "url"))
	if err != nil || IsLoopback(address.Hostname()) {
		return ""
	}
	return address.Host
}

func serviceName(namespace, name string) string {
	return "Service " + cmp.Or(namespace, "default") + "/" + name
}

// IsLoopback reports whether a host is this machine, without looking up any name.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func textAt(object map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(object, path...)
	return text
}
