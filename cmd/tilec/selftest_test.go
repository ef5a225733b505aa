package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/cmd/tilec/internal/bench"
)

// The suite runs only on a GPU, so here it is read, and no case is chosen.
func TestTheBuiltInSuiteIsWellFormed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "suite.csv")
	for _, f8 := range []tilec.Type{tilec.F8E4M3, tilec.F8E4M3FNUZ} {
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, selfSuite, f8), 0o666))
		err := (&bench.Command{Subject: bench.Subject{Suite: path, Names: []string{"none"}}}).Run(t.Context())
		require.ErrorContains(t, err, `whose id or op matches "none"`)
	}
}
