package server

import (
	"context"
	"net/http"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/server/direct"
)

// directClient hands a component's requests to the API server's whole handler chain,
// so they are authenticated, authorized, admitted and counted like any others.
type directClient struct {
	component string
	transport direct.Transport
	// own has the component's profiler label.
	own     context.Context
	writers turnstile
}

// turnstile lets a few writes be served at a time. Go shares the CPU among goroutines, so hundreds of writers
// would starve the few that deliver watches. Those would fall so far behind that each decodes every pod for itself.
type turnstile chan struct{}

func newTurnstile() turnstile { return make(turnstile, 2*max(2, runtime.GOMAXPROCS(0))) }

// longestTurn keeps writes that wait, as for a webhook, from holding up the others.
const longestTurn = 20 * time.Millisecond

func (t turnstile) enter() (leave func()) {
	t <- struct{}{}
	overdue := time.AfterFunc(longestTurn, func() { <-t })
	return func() {
		if overdue.Stop() {
			<-t
		}
	}
}

func (h *host) client(component string) directClient {
	return directClient{component, direct.Transport{Base: labelled(controlplane.APIServer), Handler: h.handler.take}, labelled(component), h.writers}
}

func (c directClient) RoundTrip(request *http.Request) (*http.Response, error) {
	// Upstream makes user agents, and with them field managers, from the name of the process.
	if rest, ofProcess := strings.CutPrefix(request.UserAgent(), controlplane.APIServer+"/"); ofProcess && c.component != controlplane.APIServer {
		request = request.Clone(request.Context())
		request.Header.Set("User-Agent", c.component+"/"+rest)
	}
	// The API server's own requests are made on behalf of one that has had its turn.
	if request.Method != http.MethodGet && c.component != controlplane.APIServer && controlplane.LargePlanAtWork() {
		defer c.writers.enter()()
	}
	pprof.SetGoroutineLabels(c.transport.Base)
	defer pprof.SetGoroutineLabels(c.own)
	return c.transport.RoundTrip(request)
}

// WrapTransport takes the place of the network. With Login, it makes an auth provider.
func (c directClient) WrapTransport(http.RoundTripper) http.RoundTripper { return c }

func (directClient) Login() error { return nil }

// connect must come before any other wrapper of the configuration's transport.
func (h *host) connect(config *rest.Config, component string) {
	if h != nil {
		config.Wrap(h.client(component).WrapTransport)
	}
}

// directLogin is an auth provider, the only way to reach clients that are built from a kubeconfig.
const directLogin = "scalesim-direct"

func (h *host) authProvider(string, map[string]string, rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
	return h.client(controlplane.Scheduler), nil
}

// connectScheduler adds that auth provider to the scheduler's kubeconfig.
func (h *host) connectScheduler() error {
	if h == nil {
		return nil
	}
	path := controlplane.ComponentKubeconfig(controlplane.Scheduler)
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return err
	}
	for _, user := range config.AuthInfos {
		user.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: directLogin}
	}
	return clientcmd.WriteToFile(*config, path)
}

// connectLoopback connects the API server to itself. The client of its informers is
// already built, and is handed out only to the constructor of a new informer.
func (h *host) connectLoopback(config *server.Config, factory informers.SharedInformerFactory) error {
	h.connect(config.LoopbackClientConfig, controlplane.APIServer)
	loopback := rest.CopyConfig(config.LoopbackClientConfig)
	loopback.UserAgent = rest.DefaultKubernetesUserAgent()
	transport, err := rest.TransportFor(loopback)
	if err != nil {
		return err
	}
	factory.InformerFor(&corev1.Namespace{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		client.CoreV1().RESTClient().(*rest.RESTClient).Client.Transport = transport
		return coreinformers.NewNamespaceInformer(client, resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	})
	return nil
}
