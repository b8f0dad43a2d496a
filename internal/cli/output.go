package cli

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/report/compare"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// outputFlag is -o, which in every command picks the format of what goes to stdout.
type outputFlag struct {
	format  string
	formats []string
}

// addOutputFlag takes the first format for the default.
func addOutputFlag(command *cobra.Command, formats ...string) *outputFlag {
	o := &outputFlag{formats: formats}
	command.Flags().StringVarP(&o.format, "output", "o", formats[0], "the format: "+text.Or(formats))
	completeWith(command, "output", formats...)
	return o
}

// useFormat checks the flag. With json it keeps stdout for printJSON, and what is written for people counts as progress.
func (a *app) useFormat(o *outputFlag) error {
	if o == nil {
		return nil
	}
	if err := oneOf("output", o.format, o.formats...); err != nil || o.format != "json" || a.json != nil {
		return err
	}
	a.json, a.Out = a.Out, ignoreClosedPipe(a.Err)
	if a.progress.quiet {
		a.Out = io.Discard
	}
	return nil
}

// printJSON writes the command's one document, if -o json asked for it.
func (a *app) printJSON(document any) error {
	if a.json == nil {
		return nil
	}
	a.progress.clear()
	return writeJSON(a.json, document)
}

func writeJSON(w io.Writer, document any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

// runSet is the JSON of several runs, or of runs that were compared.
type runSet struct {
	// Verdict is the whole command's.
	Verdict    result.Verdict      `json:"verdict"`
	Runs       []*result.Result    `json:"runs"`
	Comparison *compare.Comparison `json:"comparison,omitempty"`
}

// newRunSet has the verdict of the first run that did not pass.
func newRunSet(runs []result.Stored) runSet {
	set := runSet{Verdict: result.Passed}
	for _, run := range runs {
		if set.Runs = append(set.Runs, run.Result); set.Verdict == result.Passed {
			set.Verdict = run.Verdict
		}
	}
	return set
}
