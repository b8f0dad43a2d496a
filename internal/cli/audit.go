package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/audit"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

type auditFlags struct {
	audit.Options
	target  *targetFlags
	charts  *chartFlags
	output  *outputFlag
	samples []string
	out     string
	print   bool
}

func (a *app) auditCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "audit --binary PATH -f MANIFESTS --sample FILE",
		Short: "Find an operator's scale bugs, with no scenario",
		Long: `Runs your build of an operator as its manifests would, on a cluster of its own.
It copies the sample, rests, kills the operator, fails its requests, adds
unrelated objects, restarts it and deletes the copies. It then reports what does
not scale, and exits 1 if any finding is an error.`,
		Example: `  scalesim audit --binary bin/manager -f charts/widget --sample config/samples/widget.yaml
  scalesim audit --binary controller=bin/controller --binary webhook=bin/webhook -f install.yaml --sample cert.yaml
  scalesim audit --binary bin/manager -f config/default --sample widget.yaml --print > scale.yaml`,
		Args: cobra.NoArgs,
	}
	f := &auditFlags{
		target: (&targetFlags{command: command, controller: controllers[0]}).withProfile(),
		charts: addChartFlags(command), output: addOutputFlag(command, "text", "json"),
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.Binaries, "binary", nil, "the operator's program; with several Deployments, DEPLOYMENT=PATH for each")
	flags.StringArrayVarP(&f.Paths, "filename", "f", nil, "its manifests: a file, a folder, a kustomization, a Helm chart, or - for stdin; repeatable")
	flags.StringArrayVar(&f.samples, "sample", nil, "a file with an object that the operator acts on, and what that refers to; repeatable")
	flags.StringArrayVar(&f.Rules, "rules", nil, "a file of state rules, if the sample's kind has no Ready condition; repeatable")
	flags.IntVar(&f.Size, "size", audit.DefaultSize, "how many copies of the sample to grow to")
	flags.StringVar(&f.out, "out", "scalesim-results", "where results go; earlier ones there move to its previous/ folder")
	flags.BoolVar(&f.print, "print", false, "print the scenario in place of running it")
	command.RunE = a.do(func(ctx context.Context, _ []string) error { return a.audit(ctx, f) })
	return command
}

func (f *auditFlags) check() error {
	switch {
	case len(f.Binaries) == 0 || len(f.Paths) == 0 || len(f.samples) == 0:
		return errors.New("an audit needs the operator's program (--binary), its manifests (-f) and an object that it acts on (--sample)")
	case f.print && f.output.format == "json":
		return errors.New("--print gives a scenario and no result, so it does not go with -o json")
	case slices.Contains(f.Paths, "-") && (f.print || slices.Contains(f.samples, "-")):
		return errors.New("-f - goes with neither --print nor --sample -: save the manifests to a file")
	}
	return nil
}

func (a *app) audit(ctx context.Context, f *auditFlags) error {
	t, targetErr := a.target(f.target)
	if err := errors.Join(targetErr, f.check(), a.useFormat(f.output)); err != nil {
		return asInput(err)
	}
	if i := slices.Index(f.Paths, "-"); i >= 0 {
		saved, err := a.saveStdin()
		if err != nil {
			return err
		}
		defer func() { _ = os.Remove(saved) }()
		f.Paths[i] = saved
	}
	var manifestsErr, samplesErr error
	renderer := chart.NewRenderer(func() (chart.Cluster, error) { return chart.Embedded(t.KubernetesVersion, nil) })
	f.Manifests, manifestsErr = f.charts.read(renderer, f.Paths, true, nil)
	f.Samples, samplesErr = input.Read(f.samples, a.In)
	f.Charts = audit.Charts{Values: f.charts.values, Set: f.charts.set, Release: f.charts.release, Namespace: f.charts.namespace}
	if err := errors.Join(manifestsErr, samplesErr); err != nil {
		return asInput(err)
	}
	job, err := audit.New(f.Options)
	if err != nil {
		return asInput(err)
	}
	planned, err := job.Plan(ctx, t)
	if err != nil {
		return err
	}
	if f.print {
		source, err := job.Scenario()
		return errors.Join(err, a.printf("%s", source))
	}
	a.beginChanges()
	out, err := lifecycle.OpenOutput(f.out, lifecycle.Contents{Runs: 1})
	if err != nil {
		return err
	}
	defer out.Close()
	if out.Dir != filepath.Clean(f.out) {
		a.progress.Warn(fmt.Sprintf("another run is writing to %s, so this one writes to %s", f.out, out.Dir))
	}
	res, verdict := job.Run(ctx, t, planned, out.Dir)
	a.progress.clear()
	var summary bytes.Buffer
	if err := errors.Join(report.Text(a.Out, res, useColor(a.Out)), a.printJSON(res), report.Markdown(&summary, res)); err != nil {
		return err
	}
	if err := report.AppendGitHubSummary(summary.Bytes()); err != nil {
		a.progress.Warn(err.Error())
	}
	a.progress.Phase("results are in " + out.Dir + "; open " + filepath.Join(out.Dir, "report.html"))
	if verdict != nil && sameDestination(a.Out, a.Err) {
		return reported{verdict}
	}
	return verdict
}

// saveStdin gives it a file that only the user can read, since a scenario names its manifests by their paths.
func (a *app) saveStdin() (path string, err error) {
	data, err := text.ReadAll("<stdin>", a.In)
	if err != nil {
		return "", &outcome.InputError{Err: err}
	}
	file, err := os.CreateTemp("", "scalesim-stdin-*.yaml")
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}
