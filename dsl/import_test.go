package dsl_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl"
)

func checkImporting(head, expr string, files map[string]string) (*dsl.File, error) {
	src := head + "\n" + fmt.Sprintf(aroundBody, "y[m, n] = "+expr+"\n")
	file, err := dsl.ParseWithImports("main", []byte(src), func(_, path string) (dsl.Source, error) {
		text, ok := files[path]
		if !ok {
			return dsl.Source{}, os.ErrNotExist
		}
		return dsl.Source{Name: path, Text: []byte(text)}, nil
	})
	if err != nil {
		return nil, err
	}
	return file, file.Check(nil, gfx942)
}

var library = map[string]string{
	"base":   "fn one() = 1",
	"left":   "import \"base\"\nfn left() = one()\nfn odd(x) = x % 2",
	"right":  "import \"base\"\nfn right() = one()",
	"rival":  "fn left() = 2",
	"broken": "fn f( = 1",
	"ping":   `import "pong"`,
	"pong":   `import "ping"`,
}

func TestImports(t *testing.T) {
	file, err := checkImporting(`import "left"; import "right"; fn odd(x) = x`, "left() + right() + odd(0.5)", library)
	require.NoError(t, err)
	var names []string
	for _, source := range file.Imports {
		names = append(names, source.Name)
	}
	assert.Equal(t, []string{"left", "base", "right"}, names)
}

func TestImportMistakes(t *testing.T) {
	for _, c := range []struct{ head, expr, want string }{
		{`import "missing"`, "1", `main:1:8: cannot import "missing": file does not exist`},
		{`import "left"`, "one()", "one is not declared"},
		{`import "left"`, "odd(0.5)", "left:3:13: expected an integer"},
		{`import "left"; import "rival"`, "1", "left and rival both declare left"},
		{`import "broken"; import "broken"`, "1", "broken:1:7: expected"},
		{`import "ping"`, "1", "pong:1:8: these files import each other: ping, pong, ping"},
	} {
		_, err := checkImporting(c.head, c.expr, library)
		assert.ErrorContains(t, err, c.want)
		assert.Len(t, err, 1)
	}
	_, err := dsl.ParseWithImports("main", []byte(`import "x"`), func(from, _ string) (dsl.Source, error) {
		return dsl.Source{Name: from + "x", Text: []byte(`import "x"`)}, nil
	})
	assert.ErrorContains(t, err, "more than 64 files")
}
