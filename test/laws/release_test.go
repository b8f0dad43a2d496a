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
	for i := range s.steps {
		for _, checks := range []*mapping{&s.steps[i].expect, &s.steps[i].limits} {
			*checks = maps.Clone(*checks)
			for name, value := range *checks {
				if _, asked := r.accepts[name]; !asked {
					alone := s.steps[i].unchecked()
					if checks == &s.steps[i].expect {
						alone.expect = mapping{name: value}
					} else {
						alone.limits = mapping{name: value}
					}
					// A refusal of the step itself says nothing of the check.
					if earlier := s.replace(i, alone.unchecked()); !r.validates(earlier, i) {
						continue
					}
					r.accepts[name] = r.validates(s.replace(i, alone), i)
				}
				if !r.accepts[name] {
					delete(*checks, name)
				}
			}
		}
	}
	return s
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
