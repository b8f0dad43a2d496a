// Package components runs one embedded component as the whole of this process.
// It alone links Kubernetes' servers and etcd.
package components

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/scalesim/scalesim/internal/cluster"
	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/sim/kwok"
	"github.com/scalesim/scalesim/internal/sim/storage"
)

// Main runs "COMPONENT PROFILE [FLAG...]" or a guarded command, and returns the exit code.
func Main(args []string) int {
	code, err := 1, proc.Attach()
	switch {
	case err != nil:
	case len(args) < 2:
		err = errors.New("too few arguments for a component")
	case args[0] == proc.GuardComponent:
		code, err = proc.Guard(args[1:])
	default:
		err = run(context.Background(), args[0], args[1] == cluster.Fast, args[2:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
	}
	return code
}

func run(ctx context.Context, name string, fast bool, args []string) error {
	// User agents, and with them field managers, are made from the program's name.
	os.Args[0] = name
	if err := errors.Join(setKubernetesVersion(), startProfile(name)); err != nil {
		return err
	}
	if fast && name == cluster.APIServer {
		SpareCollections(192, 80)
	} else if fast {
		SpareCollections(32, 100)
	}
	record, err := cluster.ReadRecord()
	if err != nil {
		return err
	}
	switch name {
	case cluster.Etcd:
		return runEtcd(fast)
	case cluster.APIServer:
		return runAPIServer(ctx, record, fast, args)
	case cluster.ControllerManager:
		return runControllerManager(ctx, record.Settings, args)
	case cluster.Scheduler:
		return runScheduler(ctx, record.Settings, args)
	case cluster.KWOK:
		return runKWOK(ctx, record.Embedded(), args)
	}
	return fmt.Errorf("unknown component %q", name)
}

// ballast is never touched, so it takes no memory, but the collector counts it.
var ballast []byte

// SpareCollections gives a small heap room to grow between collections, unless
// the user set GOGC. A higher GOGC would do the same, but would also multiply a large heap.
func SpareCollections(mebibytes, gcPercent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
		ballast = make([]byte, mebibytes<<20)
		runtime.KeepAlive(ballast)
	}
}

func runKWOK(ctx context.Context, embedded bool, args []string) error {
	if len(args) != 1 {
		return errors.New("kwok takes the path of its configuration")
	}
	controller, err := kwok.ReadConfig(args[0])
	if err != nil {
		return err
	}
	config, err := cluster.LoadKubeconfig(cluster.KubeconfigFile)
	if err != nil {
		return err
	}
	controller.Kubeconfig = cluster.KubeconfigFile
	if !embedded {
		return kwok.Run(ctx, config, controller)
	}
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return kwok.Run(ctx, config, controller) })
	group.Go(func() error { return storage.Provision(ctx, client.Typed) })
	return group.Wait()
}

// parseFlags does for a component's options what upstream's command does before it runs.
func parseFlags(sets cliflag.NamedFlagSets, args []string, globals compatibility.ComponentGlobalsRegistry, logging *logs.Options) error {
	flags := pflag.NewFlagSet(os.Args[0], pflag.ContinueOnError)
	flags.Usage = func() {}
	for _, set := range sets.FlagSets {
		flags.AddFlagSet(set)
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := globals.Set(); err != nil {
		return err
	}
	logs.InitLogs()
	return logsapi.ValidateAndApply(logging, globals.FeatureGateFor(compatibility.DefaultKubeComponent))
}

// awaitAPIServer spares a component its own wait, which polls once a second.
func awaitAPIServer(ctx context.Context, component string) error {
	config, err := cluster.LoadKubeconfig(cluster.ComponentKubeconfig(component))
	if err != nil {
		return err
	}
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return client.Typed.Discovery().RESTClient().Get().AbsPath("/readyz/informer-sync").MaxRetries(0).Do(ctx).Error() == nil, nil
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
