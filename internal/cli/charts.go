package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// chartFlags apply to every chart that -f leads to.
type chartFlags struct {
	values, set        []string
	release, namespace string
}

func addChartFlags(command *cobra.Command) *chartFlags {
	c, flags := &chartFlags{}, command.Flags()
	flags.StringArrayVar(&c.values, "values", nil, "a file of values for the charts of -f; repeatable")
	flags.StringArrayVar(&c.set, "set", nil, "a value for the charts of -f, as in Helm: a.b=1,c=2; repeatable")
	flags.StringVar(&c.release, "release", "", "the release name of the charts of -f (default: each chart's name)")
	flags.StringVar(&c.namespace, "release-namespace", "", "the namespace of the charts of -f (default: where other objects go)")
	return c
}

// read returns the objects at the paths, fit to apply.
func (c *chartFlags) read(renderer *chart.Renderer, paths []string, recursive bool, stdin io.Reader) ([]input.Object, error) {
	release := chart.Release{Name: c.release, Namespace: c.namespace}
	var problems []error
	for _, path := range c.values {
		problems = append(problems, release.Values.MergeFile(path))
	}
	for _, text := range c.set {
		problems = append(problems, release.Values.ParseSet(text))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	reader := renderer.Reader(release)
	reader.TopLevel = !recursive
	objects, err := readManifests(reader, paths, stdin)
	if given := len(c.values) + len(c.set) + len(c.release) + len(c.namespace); err == nil && given > 0 && !renderer.Used() {
		return nil, errors.New("--values, --set, --release and --release-namespace are for a Helm chart, and -f leads to none")
	}
	return objects, err
}

func readManifests(reader input.Reader, paths []string, stdin io.Reader) ([]input.Object, error) {
	objects, err := reader.Read(paths, stdin)
	if err == nil {
		objects, err = input.ForApply(objects)
	}
	if err != nil && !reader.TopLevel {
		reader.TopLevel = true
		if _, topLevelErr := readManifests(reader, paths, nil); topLevelErr == nil {
			err = fmt.Errorf("%w\nthe top level alone is fine: --recursive=false reads only that, as kubectl does", err)
		}
	}
	return objects, err
}
