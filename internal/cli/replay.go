package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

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
	command.RunE = a.do(func(ctx context.Context, args []string) error {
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
