// Bench times scalesim beside kwokctl, from no cluster to every pod Ready.
//
//	go run -C bench . --nodes 1000 --pods 10000
//	go run -C bench . --nodes 5000 --pods 0 --peer=false --idle 10m --pairs 1
//	go run -C bench . --scenario smoke --peer=false
//
// It builds the contenders into bench/bin and runs --pairs rounds, each the peer
// and then every one of --profiles. Medians go to stdout as Markdown and
// progress to stderr. Relative paths start from bench/; -h lists every flag.
//
// # The contenders
//
// scalesim is "scalesim up --nodes N --pods P --profile X", built from this
// checkout unless --scalesim names a binary. With --scenario the command is
// "scalesim run", and only its whole time is measured.
//
// The peer is "kwokctl create cluster --runtime binary --disable-qps-limits"
// with stock binaries of the module versions that scalesim links, bound to
// 127.0.0.1 and otherwise at its defaults. A concurrent protobuf client then
// creates the same nodes and Deployments and waits by watch. Nothing is
// downloaded at run time, and the user's kubeconfig and clusters are left alone.
//
// # The figures
//
// CPU, peak memory and API writes are read when the clock stops. The driver is
// the scalesim command, or kwokctl and the client; the components are what it
// leaves running. Peak memory is VmHWM on Linux; elsewhere it is only the
// resident size when sampled. The sum of peaks counts the pages of scalesim's
// one binary again in each process, so a second figure takes off what the
// components share at the end (RSS less PSS). The driver stays in it whole.
// API writes are all mutating requests since the API server started, refused
// ones included.
//
// A run counts only if paged lists then show every pod Ready in time with an IP
// of its own, and no node that is or was NotReady. The first run that fails
// ends the benchmark with status 1. The peer alone may repeat an IP, as
// upstream's KWOK now and then does; that is only reported.
//
// With --idle each cluster is then held for that long while its nodes are
// watched, and the cost of the hold gets a table of its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	size
	pairs    int
	profiles []string
	peer     bool
	scalesim string
	scenario string
	idle     time.Duration
	timeout  time.Duration
}

func main() { os.Exit(exitCode(os.Args[1:])) }

func exitCode(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A closed pipe would otherwise end the process before its cleanup.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	var err error
	if len(args) > 0 && args[0] == clientCommand {
		err = runClient(ctx, args[1:])
	} else {
		opts, usageErr := parseOptions(args)
		if usageErr != nil {
			progress("bench: %v", usageErr)
			return 2
		}
		err = benchmark(ctx, opts)
	}
	if err == nil {
		return 0
	}
	progress("bench: %v", err)
	if ctx.Err() != nil {
		return 130
	}
	return 1
}

func parseOptions(args []string) (options, error) {
	var opts options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.IntVar(&opts.Nodes, "nodes", 100, "nodes to create")
	flags.IntVar(&opts.Pods, "pods", 1000, "pods to create, in Deployments of 100")
	flags.IntVar(&opts.pairs, "pairs", 3, "rounds; each runs every contender once")
	profiles := flags.String("profiles", "turbo,fast,stock", "scalesim profiles to run; empty for the peer alone")
	flags.BoolVar(&opts.peer, "peer", true, "run kwokctl too")
	flags.StringVar(&opts.scalesim, "scalesim", "", "`path` of a scalesim binary (default: build the checkout)")
	flags.StringVar(&opts.scenario, "scenario", "", "time the whole of scalesim run with this `scenario`, in place of up")
	flags.DurationVar(&opts.idle, "idle", 0, "hold each cluster for this long and report what that costs")
	flags.DurationVar(&opts.timeout, "timeout", 2*time.Hour, "longest time for one run, without its hold")
	_ = flags.Parse(args) // exits on an error
	opts.profiles = strings.FieldsFunc(*profiles, func(r rune) bool { return r == ',' || r == ' ' })

	switch {
	case flags.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case opts.Nodes < 1 || opts.pairs < 1 || opts.timeout <= 0:
		return opts, errors.New("--nodes, --pairs and --timeout must be above zero")
	case opts.Pods < 0 || opts.idle < 0:
		return opts, errors.New("--pods and --idle must not be negative")
	case opts.Pods > opts.Nodes*podsPerNode:
		return opts, fmt.Errorf("%d pods do not fit on %d nodes of %d pods", opts.Pods, opts.Nodes, podsPerNode)
	case opts.scenario != "" && (opts.peer || opts.idle > 0):
		return opts, errors.New("--scenario needs --peer=false, and takes no --idle")
	case !opts.peer && len(opts.profiles) == 0:
		return opts, errors.New("nothing to run: --peer is false and --profiles is empty")
	}
	for i, profile := range opts.profiles {
		if !slices.Contains([]string{"turbo", "fast", "stock"}, profile) || slices.Contains(opts.profiles[:i], profile) {
			return opts, fmt.Errorf("--profiles takes turbo, fast and stock, once each, not %q", *profiles)
		}
	}
	return opts, nil
}

// benchmark alternates the contenders, so that drift in the machine's speed
// falls on all of them alike.
func benchmark(ctx context.Context, opts options) error {
	contenders, err := buildContenders(ctx, opts)
	if err != nil {
		return err
	}
	results := results{size: opts.size, Scenario: opts.scenario, Machine: describeMachine()}
	for round := 1; round <= opts.pairs; round++ {
		for _, c := range contenders {
			label := fmt.Sprintf("round %d of %d, %s", round, opts.pairs, c.name())
			progress("%s: starting", label)
			measured, err := measure(ctx, c, opts)
			if err != nil {
				return fmt.Errorf("%s: %w", label, err)
			}
			progress("%s: %.1f s, verified", label, measured.Seconds)
			results.Runs = append(results.Runs, measured)
		}
	}
	_, err = fmt.Print(results.markdown())
	return err
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
