package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/cmd/tilec/internal/bench"
	"tilec/stdlib"
)

func TestEveryStdlibKernelIsRepeated(t *testing.T) {
	for _, name := range stdlib.Names() {
		assert.True(t, slices.ContainsFunc(repeatCases, func(c repeatCase) bool {
			return strings.Fields(c.kernel)[0] == name && len(c.decode) > 0 && len(c.prefill) > 0 && c.small != ""
		}), "%s needs a decode, a prefill and a small shape in repeatCases", name)
	}
	lines := strings.Join(repeats(false), "\n")
	assert.Contains(t, lines, "moe_gemm --size R=256,G=32,N=2048,K=768 --value rows=0,")
	assert.Contains(t, lines, "gemm_w4 --size M=1,N=4096,K=14336")
}

// The large shapes run only on a GPU, so here they are parsed, and their kernels must take them.
func TestTheRepeatedShapesAreWellFormed(t *testing.T) {
	device, err := tilec.Open("interp")
	require.NoError(t, err)
	defer func() { assert.NoError(t, device.Close()) }()
	for _, line := range repeats(false) {
		var command bench.Command
		_, err := kong.Must(&command).Parse(strings.Fields(line))
		require.NoError(t, err, line)
		kernel, err := tilec.Load(command.Names[0], tilec.Options{Set: command.Set})
		require.NoError(t, err, line)
		sizes := tilec.Args{}
		for name, size := range command.Size {
			sizes[name] = int(size)
		}
		_, err = kernel.Arguments(device, sizes)
		assert.NoError(t, err, line)
	}
	assert.Equal(t, " --value rows=0,6,8,16,32", indices("moe_gemm", "R=32,G=4,N=1,K=1"))
}

// The suite runs only on a GPU, so here it is read, and no case is chosen.
func TestTheBuiltInSuiteIsWellFormed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "suite.csv")
	for _, f8 := range []tilec.Type{tilec.F8E4M3, tilec.F8E4M3FNUZ} {
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, selfSuite, f8), 0o666))
		err := (&bench.Command{Subject: bench.Subject{Suite: path, Names: []string{"none"}}}).Run(t.Context())
		require.ErrorContains(t, err, `whose id or op matches "none"`)
	}
}
