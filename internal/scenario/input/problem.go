package input

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/redact"
)

// maxProblemsShown keeps a badly wrong file from burying its first problem.
const maxProblemsShown = 50

// Position is a place in a file. Line and Column count from 1; zero means unknown.
type Position struct {
	File         string
	Line, Column int
}

// String is "file:line:column", without the parts that are unknown.
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, max(p.Column, 1))
}

// Problem is one thing wrong with a user's input.
type Problem struct {
	File         string
	Line, Column int
	Message      string
}

// String is "file:line:column: message", always on one line.
func (p Problem) String() string {
	line := p.Message
	if p.File != "" {
		line = Position{p.File, p.Line, p.Column}.String() + ": " + line
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line)
}

// Problems is an error that reports everything wrong with an input at once.
type Problems []Problem

// Add appends a problem.
func (p *Problems) Add(at Position, format string, args ...any) {
	*p = append(*p, Problem{at.File, at.Line, at.Column, fmt.Sprintf(format, args...)})
}

// Include appends the problems in err. Any other error becomes a problem at
// the given position, and nil adds nothing.
func (p *Problems) Include(at Position, err error) {
	var problems Problems
	var inFile *text.FileError
	switch {
	case errors.As(err, &problems):
		*p = append(*p, problems...)
	case errors.As(err, &inFile):
		p.Add(Position{inFile.File, inFile.Line, inFile.Column}, "%v", inFile.Err)
	case err != nil:
		p.Add(at, "%v", err)
	}
}

// Hiding returns the problems without the values that secrets knows.
func (p Problems) Hiding(secrets *redact.Secrets) Problems {
	hidden := slices.Clone(p)
	for i := range hidden {
		hidden[i].Message = secrets.Hide(hidden[i].Message)
	}
	return hidden
}

// Err returns the problems sorted and without repeats, or nil if there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p.sorted()
}

// Error lists the problems, one to a line.
func (p Problems) Error() string {
	sorted := p.sorted()
	var lines []string
	for _, problem := range sorted[:min(len(sorted), maxProblemsShown)] {
		lines = append(lines, problem.String())
	}
	if hidden := len(sorted) - len(lines); hidden > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", hidden))
	}
	return strings.Join(lines, "\n")
}

func (p Problems) sorted() Problems {
	sorted := slices.Clone(p)
	slices.SortFunc(sorted, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(sorted)
}

// ProblemAt is an error of one problem.
func ProblemAt(at Position, format string, args ...any) error {
	return Problems{{at.File, at.Line, at.Column, fmt.Sprintf(format, args...)}}
}

// ProblemsIn returns what Include would add.
func ProblemsIn(at Position, err error) (problems Problems) {
	problems.Include(at, err)
	return problems
}

// Suggest returns `; did you mean "x"?` for the candidate nearest to a
// misspelt word, or nothing if none is near.
func Suggest(word string, candidates []string) string {
	word = strings.ToLower(word)
	// Allow one slip in a short word and up to three in a long one.
	best, bestDistance := "", min(1+len(word)/5, 3)+1
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= bestDistance || len(word) > 256 {
			continue
		}
		if distance := editDistance(word, strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// editDistance counts insertions, deletions, substitutions and swaps of
// neighbours. A swap is the commonest slip, and plain Levenshtein charges two.
func editDistance(a, b string) int {
	older, previous, current := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		current[0] = i
		for j := 1; j <= len(b); j++ {
			substitute := previous[j-1]
			if a[i-1] != b[j-1] {
				substitute++
			}
			current[j] = min(substitute, previous[j]+1, current[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				current[j] = min(current[j], older[j-2]+1)
			}
		}
		older, previous, current = previous, current, older
	}
	return previous[len(b)]
}
