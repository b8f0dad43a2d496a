package server

import (
	"bytes"
	"context"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
)

// measureAnswers adds up what the users that apicost.Measure has named are sent.
// With no such user it costs one atomic load.
func (c *requestCounter) measureAnswers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a := c.answerTo(w, r); a != nil {
			// The same objects are to be the same bytes, and a watch's events have to be told apart.
			r.Header.Del("Accept-Encoding")
			w, r = responsewriter.WrapForHTTP1Or2(a), r.WithContext(context.WithValue(r.Context(), answerKey{}, a))
		}
		next.ServeHTTP(w, r)
	})
}

// answerTo is nil for a request that is not measured.
func (c *requestCounter) answerTo(w http.ResponseWriter, r *http.Request) *measuredAnswer {
	measured := c.measured.Load()
	if measured == nil {
		return nil
	}
	caller, known := request.UserFrom(r.Context())
	if !known || (*measured)[caller.GetName()] == nil {
		return nil
	}
	attributes, err := filters.GetAuthorizerAttributes(r.Context())
	if err != nil {
		return nil
	}
	a := &measuredAnswer{ResponseWriter: w, counter: c, resource: attributes.GetResource(), key: apicost.Key{
		User: caller.GetName(), Agent: r.UserAgent(), Verb: attributes.GetVerb(), Resource: resourceOf(attributes),
	}}
	if a.key.Verb == "list" || a.key.Verb == "watch" {
		a.key.Query = (*measured)[caller.GetName()].Of(r, attributes.GetNamespace(), attributes.GetName())
		a.add(apicost.Reads, 1)
	}
	return a
}

// measuredAnswer is the writer of one measured request. The request's context leads the storage to it.
type measuredAnswer struct {
	http.ResponseWriter
	counter  *requestCounter
	key      apicost.Key
	resource string
}

type answerKey struct{}

func (a *measuredAnswer) add(quantity apicost.Quantity, n int) {
	key := a.key
	key.Quantity = quantity
	a.counter.add(key, n)
}

func (a *measuredAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

// Write counts first, so that whatever a client has received is in the next reading.
func (a *measuredAnswer) Write(data []byte) (int, error) {
	a.add(apicost.Bytes, len(data))
	if a.key.Verb == "watch" && carriesObject(data) {
		a.add(apicost.Objects, 1)
	}
	return a.ResponseWriter.Write(data)
}

// carriesObject relies on each event being one write, which in every encoding starts with its type.
func carriesObject(event []byte) bool {
	head := event[:min(len(event), 24)]
	return slices.ContainsFunc([]watch.EventType{watch.Added, watch.Modified, watch.Deleted}, func(t watch.EventType) bool {
		return bytes.Contains(head, []byte(t))
	})
}

// measureStorage covers the stores of all three servers, and those of custom resources.
func (c *requestCounter) measureStorage(config *app.Config, buffersWatches bool) {
	for _, getter := range []*generic.RESTOptionsGetter{
		&config.KubeAPIs.ControlPlane.Generic.RESTOptionsGetter, &config.Aggregator.GenericConfig.RESTOptionsGetter,
		&config.ApiExtensions.GenericConfig.RESTOptionsGetter, &config.ApiExtensions.ExtraConfig.CRDRESTOptionsGetter,
	} {
		*getter = measuredStores{*getter, c, buffersWatches}
	}
}

type measuredStores struct {
	generic.RESTOptionsGetter
	counter        *requestCounter
	buffersWatches bool
}

func (m measuredStores) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	opts, err := m.RESTOptionsGetter.GetRESTOptions(resource, example)
	decorate := opts.Decorator
	opts.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		store, destroy, err := decorate(config, prefix, key, newObject, newList, attributes, triggers, indexers)
		if m.buffersWatches {
			store = bufferedStore{store}
		}
		return &measuredStore{store, m.counter, resource.Resource}, destroy, err
	}
	return opts, err
}

// measuredStore knows what an answer does not show: a list's length, and whether a write stored anything.
type measuredStore struct {
	storage.Interface
	counter  *requestCounter
	resource string
}

// answerOf is nil for what the server does on the side of a request, as admission may.
func (s *measuredStore) answerOf(ctx context.Context, verbs ...string) *measuredAnswer {
	if s.counter.measured.Load() == nil {
		return nil
	}
	if a, measured := ctx.Value(answerKey{}).(*measuredAnswer); measured && a.resource == s.resource && slices.Contains(verbs, a.key.Verb) {
		return a
	}
	return nil
}

func (s *measuredStore) GetList(ctx context.Context, key string, opts storage.ListOptions, list runtime.Object) error {
	err := s.Interface.GetList(ctx, key, opts, list)
	if a := s.answerOf(ctx, "list"); a != nil && err == nil {
		a.add(apicost.Objects, meta.LenList(list))
	}
	return err
}

func (s *measuredStore) GuaranteedUpdate(ctx context.Context, key string, stored runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	a := s.answerOf(ctx, "update", "patch")
	if a == nil {
		return s.Interface.GuaranteedUpdate(ctx, key, stored, ignoreNotFound, preconditions, update, cached)
	}
	var before uint64
	err := s.Interface.GuaranteedUpdate(ctx, key, stored, ignoreNotFound, preconditions, func(old runtime.Object, at storage.ResponseMeta) (runtime.Object, *uint64, error) {
		before = at.ResourceVersion
		return update(old, at)
	}, cached)
	if err != nil {
		return err
	}
	if after, err := s.Versioner().ObjectResourceVersion(stored); err == nil && after == before {
		a.add(apicost.Unchanged, 1)
	}
	return nil
}
