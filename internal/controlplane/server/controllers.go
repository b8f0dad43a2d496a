package server

import (
	"context"
	"fmt"
	"net/http"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/configz"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	schedulerapp "k8s.io/kubernetes/cmd/kube-scheduler/app"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/server/placement"
)

func (c component) runControllerManager(ctx context.Context) error {
	opts, err := options.NewKubeControllerManagerOptions()
	if err != nil {
		return err
	}
	known, disabled, aliases := app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases()
	if err := c.parseFlags(opts.Flags(known, disabled, aliases), opts.ComponentGlobalsRegistry, opts.Logs); err != nil {
		return err
	}
	config, err := opts.Config(ctx, known, disabled, aliases)
	if err != nil {
		return err
	}
	if !(app.ControllerContext{ComponentConfig: config.ComponentConfig}).IsControllerEnabled(app.NewControllerDescriptors()[names.ServiceAccountController]) {
		return fmt.Errorf(`--controllers leaves out %s, without which no pod can be created: name it, or begin the list with "*"`, names.ServiceAccountController)
	}
	c.host.connect(config.Kubeconfig, c.name)
	if mayDropEvents(c.record.Settings) {
		config.Kubeconfig.Wrap(muteNormalEvents())
	}
	config.Kubeconfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return servingIsHealthy{next} })
	if err := c.awaitAPIServer(ctx); err != nil {
		return err
	}
	shared, err := c.clock(c.name)
	if shared != nil && err == nil {
		err = runJobsOn(ctx, shared, config)
		config.Kubeconfig.Wrap(shared.HoldForRequests)
	}
	if err != nil {
		return err
	}
	defer configz.Delete(app.ConfigzName) // a host may start it again
	return app.Run(ctx, config.Complete())
}

// servingIsHealthy lets the controllers start as soon as the API server serves.
// Its full health also waits for the default roles, which it begins to write
// only after a second's sleep, and which these controllers do not use.
type servingIsHealthy struct{ next http.RoundTripper }

func (s servingIsHealthy) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path == "/healthz" {
		request = request.Clone(request.Context())
		request.URL.Path = "/healthz/ping"
	}
	return s.next.RoundTrip(request)
}

func (c component) runScheduler(ctx context.Context) error {
	settings, opts := c.record.Settings, scheduleroptions.NewOptions()
	if err := c.parseFlags(*opts.Flags, opts.ComponentGlobalsRegistry, opts.Logs); err != nil {
		return err
	}
	if err := c.awaitAPIServer(ctx); err != nil {
		return err
	}
	if err := c.host.connectScheduler(); err != nil {
		return err
	}
	shared, err := c.clock(c.name)
	if err != nil {
		return err
	}
	config, scheduler, err := setUpScheduler(ctx, shared, opts)
	if err != nil {
		return err
	}
	if err := offerAttempts(); err != nil {
		return err
	}
	if settings.SkipsWork() && len(settings.Scheduler) == 0 {
		scheduler.Profiles[corev1.DefaultSchedulerName] = placement.Cheaper(scheduler.Profiles[corev1.DefaultSchedulerName])
	}
	if mayDropEvents(settings) {
		for name, profile := range scheduler.Profiles {
			scheduler.Profiles[name] = quietProfile{profile}
		}
	}
	go func() {
		if scheduler.WaitForHandlersSync(ctx) == nil {
			// It also waits for kinds that have no handler, and for ever if one is not served.
			config.InformerFactory.WaitForCacheSync(ctx.Done())
			_ = os.WriteFile(controlplane.SchedulerReady, nil, 0o600) // the parent's wait reports its absence
		}
	}()
	return schedulerapp.Run(ctx, config, scheduler)
}
