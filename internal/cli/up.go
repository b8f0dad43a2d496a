package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// maxPods is several times what one Kubernetes cluster is built for.
const maxPods = 1_000_000

func (a *app) upCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "up",
		Short: "Start a cluster with fake nodes and pods, and wait until they are Ready",
		Long: `Starts the embedded cluster (or uses the one that --kubeconfig or --context names),
installs KWOK, creates nodes and workloads, and returns when all are Ready.
They keep running until "scalesim down".

Running it again changes nothing. Other numbers converge to them, and a number
that is left out stays as it was. A stopped cluster comes back as it was.`,
		Example: `  scalesim up --nodes 100 --pods 1000
  scalesim up --config cluster.yaml
  scalesim up -f manifests/
  scalesim up -f ./chart --set replicas=500`,
		Args: cobra.NoArgs,
	}
	var nodes, pods int
	var files, rules []string
	var config string
	var recursive, events bool
	var options lifecycle.UpOptions
	flags := command.Flags()
	flags.IntVar(&nodes, "nodes", lifecycle.DefaultNodes, "fake nodes, each with 64 CPUs, 512Gi and room for 110 pods")
	flags.IntVar(&pods, "pods", lifecycle.DefaultPods, "pods, in Deployments of up to 100 replicas; none with -f or --config")
	flags.StringVar(&config, "config", "", "take the cluster's settings, nodes, stages and rules from this scenario; --set gives its parameters")
	flags.StringArrayVarP(&files, "filename", "f", nil, "manifests to apply: a file, a folder, a Helm chart, or - for stdin; repeatable")
	flags.BoolVarP(&recursive, "recursive", "R", true, "read the folders inside a folder too")
	flags.BoolVar(&events, "events", false, "keep the control plane's Normal events, and write a kubelet's")
	flags.StringArrayVar(&rules, "rules", nil, "a file of state rules for your own kinds; repeatable")
	flags.BoolVar(&options.Untainted, "untainted", false, "on an existing cluster, let any pod land on the fake nodes")
	flags.BoolVar(&options.Foreground, "foreground", false, "stay until stdin closes or Ctrl-C, then remove everything")
	charts, output := addChartFlags(command), addOutputFlag(command, "text", "json")
	target := addTargetFlags(command).withInstall().withProfile()

	command.RunE = a.do(func(ctx context.Context, _ []string) error {
		t, targetErr := a.target(target)
		if flags.Changed("nodes") {
			options.Nodes = &nodes
		}
		if flags.Changed("pods") {
			options.Pods = &pods
		}
		var eventsErr, filesErr, rulesErr error
		if flags.Changed("events") {
			options.Events = &events
			if t.Existing != nil {
				eventsErr = errors.New("--events configures the embedded cluster, and cannot change an existing one")
			}
		}
		if flags.Changed("config") {
			// A chart is rendered for the cluster that this describes.
			if err := readConfig(&t, config, charts, options, len(files) > 0); err != nil {
				return asInput(errors.Join(targetErr, err))
			}
		}
		renderer := chart.NewRenderer(func() (chart.Cluster, error) { return t.ChartClusterForUp(ctx) })
		options.Charts = renderer
		options.Objects, filesErr = charts.read(renderer, files, recursive, a.In)
		if err := renderer.ClusterErr(); err != nil && targetErr == nil {
			return err
		}
		if len(rules) > 0 {
			options.Rules, rulesErr = scenario.LoadRules(rules...)
		}
		if t.Config != nil && len(rules) > 0 && t.Config.Rules != state.Builtin() {
			rulesErr = errors.New("--rules and the scenario's rules would replace each other: list the file in the scenario")
		}
		filesErr = errors.Join(filesErr, stage.Check(options.Objects), refuseOwnFiles(options.Objects))
		if err := errors.Join(targetErr, a.useFormat(output), inRange("nodes", nodes, installer.MaxNodes), inRange("pods", pods, maxPods), eventsErr, filesErr, rulesErr); err != nil {
			return asInput(err)
		}
		a.progress.warnOf(append(charts.warnings, renderer.Warnings()...))
		if t.Config != nil {
			a.progress.warnOf(t.Config.Warnings)
		}
		a.beginChanges()
		running, err := lifecycle.Up(ctx, t, options)
		if err != nil {
			return a.upFailed(t, options, err)
		}
		err = a.printRunning(t, running, options.Foreground)
		if options.Foreground {
			return errors.Join(err, a.stay(command.Context(), running))
		}
		return err
	})
	return command
}

