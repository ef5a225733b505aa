package syntax

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Suggest asks about the candidate that word most likely misspells, or returns "".
func Suggest(word string, candidates []string) string {
	const longestWord = 64
	length := utf8.RuneCountInString(word)
	if length > longestWord {
		return ""
	}
	best, fewest := "", min(length/2, 2)
	for _, candidate := range candidates {
		if candidate == word || len(candidate) > 4*longestWord {
			continue
		}
		count := slips(strings.ToLower(word), strings.ToLower(candidate))
		if count < fewest || count == fewest && (best == "" || candidate < best) {
			best, fewest = candidate, count
		}
	}
	if best == "" {
		return ""
	}
	return "did you mean " + best + "?"
}

// slips is the edit distance, except that two letters which changed places count as one.
func slips(a, b string) int {
	distance := levenshtein.ComputeDistance(a, b)
	if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b)))) {
		return 1
	}
	return distance
}
