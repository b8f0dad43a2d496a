package undertest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
)

func configMapData(object *corev1.ConfigMap) map[string][]byte {
	return merged(object.BinaryData, object.Data)
}

func secretData(object *corev1.Secret) map[string][]byte {
	return merged(object.Data, object.StringData)
}

func merged(binary map[string][]byte, text map[string]string) map[string][]byte {
	data := map[string][]byte{}
	maps.Copy(data, binary)
	for key, value := range text {
		data[key] = []byte(value)
	}
	return data
}

// read is the reader of the manifests.
func (in *installation) read(from source) (map[string][]byte, error) {
	object, found := in.find(schema.GroupKind{Kind: from.kind}, types.NamespacedName{Namespace: in.pod.Namespace, Name: from.name})
	switch {
	case from == configMap(rootCA):
		return map[string][]byte{corev1.ServiceAccountRootCAKey: nil}, nil
	case !found:
		return nil, nil
	case from == secret(from.name):
		var typed corev1.Secret
		err := decode(object, &typed)
		return secretData(&typed), err
	}
	var typed corev1.ConfigMap
	err := decode(object, &typed)
	return configMapData(&typed), err
}

// liveReader reads from the cluster.
func (p *Process) liveReader(ctx context.Context) reader {
	core, namespace := p.env.Client.Typed.CoreV1(), p.install.pod.Namespace
	return func(from source) (data map[string][]byte, err error) {
		if from == configMap(rootCA) { // the cluster's own comes late, and is for another address
			ca, err := p.serverCA()
			return map[string][]byte{corev1.ServiceAccountRootCAKey: ca}, err
		}
		if from == secret(from.name) {
			object, err := kube.Get(ctx, core.Secrets(namespace).Get, from.name)
			if err != nil {
				return nil, kube.IgnoreNotFound(err)
			}
			return secretData(object), nil
		}
		object, err := kube.Get(ctx, core.ConfigMaps(namespace).Get, from.name)
		if err != nil {
			return nil, kube.IgnoreNotFound(err)
		}
		data = configMapData(object)
		for key, value := range data {
			if p.standIn.noSandbox != nil && utf8.Valid(value) {
				data[key] = []byte(p.relocate(string(value)))
			}
		}
		return data, nil
	}
}

func (p *Process) serverCA() ([]byte, error) {
	config := p.env.Client.Config
	if len(config.CAData) == 0 && config.CAFile != "" {
		return os.ReadFile(config.CAFile)
	}
	return config.CAData, nil
}

// followVolumes writes the pod's volumes, and keeps them up to date until the process is stopped.
func (p *Process) followVolumes(ctx context.Context) error {
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	var followers sync.WaitGroup
	p.standIn.closers = append(p.standIn.closers, func() { stop(); followers.Wait() })

	pod, core, changed := p.install.pod, p.env.Client.Typed.CoreV1(), make(changeSignal, 1)
	written, watched, tokens := map[string]map[string]file{}, map[source]bool{configMap(rootCA): true}, map[string]string{"": p.token}
	watch := func(from source) {
		if watched[from] {
			return
		}
		watched[from] = true
		selection, never := metav1.ListOptions{FieldSelector: "metadata.name=" + from.name}, func(error) bool { return false }
		if from == secret(from.name) {
			followers.Go(func() { kube.Follow(following, core.Secrets(pod.Namespace), selection, changed, never) })
		} else {
			followers.Go(func() { kube.Follow(following, core.ConfigMaps(pod.Namespace), selection, changed, never) })
		}
	}
	changes := 0
	update := func(ctx context.Context, mustExist bool) (problems error) {
		read := func(from source) (map[string][]byte, error) {
			watch(from)
			return p.liveReader(ctx)(from)
		}
		token := func(audience string) (_ string, err error) {
			if tokens[audience] == "" {
				tokens[audience], err = p.requestToken(ctx, audience)
			}
			return tokens[audience], err
		}
		for _, volume := range pod.mountedVolumes() {
			dir := filepath.Join(p.volumesDir(), volume.Name)
			files, err := pod.files(volume, read, token)
			if err == nil && !maps.Equal(files, written[volume.Name]) {
				err = writeVolume(dir, files, written[volume.Name])
				written[volume.Name] = files
				changes++
			}
			if absent, isAbsent := errors.AsType[absentError](err); err != nil && (!isAbsent || mustExist && !slices.Contains(pod.selfMade, absent.source)) {
				problems = errors.Join(problems, err)
			}
		}
		return problems
	}
	for _, volume := range pod.mountedVolumes() {
		if err := os.MkdirAll(filepath.Join(p.volumesDir(), volume.Name), 0o755); err != nil {
			return err
		}
	}
	if err := p.awaitSources(ctx); err != nil {
		return err
	}
	if err := update(ctx, true); err != nil {
		return err
	}
	var updating sync.Mutex
	p.standIn.refresh = func(ctx context.Context) int {
		updating.Lock()
		defer updating.Unlock()
		// A volume whose source has gone, as it does in the cleanup, keeps its files, and that is no news.
		if err := update(ctx, false); err != nil && ctx.Err() == nil {
			p.env.Warn(fmt.Sprintf("process %s keeps its old files: %v", p.spec.Name, err))
		}
		return changes
	}
	followers.Go(func() {
		for {
			select {
			case <-following.Done():
				return
			case <-changed:
				p.standIn.refresh(following)
			}
		}
	})
	return nil
}

// awaitSources waits, as a kubelet does, for the ConfigMaps and Secrets that another process is to create.
func (p *Process) awaitSources(ctx context.Context) error {
	pod := p.install.pod
	if len(pod.awaited) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.startTimeout(), fmt.Errorf("%w after %s", ErrNotReady, p.startTimeout()))
	defer cancel()
	return kube.RetryWhile(ctx, 0, func(error) bool { return true }, func() error {
		read := p.liveReader(ctx)
		_, err := pod.variables(read, nil, p.launch.Env)
		problems := []error{err}
		for _, volume := range pod.mountedVolumes() {
			_, err := pod.files(volume, read, func(string) (string, error) { return "", nil })
			problems = append(problems, err)
		}
		for _, err := range problems {
			if absent, isAbsent := errors.AsType[absentError](err); isAbsent && !slices.Contains(pod.selfMade, absent.source) {
				return fmt.Errorf("its pod needs %s, which no process has created", absent.source)
			}
		}
		return nil
	})
}

// changeSignal is a store that only signals that something changes.
type changeSignal chan struct{}

func (b changeSignal) Add(any) error               { return b.Resync() }
func (b changeSignal) Update(any) error            { return b.Resync() }
func (b changeSignal) Delete(any) error            { return b.Resync() }
func (b changeSignal) Replace([]any, string) error { return b.Resync() }

func (b changeSignal) Resync() error {
	select {
	case b <- struct{}{}:
	default:
	}
	return nil
}
