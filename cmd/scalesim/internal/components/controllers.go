package components

import (
	"context"
	"os"

	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	schedulerapp "k8s.io/kubernetes/cmd/kube-scheduler/app"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"github.com/scalesim/scalesim/internal/cluster"
)

func runControllerManager(ctx context.Context, fast bool, args []string) error {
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
	if fast {
		config.Kubeconfig.Wrap(muteNormalEvents())
	}
	if err := awaitAPIServer(ctx, cluster.ControllerManager, "/healthz"); err != nil {
		return err
	}
	return app.Run(ctx, config.Complete())
}

func runScheduler(ctx context.Context, fast bool, args []string) error {
	opts := scheduleroptions.NewOptions()
	if err := parseFlags(*opts.Flags, args, opts.ComponentGlobalsRegistry, opts.Logs); err != nil {
		return err
	}
	if err := awaitAPIServer(ctx, cluster.Scheduler, "/readyz/informer-sync"); err != nil {
		return err
	}
	config, scheduler, err := schedulerapp.Setup(ctx, opts)
	if err != nil {
		return err
	}
	if fast {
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
