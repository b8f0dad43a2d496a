package result

import (
	"fmt"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
)

// String is the cause's line in a diagnosis.
func (c Cause) String() string {
	line := text.Number(c.Count) + " " + c.Kind
	if c.Message != "" {
		line += ": " + c.Message
	}
	if len(c.Examples) == 0 {
		return line
	}
	names := strings.Join(c.Examples, ", ")
	if c.Count > len(c.Examples) {
		names += ", ..."
	}
	return fmt.Sprintf("%s (%s)", line, names)
}

// Diagnosis is the step's reason, causes and hint, one to a line.
func (s *Step) Diagnosis() string {
	lines := []string{s.Name + ": " + s.Reason}
	for _, short := range s.Short {
		lines = append(lines, short.String())
	}
	for _, cause := range s.Causes {
		lines = append(lines, cause.String())
	}
	if s.Hint != "" {
		lines = append(lines, s.Hint)
	}
	return strings.Join(lines, "\n  ")
}

// String is the shortfall's line in a diagnosis.
func (s Shortfall) String() string {
	line := s.Workload + " falls short"
	if s.Wanted > 0 {
		line += fmt.Sprintf(": it has %s of %s", text.Number(s.Working), text.Plural(s.Wanted, "pod"))
	}
	if s.Others > 0 {
		line += "; so do " + text.Plural(s.Others, "other")
	}
	return line
}
