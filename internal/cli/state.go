package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result/recording"
)

func (a *app) stateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "state -f FILE...",
		Short: "Say what state objects are in, or replay a recording; exit 1 on Undefined",
		Long:  "Prints one line for each object or recorded frame: STATE, kind/name and the reason, separated by tabs.",
		Example: `  kubectl get jobs -o yaml | scalesim state -f -
  scalesim state -f scalesim-results/recording.jsonl`,
	}
	files := command.Flags().StringArrayP("filename", "f", nil, "a file, folder or recording, or - for stdin; more can follow")
	rules := command.Flags().StringArray("rules", nil, "a file of state rules for your own kinds; repeatable")
	command.RunE = a.do(func(_ context.Context, args []string) error {
		paths := append(*files, args...)
		if len(paths) == 0 {
			return outcome.BadInput("say what to read: -f FILE, or -f - for stdin")
		}
		classifier, err := scenario.LoadRules(*rules...)
		if err != nil {
			return asInput(err)
		}
		out := bufio.NewWriter(a.Out)
		undefined := 0
		var problems []error
		for _, path := range paths {
			problems = append(problems, a.eachObject(path, func(content map[string]any) {
				object, reading := unstructured.Unstructured{Object: content}, classifier.Classify(content)
				if reading.State == state.Undefined {
					undefined++
				}
				name := page.Line(object.GetKind() + "/" + cmp.Or(object.GetName(), object.GetGenerateName()))
				fmt.Fprintf(out, "%s\t%s\t%s\n", reading.State, name, reading.Reason)
			}))
		}
		if err := cmp.Or(out.Flush(), asInput(errors.Join(problems...))); err != nil || undefined == 0 {
			return err
		}
		return &outcome.Failure{Reason: "no rule matches " + text.Plural(undefined, "object") + "; add rules with --rules"}
	})
	return command
}

// eachObject streams a recording, which can be far larger than a manifest may be.
func (a *app) eachObject(path string, visit func(map[string]any)) error {
	source := a.In
	if path != "-" {
		file, err := os.Open(path)
		source = file
		if err != nil {
			source = &bytes.Buffer{} // input.Read words the error
		} else {
			defer file.Close()
		}
	}
	reader := bufio.NewReaderSize(source, recording.PieceSize)
	if start, _ := reader.Peek(reader.Size()); recording.Detect(start) {
		err := recording.Read(reader, func(frame recording.Frame) error {
			visit(frame.Object)
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
	objects, err := input.Read([]string{path}, reader)
	for _, object := range objects {
		visit(object.Object)
	}
	return err
}
