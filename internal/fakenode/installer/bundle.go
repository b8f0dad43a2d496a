package installer

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/manifests"
)

const (
	stageCRD = "stages.kwok.x-k8s.io"
	// holdStage keeps stock KWOK from starting a stray pod.
	holdStage = "scalesim-pod-hold"
	// priorityClass never preempts.
	priorityClass = "scalesim-kwok"
	// inClusterOnly annotates a stage that local controllers must not play.
	inClusterOnly = "scalesim/in-cluster-only"
)

var (
	stageKind     = schema.GroupVersionKind{Group: "kwok.x-k8s.io", Version: "v1alpha1", Kind: "Stage"}
	stageResource = stageKind.GroupVersion().WithResource("stages")
)

type objects = []*unstructured.Unstructured

// bundle is the two manifests, sorted by when their objects are needed.
type bundle struct {
	manifest, stageSource source
	version               string
	serviceAccount        string

	crds objects
	// access is what every controller of ours needs: its account and RBAC.
	access objects
	// deployment, with its companions, is needed only in the cluster.
	deployment *appsv1.Deployment
	companions objects
	// stages also holds whatever came with them, such as the StorageClass.
	stages, inClusterStages objects
}

func loadBundle(manifest, stages []input.Object) (*bundle, error) {
	b := &bundle{version: kwok.Version, manifest: source{Custom: manifest != nil}, stageSource: source{Custom: stages != nil}}
	standard, err := input.Parse("the bundled KWOK manifest", manifests.KWOK())
	if err != nil {
		return nil, err
	}
	if manifest == nil {
		manifest = standard
	}
	// Whatever the manifest says, KWOK's pod must not preempt a real one.
	isClass := func(object input.Object) bool {
		return object.GetKind() == "PriorityClass" && object.GetName() == priorityClass
	}
	manifest = append(slices.DeleteFunc(slices.Clone(manifest), isClass), standard[slices.IndexFunc(standard, isClass)])
	bundled, err := input.Parse("the bundled stages", manifests.Stages())
	if err != nil {
		return nil, err
	}
	if stages == nil {
		stages = bundled
	}
	if b.manifest.Digest, err = digest(manifest); err != nil {
		return nil, err
	}
	if b.stageSource.Digest, err = digest(stages); err != nil {
		return nil, err
	}
	for _, object := range manifest {
		if err := b.addToManifest(object); err != nil {
			return nil, err
		}
	}
	for _, object := range stages {
		b.addStage(object.DeepCopy())
	}
	// Whatever else plays, a real workload's pod must not be started.
	isHold := func(object input.Object) bool { return object.GetName() == holdStage }
	if !slices.ContainsFunc(slices.Concat(manifest, stages), isHold) {
		b.addStage(bundled[slices.IndexFunc(bundled, isHold)].Unstructured)
	}
	switch {
	case !slices.ContainsFunc(b.crds, func(crd *unstructured.Unstructured) bool { return crd.GetName() == stageCRD }):
		return nil, fmt.Errorf("the KWOK manifest%s has no CustomResourceDefinition %s", origin(manifest), stageCRD)
	case b.deployment == nil:
		return nil, fmt.Errorf("the KWOK manifest%s has no Deployment", origin(manifest))
	case !slices.ContainsFunc(b.stages, isStage):
		return nil, fmt.Errorf("the stages%s hold no Stage, and without stages KWOK does nothing", origin(stages))
	}
	return b, nil
}

func origin(objects []input.Object) string {
	if len(objects) == 0 || objects[0].Source == "" {
		return ""
	}
	return " (" + objects[0].Source + ")"
}

// digest depends on the objects, not on how their file was laid out.
func digest(objects []input.Object) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, kwok.Version)
	for _, object := range objects {
		if err := json.NewEncoder(hash).Encode(object.Object); err != nil {
			return "", fmt.Errorf("%s: %w", object.Source, err)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8]), nil
}

func isStage(object *unstructured.Unstructured) bool {
	return stage.Is(object.GroupVersionKind())
}

func (b *bundle) addStage(object *unstructured.Unstructured) {
	if isStage(object) {
		uniqueAddresses(object.Object["spec"])
	}
	if _, only := object.GetAnnotations()[inClusterOnly]; only {
		b.inClusterStages = append(b.inClusterStages, object)
	} else {
		b.stages = append(b.stages, object)
	}
}

// uniqueAddresses rewrites the templates of a user's stage in place, wherever they are.
func uniqueAddresses(value any) any {
	switch value := value.(type) {
	case string:
		return manifests.UniqueAddresses(value)
	case []any:
		for i := range value {
			value[i] = uniqueAddresses(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = uniqueAddresses(value[key])
		}
	}
	return value
}

func (b *bundle) addToManifest(from input.Object) error {
	object := from.DeepCopy()
	switch kind := object.GetKind(); {
	case kube.IsCRD(object):
		b.crds = append(b.crds, object)
	case isStage(object):
		b.addStage(object)
	case kind == "ConfigMap" || kind == "Service" || kind == "PriorityClass":
		b.companions = append(b.companions, object)
	case kind == "Deployment":
		if err := b.setDeployment(object); err != nil {
			return fmt.Errorf("%s: %s: %w", from.Source, kube.Describe(object), err)
		}
	default:
		b.access = append(b.access, object)
	}
	return nil
}

func (b *bundle) setDeployment(object *unstructured.Unstructured) error {
	if b.deployment != nil {
		return fmt.Errorf("the KWOK manifest already has the Deployment %s, and may have only one", b.deployment.Name)
	}
	b.deployment = &appsv1.Deployment{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, b.deployment); err != nil {
		return err
	}
	pod := &b.deployment.Spec.Template.Spec
	if len(pod.Containers) == 0 || pod.ServiceAccountName == "" || b.deployment.Spec.Selector == nil {
		return fmt.Errorf("it needs a selector, a container and a serviceAccountName")
	}
	if b.deployment.Namespace == "" {
		b.deployment.Namespace = namespace
	}
	b.serviceAccount = b.deployment.Namespace + "/" + pod.ServiceAccountName
	_, b.version = splitImage(pod.Containers[max(kwokContainer(pod), 0)].Image)
	return nil
}

// kwokContainer returns the index of the container with KWOK's image, or -1.
func kwokContainer(pod *corev1.PodSpec) int {
	return slices.IndexFunc(pod.Containers, func(container corev1.Container) bool {
		name, _ := splitImage(container.Image)
		return name == "kwok"
	})
}

// splitImage returns the last part of an image's name, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, tagged := strings.Cut(path.Base(image), ":")
	if !tagged {
		tag = "latest"
	}
	return name, tag
}
