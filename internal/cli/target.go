package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// targetFlags picks a cluster and says how KWOK runs there.
type targetFlags struct {
	command                   *cobra.Command
	name, kubeconfig, context string
	profile, controller       string
	kubernetesVersion         string
	shards                    int
	kwokManifest, stages      string
	yes                       bool
}

var (
	profiles    = []string{controlplane.Fast, controlplane.Turbo, controlplane.Stock}
	controllers = []string{string(installer.Auto), string(installer.InCluster), string(installer.Local)}
)

func addNameFlag(command *cobra.Command) *targetFlags {
	t := &targetFlags{command: command, controller: string(installer.Auto)}
	command.Flags().StringVar(&t.name, "name", "", `which of several clusters (default "`+lifecycle.DefaultName+`")`)
	_ = command.RegisterFlagCompletionFunc("name", completeNames) // fails only for a flag that is not there
	return t
}

func addTargetFlags(command *cobra.Command) *targetFlags {
	t, flags := addNameFlag(command), command.Flags()
	flags.StringVar(&t.kubeconfig, "kubeconfig", "", "use the existing cluster in this kubeconfig; $KUBECONFIG alone never selects one")
	flags.StringVar(&t.context, "context", "", "use the existing cluster of this kubeconfig context")
	return t
}

// withInstall adds the flags of the commands that install KWOK.
func (t *targetFlags) withInstall() *targetFlags {
	flags := t.command.Flags()
	flags.StringVar(&t.controller, "controller", t.controller, "where KWOK runs on an existing cluster: "+strings.Join(controllers, ", "))
	flags.IntVar(&t.shards, "shards", 0, "split the fake nodes among this many KWOK controllers (default: as installed, or 1)")
	flags.StringVar(&t.kwokManifest, "kwok-manifest", "", "a kwok.yaml to apply in place of the bundled one")
	flags.StringVar(&t.stages, "stages", "", "a file of stages to apply in place of the bundled ones")
	flags.BoolVar(&t.yes, "yes", false, "do not ask before fake nodes put an existing cluster's workloads at risk")
	completeWith(t.command, "controller", controllers...)
	return t
}

// withProfile adds the flags of the commands that start an embedded cluster.
func (t *targetFlags) withProfile() *targetFlags {
	t.command.Flags().StringVar(&t.profile, "profile", "", "the embedded cluster's profile: turbo, fast or stock (default: turbo, or fast for what needs separate processes)")
	completeWith(t.command, "profile", profiles...)
	versions := controlplane.KubernetesVersions()
	t.command.Flags().StringVar(&t.kubernetesVersion, "kubernetes-version", "",
		"the release that the embedded cluster acts as: "+strings.Join(versions, ", ")+" (default: the last)")
	completeWith(t.command, "kubernetes-version", versions...)
	return t
}

func completeWith(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

func completeNames(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if home, err := controlplane.DefaultHome(); err == nil {
		for _, c := range home.List() {
			names = append(names, c.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func oneOf(flag, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return outcome.BadInput("--%s is %q and must be one of: %s", flag, value, strings.Join(allowed, ", "))
}

// target checks the flags and reads the files that they name. It contacts no cluster.
func (a *app) target(t *targetFlags) (target lifecycle.Target, err error) {
	target = lifecycle.Target{
		Name: t.name, Profile: t.profile, Controller: installer.Mode(t.controller), Shards: t.shards, Progress: a.progress,
	}
	if !t.yes && a.interactive() {
		target.Confirm = a.askOnce()
	}
	if target.Home, err = controlplane.DefaultHome(); err != nil {
		return target, err
	}
	problems := []error{oneOf("controller", t.controller, controllers...)}
	given := t.command.Flags().Changed
	if given("name") {
		problems = append(problems, controlplane.CheckName(t.name))
	}
	if given("profile") {
		problems = append(problems, oneOf("profile", t.profile, profiles...))
	}
	if given("kubernetes-version") {
		target.KubernetesVersion = strings.TrimPrefix(t.kubernetesVersion, "v")
		problems = append(problems, oneOf("kubernetes-version", target.KubernetesVersion, controlplane.KubernetesVersions()...))
	}
	if given("shards") && (t.shards < 1 || t.shards > installer.MaxShards) {
		problems = append(problems, fmt.Errorf("--shards must be from 1 to %d", installer.MaxShards))
	}
	for _, flag := range [][2]string{{"kubeconfig", t.kubeconfig}, {"context", t.context}} {
		// An unset variable in a script must not quietly pick another cluster.
		if given(flag[0]) && flag[1] == "" {
			return target, outcome.BadInput("--%s is empty", flag[0])
		} else if given(flag[0]) {
			target.Flags = strings.TrimSpace(target.Flags + " --" + flag[0] + " " + text.ShellQuote(flag[1]))
		}
	}
	switch existing := target.Flags != ""; {
	case existing && given("profile"):
		problems = append(problems, errors.New("--profile tunes the embedded cluster, and cannot change an existing one"))
	case existing && given("kubernetes-version"):
		problems = append(problems, errors.New("--kubernetes-version is for the embedded cluster, and cannot change an existing one"))
	case existing:
		target.Existing, err = controlplane.LoadExisting(t.kubeconfig, t.context)
		problems = append(problems, err)
	case target.Controller == installer.InCluster:
		problems = append(problems, errors.New("--controller in-cluster needs a real node, and so an existing cluster: add --kubeconfig or --context"))
	}
	read := func(path string) (objects []input.Object) {
		if path != "" {
			objects, err = input.Read([]string{path}, a.In)
			problems = append(problems, err, stage.Check(objects))
		}
		return objects
	}
	target.KWOKManifest, target.Stages = read(t.kwokManifest), read(t.stages)
	return target, asInput(errors.Join(problems...))
}
