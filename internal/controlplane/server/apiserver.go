package server

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	registry "k8s.io/apiserver/pkg/registry/generic"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	kubecontrolplane "k8s.io/kubernetes/pkg/controlplane"
	controlplaneserver "k8s.io/kubernetes/pkg/controlplane/apiserver"
	"k8s.io/kubernetes/pkg/generated/openapi"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

func (c component) runAPIServer(ctx context.Context) error {
	opts := options.NewServerRunOptions()
	if err := c.parseFlags(opts.Flags(), opts.GenericServerRunOptions.ComponentGlobalsRegistry, opts.Logs); err != nil {
		return err
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	listener, err := net.FileListener(proc.Inherited(0))
	if err != nil {
		return err
	}
	opts.SecureServing.Listener = listener
	opts.SecureServing.BindPort = listener.Addr().(*net.TCPAddr).Port
	if slices.Contains(opts.Metrics.DisabledMetrics, controlplane.AdmissionPluginMetric) {
		opts.Admission.GenericAdmission.Decorators = nil // they would still time every plugin
	}
	completed, err := opts.Complete(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return err
	}
	if c.host != nil {
		c.host.configured.give(int(opts.Logs.Verbosity))
	}
	if err := awaitEtcd(ctx); err != nil {
		return err
	}
	counter, pods := &requestCounter{}, &podRoutes{}
	config, err := c.apiServerConfig(ctx, completed, counter, pods)
	if err != nil {
		return err
	}
	counter.measureStorage(config, c.record.Settings.SkipsWork())
	installControls(&config.Aggregator.GenericConfig.Config, counter, pods, c.host)
	var holdReadiness func(*genericserver.GenericAPIServer) error
	if c.host != nil {
		holdReadiness = startDefaultsEarly(ctx, config.KubeAPIs.ControlPlane.Generic)
	}
	completedConfig, err := config.Complete()
	if err != nil {
		return err
	}
	server, err := app.CreateServerChain(completedConfig)
	if err != nil {
		return err
	}
	if c.record.Settings.SkipsWork() {
		if err := pods.build(config.KubeAPIs.ControlPlane.Generic); err != nil {
			return err
		}
	}
	server.GenericAPIServer.Handler.NonGoRestfulMux.UnlistedHandle(apicost.Path, counter)
	if err := serveMetrics(ctx, server.GenericAPIServer); err != nil {
		return err
	}
	if holdReadiness != nil {
		if err := holdReadiness(server.GenericAPIServer); err != nil {
			return err
		}
	}
	prepared, err := server.PrepareRun()
	if err != nil {
		return err
	}
	if c.host != nil {
		c.host.handler.give(server.GenericAPIServer.Handler)
	}
	return prepared.Run(ctx)
}

// awaitEtcd keeps writes away until etcd has checked its data, however long that takes.
func awaitEtcd(ctx context.Context) error {
	return controlplane.Poll(ctx, 5*time.Millisecond, func() error {
		_, err := os.Stat(controlplane.EtcdReady)
		return err
	})
}

// apiServerConfig assembles the three servers that make up kube-apiserver.
// app.NewConfig does the same, but leaves no moment to change the generic
// configuration before the others copy from it.
func (c component) apiServerConfig(ctx context.Context, opts options.CompletedOptions, counter *requestCounter, pods *podRoutes) (*app.Config, error) {
	generic, informers, storage, err := controlplaneserver.BuildGenericConfig(opts.CompletedOptions,
		[]*runtime.Scheme{legacyscheme.Scheme, apiextensions.Scheme, aggregatorscheme.Scheme, metricsScheme()},
		kubecontrolplane.DefaultAPIResourceConfigSource(), openapi.GetOpenAPIDefinitions, opts.InformerName)
	if err != nil {
		return nil, err
	}
	reachEtcd := func(upstream registry.RESTOptionsGetter) registry.RESTOptionsGetter { return upstream }
	if c.host != nil {
		etcd, err := c.host.etcd.take(ctx)
		if err := errors.Join(err, c.host.connectLoopback(generic, informers)); err != nil {
			return nil, err
		}
		reachEtcd = newDirectStorage(etcd, opts.Etcd).inPlaceOf
	}
	pods.RESTOptionsGetter = reachEtcd(generic.RESTOptionsGetter)
	generic.RESTOptionsGetter = pods
	generic.EgressSelector = loopbackOnly(informers.Core().V1().Services().Lister())
	counter.install(generic)
	installReader(generic)

	config := &app.Config{Options: opts}
	var services webhook.ServiceResolver
	var initializers []admission.PluginInitializer
	config.KubeAPIs, services, initializers, err = app.CreateKubeAPIServerConfig(opts, generic, informers, storage)
	if err != nil {
		return nil, err
	}
	record := c.record
	if record.Settings.OwnsAllNodes {
		generic.AdmissionControl = admission.NewChainHandler(generic.AdmissionControl, provisionedNodes{record.Owner, record.Settings.NodeStartDelay})
	}
	if record.Settings.SkipsWork() {
		generic.AdmissionControl = admission.NewChainHandler(generic.AdmissionControl, untrackedFields{}, readyNodes{})
	}
	plane := config.KubeAPIs.ControlPlane
	webhookAuth := webhook.NewDefaultAuthenticationInfoResolverWrapper(
		plane.ProxyTransport, generic.EgressSelector, generic.LoopbackClientConfig, generic.TracerProvider)
	config.ApiExtensions, err = controlplaneserver.CreateAPIExtensionsConfig(
		*generic, informers, initializers, opts.CompletedOptions, opts.MasterCount, services, webhookAuth)
	if err != nil {
		return nil, err
	}
	custom := &config.ApiExtensions.ExtraConfig.CRDRESTOptionsGetter
	*custom = reachEtcd(*custom)
	config.Aggregator, err = controlplaneserver.CreateAggregatorConfig(
		*generic, opts.CompletedOptions, informers, services, plane.ProxyTransport, plane.PeerProxy, initializers)
	return config, err
}
