// Package scenarios holds the scenarios that are bundled with scalesim.
package scenarios

import (
	"embed"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const extension = ".yaml"

//go:embed *.yaml
var files embed.FS

// Names lists the bundled scenarios in alphabetical order.
func Names() []string {
	// The pattern is valid, which is all that Glob can complain of.
	names, _ := fs.Glob(files, "*"+extension)
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, extension)
	}
	slices.Sort(names)
	return names
}

// Read returns a bundled scenario's file, or false if there is none of that name.
func Read(name string) ([]byte, bool) {
	data, err := files.ReadFile(name + extension)
	return data, err == nil
}

// Description returns a bundled scenario's one-line description, or "" if
// there is none of that name.
func Description(name string) string {
	data, _ := Read(name)
	var scenario struct {
		Metadata struct{ Description string }
	}
	if yaml.Unmarshal(data, &scenario) != nil {
		return ""
	}
	return scenario.Metadata.Description
}