// readConfig takes the scenario's parameters out of --set, and leaves the rest to the charts.
func readConfig(t *lifecycle.Target, source string, charts *chartFlags, options lifecycle.UpOptions, hasFiles bool) (err error) {
	if source == "" {
		return errors.New("--config is empty")
	}
	if t.Config, charts.set, err = scenario.LoadConfig(source, charts.set); err != nil {
		return err
	}
	if len(charts.set) > 0 && !hasFiles {
		name, _, _ := strings.Cut(charts.set[0], "=")
		return fmt.Errorf("--set %s: the scenario has no such parameter, and no -f leads to a chart", redact.Key(name))
	}
	return lifecycle.CheckConfig(*t, options)
}

// refuseOwnFiles knows the files that are for scalesim, and that no cluster serves.
func refuseOwnFiles(objects []input.Object) error {
	var problems []error
	for _, object := range objects {
		switch {
		case !strings.HasPrefix(object.GetAPIVersion(), "scalesim/"):
		case object.GetKind() == "StateRules":
			problems = append(problems, fmt.Errorf("%s: these are state rules, not a manifest: give them to --rules", object.Source))
		default:
			problems = append(problems, fmt.Errorf("%s: this is a scenario, not a manifest: `scalesim run` runs it, and `scalesim up --config` sets up its cluster", object.Source))
		}
	}
	return errors.Join(problems...)
}

// upJSON is what `up -o json` prints.
type upJSON struct {
	Name       string      `json:"name"`
	Kubeconfig string      `json:"kubeconfig"`
	Namespace  string      `json:"namespace"`
	Nodes      int         `json:"nodes"`
	Pods       result.Pods `json:"pods"`
	Seconds    float64     `json:"seconds"`
}

func (a *app) printRunning(t lifecycle.Target, r *lifecycle.Running, foreground bool) error {
	return errors.Join(a.printf("%s", upSummary(t, r, foreground)),
		a.printJSON(upJSON{cmp.Or(t.Name, lifecycle.DefaultName), r.Kubeconfig, r.Namespace, r.Nodes, r.Pods, metric.InSeconds(r.Took)}))
}

func inRange(flag string, n, most int) error {
	if n < 0 || n > most {
		return fmt.Errorf("--%s is %d and must be from 0 to %s", flag, n, text.Number(most))
	}
	return nil
}

func (a *app) upFailed(t lifecycle.Target, options lifecycle.UpOptions, err error) error {
	if _, stateErr := lifecycle.Kubeconfig(t); options.Foreground || errors.Is(err, errDeclined) || stateErr != nil && t.Existing == nil {
		return err
	}
	a.progress.print(fmt.Sprintf("Error: %v\nWhat was made is left to look at; `%s` removes it.", err, t.Command("down")))
	return reported{err}
}

func upSummary(t lifecycle.Target, running *lifecycle.Running, foreground bool) string {
	var line strings.Builder
	line.WriteString(text.Plural(running.Nodes, "node"))
	// "0 pods" would read as a loss to whoever has some from an earlier -f.
	if running.Pods.Ready+running.Pods.Completed > 0 {
		line.WriteString(" and " + text.Plural(running.Pods.Ready, "pod"))
	}
	line.WriteString(" Ready")
	if running.Pods.Completed > 0 {
		fmt.Fprintf(&line, ", %s Completed,", text.Plural(running.Pods.Completed, "pod"))
	}
	fmt.Fprintf(&line, " in %.1fs.\n\n  export KUBECONFIG=%s\n  kubectl get pods", running.Took.Seconds(), text.ShellQuote(running.Kubeconfig))
	if running.Namespace != "default" {
		line.WriteString(" -n " + running.Namespace)
	}
	if foreground {
		return line.String() + "\n\nRunning until stdin closes or Ctrl-C.\n"
	}
	return line.String() + "\n\nRemove it all with: " + t.Command("down") + "\n"
}

