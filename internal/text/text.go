// Package text writes numbers and lists for people, and reads their files as text.
package text

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Examples is how many names a message lists before it trails off.
const Examples = 3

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

// Few lists the first names.
func Few(names []string) string {
	if len(names) > Examples {
		return strings.Join(names[:Examples], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}

// Or writes "a, b or c".
func Or(choices []string) string {
	if len(choices) < 2 {
		return strings.Join(choices, "")
	}
	return strings.Join(choices[:len(choices)-1], ", ") + " or " + choices[len(choices)-1]
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellQuote makes a user's text one word of a command that is meant to be pasted.
func ShellQuote(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// OneLine keeps a message from breaking line-based output.
func OneLine(s string) string {
	if !strings.ContainsFunc(s, unicode.IsControl) {
		return s
	}
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
}
