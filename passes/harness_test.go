package passes_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/internal/host/jit"
	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes"
	"tilec/stdlib"
)

func settings(text string) map[string]string {
	values := map[string]string{}
	for _, setting := range strings.Fields(text) {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	return values
}

// request instantiates a kernel of the stdlib or of examples/ for packed tensors.
func request(t testing.TB, name, targetName, params, sizes string) (*ir.Kernel, passes.Request) {
	source, ok := stdlib.Source(name)
	if !ok {
		var err error
		source, err = os.ReadFile(filepath.Join("..", "examples", name+".tile"))
		require.NoError(t, err)
	}
	file, err := jit.ParseFile(name+".tile", source, nil)
	require.NoError(t, err)
	declared, err := file.Kernel("")
	require.NoError(t, err)
	card, err := target.Lookup(targetName)
	require.NoError(t, err)
	k, err := declared.Instantiate(settings(params), card)
	require.NoError(t, err)
	launch := map[string]int64{}
	for size, text := range settings(sizes) {
		launch[size], err = strconv.ParseInt(text, 10, 64)
		require.NoError(t, err)
	}
	return k, passes.Request{Target: card, Launches: []map[string]int64{launch}}
}
