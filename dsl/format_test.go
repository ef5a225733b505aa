package dsl_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl"
)

func TestFormat(t *testing.T) {
	want := readFile(t, "testdata/tidy.tile")
	for _, src := range []string{readFile(t, "testdata/messy.tile"), want} {
		got, err := dsl.Format("test.tile", []byte(src))
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
}

func TestFormatGivesPlainLineEnds(t *testing.T) {
	got, err := dsl.Format("test.tile", []byte("\uFEFF// é \r\nfn f(x)=x"))
	require.NoError(t, err)
	assert.Equal(t, "// é\nfn f(x) = x\n", string(got))
}

func TestFormatRefusesWrongSyntax(t *testing.T) {
	_, err := dsl.Format("test.tile", []byte("fn f(x) {"))
	assert.ErrorContains(t, err, "test.tile:1:9: ")
}
