package result

import (
	"fmt"
	"strconv"
	"strings"
)

// Number writes n with thousands separators.
func Number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Plural writes a count and its noun, such as "1 pod" or "1,000 pods".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// String is the cause's line in a diagnosis.
func (c Cause) String() string {
	line := Number(c.Count) + " " + c.Kind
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
	for _, cause := range s.Causes {
		lines = append(lines, cause.String())
	}
	if s.Hint != "" {
		lines = append(lines, s.Hint)
	}
	return strings.Join(lines, "\n  ")
}
