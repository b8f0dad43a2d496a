package kwok

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/scalesim/scalesim/internal/kube"
)

const (
	userAgent = "kwok"
	// retryWindow bounds how long one request occupies a worker.
	retryWindow = 5 * time.Second
)

func newClient(config *rest.Config, c Config) (_ *kube.Client, err error) {
	var tokens *tokenSource
	if c.ServiceAccount == "" {
		config = rest.CopyConfig(config)
	} else {
		if tokens, err = newTokenSource(config, c); err != nil {
			return nil, err
		}
		config = rest.AnonymousClientConfig(config)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{next, tokens} })
	return kube.New(config)
}

// transport authenticates requests and repeats those that fail for a passing
// reason. Upstream gives up on a 500 or a dropped connection, and client-go
// sleeps a whole second on the 429 of a kind that has just been defined.
type transport struct {
	next   http.RoundTripper
	tokens *tokenSource
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, begin := request.Context(), time.Now()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		response, err := t.send(request)
		passing := err != nil || response.StatusCode >= 500 ||
			response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusUnauthorized
		repeatable := request.Body == nil || request.GetBody != nil
		if !passing || !repeatable || time.Since(begin) > retryWindow {
			if request.Method != http.MethodGet && (passing || response.StatusCode == http.StatusForbidden) {
				reportLostWrite(ctx)
			}
			return response, err
		}
		if err == nil {
			_ = response.Body.Close() // The answer is discarded.
		}
		if err := kube.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (t *transport) send(original *http.Request) (*http.Response, error) {
	request := original.Clone(original.Context())
	request.Header.Set("User-Agent", userAgent)
	var err error
	if request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	if t.tokens == nil {
		return t.next.RoundTrip(request)
	}
	token, err := t.tokens.get(request.Context())
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := t.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		t.tokens.reject(token)
	}
	return response, err
}

// impersonator serves stages whose steps name a user to act as.
type impersonator struct {
	config  *rest.Config
	clients sync.Map
}

func (i *impersonator) as(user rest.ImpersonationConfig) (*kube.Client, error) {
	if client, ok := i.clients.Load(user.UserName); ok {
		return client.(*kube.Client), nil
	}
	config := rest.CopyConfig(i.config)
	config.Impersonate = user
	client, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	i.clients.Store(user.UserName, client)
	return client, nil
}

func (i *impersonator) ImpersonateTyped(user rest.ImpersonationConfig) (kubernetes.Interface, error) {
	client, err := i.as(user)
	if err != nil {
		return nil, err
	}
	return client.Typed, nil
}

func (i *impersonator) ImpersonateDynamic(user rest.ImpersonationConfig) (dynamic.Interface, error) {
	client, err := i.as(user)
	if err != nil {
		return nil, err
	}
	return client.Dynamic, nil
}

// errObsolete ends a stage whose object has changed, gone or lost its lease.
// That is routine: the event that says so decides what happens next.
var errObsolete = errors.New("the stage is obsolete")

// final keeps upstream from retrying a write. Its retry would displace the
// stage of a newer version of the object; the feed's resync does not.
func final(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), errors.Is(err, context.Canceled):
		return errObsolete
	}
	return errors.New(err.Error())
}

// guardedClient refuses writes for a node that is no longer managed, and for
// its pods. Upstream checks the lease when it queues a stage, not when it plays it.
type guardedClient struct {
	kubernetes.Interface
	ctl *controller
}

func (c guardedClient) CoreV1() typedcorev1.CoreV1Interface {
	return guardedCore{c.Interface.CoreV1(), c.ctl}
}

type guardedCore struct {
	typedcorev1.CoreV1Interface
	ctl *controller
}

func (c guardedCore) Nodes() typedcorev1.NodeInterface {
	return guardedNodes{c.CoreV1Interface.Nodes(), c.ctl}
}

func (c guardedCore) Pods(namespace string) typedcorev1.PodInterface {
	return guardedPods{c.CoreV1Interface.Pods(namespace), c.ctl, namespace}
}

type guardedNodes struct {
	typedcorev1.NodeInterface
	ctl *controller
}

func (n guardedNodes) Patch(ctx context.Context, name string, patchType types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (*corev1.Node, error) {
	if !n.ctl.nodes.managed(name) {
		return nil, errObsolete
	}
	node, err := n.NodeInterface.Patch(ctx, name, patchType, patch, options, subresources...)
	return node, final(err)
}

func (n guardedNodes) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	if !n.ctl.nodes.managed(name) {
		return errObsolete
	}
	return final(n.NodeInterface.Delete(ctx, name, options))
}

type guardedPods struct {
	typedcorev1.PodInterface
	ctl       *controller
	namespace string
}

// managed returns a pod's record, or nil if the pod is not to be written.
func (p guardedPods) managed(name string) *podRecord {
	record := p.ctl.pods.records.get(cache.ObjectName{Namespace: p.namespace, Name: name})
	if record == nil || !p.ctl.nodes.managed(record.node) {
		return nil
	}
	return record
}

func (p guardedPods) Patch(ctx context.Context, name string, patchType types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (*corev1.Pod, error) {
	if p.managed(name) == nil {
		return nil, errObsolete
	}
	pod, err := p.PodInterface.Patch(ctx, name, patchType, patch, options, subresources...)
	return pod, final(err)
}

// Delete spares a successor of the same name, such as a StatefulSet makes.
func (p guardedPods) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	record := p.managed(name)
	if record == nil || (!record.terminating && !p.ctl.pods.custom.Load()) {
		return errObsolete
	}
	options.Preconditions = metav1.NewUIDPreconditions(string(record.uid))
	return final(p.PodInterface.Delete(ctx, name, options))
}
