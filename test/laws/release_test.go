//go:build laws

package laws

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// release is a binary that may be older than some of the generator's checks.
type release struct {
	t      *testing.T
	binary string
	// accepts has the answer for each check that it has been asked about.
	accepts map[string]bool
}

func newRelease(t *testing.T, binary string) release { return release{t, binary, map[string]bool{}} }

// known returns a sample without the checks that the release would refuse.
func (r release) known(s sample) sample {
	s.steps = slices.Clone(s.steps)
	for i, original := range s.steps {
		expect, limits := maps.Clone(original.expect), maps.Clone(original.limits)
		maps.DeleteFunc(expect, func(name string, value any) bool { return r.refuses(s, i, name, mapping{name: value}, nil) })
		maps.DeleteFunc(limits, func(name string, value any) bool { return r.refuses(s, i, name, nil, mapping{name: value}) })
		s.steps[i].expect, s.steps[i].limits = expect, limits
	}
	return s
}

// refuses asks about the i'th step with one check alone.
func (r release) refuses(s sample, i int, name string, expect, limits mapping) bool {
	if _, asked := r.accepts[name]; !asked {
		alone := s.steps[i].unchecked()
		// A refusal of the step itself says nothing of the check.
		if !r.validates(s.replace(i, alone), i) {
			return false
		}
		alone.expect, alone.limits = expect, limits
		r.accepts[name] = r.validates(s.replace(i, alone), i)
	}
	return !r.accepts[name]
}

// validates asks about a sample up to its i'th step.
func (r release) validates(s sample, i int) bool {
	s.steps = s.steps[:i+1]
	file := filepath.Join(r.t.TempDir(), "laws.yaml")
	if err := os.WriteFile(file, []byte(s.String()), 0o600); err != nil {
		r.t.Fatal(err)
	}
	return exec.CommandContext(r.t.Context(), r.binary, "validate", file).Run() == nil
}
