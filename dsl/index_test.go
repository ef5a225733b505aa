package dsl

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl/internal/syntax"
	"tilec/internal/symbols"
)

// TestEveryShippedNameIsIndexed finds the names without the parser.
func TestEveryShippedNameIsIndexed(t *testing.T) {
	notNames := regexp.MustCompile(`//.*|"[^"]*"|(?ms:^schedule .*?^})|\b\d[\w.]*|\.[a-z_]+|\b(step|max) |\b(break|_)\b`)
	name := regexp.MustCompile(`\w+`)
	resolve := func(_, path string) (string, []byte, error) {
		text, err := os.ReadFile("../stdlib/lib/" + path + ".tile")
		if err != nil {
			text, err = os.ReadFile("../stdlib/" + path + ".tile")
		}
		return path, text, err
	}
	files, err := filepath.Glob("../stdlib/*.tile")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		index := symbols.Build(file, text, resolve)
		code := notNames.ReplaceAllStringFunc(string(text), func(s string) string {
			return name.ReplaceAllStringFunc(s, func(w string) string { return strings.Repeat(" ", len(w)) })
		})
		for i, line := range strings.Split(code, "\n") {
			for _, at := range name.FindAllStringIndex(line, -1) {
				word := line[at[0]:at[1]]
				if slices.Contains(syntax.Keywords, word) {
					continue
				}
				use, ok := index.Find(i+1, at[0]+1)
				if assert.True(t, ok, "%s:%d: %s", file, i+1, word) {
					assert.Equal(t, word, use.Symbol.Name)
				}
			}
		}
	}
}
