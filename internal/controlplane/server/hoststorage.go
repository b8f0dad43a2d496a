package server

import (
	"sync"
	"time"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/utils/clock"

	"github.com/scalesim/scalesim/internal/controlplane/server/direct"
)

type etcdServer = *etcdserver.EtcdServer

// directStorage assembles upstream's storage on a client that calls etcd in this process.
//
// The API server's few stores that do not come from a RESTOptionsGetter, and those of
// CRDs' definitions and APIServices, keep to etcd's socket. They bring upstream's compactor,
// which compacts all of etcd, its health checks and its probe of etcd's features.
type directStorage struct {
	generic.RESTOptionsGetter
	etcd    etcdServer
	options *options.EtcdOptions
	// compactions follows that compactor.
	compactions etcd3.Compactor
}

func newDirectStorage(etcd etcdServer, opts *options.EtcdOptions) directStorage {
	const neverCompacts = time.Duration(0)
	return directStorage{etcd: etcd, options: opts, compactions: etcd3.NewCompactor(v3client.New(etcd), neverCompacts, clock.RealClock{}, nil)}
}

func (d directStorage) inPlaceOf(upstream generic.RESTOptionsGetter) generic.RESTOptionsGetter {
	d.RESTOptionsGetter = upstream
	return d
}

func (d directStorage) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	opts, err := d.RESTOptionsGetter.GetRESTOptions(resource, example)
	opts.Decorator = d.decorate
	return opts, err
}

func (d directStorage) isCached(resource schema.GroupResource) bool {
	sizes, _ := options.ParseWatchCacheSizes(d.options.WatchCacheSizes) // upstream's getter has reported any error
	size, given := sizes[resource]
	return d.options.EnableWatchCache && (!given || size > 0)
}

func (d directStorage) decorate(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
) (storage.Interface, factory.DestroyFunc, error) {
	// Each has a client of its own, as upstream's do: a request for progress goes to all of a client's watches.
	client := &kubernetes.Client{Client: v3client.New(d.etcd)}
	client.Kubernetes, client.KV = client, etcd3.NewETCDLatencyTracker(client.KV)
	transformer, versioner := config.Transformer, storage.APIObjectVersioner{}
	if transformer == nil {
		transformer = identity.NewEncryptCheckTransformer()
	}
	decoder := etcd3.NewDefaultDecoder(config.Codec, versioner)
	deletesCorrupt := feature.DefaultFeatureGate.Enabled(features.AllowUnsafeMalformedObjectDeletion)
	if deletesCorrupt {
		transformer, decoder = etcd3.WithCorruptObjErrorHandlingTransformer(transformer), etcd3.WithCorruptObjErrorHandlingDecoder(decoder)
	}
	stored, err := etcd3.New(client, d.compactions, shareStoredPods(config.Codec), newObject, newList, config.Prefix, prefix, config.GroupResource,
		transformer, config.LeaseManagerConfig, decoder, versioner)
	if err != nil {
		return nil, nil, err
	}
	var store storage.Interface = stored
	if deletesCorrupt {
		store = etcd3.NewStoreWithUnsafeCorruptObjectDeletion(store, config.GroupResource)
	}
	closeStore := sync.OnceFunc(func() {
		stored.Close()
		_ = client.Close() // it reports the end of its own context
	})
	if !d.isCached(config.GroupResource) {
		return store, closeStore, nil
	}
	watchCache, err := cacher.NewCacherFromConfig(cacher.Config{
		Storage: store, Versioner: versioner, GroupResource: config.GroupResource, EventsHistoryWindow: config.EventsHistoryWindow,
		ResourcePrefix: prefix, KeyFunc: key, NewFunc: newObject, NewListFunc: newList, GetAttrsFunc: attributes,
		IndexerFuncs: triggers, Indexers: indexers, Codec: config.Codec,
	})
	if err != nil {
		closeStore()
		return nil, nil, err
	}
	delegator := cacher.NewCacheDelegator(watchCache, store)
	return delegator, sync.OnceFunc(func() {
		delegator.Stop()
		watchCache.Stop()
		closeStore()
	}), nil
}

// sharePods has the watches of every typed client in this process decode each version of a pod once.
func sharePods() {
	types := scheme.Codecs.SupportedMediaTypes()
	for i := range types {
		if types[i].MediaType == runtime.ContentTypeProtobuf {
			types[i].Serializer = direct.SharePods(types[i].Serializer)
		}
	}
}

// shareStoredPods does for the API server's watch cache what sharePods does between siblings in informers.
func shareStoredPods(codec runtime.Codec) runtime.Codec {
	return runtime.NewCodec(codec, direct.ShareWithSiblings(codec, func(pod *core.Pod) string { return string(pod.Status.Phase) }))
}
