// Package server runs one embedded component, or all of them, as this process.
// It alone links Kubernetes' servers and etcd.
package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/headroom"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/fakenode/storage"
	"github.com/scalesim/scalesim/internal/kube"
)

// Main runs "COMPONENT PROFILE [FLAG...]" or a guarded command, and returns the exit code.
func Main(args []string) int {
	return proc.Main(args, func(args []string) error { return run(context.Background(), args[0], args[2:]) })
}

// run takes the profile from the record; the argument that names it is for people who list processes.
func run(ctx context.Context, name string, args []string) error {
	if name == controlplane.ClockKeeper {
		return keepClock(args)
	}
	// User agents, and with them field managers, are made from the program's name.
	os.Args[0] = name
	record, err := controlplane.ReadRecord()
	if err := errors.Join(err, setKubernetesVersion(), startProfile(name)); err != nil {
		return err
	}
	if name == controlplane.ControllerManager || name == controlplane.Scheduler {
		if err := offerMetrics(name); err != nil {
			return err
		}
	}
	switch {
	case name == controlplane.Host:
		os.Args[0] = controlplane.APIServer
		headroom.UseHugePages()
		go headroom.PaceCollections()
		go headroom.SpareStackGrowth()
		sharePods()
		return runHost(ctx, record)
	case record.Settings.Profile == controlplane.Stock:
	case name == controlplane.APIServer:
		headroom.UseHugePages()
		headroom.SpareCollections(192, 80)
		go headroom.SpareStackGrowth()
	default:
		headroom.SpareCollections(32, 100)
	}
	return component{name: name, record: record, args: args, log: os.Stderr}.run(ctx)
}

// component is one start of one part of the control plane.
type component struct {
	name   string
	record controlplane.Record
	args   []string
	log    *os.File
	// host is nil if the component has the process to itself.
	host *host
}

func (c component) run(ctx context.Context) error {
	switch c.name {
	case controlplane.Etcd:
		return c.runEtcd(ctx)
	case controlplane.APIServer:
		return c.runAPIServer(ctx)
	case controlplane.ControllerManager:
		return c.runControllerManager(ctx)
	case controlplane.Scheduler:
		return c.runScheduler(ctx)
	case controlplane.KWOK:
		return c.runKWOK(ctx)
	}
	return fmt.Errorf("unknown component %q", c.name)
}

func (c component) runKWOK(ctx context.Context) error {
	if len(c.args) != 1 {
		return errors.New("kwok takes the path of its configuration")
	}
	controller, err := kwok.ReadConfig(c.args[0])
	if err != nil {
		return err
	}
	config, err := controlplane.LoadKubeconfig(controlplane.KubeconfigFile)
	if err != nil {
		return err
	}
	controller.Kubeconfig, controller.Log = controlplane.KubeconfigFile, c.log
	c.host.connect(config, c.name)
	if !c.record.Embedded() {
		return kwok.Run(ctx, config, controller)
	}
	shared, err := c.clock(controller.Name)
	if err != nil {
		return err
	} else if shared != nil {
		controller.Clock = shared
		config.Wrap(shared.HoldForRequests)
	}
	client, err := kube.New(config)
	if err == nil && c.host == nil {
		err = offerMetrics(controller.Name)
	}
	if err != nil {
		return err
	}
	controller.EventsFile = string(controlplane.KubeletEvents)
	controller.NoRealNodes = true
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return kwok.Run(ctx, config, controller) })
	group.Go(func() error { return storage.Provision(ctx, client.Typed) })
	return group.Wait()
}

func mergeFlags(component string, sets cliflag.NamedFlagSets) *pflag.FlagSet {
	flags := pflag.NewFlagSet(component, pflag.ContinueOnError)
	flags.Usage = func() {}
	for _, set := range sets.FlagSets {
		flags.AddFlagSet(set)
	}
	return flags
}

// parseFlags does for a component's options what upstream's command does before it runs.
func (c component) parseFlags(sets cliflag.NamedFlagSets, globals compatibility.ComponentGlobalsRegistry, logging *logs.Options) error {
	if err := mergeFlags(c.name, sets).Parse(c.args); err != nil {
		return err
	}
	// The rest holds for a whole process, so in a host the API server does it for all.
	if c.host != nil && c.name != controlplane.APIServer {
		return nil
	}
	if err := globals.Set(); err != nil {
		return err
	}
	logs.InitLogs()
	return logsapi.ValidateAndApply(logging, globals.FeatureGateFor(compatibility.DefaultKubeComponent))
}

// awaitAPIServer spares a component its own wait, which polls once a second.
func (c component) awaitAPIServer(ctx context.Context) error {
	config, err := controlplane.LoadKubeconfig(controlplane.ComponentKubeconfig(c.name))
	if err != nil {
		return err
	}
	c.host.connect(config, c.name)
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	return controlplane.Poll(ctx, 25*time.Millisecond, func() error {
		return client.Typed.Discovery().RESTClient().Get().AbsPath("/readyz/informer-sync").MaxRetries(0).Do(ctx).Error()
	})
}

// startProfile takes a CPU profile until SIGUSR1, and a heap profile then, if
// $SCALESIM_PPROF is set.
func startProfile(name string) error {
	if os.Getenv("SCALESIM_PPROF") == "" {
		return nil
	}
	file, err := os.Create("logs/" + name + ".pprof")
	if err != nil {
		return err
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGUSR1)
	go func() {
		<-stop
		pprof.StopCPUProfile()
		_ = file.Close()
		if heap, err := os.Create("logs/" + name + ".heap.pprof"); err == nil {
			runtime.GC()
			_ = pprof.WriteHeapProfile(heap) // a profile that is cut short shows it when read
			_ = heap.Close()
		}
	}()
	return pprof.StartCPUProfile(file)
}
