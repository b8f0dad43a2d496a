package undertest

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

const (
	mutatingKind   = "MutatingWebhookConfiguration"
	validatingKind = "ValidatingWebhookConfiguration"
)

var (
	admissionResources = map[string]schema.GroupVersionResource{
		mutatingKind:   admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
		validatingKind: admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"),
	}
	apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

type hookKind int

const (
	admissionHook hookKind = iota
	conversionHook
	aggregatedAPI
)

// hook is a place where an object tells the API server to call out.
type hook struct {
	kind   hookKind
	object input.Object
	// name and ignored are an admission webhook's name and failure policy.
	name    string
	ignored bool
	// unused marks the conversion webhook of a CRD with one version. The API
	// server never calls it, and controller-runtime does not serve it.
	unused bool
	// config is the part of object that holds service or url, and caBundle.
	config  map[string]any
	service types.NamespacedName
	port    int64
	path    string
}

func (h hook) String() string {
	name := kube.Describe(h.object.Unstructured)
	switch h.kind {
	case admissionHook:
		name = "webhook " + h.name + " of " + name
	case conversionHook:
		name = "the conversion webhook of " + name
	}
	if h.object.Source != "" {
		name += " (" + h.object.Source + ")"
	}
	return name
}

func isAdmissionConfiguration(object input.Object) bool {
	_, ok := admissionResources[object.GetKind()]
	return ok && object.GroupVersionKind().Group == admissionv1.GroupName
}

// field returns the value at path without copying it, or T's zero value.
func field[T any](object any, path ...string) T {
	parent, _ := object.(map[string]any)
	value, _, _ := unstructured.NestedFieldNoCopy(parent, path...)
	typed, _ := value.(T)
	return typed
}

func hooksOf(object input.Object) []hook {
	var hooks []hook
	switch {
	case isAdmissionConfiguration(object):
		for _, webhook := range field[[]any](object.Object, "webhooks") {
			hooks = append(hooks, hook{
				kind: admissionHook, object: object, name: field[string](webhook, "name"),
				ignored: field[string](webhook, "failurePolicy") == string(admissionv1.Ignore),
				config:  field[map[string]any](webhook, "clientConfig"),
			})
		}
	case kube.IsCRD(object.Unstructured):
		hooks = append(hooks, hook{
			kind: conversionHook, object: object, unused: len(field[[]any](object.Object, "spec", "versions")) < 2,
			config: field[map[string]any](object.Object, "spec", "conversion", "webhook", "clientConfig"),
		})
	case object.GroupVersionKind().GroupKind() == schema.GroupKind{Group: apiServices.Group, Kind: "APIService"}:
		hooks = append(hooks, hook{kind: aggregatedAPI, object: object, config: field[map[string]any](object.Object, "spec")})
	}
	return hooks
}

// serviceHooks returns the hooks that point at a Service.
func serviceHooks(objects []input.Object) []hook {
	var hooks []hook
	for _, object := range objects {
		for _, h := range hooksOf(object) {
			service := field[map[string]any](h.config, "service")
			if service == nil {
				continue
			}
			h.service = types.NamespacedName{Namespace: field[string](service, "namespace"), Name: field[string](service, "name")}
			h.port, h.path = field[int64](service, "port"), field[string](service, "path")
			hooks = append(hooks, h)
		}
	}
	return hooks
}

// redirect points a hook at a URL, and stops add-ons from injecting another CA.
func (h hook) redirect(address string, ca []byte) {
	delete(h.config, "service")
	h.config["url"] = address
	h.config["caBundle"] = base64.StdEncoding.EncodeToString(ca)
	maps.DeleteFunc(field[map[string]any](h.object.Object, "metadata", "annotations"), func(key string, _ any) bool {
		return strings.HasPrefix(key, "cert-manager.io/inject-") || key == "service.beta.openshift.io/inject-cabundle"
	})
}

func (p *Process) webhookURL(h hook) string {
	port := p.runtime.Ports[webhookPort]
	if p.standIn != nil {
		if target, err := p.install.targetOf(h); err == nil { // or else the hook is unused
			port = p.standIn.forwards[target]
		}
	}
	return (&url.URL{Scheme: "https", Host: loopbackAddress(port), Path: h.path}).String()
}

// serverName is the name that the API server wants in the certificate of a hook's Service.
func (h hook) serverName() string { return h.service.Name + "." + h.service.Namespace + ".svc" }

// liveBundle is the CA that a hook has in the cluster, where the process may have written it.
func (p *Process) liveBundle(ctx context.Context, h hook) ([]byte, error) {
	resource := cmp.Or(admissionResources[h.object.GetKind()], kube.CRDs)
	live, err := p.env.Client.Dynamic.Resource(resource).Get(ctx, h.object.GetName(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if err := p.injectCA(ctx, resource, live); err != nil {
		return nil, err
	}
	for _, current := range hooksOf(input.Object{Unstructured: live}) {
		if bundle := field[string](current.config, "caBundle"); current.name == h.name && bundle != "" {
			return base64.StdEncoding.DecodeString(bundle)
		}
	}
	return nil, fmt.Errorf("%s has no caBundle: neither the process nor a cert-manager annotation has given it one", h)
}

// checkWebhookRoutes refuses hooks that the API server could not call.
func (p *Process) checkWebhookRoutes() error {
	if p.env.Embedded {
		if dangling := describeDangling(p.install.foreign); len(dangling) > 0 {
			return errors.New("its manifests have hooks whose Service does not select the Deployment it replaces:\n  " +
				strings.Join(dangling, "\n  "))
		}
		return nil
	}
	if server := p.serverURL(); !input.IsLoopback(server.Hostname()) {
		for _, h := range p.install.served {
			if !h.unused {
				return fmt.Errorf("the API server at %s cannot call %s on this machine's loopback: %s", server.Host, h, unreachableAdvice)
			}
		}
	}
	return nil
}

const unreachableAdvice = "use the embedded cluster, leave the webhooks out of the manifests, or install the operator in the cluster"

// removeWebhooks deletes the admission configurations that point at this
// process. Failures are left to the run's own cleanup, which reports them.
func (p *Process) removeWebhooks() {
	if p.ca == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	ours := func(h hook) bool {
		if p.keepsServices() { // the CA may be its own
			return p.install.applied
		}
		return field[string](h.config, "caBundle") == base64.StdEncoding.EncodeToString(p.ca)
	}
	for _, object := range p.install.objects {
		if !isAdmissionConfiguration(object) {
			continue
		}
		client := p.env.Client.Dynamic.Resource(admissionResources[object.GetKind()])
		live, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
		if err == nil && slices.ContainsFunc(hooksOf(input.Object{Unstructured: live}), ours) {
			_ = client.Delete(ctx, live.GetName(), *metav1.NewPreconditionDeleteOptions(string(live.GetUID())))
		}
	}
}

// DanglingWebhooks describes, a sentence each, the admission webhooks,
// conversion webhooks and APIServices among objects that point at a Service.
// In an embedded cluster nothing answers there.
func DanglingWebhooks(objects []input.Object) []string {
	return describeDangling(serviceHooks(objects))
}

func describeDangling(hooks []hook) []string {
	var sentences []string
	for _, h := range hooks {
		if h.unused {
			continue
		}
		effect := "every request that it matches would be refused"
		switch {
		case h.kind == conversionHook:
			effect = "objects could not be converted between versions"
		case h.kind == aggregatedAPI:
			effect = "its API would be unavailable, and namespaces could not be deleted"
		case h.ignored:
			effect = "its failurePolicy is Ignore, so requests would pass without it"
		}
		sentences = append(sentences, fmt.Sprintf("%s points at Service %s, which has no process behind it: %s", h, h.service, effect))
	}
	return sentences
}

// DanglingWebhooksIn is DanglingWebhooks for what an embedded cluster holds.
func DanglingWebhooksIn(ctx context.Context, c *kube.Client) ([]string, error) {
	var objects []input.Object
	for _, resource := range []schema.GroupVersionResource{
		admissionResources[mutatingKind], admissionResources[validatingKind], kube.CRDs, apiServices,
	} {
		list, err := kube.List(ctx, c.Dynamic.Resource(resource).List, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		for i := range list.Items {
			objects = append(objects, input.Object{Unstructured: &list.Items[i]})
		}
	}
	routed := func(h hook) bool {
		service, err := c.Typed.CoreV1().Services(h.service.Namespace).Get(ctx, h.service.Name, metav1.GetOptions{})
		return err == nil && h.kind != aggregatedAPI && service.Annotations[names.LoopbackPorts] != ""
	}
	return describeDangling(slices.DeleteFunc(serviceHooks(objects), routed)), nil
}
