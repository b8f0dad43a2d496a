package server

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/metrics"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/coordination"
	"k8s.io/kubernetes/pkg/apis/core"
	podstore "k8s.io/kubernetes/pkg/registry/core/pod/storage"

	"github.com/scalesim/scalesim/internal/controlplane"
)

// podRoutes serves the controller manager's new pods and the scheduler's bindings with
// upstream's handlers, admission and storage, but without working out their managed fields.
// It does so only while those are skipped, when untrackedFields would drop a pod's. A binding's are never stored.
type podRoutes struct {
	generic.RESTOptionsGetter
	// stored hands out the storage that the API server's own routes for pods have.
	stored generic.RESTOptions
	routes map[podRoute]http.HandlerFunc
}

type podRoute struct{ user, subresource string }

func (p *podRoutes) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	opts, err := p.RESTOptionsGetter.GetRESTOptions(resource, example)
	if resource != core.Resource("pods") {
		return opts, err
	}
	var store storage.Interface
	var destroy factory.DestroyFunc
	decorate := opts.Decorator
	opts.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (_ storage.Interface, _ factory.DestroyFunc, err error) {
		if store == nil {
			store, destroy, err = decorate(config, prefix, key, newObject, newList, attributes, triggers, indexers)
		}
		return store, destroy, err
	}
	p.stored = opts
	p.stored.CountMetricPollPeriod = 0 // the pods are counted already
	return opts, err
}

// build comes after the API server has made its own routes, and before it serves.
func (p *podRoutes) build(config *server.Config) error {
	pods, err := podstore.NewStorage(p.stored, nil, nil, nil, config.Authorization.Authorizer)
	if err != nil {
		return err
	}
	creation, err := untrackedScope(config, "Pod", "")
	if err != nil {
		return err
	}
	binding, err := untrackedScope(config, "Binding", "binding")
	if err != nil {
		return err
	}
	p.routes = map[podRoute]http.HandlerFunc{}
	add := func(component string, scope *handlers.RequestScope, newHandler func() http.HandlerFunc) {
		// Upstream's handlers are made for one request each: they wrap their admission chain anew at every call.
		p.routes[podRoute{controlplane.UserOf(component), scope.Subresource}] = metrics.InstrumentHandlerFunc(http.MethodPost, "", "v1", "pods", scope.Subresource,
			"resource", metrics.APIServerComponent, false, "", func(w http.ResponseWriter, r *http.Request) { newHandler()(w, r) })
	}
	add(controlplane.ControllerManager, creation, func() http.HandlerFunc { return handlers.CreateResource(pods.Pod, creation, config.AdmissionControl) })
	add(controlplane.Scheduler, binding, func() http.HandlerFunc {
		return handlers.CreateNamedResource(pods.Binding, binding, config.AdmissionControl)
	})
	return nil
}

func untrackedScope(config *server.Config, kind, subresource string) (*handlers.RequestScope, error) {
	scheme, version := legacyscheme.Scheme, corev1.SchemeGroupVersion
	fields, err := managedfields.NewDefaultFieldManager(managedfields.NewDeducedTypeConverter(), fieldless{scheme}, scheme, scheme,
		version.WithKind(kind), core.SchemeGroupVersion, subresource, nil)
	return &handlers.RequestScope{
		Namer: handlers.ContextBasedNaming{Namer: meta.NewAccessor()}, Serializer: config.Serializer, ParameterCodec: legacyscheme.ParameterCodec,
		Creater: scheme, Convertor: scheme, Defaulter: scheme, Typer: scheme, UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme),
		Authorizer: config.Authorization.Authorizer, EquivalentResourceMapper: config.EquivalentResourceRegistry, FieldManager: fields,
		Resource: version.WithResource("pods"), Subresource: subresource, Kind: version.WithKind(kind),
		HubGroupVersion: core.SchemeGroupVersion, MetaGroupVersion: metav1.SchemeGroupVersion, MaxRequestBodyBytes: config.MaxRequestBodyBytes,
	}, err
}

// fieldless shows a field manager every object as empty, so it finds nothing to record.
type fieldless struct{ runtime.ObjectConvertor }

func (fieldless) ConvertToVersion(runtime.Object, runtime.GroupVersioner) (runtime.Object, error) {
	return &unstructured.Unstructured{}, nil
}

// before takes requests from the API's router, once they are authorized.
func (p *podRoutes) before(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		caller, known := request.UserFrom(r.Context())
		if known && info.Verb == "create" && info.APIGroup == "" && info.Resource == "pods" {
			if route := p.routes[podRoute{caller.GetName(), info.Subresource}]; route != nil && controlplane.ManagedFields.Skipped() {
				route(w, r)
				return
			}
		}
		api.ServeHTTP(w, r)
	})
}

// untrackedFields drops the managed fields of new pods that a controller owns, and of
// node leases, while they are skipped. The API server keeps no record for an object that has
// none, until somebody applies to it; server-side apply then works as it does
// on any object from before field tracking.
type untrackedFields struct{}

func (untrackedFields) Handles(operation admission.Operation) bool {
	return operation == admission.Create
}

func (untrackedFields) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	switch object := request.GetObject().(type) {
	case *core.Pod:
		if metav1.GetControllerOfNoCopy(object) == nil {
			return nil
		}
	case *coordination.Lease:
		if request.GetNamespace() != core.NamespaceNodeLease {
			return nil
		}
	default:
		return nil
	}
	object, err := meta.Accessor(request.GetObject())
	if err != nil || !controlplane.ManagedFields.Skipped() {
		return err
	}
	for _, entry := range object.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			return nil
		}
	}
	object.SetManagedFields(nil)
	return nil
}