// stay ties the cluster's life to stdin, which closes however its writer ends.
func (a *app) stay(ctx context.Context, running *lifecycle.Running) error {
	waiting, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, a.In) // an error closes it as well as EOF does
	}()
	err := errors.Join(running.Wait(waiting), running.Close(ctx))
	if err == nil && ctx.Err() != nil {
		return reported{outcome.ErrInterrupted}
	}
	return err
}

func (a *app) installCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "install",
		Short: "Install KWOK and its stages on an existing cluster",
		Long: `Applies kwok.yaml, waits until the Stage CRD is established and discoverable,
applies the stages, and proves them with a canary node and pod.`,
		Example: "  scalesim install --context kind-kind",
		Args:    cobra.NoArgs,
	}
	nodes := command.Flags().Int("nodes", 1000, "how many fake nodes KWOK must be able to keep alive")
	target := addTargetFlags(command).withInstall()
	command.RunE = a.do(func(ctx context.Context, _ []string) error {
		t, err := a.target(target)
		if err := errors.Join(err, inRange("nodes", *nodes, installer.MaxNodes)); err != nil {
			return asInput(err)
		}
		if t.Existing == nil {
			return outcome.BadInput("install needs --kubeconfig or --context; `scalesim up` starts an embedded cluster with KWOK")
		}
		a.beginChanges()
		mode, err := lifecycle.Install(ctx, t, *nodes)
		if err != nil {
			return err
		}
		return a.printf("KWOK works on %s (controller: %s).\n\nAdd nodes and pods with: %s\nRemove it with: %s\n",
			t.Existing.Server, mode, t.Command("up"), t.Command("down"))
	})
	return command
}

// chartFlags apply to every chart that -f leads to.
type chartFlags struct {
	values, set        []string
	release, namespace string
	// warnings say what read has left out of exports.
	warnings []string
}

func addChartFlags(command *cobra.Command) *chartFlags {
	c, flags := &chartFlags{}, command.Flags()
	flags.StringArrayVar(&c.values, "values", nil, "a file of values for the charts of -f; repeatable")
	flags.StringArrayVar(&c.set, "set", nil, "a value for the charts of -f, as in Helm: a.b=1,c=2; repeatable")
	flags.StringVar(&c.release, "release", "", "the release name of the charts of -f (default: each chart's name)")
	flags.StringVar(&c.namespace, "release-namespace", "", "the namespace of the charts of -f (default: where other objects go)")
	return c
}

// read returns the objects at the paths, fit to apply.
func (c *chartFlags) read(renderer *chart.Renderer, paths []string, recursive bool, stdin io.Reader) ([]input.Object, error) {
	release := chart.Release{Name: c.release, Namespace: c.namespace}
	var problems []error
	for _, path := range c.values {
		problems = append(problems, release.Values.MergeFile(path))
	}
	for _, text := range c.set {
		problems = append(problems, release.Values.ParseSet(text))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	reader := renderer.Reader(release)
	reader.TopLevel = !recursive
	objects, err := readManifests(reader, paths, stdin, func(text string) { c.warnings = append(c.warnings, text) })
	if given := len(c.values) + len(c.set) + len(c.release) + len(c.namespace); err == nil && given > 0 && !renderer.Used() {
		return nil, errors.New("--values, --set, --release and --release-namespace are for a Helm chart, and -f leads to none")
	}
	return objects, err
}

func readManifests(reader input.Reader, paths []string, stdin io.Reader, warn func(string)) ([]input.Object, error) {
	objects, err := reader.Read(paths, stdin)
	if err == nil {
		objects, err = input.ForApplyWarning(objects, warn)
	}
	if err != nil && !reader.TopLevel {
		reader.TopLevel = true
		if _, topLevelErr := readManifests(reader, paths, nil, warn); topLevelErr == nil {
			err = fmt.Errorf("%w\nthe top level alone is fine: --recursive=false reads only that, as kubectl does", err)
		}
	}
	return objects, err
}
