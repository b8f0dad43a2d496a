package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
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

var formatByExtension = map[string]string{".md": "markdown", ".xml": "junit", ".html": "html", ".json": "json"}

// documentFlags say in which format a report or a comparison is written, and where to.
type documentFlags struct {
	*outputFlag
	flags *pflag.FlagSet
	// alias is --format, an earlier name of --output.
	alias, out string
}

func addDocumentFlags(command *cobra.Command, formats ...string) *documentFlags {
	d := &documentFlags{outputFlag: addOutputFlag(command, formats...), flags: command.Flags()}
	d.flags.StringVar(&d.out, "out", "", "write to this file in place of stdout; its extension gives the default format")
	d.flags.StringVar(&d.alias, "format", "", "the same as --output")
	d.flags.Lookup("format").Hidden = true
	return d
}

// resolve returns the format, and the file or nothing for stdout. `--output FILE` still
// works for what can only be a file, so that a misspelt format never becomes one.
func (d *documentFlags) resolve() (format, file string, err error) {
	if file = d.out; d.flags.Changed("output") {
		format = d.format
	}
	if file == "" && strings.ContainsAny(format, "./") || file == "" && d.alias != "" && !slices.Contains(d.formats, format) {
		format, file = "", format
	}
	if format != "" && d.alias != "" && format != d.alias {
		return "", "", outcome.BadInput("--format is another name of --output: give one of them")
	}
	if format = cmp.Or(format, d.alias); format == "" && slices.Contains(d.formats, formatByExtension[filepath.Ext(file)]) {
		format = formatByExtension[filepath.Ext(file)]
	}
	format = cmp.Or(format, d.formats[0])
	if err := oneOf("output", format, d.formats...); err != nil {
		return "", "", fmt.Errorf("%w; --out names a file", err)
	}
	return format, file, nil
}

// writeTo writes a file whole or, with no file, to stdout.
func (a *app) writeTo(file string, write func(io.Writer) error) error {
	if file == "" {
		return write(a.Out)
	}
	var whole bytes.Buffer
	if err := write(&whole); err != nil {
		return err
	}
	if err := atomicfile.Write(file, whole.Bytes()); !readerLeft(err) {
		return err
	}
	return nil
}

func (a *app) reportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "report RESULT...",
		Short: "Render a result, or the history or sweep of several",
		Example: `  scalesim report scalesim-results
  scalesim report nightly/* --out history.html`,
		Args: cobra.MinimumNArgs(1),
	}
	document := addDocumentFlags(command, "text", "json", "markdown", "junit", "html")
	command.RunE = a.do(func(_ context.Context, args []string) error {
		format, file, formatErr := document.resolve()
		runs, err := result.LoadAll(args...)
		if err := errors.Join(formatErr, err); err != nil {
			return asInput(err)
		}
		return a.writeTo(file, func(w io.Writer) error { return render(w, format, runs) })
	})
	return command
}

func render(w io.Writer, format string, runs []result.Stored) error {
	if len(runs) > 1 {
		switch format {
		case "json":
			return writeJSON(w, newRunSet(runs))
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
	case "json":
		return writeJSON(w, run)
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
	document := addDocumentFlags(command, "text", "json", "markdown", "html")
	command.Flags().BoolVar(&gate.all, "all", false, "in text, also list the metrics that did not change")
	command.RunE = a.do(func(_ context.Context, args []string) error {
		format, file, formatErr := document.resolve()
		options, gateErr := gate.options()
		base, baseErr := result.LoadAll(args[0])
		head, headErr := result.LoadAll(args[1])
		if err := errors.Join(gateErr, formatErr, baseErr, headErr); err != nil {
			return asInput(err)
		}
		return a.judge(compare.Compare(base, head, options), format, file, gate)
	})
	return command
}

func (a *app) writeComparison(comparison *compare.Comparison, format, file string, gate *gateFlags) error {
	return a.writeTo(file, func(w io.Writer) error {
		switch {
		case format == "json":
			return writeJSON(w, comparison)
		case format == "markdown":
			return comparison.Markdown(w)
		case format == "html":
			return report.ComparisonHTML(w, comparison, linksFrom(filepath.Dir(file)))
		case gate.all:
			return comparison.AllText(w, useColor(w))
		}
		return comparison.Text(w, useColor(w))
	})
}

// linksFrom gives the address of a run's report as seen from a folder.
func linksFrom(dir string) func(result.Stored) string {
	return func(run result.Stored) string {
		// A baseline that was in --out has moved since it was read, and a later run has its place.
		if stored, err := result.Load(run.Path); err != nil || !stored.Started.Equal(run.Started) {
			return ""
		}
		target := filepath.Join(filepath.Dir(run.Path), "report.html")
		if _, err := os.Stat(target); err != nil || filepath.Base(run.Path) != result.FileName {
			target = run.Path
		}
		path, err := filepath.Rel(atomicfile.Resolve(dir), atomicfile.Resolve(target))
		if err != nil {
			return ""
		}
		return (&url.URL{Path: path}).String()
	}
}

// judge writes a comparison and turns its outcome into the command's.
func (a *app) judge(comparison *compare.Comparison, format, file string, gate *gateFlags) error {
	var markdown bytes.Buffer
	if err := comparison.Markdown(&markdown); err != nil {
		return err
	}
	if err := report.AppendGitHubSummary(markdown.Bytes()); err != nil {
		a.progress.Warn(err.Error())
	}
	err := a.writeComparison(comparison, format, file, gate)
	if err == nil && file != "" {
		// The exit code is not left without its reason.
		err = a.writeComparison(comparison, "text", "", gate)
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
	output := addOutputFlag(command, "text", "json")
	command.RunE = a.do(func(_ context.Context, args []string) error {
		if err := a.useFormat(output); err != nil {
			return err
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
		if a.json != nil {
			return cmp.Or(a.printJSON(res), verdict)
		}
		if verdict != nil && sameDestination(a.Out, a.Err) {
			verdict = reported{verdict}
		}
		return cmp.Or(report.Text(a.Out, res, useColor(a.Out)), verdict)
	})
	return command
}
