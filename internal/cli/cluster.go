package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/version"
	"github.com/scalesim/scalesim/manifests"
)

// onTarget completes a command that needs nothing but a cluster.
func (a *app) onTarget(command *cobra.Command, work func(context.Context, lifecycle.Target, []string) error) *cobra.Command {
	return a.withTarget(addTargetFlags(command), work)
}

func (a *app) withTarget(target *targetFlags, work func(context.Context, lifecycle.Target, []string) error) *cobra.Command {
	command := target.command
	command.RunE = a.do(func(ctx context.Context, args []string) error {
		t, err := a.target(target)
		if err != nil {
			return err
		}
		return work(ctx, t, args)
	})
	return command
}

func (a *app) downCommand() *cobra.Command {
	command := &cobra.Command{Use: "down", Short: "Remove what scalesim made, and nothing else", Args: cobra.NoArgs}
	all := command.Flags().Bool("all", false, "remove every embedded cluster; existing ones are only named")
	a.onTarget(command, func(ctx context.Context, t lifecycle.Target, _ []string) error {
		a.beginChanges()
		if *all {
			done, err := lifecycle.DownAll(ctx, t)
			for _, line := range done {
				err = errors.Join(err, a.printf("%s\n", line))
			}
			return err
		}
		outcome, err := lifecycle.Down(ctx, t)
		if err != nil {
			return err
		}
		return a.printf("%s\n", outcome)
	})
	for _, flag := range []string{"name", "kubeconfig", "context"} {
		command.MarkFlagsMutuallyExclusive("all", flag)
	}
	return command
}

func (a *app) kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "kubeconfig", Short: "Print the path of the cluster's kubeconfig", Args: cobra.NoArgs,
		Example: `  export KUBECONFIG="$(scalesim kubeconfig)"`,
	}
	return a.onTarget(command, func(_ context.Context, t lifecycle.Target, _ []string) error {
		path, err := lifecycle.Kubeconfig(t)
		if err != nil {
			return err
		}
		return a.printf("%s\n", path)
	})
}

func (a *app) logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "logs [COMPONENT]", Short: "Print a component's log, or all of them", Args: cobra.MaximumNArgs(1),
		ValidArgs: append(slices.Clone(controlplane.ControlPlane), controlplane.KWOK),
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on printing until Ctrl-C, or until the cluster is removed")
	return a.onTarget(command, func(ctx context.Context, t lifecycle.Target, args []string) error {
		if !*follow {
			return lifecycle.Logs(ctx, t, strings.Join(args, ""), a.Out)
		}
		// Here a reader that leaves is what ends the command.
		out := a.Out
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		if p, piped := out.(pipe); piped {
			out = p.file
			go p.watchReader(ctx, stop)
		}
		if err := lifecycle.FollowLogs(ctx, t, strings.Join(args, ""), out); !readerLeft(err) {
			return err
		}
		return nil
	})
}

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Show the cluster's health and counts; exit 3 if it is not healthy", Args: cobra.NoArgs}
	output := addOutputFlag(command, "text", "json")
	return a.onTarget(command, func(ctx context.Context, t lifecycle.Target, _ []string) error {
		if err := a.useFormat(output); err != nil {
			return err
		}
		a.beginChanges() // it makes none, but at --timeout it still says what does not answer
		status, err := lifecycle.Inspect(ctx, t)
		if err != nil {
			return err
		}
		if a.json != nil {
			err = a.printJSON(status)
		} else {
			err = a.printStatus(status)
		}
		for _, warning := range status.Warnings {
			a.progress.Warn(warning)
		}
		if err == nil && status.Stopped {
			return fmt.Errorf("the cluster is stopped: `%s` starts it again", t.Command("up"))
		} else if err == nil && !status.Healthy {
			return fmt.Errorf("%s\n`%s` shows why, and `%s` repairs it", strings.Join(status.Problems, "; "), t.Command("logs"), t.Command("up"))
		}
		return err
	})
}

func (a *app) printStatus(status *lifecycle.Status) error {
	table := tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0)
	health := "healthy"
	if status.Stopped {
		health = "stopped"
	} else if !status.Healthy {
		health = "NOT healthy"
	}
	fmt.Fprintf(table, "cluster\t%s (%s), %s\n", status.Name, strings.TrimSuffix(status.Cluster+", "+status.Profile, ", "), health)
	fmt.Fprintf(table, "server\t%s %s\n", status.Server, status.Kubernetes)
	for _, component := range status.Components {
		switch {
		case !component.Running:
			fmt.Fprintf(table, "%s\tnot running\n", component.Name)
		case component.Frozen:
			fmt.Fprintf(table, "%s\tfrozen (process %d)\n", component.Name, component.PID)
		case component.PID == 0:
			fmt.Fprintf(table, "%s\trunning\n", component.Name)
		default:
			fmt.Fprintf(table, "%s\trunning (process %d)\n", component.Name, component.PID)
		}
	}
	if status.Kubernetes != "" {
		pods, n := status.Pods, text.Number
		fmt.Fprintf(table, "stages\t%d\nnodes\t%s of %s Ready\n", status.Stages, n(status.Nodes.Ready), n(status.Nodes.Total))
		fmt.Fprintf(table, "pods\t%s of %s Ready, %s Pending, %s Completed, %s Failed\n",
			n(pods.Ready), n(pods.Total), n(pods.Pending), n(pods.Completed), n(pods.Failed))
	}
	return table.Flush()
}

func (a *app) manifestsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "manifests kwok|stages", Short: "Print the bundles that install applies",
		ValidArgs: []string{"kwok", "stages"},
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] != "kwok" && args[0] != "stages" {
				return errors.New("say which bundle: kwok or stages")
			}
			return nil
		},
		RunE: a.do(func(_ context.Context, args []string) error {
			if args[0] == "kwok" {
				return a.printf("%s", manifests.KWOK())
			}
			return a.printf("%s", manifests.Stages())
		}),
	}
}

// versions is what `version` prints.
type versions struct {
	Scalesim   string `json:"scalesim"`
	Kubernetes string `json:"kubernetes"`
	KWOK       string `json:"kwok"`
	Etcd       string `json:"etcd"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
}

func currentVersions() versions {
	return versions{version.Scalesim(), version.Kubernetes(), kwok.Version, version.Etcd(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (v versions) String() string {
	return fmt.Sprintf("scalesim %s\nKubernetes %s\nKWOK %s\netcd %s\n%s %s\n", v.Scalesim, v.Kubernetes, v.KWOK, v.Etcd, v.Go, v.Platform)
}

func (a *app) versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the versions of scalesim and of what it embeds", Args: cobra.NoArgs}
	output := addOutputFlag(command, "text", "json")
	command.RunE = a.do(func(context.Context, []string) error {
		if err := a.useFormat(output); err != nil || a.json != nil {
			return cmp.Or(err, a.printJSON(currentVersions()))
		}
		return a.printf("%s", currentVersions())
	})
	return command
}

// loginCommand is the credential plugin that scalesim's copy of a kubeconfig names.
func (a *app) loginCommand() *cobra.Command {
	return &cobra.Command{
		Use: controlplane.LoginCommand + " KUBECONFIG USER ISSUER", Hidden: true, Args: cobra.ExactArgs(3),
		RunE: a.do(func(ctx context.Context, args []string) error {
			a.beginChanges() // a token that is refreshed must be stored
			credential, err := controlplane.Login(ctx, args[0], args[1], args[2])
			if err != nil {
				return err
			}
			return json.NewEncoder(a.Out).Encode(credential)
		}),
	}
}
