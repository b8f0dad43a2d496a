// Package cli turns command lines into calls, and their outcomes into output
// and exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// The exit codes.
const (
	exitPassed      = 0
	exitFailed      = 1
	exitBadInput    = 2
	exitEnvironment = 3
	exitInterrupted = 130
)

// Streams are the command's standard streams. Results go to Out, progress to Err.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// app is what every command shares.
type app struct {
	Streams
	progress *progress
	// json is stdout once -o json has taken it from Out.
	json    io.Writer
	timeout time.Duration
	// started says that the command line was understood.
	started bool
	// changes takes word from beginChanges.
	changes chan struct{}
	// resumed says that an interrupt ended a pause, and so leaves the verdict as it is.
	resumed bool
	// lines delivers what is typed during pauses.
	lines <-chan struct{}
}

// Main runs a command line and returns the exit code.
func Main(args []string, streams Streams) int {
	// client-go logs what it retries; what matters of that is reported as errors.
	klog.SetLogger(logr.Discard())
	// cobra adds the global flags to every command, and Kubernetes puts a --version of its own there.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)
	streams.Out = ignoreClosedPipe(streams.Out)
	a := &app{Streams: streams, progress: newProgress(streams.Err), changes: make(chan struct{})}
	ctx, stop := a.interruptible()
	defer stop()

	root := a.rootCommand()
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)
	command, err := root.ExecuteContextC(ctx)
	a.progress.clear()
	switch {
	case err == nil:
		return exitPassed
	case !a.started:
		a.progress.print(fmt.Sprintf("Error: %v\nSee `%s --help`.", err, command.CommandPath()))
		return exitBadInput
	}
	if _, shown := errors.AsType[reported](err); !shown {
		a.progress.print("Error: " + err.Error())
	}
	return exitCode(err)
}

// interruptible lets the first Ctrl-C wind the command down, and exits at the second.
func (a *app) interruptible() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// Output that is piped to a reader who has left must not end the command.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		if _, ok := <-signals; !ok {
			return
		}
		cancel(outcome.ErrInterrupted)
		a.progress.Phase("interrupted: winding down; interrupt again to exit at once")
		if _, ok := <-signals; ok {
			os.Exit(exitInterrupted)
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel(nil)
	}
}

// reported is an error that the command's output has already explained.
type reported struct{ error }

func (r reported) Unwrap() error { return r.error }

func exitCode(err error) int {
	_, failed := errors.AsType[*outcome.Failure](err)
	_, invalid := errors.AsType[*outcome.InputError](err)
	_, problems := errors.AsType[input.Problems](err)
	switch {
	case errors.Is(err, outcome.ErrInterrupted):
		return exitInterrupted
	case invalid || problems:
		return exitBadInput
	case failed:
		return exitFailed
	}
	return exitEnvironment
}

// asInput blames the user's input for an error, if there is one.
func asInput(err error) error {
	if err == nil {
		return nil
	}
	return &outcome.InputError{Err: err}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "scalesim",
		Short: "Kubernetes scale tests on fake nodes, from nothing to a verdict",
		Long: `scalesim starts a real Kubernetes control plane (or uses your cluster), installs
KWOK, creates fake nodes and workloads, and tells you whether the pods became
Ready and how fast.

Exit codes: 0 passed, 1 an expectation, limit or comparison failed, 2 bad input,
3 the environment failed, 130 interrupted.`,
		Version:       currentVersions().String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().DurationVar(&a.timeout, "timeout", 0, "bound the whole command, such as 10m (default: no limit while there is progress)")
	root.PersistentFlags().BoolVarP(&a.progress.quiet, "quiet", "q", false, "print no progress, only results, warnings and errors")
	root.Flags().Bool("version", false, "print the versions of scalesim and of what it embeds")
	root.SetVersionTemplate("{{.Version}}")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("Clusters", a.upCommand(), a.installCommand(), a.listCommand(), a.statusCommand(), a.kubeconfigCommand(), a.logsCommand(), a.prometheusCommand(),
		a.snapshotCommand(), a.stopCommand(), a.downCommand(), a.manifestsCommand())
	group("Scenarios", a.runCommand(), a.auditCommand(), a.validateCommand(), a.cloneCommand(), a.scenariosCommand(), a.schemaCommand(), a.stateCommand())
	group("Results", a.reportCommand(), a.replayCommand(), a.compareCommand())
	root.AddCommand(a.versionCommand(), a.loginCommand())
	return root
}

// do adapts a command's work to cobra, under --timeout.
func (a *app) do(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if a.timeout < 0 {
			return errors.New("--timeout must not be negative")
		}
		a.started = true
		ctx := command.Context()
		if a.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, a.timeout, outcome.Timeout(a.timeout))
			defer cancel()
		}
		err := a.bounded(ctx, inputMemoryLimit(), func() error { return work(ctx, args) })
		if err != nil && !a.resumed && errors.Is(context.Cause(ctx), outcome.ErrInterrupted) && !errors.Is(err, outcome.ErrInterrupted) {
			return outcome.ErrInterrupted
		}
		return err
	}
}

// printf writes a result.
func (a *app) printf(format string, args ...any) error {
	a.progress.clear()
	_, err := fmt.Fprintf(a.Out, format, args...)
	return err
}

// pipe is an output whose reader may leave early, as head does. The rest of the
// output is then dropped, so that the command still ends with its own verdict.
type pipe struct{ file *os.File }

func ignoreClosedPipe(w io.Writer) io.Writer {
	if file, ok := w.(*os.File); ok && !isTerminal(w) {
		return pipe{file}
	}
	return w
}

func (p pipe) Write(data []byte) (int, error) {
	n, err := p.file.Write(data)
	if readerLeft(err) {
		return len(data), nil
	}
	return n, err
}

// watchReader tells of a reader that has left, without waiting for a write to fail.
func (p pipe) watchReader(ctx context.Context, left context.CancelCauseFunc) {
	for watched := []unix.PollFd{{Fd: int32(p.file.Fd())}}; ctx.Err() == nil; {
		if n, _ := unix.Poll(watched, 1000); n > 0 { // an error is a signal that has interrupted it
			if watched[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
				left(syscall.EPIPE)
			}
			return
		}
	}
}

func (p pipe) Stat() (os.FileInfo, error) { return p.file.Stat() }

func readerLeft(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// sameDestination says whether what went to one stream is seen by the reader of the other.
func sameDestination(a, b io.Writer) bool {
	stat := func(w io.Writer) (info os.FileInfo) {
		if file, ok := w.(interface{ Stat() (os.FileInfo, error) }); ok {
			info, _ = file.Stat() // without it, they count as different
		}
		return info
	}
	return os.SameFile(stat(a), stat(b))
}
