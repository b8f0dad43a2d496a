package kwok

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
)

// references looks up the ConfigMaps and Secrets of pods that ask for it.
type references struct {
	ctl *controller
	// recent spares a request for each replica.
	recent *cache.Expiring
}

type objectKeys struct {
	keys []string
	err  error
}

// missing returns the state of a pod's containers if it lacks something, or nil, and how many init containers can run before that.
func (r *references) missing(ctx context.Context, pod *corev1.Pod) (_ *corev1.ContainerStateWaiting, started int) {
	for _, reference := range kubelet.References(&pod.Spec) {
		id := [3]string{reference.Kind, pod.Namespace, reference.Name}
		found, known := r.recent.Get(id)
		if !known {
			found = r.read(ctx, pod.Namespace, reference)
			r.recent.Set(id, found, recheckPause/2)
		}
		object := found.(objectKeys)
		if waiting := reference.Waiting(pod.Namespace, object.keys, object.err); waiting != nil {
			inits := pod.Spec.InitContainers
			for started < len(inits) && !slices.Contains(kubelet.References(&corev1.PodSpec{Containers: inits[started : started+1]}), reference) {
				started++
			}
			return waiting, started
		}
	}
	return nil, 0
}

func (r *references) read(ctx context.Context, namespace string, reference kubelet.Reference) objectKeys {
	client, err := r.ctl.userClient()
	var keys []string
	if err == nil {
		keys, err = readKeys(ctx, client, namespace, reference)
	}
	switch kind := strings.ToLower(reference.Kind); {
	case apierrors.IsNotFound(err):
		err = fmt.Errorf("%s %q not found", kind, reference.Name)
	case err != nil:
		err = fmt.Errorf("cannot read %s %q: %w", kind, reference.Name, err)
	}
	return objectKeys{keys, err}
}

func readKeys(ctx context.Context, client *kube.Client, namespace string, reference kubelet.Reference) (keys []string, err error) {
	core := client.Typed.CoreV1()
	if reference.Kind == kubelet.Secret {
		secret, err := kube.Get(ctx, core.Secrets(namespace).Get, reference.Name)
		if err != nil {
			return nil, err
		}
		return slices.Collect(maps.Keys(secret.Data)), nil
	}
	configMap, err := kube.Get(ctx, core.ConfigMaps(namespace).Get, reference.Name)
	if err != nil {
		return nil, err
	}
	return slices.AppendSeq(slices.Collect(maps.Keys(configMap.Data)), maps.Keys(configMap.BinaryData)), nil
}
