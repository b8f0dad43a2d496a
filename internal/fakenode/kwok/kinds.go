package kwok

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	"sigs.k8s.io/kwok/pkg/log"
	"sigs.k8s.io/kwok/pkg/utils/patch"

	"github.com/scalesim/scalesim/internal/kube"
)

const otherKindWorkers = 8

// otherKind plays the stages of a kind that is neither Pod nor Node.
type otherKind struct {
	objects *mirror[*unstructured.Unstructured, *unstructured.Unstructured]
	feed    *feed[*unstructured.Unstructured]
	stop    context.CancelFunc
}

func startOtherKind(ctx context.Context, ctl *controller, ref internalversion.StageResourceRef) *otherKind {
	k := &otherKind{}
	k.objects = newMirror(keepWhole[*unstructured.Unstructured], func(key cache.ObjectName, _, _ *unstructured.Unstructured) {
		k.feed.add(key)
	})
	k.feed = newFeed(nil, func() *unstructured.Unstructured { return &unstructured.Unstructured{} },
		func(key cache.ObjectName) (*unstructured.Unstructured, bool) {
			obj := k.objects.get(key)
			return obj, obj != nil
		},
		k.objects.eachKey)
	ctx, k.stop = context.WithCancel(ctx)
	ctl.background.Go(func() { k.feed.run(ctx) })
	ctl.background.Go(func() {
		if err := k.run(ctx, ctl, schema.FromAPIVersionAndKind(ref.APIGroup, ref.Kind)); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error("Cannot play stages", "kind", ref.Kind, "err", err)
		}
	})
	return k
}

func (k *otherKind) run(ctx context.Context, ctl *controller, kind schema.GroupVersionKind) error {
	var resource kube.Resource
	err := await(ctx, "kind "+kind.Kind, func() (err error) {
		resource, err = ctl.client.Resource(ctx, kind)
		return err
	})
	if err != nil {
		return err
	}
	player, err := controllers.NewStageController(controllers.StageControllerConfig{
		DynamicClient:              ctl.client.Dynamic,
		ImpersonatingDynamicClient: &impersonator{config: ctl.client.Config},
		RESTMapper:                 mapper{ctx: ctx, client: ctl.client},
		Schema:                     &lazySchema{client: ctl.client, resource: resource.GroupVersionResource},
		GVR:                        resource.GroupVersionResource,
		Lifecycle:                  k.feed,
		PlayStageParallelism:       otherKindWorkers,
		Recorder:                   ctl.recorder,
	})
	if err != nil {
		return err
	}
	if err := player.Start(k.feed.watchWrites(ctx), k.feed.events); err != nil {
		return err
	}
	follow(ctx, k.objects, resource.Resource, ctl.client.For(resource, ""), metav1.ListOptions{})
	return nil
}

// mapper answers the one question that an apply step asks, without whole-cluster discovery.
type mapper struct {
	meta.RESTMapper
	ctx    context.Context
	client *kube.Client
}

func (m mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if len(versions) == 0 {
		return nil, &meta.NoKindMatchError{GroupKind: kind}
	}
	versioned := kind.WithVersion(versions[0])
	resource, err := m.client.Resource(m.ctx, versioned)
	if err != nil {
		return nil, err
	}
	mapping := &meta.RESTMapping{Resource: resource.GroupVersionResource, GroupVersionKind: versioned, Scope: meta.RESTScopeRoot}
	if resource.Namespaced {
		mapping.Scope = meta.RESTScopeNamespace
	}
	return mapping, nil
}

// lazySchema fetches a kind's OpenAPI document, megabytes for the core group,
// only if a stage sends a strategic patch.
type lazySchema struct {
	client   *kube.Client
	resource schema.GroupVersionResource

	mu     sync.Mutex
	loaded strategicpatch.LookupPatchMeta
}

func (s *lazySchema) load() (strategicpatch.LookupPatchMeta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.loaded == nil {
		s.loaded, err = patch.NewPatchMetaFromOpenAPI3(s.client.Typed.Discovery().RESTClient()).Lookup(s.resource)
	}
	return s.loaded, err
}

func (s *lazySchema) LookupPatchMetadataForStruct(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	loaded, err := s.load()
	if err != nil {
		return nil, strategicpatch.PatchMeta{}, err
	}
	return loaded.LookupPatchMetadataForStruct(key)
}

func (s *lazySchema) LookupPatchMetadataForSlice(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	loaded, err := s.load()
	if err != nil {
		return nil, strategicpatch.PatchMeta{}, err
	}
	return loaded.LookupPatchMetadataForSlice(key)
}

func (s *lazySchema) Name() string { return s.resource.Resource }
