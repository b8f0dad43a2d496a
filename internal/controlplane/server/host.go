package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime/pprof"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
	rbac "k8s.io/kubernetes/pkg/registry/rbac/rest"
	scheduling "k8s.io/kubernetes/pkg/registry/scheduling/rest"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

// host runs every component in this process, for the turbo profile. The first
// of them to fail ends it. A component that has a process to itself gets a nil host.
type host struct {
	record  controlplane.Record
	fail    context.CancelCauseFunc
	etcd    *handover[etcdServer]
	handler *handover[http.Handler]
	// configured has the log verbosity once the API server has set what the process shares, such as feature gates.
	configured *handover[int]
	// clock is nil unless it may jump.
	clock   *clock.Clock
	writers turnstile

	mu    sync.Mutex
	stops map[string]func()
}

// handover passes a value from the component that makes it to those that wait for it.
type handover[T any] struct {
	ready chan struct{}
	value T
}

func newHandover[T any]() *handover[T] { return &handover[T]{ready: make(chan struct{})} }

func (h *handover[T]) give(value T) {
	h.value = value
	close(h.ready)
}

func (h *handover[T]) take(ctx context.Context) (value T, err error) {
	select {
	case <-h.ready:
		return h.value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func runHost(ctx context.Context, record controlplane.Record) (err error) {
	h := &host{record: record, etcd: newHandover[etcdServer](), handler: newHandover[http.Handler](), configured: newHandover[int](), writers: newTurnstile(), stops: map[string]func(){}}
	failed, fail := context.WithCancelCause(ctx)
	h.fail = fail
	if h.clock, err = joinClock(controlplane.Host); err != nil {
		return err
	}
	if err := rest.RegisterAuthProviderPlugin(directLogin, h.authProvider); err != nil {
		return err
	}
	for _, name := range controlplane.ControlPlane {
		if err := h.start(name); err != nil {
			return err
		}
	}
	<-failed.Done()
	return context.Cause(failed)
}

func labelled(name string) context.Context {
	return pprof.WithLabels(context.Background(), pprof.Labels(controlplane.HostLabel, name))
}

// start stops the component first if it runs.
func (h *host) start(name string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopLocked(name)
	if err := os.WriteFile(controlplane.HostedFile(name), nil, 0o600); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(labelled(name))
	done := make(chan struct{})
	h.stops[name] = func() { cancel(); <-done }
	go func() {
		defer close(done)
		pprof.SetGoroutineLabels(ctx)
		if err := h.run(ctx, name); ctx.Err() == nil {
			h.fail(fmt.Errorf("%s: %w", name, cmp.Or(err, errors.New("it stopped by itself"))))
		}
	}()
	return nil
}

func (h *host) stopLocked(name string) {
	if stop := h.stops[name]; stop != nil {
		stop()
		delete(h.stops, name)
		_ = os.Remove(controlplane.HostedFile(name)) // if it has gone, so much the better
	}
}

func (h *host) run(ctx context.Context, name string) error {
	c := component{name: name, record: h.record, args: h.record.Settings.Args(name), log: os.Stderr, host: h}
	if name == controlplane.APIServer {
		return c.run(ctx)
	}
	log, err := os.OpenFile(proc.LogPath(".", name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	c.log = log
	if name == controlplane.Etcd {
		return c.run(ctx)
	}
	verbosity, err := h.configured.take(ctx)
	if err != nil {
		return err
	}
	if controlplane.IsKWOK(name) {
		c.name, c.args = controlplane.KWOK, []string{controlplane.KWOKConfigFile(name)}
	}
	return c.run(withLog(ctx, log, verbosity))
}

func withLog(ctx context.Context, log io.Writer, verbosity int) context.Context {
	return klog.NewContext(ctx, textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(log), textlogger.Verbosity(verbosity))))
}

// ServeHTTP is cluster.HostPath.
func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch name := r.URL.Query().Get("name"); {
	case name != controlplane.ControllerManager && !controlplane.IsKWOK(name):
		http.Error(w, "only the controller manager and KWOK start and stop by themselves", http.StatusBadRequest)
	case r.Method == http.MethodPost:
		if err := h.start(name); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	case r.Method == http.MethodDelete:
		h.mu.Lock()
		defer h.mu.Unlock()
		h.stopLocked(name)
	default:
		http.Error(w, "POST starts a component, and DELETE stops it", http.StatusMethodNotAllowed)
	}
}

// startDefaultsEarly runs upstream's hooks that write the default roles and priority classes, each of
// which sleeps a second first. In a host that second can pass while the server is put together,
// because a request waits for its handler. Call the result once the server exists.
func startDefaultsEarly(ctx context.Context, config *server.Config) (holdReadiness func(*server.GenericAPIServer) error) {
	_, roles, _ := rbac.RESTStorageProvider{}.PostStartHook() // it has no error to return
	started := map[string]server.PostStartHookFunc{}
	for _, hook := range []struct {
		group, name string
		run         server.PostStartHookFunc
	}{{rbacv1.GroupName, rbac.PostStartHookName, roles}, {schedulingv1.GroupName, scheduling.PostStartHookName, scheduling.AddSystemPriorityClasses()}} {
		if !config.MergedResourceConfig.AnyResourceForGroupEnabled(hook.group) {
			continue
		}
		early := sync.OnceValue(func() error {
			return hook.run(server.PostStartHookContext{Context: ctx, LoopbackClientConfig: config.LoopbackClientConfig})
		})
		go early() //nolint:errcheck // the hook below gets the error
		config.DisabledPostStartHooks.Insert(hook.name)
		started[hook.name] = func(hookContext server.PostStartHookContext) error {
			if early() == nil {
				return nil
			}
			return hook.run(hookContext) // on a slow machine, its time can run out before the server serves
		}
	}
	return func(apiServer *server.GenericAPIServer) error {
		for name, hook := range started {
			config.DisabledPostStartHooks.Delete(name)
			if err := apiServer.AddPostStartHook(name, hook); err != nil {
				return err
			}
		}
		return nil
	}
}
