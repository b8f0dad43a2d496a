package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/scenarios"
)

func completeScenarios(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return scenarios.Names(), cobra.ShellCompDirectiveDefault
}

func (a *app) validateCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "validate SCENARIO...", Short: "Check scenarios without a cluster, and list every problem",
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: completeScenarios,
	}
	pairs := command.Flags().StringArray("set", nil, "override a parameter, as name=value; repeatable")
	profile := command.Flags().String("profile", "", "the profile that the scenarios are to run in: turbo, fast or stock (default: as for run)")
	completeWith(command, "profile", profiles...)
	command.RunE = a.do(func(ctx context.Context, args []string) error {
		set, err := parseSet(*pairs)
		if command.Flags().Changed("profile") {
			err = cmp.Or(err, oneOf("profile", *profile, profiles...))
		}
		if err != nil {
			return err
		}
		var problems []error
		for _, source := range args {
			plan, err := scenario.LoadFor(lifecycle.Target{}.ChartClusterForRun(ctx), source, set, verb.Table)
			var warnings []string
			if err == nil {
				if warnings, err = lifecycle.Validate(plan, *profile); err != nil {
					err = fmt.Errorf("%s: %w", source, err)
				}
			}
			if err != nil {
				// Bare, so that editors and CI can read each line as file:line:column.
				a.progress.print(err.Error())
				problems = append(problems, err)
				continue
			}
			a.progress.warnOf(append(plan.Warnings, warnings...))
			ok := fmt.Sprintf("ok (%s, %s)", plan.Name, text.Plural(len(plan.Steps), "step"))
			for _, line := range append([]string{ok}, lifecycle.ReplayTimes(plan)...) {
				if err := a.printf("%s\n", asText(source+": "+line)); err != nil {
					return err
				}
			}
		}
		if len(problems) > 0 {
			return reported{asInput(errors.Join(problems...))}
		}
		return nil
	})
	return command
}

func (a *app) scenariosCommand() *cobra.Command {
	return &cobra.Command{
		Use: "scenarios [NAME]", Short: "List the bundled scenarios, or print one to start from",
		Example: "  scalesim scenarios smoke > mine.yaml",
		Args:    cobra.MaximumNArgs(1), ValidArgs: scenarios.Names(),
		RunE: a.do(func(_ context.Context, args []string) error {
			if len(args) == 1 {
				text, ok := scenarios.Read(args[0])
				if !ok {
					return outcome.BadInput("no bundled scenario is called %q; there are: %s", args[0], strings.Join(scenarios.Names(), ", "))
				}
				return a.printf("%s", text)
			}
			table := tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0)
			for _, name := range scenarios.Names() {
				fmt.Fprintf(table, "%s\t%s\n", name, scenarios.Description(name))
			}
			return table.Flush()
		}),
	}
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of scenarios, for editors", Args: cobra.NoArgs,
		RunE: a.do(func(context.Context, []string) error {
			return a.printf("%s\n", strings.TrimSpace(string(scenario.Schema(verb.Table))))
		}),
	}
}
