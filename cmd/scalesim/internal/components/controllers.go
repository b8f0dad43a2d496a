package components

import (
	"context"
	"net/http"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	schedulerapp "k8s.io/kubernetes/cmd/kube-scheduler/app"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"github.com/scalesim/scalesim/internal/cluster"
)

func runControllerManager(ctx context.Context, settings cluster.Settings, args []string) error {
	opts, err := options.NewKubeControllerManagerOptions()
	if err != nil {
		return err
	}
	known, disabled, aliases := app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases()
	if err := parseFlags(opts.Flags(known, disabled, aliases), args, opts.ComponentGlobalsRegistry, opts.Logs); err != nil {
		return err
	}
	config, err := opts.Config(ctx, known, disabled, aliases)
	if err != nil {
		return err
	}
	if dropsNormalEvents(settings) {
		config.Kubeconfig.Wrap(muteNormalEvents())
	}
	config.Kubeconfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return servingIsHealthy{next} })
	if err := awaitAPIServer(ctx, cluster.ControllerManager); err != nil {
		return err
	}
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

func runScheduler(ctx context.Context, settings cluster.Settings, args []string) error {
	opts := scheduleroptions.NewOptions()
	if err := parseFlags(*opts.Flags, args, opts.ComponentGlobalsRegistry, opts.Logs); err != nil {
		return err
	}
	if err := awaitAPIServer(ctx, cluster.Scheduler); err != nil {
		return err
	}
	config, scheduler, err := schedulerapp.Setup(ctx, opts)
	if err != nil {
		return err
	}
	if settings.SavesOnScoring() {
		fullRequested, err := cluster.WatchFullScoring()
		if err != nil {
			return err
		}
		scheduler.Profiles[corev1.DefaultSchedulerName] = newThriftyProfile(scheduler.Profiles[corev1.DefaultSchedulerName], fullRequested)
	}
	if dropsNormalEvents(settings) {
		for name, profile := range scheduler.Profiles {
			scheduler.Profiles[name] = quietProfile{profile}
		}
	}
	go func() {
		if scheduler.WaitForHandlersSync(ctx) == nil {
			_ = os.WriteFile(cluster.SchedulerReady, nil, 0o600) // the parent's wait reports its absence
		}
	}()
	return schedulerapp.Run(ctx, config, scheduler)
}
