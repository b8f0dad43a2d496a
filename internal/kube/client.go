// Package kube wraps the client-go clients with what scalesim needs from every
// API server: narrow discovery, server-side apply, CRD waits and retries.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// FieldManager is scalesim's name in managed fields, and its user agent.
const FieldManager = "scalesim"

// Client is a set of clients for one cluster, with no client-side rate limit.
type Client struct {
	// Config is what the clients were built from.
	Config   *rest.Config
	Typed    kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface

	mu     sync.Mutex
	served map[schema.GroupVersionKind]Resource
}

// New builds the clients without contacting the server.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	config.UserAgent = FieldManager
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		config.WarningHandler = rest.NoWarnings{}
	}
	redacting := rest.CopyConfig(config)
	redacting.Wrap(func(next http.RoundTripper) http.RoundTripper { return redactRefusals{next} })
	httpClient, err := rest.HTTPClientFor(redacting)
	if err != nil {
		return nil, fmt.Errorf("client for %s: %w", config.Host, err)
	}
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	protobuf.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON

	c := &Client{Config: config, served: map[schema.GroupVersionKind]Resource{}}
	var typedErr, dynamicErr, metadataErr error
	c.Typed, typedErr = kubernetes.NewForConfigAndClient(protobuf, httpClient)
	c.Dynamic, dynamicErr = dynamic.NewForConfigAndClient(config, httpClient)
	c.Metadata, metadataErr = metadata.NewForConfigAndClient(config, httpClient)
	if err := errors.Join(typedErr, dynamicErr, metadataErr); err != nil {
		return nil, fmt.Errorf("client for %s: %w", config.Host, err)
	}
	return c, nil
}

// Version asks the server for its version, once. Any user may, so it also
// serves to find out whether the server answers. One that emulates an older
// release counts as that release, such as v1.33.0+emulated.
func (c *Client) Version(ctx context.Context) (string, error) {
	body, err := c.Typed.Discovery().RESTClient().Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
	if err != nil {
		return "", err
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	if info.EmulationMinor != "" && !strings.HasPrefix(info.GitVersion, "v"+info.EmulationMajor+"."+strings.TrimSuffix(info.EmulationMinor, "+")+".") {
		return fmt.Sprintf("v%s.%s.0+emulated", info.EmulationMajor, info.EmulationMinor), err
	}
	return info.GitVersion, err
}

// Resource is how the server serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// Scalable and HasStatus say which subresources it has.
	Scalable  bool
	HasStatus bool
}

// NotServedError says that discovery does not list a kind, or not yet.
type NotServedError struct {
	Kind schema.GroupVersionKind
	// Advice says what the user can do about it.
	Advice string
}

func (e *NotServedError) Error() string {
	return fmt.Sprintf("the cluster does not serve kind %s in %s", e.Kind.Kind, e.Kind.GroupVersion())
}

// IsNotServed reports whether err is a NotServedError.
func IsNotServed(err error) bool {
	_, ok := errors.AsType[*NotServedError](err)
	return ok
}

// Resource is Discover with its successes remembered.
func (c *Client) Resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	c.mu.Lock()
	resource, ok := c.served[kind]
	c.mu.Unlock()
	if ok {
		return resource, nil
	}
	return c.Discover(ctx, kind)
}

// Discover asks the server about one kind. It reads that kind's group version
// alone, so a broken aggregated API elsewhere does no harm.
func (c *Client) Discover(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resource, served, err := c.discover(ctx, kind)
	if err == nil && !served {
		err = &NotServedError{kind, c.adviseOn(ctx, kind)}
	}
	return resource, err
}

func (c *Client) discover(ctx context.Context, kind schema.GroupVersionKind) (resource Resource, served bool, err error) {
	var list metav1.APIResourceList
	err = c.readDiscovery(ctx, pathOf(kind.GroupVersion()), &list)
	if err != nil && !apierrors.IsNotFound(err) {
		return Resource{}, false, fmt.Errorf("discover %s: %w", kind.GroupVersion(), err)
	}
	names := map[string]bool{}
	for _, r := range list.APIResources {
		names[r.Name] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.served, kind)
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			c.served[kind.GroupVersion().WithKind(r.Kind)] = Resource{
				kind.GroupVersion().WithResource(r.Name), r.Kind, r.Namespaced, names[r.Name+"/scale"], names[r.Name+"/status"],
			}
		}
	}
	resource, served = c.served[kind]
	return resource, served, nil
}

// For returns the client for a resource, in the namespace if it has namespaces.
func (c *Client) For(resource Resource, namespace string) dynamic.ResourceInterface {
	if !resource.Namespaced {
		namespace = ""
	}
	return c.Dynamic.Resource(resource.GroupVersionResource).Namespace(namespace)
}
