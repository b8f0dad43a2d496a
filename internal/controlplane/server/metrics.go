package server

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	apiregistration "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset/typed/apiregistration/v1"
	"k8s.io/metrics/pkg/apis/metrics"
	"k8s.io/metrics/pkg/apis/metrics/install"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/scalesim/scalesim/internal/fakenode/usage"
	"github.com/scalesim/scalesim/internal/names"
)

func metricsScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	return scheme
}

// serveMetrics makes the resource metrics API one of the API server's own groups.
// So it has the server's authentication and authorization, and cannot be down while
// the server is up, which would stall discovery and the deletion of namespaces.
func serveMetrics(ctx context.Context, aggregator *server.GenericAPIServer) error {
	scheme := metricsScheme()
	source, version := newUsageSource(ctx, aggregator.LoopbackClientConfig), metricsv1beta1.SchemeGroupVersion
	group := server.NewDefaultAPIGroupInfo(version.Group, scheme, metav1.ParameterCodec, serializer.NewCodecFactory(scheme))
	group.VersionedResourcesStorageMap[version.Version] = map[string]rest.Storage{
		"pods":  newMetricsStorage("pods", &metrics.PodMetrics{}, &metrics.PodMetricsList{}, source.podMetrics),
		"nodes": newMetricsStorage("nodes", &metrics.NodeMetrics{}, &metrics.NodeMetricsList{}, source.nodeMetrics),
	}
	// The aggregator hands a local APIService's requests to the server behind it.
	if err := aggregator.NextDelegate().(*server.GenericAPIServer).InstallAPIGroup(&group); err != nil {
		return err
	}
	return aggregator.AddPostStartHook("register-resource-metrics", func(hook server.PostStartHookContext) error {
		client, err := apiregistration.NewForConfig(hook.LoopbackClientConfig)
		if err == nil {
			go registerMetrics(hook, client.APIServices())
		}
		return err
	})
}

// registerMetrics lists the group for clients that predate aggregated discovery.
// An APIService that the user has put in its place stays.
func registerMetrics(ctx context.Context, services apiregistration.APIServiceInterface) {
	version := metricsv1beta1.SchemeGroupVersion
	service := &apiregistrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: usage.APIService, Labels: map[string]string{names.Simulated: "true"}},
		Spec:       apiregistrationv1.APIServiceSpec{Group: version.Group, Version: version.Version, GroupPriorityMinimum: 100, VersionPriority: 100},
	}
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) { // It fails only when the server stops.
		_, err := services.Create(ctx, service, metav1.CreateOptions{})
		return err == nil || apierrors.IsAlreadyExists(err), nil
	})
}

// metricsStorage can only be read, so the garbage collector, quotas and the namespace controller pass it over.
type metricsStorage struct {
	rest.TableConvertor
	resource   schema.GroupResource
	item, list runtime.Object
	read       func(ctx context.Context, wanted func(*metav1.ObjectMeta) bool) ([]runtime.Object, error)
}

func newMetricsStorage(name string, item, list runtime.Object, read func(context.Context, func(*metav1.ObjectMeta) bool) ([]runtime.Object, error)) *metricsStorage {
	resource := metrics.Resource(name)
	return &metricsStorage{rest.NewDefaultTableConvertor(resource), resource, item, list, read}
}

func (s *metricsStorage) New() runtime.Object     { return s.item.DeepCopyObject() }
func (s *metricsStorage) NewList() runtime.Object { return s.list.DeepCopyObject() }
func (s *metricsStorage) NamespaceScoped() bool {
	return s.resource.Resource == string(corev1.ResourcePods)
}
func (s *metricsStorage) GetSingularName() string { return "" }
func (s *metricsStorage) Destroy()                {}

func (s *metricsStorage) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	namespace := request.NamespaceValue(ctx)
	items, err := s.read(ctx, func(object *metav1.ObjectMeta) bool { return object.Name == name && object.Namespace == namespace })
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		return nil, apierrors.NewNotFound(s.resource, name)
	}
	return items[0], nil
}

func (s *metricsStorage) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	namespace := request.NamespaceValue(ctx)
	items, err := s.read(ctx, func(object *metav1.ObjectMeta) bool {
		return (namespace == metav1.NamespaceAll || object.Namespace == namespace) &&
			(options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(object.Labels))) &&
			(options.FieldSelector == nil || options.FieldSelector.Matches(fields.Set{"metadata.name": object.Name, "metadata.namespace": object.Namespace}))
	})
	if err != nil {
		return nil, err
	}
	list := s.NewList()
	return list, meta.SetList(list, items)
}
