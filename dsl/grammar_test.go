package dsl

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl/internal/syntax"
	"tilec/internal/symbols"
)

func TestEditorsGrammarKnowsEveryWord(t *testing.T) {
	grammar, err := os.ReadFile("../editors/vscode/syntaxes/tile.tmLanguage.json")
	require.NoError(t, err)
	words := slices.Concat(syntax.Keywords, typeNames(), propertyNames, slices.Collect(maps.Keys(arities)), slices.Collect(maps.Keys(literals)))
	for _, k := range keys {
		words = append(append(words, k.name), k.words...)
	}
	for _, word := range words {
		if word[0] > '9' {
			assert.True(t, regexp.MustCompile(`[(|]`+word+`[|)]`).Match(grammar), word)
		}
	}
}

func TestEditorsCanDescribeEveryBuiltin(t *testing.T) {
	var described []string
	for _, symbol := range symbols.Builtins() {
		described = append(described, symbol.Name)
	}
	assert.ElementsMatch(t, slices.Concat(typeNames(), slices.Collect(maps.Keys(arities)), slices.Collect(maps.Keys(literals))), described)
}
