package input

import (
	"fmt"
	"slices"
	"strings"
)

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
