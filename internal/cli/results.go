package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/report/compare"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

var (
	reportFormats     = []string{"text", "markdown", "junit", "html"}
	formatByExtension = map[string]string{".md": "markdown", ".xml": "junit", ".html": "html"}
)

func (a *app) reportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "report RESULT...",
		Short: "Render a result, or the history or sweep of several",
		Example: `  scalesim report scalesim-results
  scalesim report nightly/* --output history.html`,
		Args: cobra.MinimumNArgs(1),
	}
	format := command.Flags().String("format", "", "text, markdown, junit or html (default: by the name of --output, or text)")
	output := command.Flags().StringP("output", "o", "", "write to this file in place of stdout")
	completeWith(command, "format", reportFormats...)
	command.RunE = a.do(func(_ context.Context, args []string) error {
		format := cmp.Or(*format, formatByExtension[filepath.Ext(*output)], "text")
		runs, err := result.LoadAll(args...)
		if err := errors.Join(oneOf("format", format, reportFormats...), err); err != nil {
			return asInput(err)
		}
		if *output == "" {
			return render(a.Out, format, runs)
		}
		var page bytes.Buffer
		if err := render(&page, format, runs); err != nil {
			return err
		}
		if err := atomicfile.Write(*output, page.Bytes()); !readerLeft(err) {
			return err
		}
		return nil
	})
	return command
}

func render(w io.Writer, format string, runs []result.Stored) error {
	if len(runs) > 1 {
		switch format {
		case "markdown":
			return report.HistoryMarkdown(w, runs)
		case "html":
			return report.HistoryHTML(w, runs)
		case "junit":
			return outcome.BadInput("JUnit is for one result, and %d were found", len(runs))
		}
		return report.HistoryText(w, runs)
	}
	switch run := runs[0].Result; format {
	case "markdown":
		return report.Markdown(w, run)
	case "html":
		return report.HTML(w, run)
	case "junit":
		return report.JUnit(w, run)
	default:
		return report.Text(w, run, useColor(w))
	}
}

// gateFlags say how much worse is a regression.
type gateFlags struct {
	flags   *pflag.FlagSet
	percent string
	floor   time.Duration
	strict  bool
	// all lists the metrics that did not change, too.
	all bool
}

func addGateFlags(command *cobra.Command) *gateFlags {
	g := &gateFlags{flags: command.Flags()}
	g.flags.StringVar(&g.percent, "threshold", "", "a regression is worse by more than this percentage (default: each metric's own, mostly 20%)")
	g.flags.DurationVar(&g.floor, "floor", 0, "and, for a time, by more than this (default: each metric's own, mostly 250ms)")
	g.flags.BoolVar(&g.strict, "strict", false, "also exit 1 if the comparison is inconclusive")
	return g
}

func (g *gateFlags) options() (options compare.Options, err error) {
	if g.flags.Changed("threshold") {
		percent, err := strconv.ParseFloat(strings.TrimSuffix(g.percent, "%"), 64)
		if err != nil {
			return options, fmt.Errorf("--threshold %q must be a percentage, such as 20%%", g.percent)
		}
		options.Threshold = new(percent / 100)
	}
	if g.flags.Changed("floor") {
		options.FloorSeconds = new(g.floor.Seconds())
	}
	return options, options.Validate()
}

func (a *app) compareCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "compare BASE HEAD",
		Short: "Judge two sets of results; exit 1 if HEAD is worse beyond the noise",
		Long: `BASE and HEAD are result files or folders of them. It exits 1 if HEAD regressed
or failed, and 2 if the two measured different things. If HEAD looks worse but
noise could explain it, the outcome is inconclusive: exit 0, or 1 with --strict.`,
		Args: cobra.ExactArgs(2),
	}
	gate := addGateFlags(command)
	format := command.Flags().String("format", "text", "text or markdown")
	completeWith(command, "format", "text", "markdown")
	command.Flags().BoolVar(&gate.all, "all", false, "in text, also list the metrics that did not change")
	command.RunE = a.do(func(_ context.Context, args []string) error {
		options, gateErr := gate.options()
		base, baseErr := result.LoadAll(args[0])
		head, headErr := result.LoadAll(args[1])
		if err := errors.Join(gateErr, oneOf("format", *format, "text", "markdown"), baseErr, headErr); err != nil {
			return asInput(err)
		}
		return a.judge(compare.Compare(base, head, options), *format, gate)
	})
	return command
}

// judge prints a comparison and turns its outcome into the command's.
func (a *app) judge(comparison *compare.Comparison, format string, gate *gateFlags) error {
	var markdown bytes.Buffer
	if err := comparison.Markdown(&markdown); err != nil {
		return err
	}
	if err := report.AppendGitHubSummary(markdown.Bytes()); err != nil {
		a.progress.Warn(err.Error())
	}
	var err error
	switch {
	case format == "markdown":
		_, err = markdown.WriteTo(a.Out)
	case gate.all:
		err = comparison.AllText(a.Out, useColor(a.Out))
	default:
		err = comparison.Text(a.Out, useColor(a.Out))
	}
	switch {
	case err != nil || comparison.Outcome == compare.Same || comparison.Outcome == compare.Inconclusive && !gate.strict:
		return err
	case comparison.Outcome == compare.Incomparable:
		return reported{outcome.BadInput("%s", comparison.Outcome)}
	}
	return reported{&outcome.Failure{Reason: string(comparison.Outcome)}}
}

func (a *app) replayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "replay DIR",
		Short: "Judge a recorded run again, with no cluster",
		Long: `Reads the timeline.jsonl that "scalesim run --record" saved, judges it again,
and exits as the run did.`,
		Example: "  scalesim run smoke --record\n  scalesim replay scalesim-results",
		Args:    cobra.ExactArgs(1),
	}
	output := command.Flags().StringP("output", "o", "text", "text, or json for the whole result")
	completeWith(command, "output", "text", "json")
	command.RunE = a.do(func(_ context.Context, args []string) error {
		if err := oneOf("output", *output, "text", "json"); err != nil {
			return asInput(err)
		}
		path := args[0]
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			path = filepath.Join(path, timeline.FileName)
		}
		file, err := os.Open(path)
		if err != nil {
			return outcome.BadInput("%w: name the folder of one run that was made with --record", err)
		}
		defer file.Close()
		res, verdict := judge.Replay(path, file)
		if res == nil {
			return verdict
		}
		if *output == "json" {
			return cmp.Or(json.NewEncoder(a.Out).Encode(res), verdict)
		}
		if verdict != nil && sameDestination(a.Out, a.Err) {
			verdict = reported{verdict}
		}
		return cmp.Or(report.Text(a.Out, res, useColor(a.Out)), verdict)
	})
	return command
}
