package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/clone"
	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

type cloneFlags struct {
	kubeconfig, context, out string
	files                    []string
}

func (a *app) cloneCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "clone (--context NAME | --kubeconfig FILE | -f EXPORT) --out DIR",
		Short: "Write a scenario that copies a real cluster, to ask what if",
		Long: `Reads a cluster, or a "kubectl get -A" export of one, and writes a scenario with
its nodes and workloads. It only lists, never reads Secrets, and copies only
what scheduling depends on. The scenario's parameter factor scales the
users' load, and lose fails each domain of a node label in turn.`,
		Example: `  scalesim clone --context production --out copy
  scalesim run copy/scenario.yaml --set lose=topology.kubernetes.io/zone
  scalesim run copy/scenario.yaml --sweep factor=1.5,2,3`,
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
	}
	f, flags := &cloneFlags{}, command.Flags()
	flags.StringVar(&f.context, "context", "", "read the cluster of this kubeconfig context")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "read the cluster in this kubeconfig; $KUBECONFIG alone never selects one")
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "read an export: a file, a folder, a .tar.gz, or - for standard input; repeatable")
	flags.StringVar(&f.out, "out", "", "the folder for scenario.yaml and its files; nothing in it is overwritten")
	command.RunE = a.do(func(ctx context.Context, _ []string) error {
		// An unset variable in a script must not quietly pick another cluster.
		for name, value := range map[string]string{"kubeconfig": f.kubeconfig, "context": f.context} {
			if flags.Changed(name) && value == "" {
				return outcome.BadInput("--%s is empty", name)
			}
		}
		return a.clone(ctx, f)
	})
	return command
}

func (a *app) clone(ctx context.Context, f *cloneFlags) error {
	switch live := f.kubeconfig+f.context != ""; {
	case !live && len(f.files) == 0:
		return outcome.BadInput("say what to clone: a cluster with --context or --kubeconfig, or an export with -f")
	case live && len(f.files) > 0:
		return outcome.BadInput("clone reads a cluster or an export, not both")
	case f.out == "":
		return outcome.BadInput("say where to write the scenario, with --out")
	}
	if err := clone.CheckFolder(f.out); err != nil {
		return err
	}
	source, err := a.readSource(ctx, f)
	if err != nil {
		return err
	}
	made, err := clone.Translate(source)
	if err != nil {
		return asInput(err)
	}
	a.beginChanges()
	if err := made.Write(f.out); err != nil {
		return err
	}
	return a.printf("%s", describeCopy(made, filepath.Join(f.out, clone.ScenarioFile)))
}

func (a *app) readSource(ctx context.Context, f *cloneFlags) (*clone.Source, error) {
	if len(f.files) > 0 {
		return clone.ReadExport(ctx, f.files, a.In)
	}
	existing, err := controlplane.LoadExisting(f.kubeconfig, f.context)
	if err != nil {
		return nil, asInput(err)
	}
	client, err := existing.Client()
	if err != nil {
		return nil, asInput(err)
	}
	a.progress.Phase("reading " + existing.Server)
	return clone.ReadCluster(ctx, client.Dynamic)
}

func describeCopy(made *clone.Copy, path string) string {
	var line strings.Builder
	fmt.Fprintf(&line, "Copied: %s\n", strings.Join(made.Copied, ", "))
	fmt.Fprintf(&line, "Left out: %s\n", strings.Join(append(made.LeftOut, "images, commands, variables, annotations and all else that scheduling does not need"), ", "))
	for _, note := range made.Notes {
		fmt.Fprintf(&line, "Note: %s\n", note)
	}
	run := "scalesim run " + text.ShellQuote(path)
	fmt.Fprintf(&line, "\nNext:\n  %s\n  %[1]s --sweep factor=1.5,2,3\n", run)
	domain := corev1.LabelHostname
	if made.Zones > 1 {
		domain = corev1.LabelTopologyZone
	}
	fmt.Fprintf(&line, "  %s --set lose=%s\n", run, domain)
	return line.String()
}
