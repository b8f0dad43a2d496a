package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// onEmbedded completes a command that is only for an embedded cluster.
func (a *app) onEmbedded(command *cobra.Command, work func(context.Context, lifecycle.Target, []string) error) *cobra.Command {
	return a.withTarget(addNameFlag(command), work)
}

func (a *app) stopCommand() *cobra.Command {
	command := &cobra.Command{Use: "stop", Short: "Stop the embedded cluster and keep its data; up starts it again", Args: cobra.NoArgs}
	return a.onEmbedded(command, func(ctx context.Context, t lifecycle.Target, _ []string) error {
		a.beginChanges()
		if err := lifecycle.Stop(ctx, t); err != nil {
			return err
		}
		return a.printf("The cluster is stopped.\n\nStart it again with: %s\nRemove it with: %s\n", t.Command("up"), t.Command("down"))
	})
}

func (a *app) listCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the clusters, without contacting any", Args: cobra.NoArgs}
	output := addOutputFlag(command, "text", "json")
	command.RunE = a.do(func(context.Context, []string) error {
		home, err := controlplane.DefaultHome()
		if err := errors.Join(a.useFormat(output), err); err != nil {
			return err
		}
		clusters := lifecycle.List(home)
		if a.json != nil {
			return a.printJSON(clusters)
		}
		if len(clusters) == 0 {
			a.progress.Phase("there is no cluster; `scalesim up` starts one")
			return nil
		}
		table := tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "NAME\tCLUSTER\tSTATE\tPROFILE\tKUBERNETES\tNODES\tSERVER")
		for _, c := range clusters {
			cells := []string{c.Name, c.Cluster, c.State, c.Profile, c.Kubernetes, "", c.Server}
			if c.Nodes != nil {
				cells[5] = text.Number(*c.Nodes)
			}
			for i, cell := range cells {
				cells[i] = page.Line(cmp.Or(cell, "-"))
			}
			fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
		err = table.Flush()
		for _, c := range clusters {
			if c.Problem != "" {
				a.progress.Warn(c.Name + ": " + c.Problem)
			}
		}
		return err
	})
	return command
}

func (a *app) prometheusCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "prometheus", Short: "Print a Prometheus configuration that scrapes each embedded component", Args: cobra.NoArgs,
		Example: "  scalesim prometheus > prometheus.yml\n  prometheus --config.file prometheus.yml --web.listen-address 127.0.0.1:9090",
	}
	return a.onEmbedded(command, func(_ context.Context, t lifecycle.Target, _ []string) error {
		config, err := lifecycle.PrometheusConfig(t)
		if err != nil {
			return err
		}
		return a.printf("%s", config)
	})
}

func (a *app) snapshotCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "snapshot", Short: "Save the embedded cluster to a file, or make a cluster from one",
		Example: "  scalesim snapshot save lab.snapshot\n  scalesim snapshot restore lab.snapshot --name copy",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return errors.New("say what to do: save or restore") },
	}
	command.AddCommand(a.saveCommand(), a.restoreCommand())
	return command
}

func (a *app) saveCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "save FILE", Short: "Write every object and the cluster's settings to a file, or - for stdout", Args: cobra.ExactArgs(1),
		Long: `Saves a running or a stopped cluster. The file holds your Secrets, and none of
the cluster's own keys and tokens. It replaces only an earlier snapshot.`,
	}
	return a.onEmbedded(command, func(ctx context.Context, t lifecycle.Target, args []string) error {
		a.beginChanges()
		path := args[0]
		if path == "-" {
			path = "/dev/stdout"
		}
		objects, err := lifecycle.SaveSnapshot(ctx, t, path)
		if err != nil || path == "/dev/stdout" {
			return err
		}
		return a.printf("Saved %s.\n\nMake a cluster from them with: scalesim snapshot restore %s --name NAME\n", text.Plural(objects, "object"), text.ShellQuote(path))
	})
}

func (a *app) restoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "restore FILE", Short: "Start a new cluster from a file, or - for stdin, with every pod on its node", Args: cobra.ExactArgs(1),
	}
	output, target := addOutputFlag(command, "text", "json"), addNameFlag(command)
	command.Flags().StringVar(&target.profile, "profile", "", "fast, turbo or stock (default: the saved cluster's)")
	completeWith(command, "profile", profiles...)
	return a.withTarget(target, func(ctx context.Context, t lifecycle.Target, args []string) error {
		if err := a.useFormat(output); err != nil {
			return err
		}
		path, source := args[0], a.In
		if path != "-" {
			file, err := os.Open(path)
			if err != nil {
				return asInput(err)
			}
			defer file.Close()
			source = file
		}
		saved, err := lifecycle.OpenSnapshot(path, abandonable(ctx, source))
		if err != nil {
			return err
		}
		a.beginChanges()
		running, err := saved.Restore(ctx, t)
		if _, refused := errors.AsType[*outcome.InputError](err); refused {
			return err
		} else if err != nil {
			return a.upFailed(t, lifecycle.UpOptions{}, err)
		}
		return a.printRunning(t, running, false)
	})
}

// abandonable ends a read when ctx does, even from a pipe whose writer has stalled.
func abandonable(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}
