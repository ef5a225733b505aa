package syntax

import (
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
	// Twice the distance, and one more for other capitals. Two letters that changed places
	// are at distance 2, which words of four letters and more may have.
	best, bestScore := "", 2*min(length/2, 2+length/10)+2
	for _, candidate := range candidates {
		if candidate == word || len(candidate) > 4*longestWord {
			continue
		}
		folded := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		score := 2*folded + min(1, levenshtein.ComputeDistance(word, candidate)-folded)
		if score < bestScore || score == bestScore && best != "" && candidate < best {
			best, bestScore = candidate, score
		}
	}
	if best == "" {
		return ""
	}
	return "did you mean " + best + "?"
}
