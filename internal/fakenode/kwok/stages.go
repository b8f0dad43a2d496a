package kwok

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"
	"sigs.k8s.io/kwok/pkg/log"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"

	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/manifests"
)

// inClusterOnly marks a stage that only a stock KWOK has a use for.
const inClusterOnly = "scalesim/in-cluster-only"

var stagesResource = v1alpha1.GroupVersion.WithResource("stages")

// playable is a Stage object made ready to play.
type playable struct {
	kind     internalversion.StageResourceRef
	compiled *lifecycle.Stage
	// bundled says that it acts exactly as a stage of manifests.Stages does.
	bundled    bool
	definition *internalversion.Stage
}

// stages follows the cluster's Stage objects and gives each kind its own.
// Upstream's StagesManager is not used: it compiles lazily on each kind's
// goroutine, which is unsafe, and keeps playing a stage that did not compile.
type stages struct {
	ctl     *controller
	objects *mirror[*unstructured.Unstructured, *playable]
	changed chan struct{}
	current map[internalversion.StageResourceRef]lifecycle.Lifecycle
	others  map[internalversion.StageResourceRef]*otherKind
}

func newStages(ctl *controller) *stages {
	return &stages{ctl: ctl, changed: make(chan struct{}, 1), others: map[internalversion.StageResourceRef]*otherKind{}}
}

// run blocks until ctx ends.
func (s *stages) run(ctx context.Context) {
	bundled, err := bundledStages()
	if err != nil {
		log.FromContext(ctx).Error("Cannot read the bundled stages", "err", err)
	}
	s.objects = newMirror(func(obj *unstructured.Unstructured) (*playable, bool) {
		if obj.GetAnnotations()[inClusterOnly] == "true" {
			return nil, false
		}
		parsed, err := parseStage(ctx, obj, bundled)
		if err == nil && parsed.kind == stage.Pods && s.ctl.config.Clock != nil {
			parsed.compiled, err = s.ctl.pods.takeDelay(ctx, parsed.definition)
		}
		if err != nil {
			log.FromContext(ctx).Error("Ignoring a stage", "stage", obj.GetName(), "err", err)
		}
		return parsed, err == nil
	}, func(cache.ObjectName, *playable, *playable) {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	})
	s.ctl.background.Go(func() {
		follow(ctx, s.objects, "stages", s.ctl.client.Dynamic.Resource(stagesResource), metav1.ListOptions{})
	})
	// Part of the first list could give a pod the wrong stage.
	for s.objects.ready(ctx) {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
			s.distribute(ctx)
		}
	}
}

func (s *stages) distribute(ctx context.Context) {
	byKind := map[internalversion.StageResourceRef]lifecycle.Lifecycle{stage.Pods: nil, stage.Nodes: nil}
	customPods := false
	s.objects.each(func(_ cache.ObjectName, st *playable) {
		byKind[st.kind] = append(byKind[st.kind], st.compiled)
		customPods = customPods || (st.kind == stage.Pods && !st.bundled)
	})
	for kind, list := range byKind {
		slices.SortFunc(list, func(a, b *lifecycle.Stage) int { return strings.Compare(a.Name(), b.Name()) })
		if slices.Equal(list, s.current[kind]) {
			continue
		}
		switch kind {
		case stage.Pods:
			s.ctl.pods.setStages(list, customPods)
		case stage.Nodes:
			s.ctl.nodes.feed.setStages(list)
		default:
			if s.others[kind] == nil {
				s.others[kind] = startOtherKind(ctx, s.ctl, kind)
			}
			s.others[kind].feed.setStages(list)
		}
	}
	for kind, other := range s.others {
		if byKind[kind] == nil {
			other.stop()
			delete(s.others, kind)
		}
	}
	s.current = byKind
}

func parseStage(ctx context.Context, obj *unstructured.Unstructured, bundled map[string]*internalversion.Stage) (*playable, error) {
	var external v1alpha1.Stage
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &external); err != nil {
		return nil, err
	}
	// The server's defaults pass over an apiGroup that is there but empty.
	v1alpha1.SetObjectDefaults_Stage(&external)
	internal, err := internalversion.ConvertToInternalStage(&external)
	if err != nil {
		return nil, err
	}
	compiled, err := stage.Compile(ctx, internal)
	if err != nil {
		return nil, err
	}
	twin := bundled[internal.Name]
	return &playable{internal.Spec.ResourceRef, compiled, twin != nil && reflect.DeepEqual(twin.Spec, internal.Spec), internal}, nil
}

func bundledStages() (map[string]*internalversion.Stage, error) {
	byName := map[string]*internalversion.Stage{}
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests.Stages()))
	for {
		var external v1alpha1.Stage
		if err := decoder.Decode(&external); errors.Is(err, io.EOF) {
			return byName, nil
		} else if err != nil {
			return nil, err
		}
		if external.Kind != v1alpha1.StageKind {
			continue
		}
		v1alpha1.SetObjectDefaults_Stage(&external)
		internal, err := internalversion.ConvertToInternalStage(&external)
		if err != nil {
			return nil, fmt.Errorf("stage %s: %w", external.Name, err)
		}
		byName[internal.Name] = internal
	}
}
