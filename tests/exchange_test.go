package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

// The tile takes 240 KiB, which is more than any target's LDS, and no whole number of parts.
const hugeTranspose = `kernel k(x: i64[B, 192, 160]) -> (y: i64[B, 160, 192]) { grid b in B {
	axis i in 192
	axis j in 160
	y[b, j, i] = x[b, i, j]
} }`

func TestAValueThatOutgrowsLDSPassesInParts(t *testing.T) {
	const batch, rows, columns = 2, 192, 160
	remarks := diagnose(t, hugeTranspose, "sm_90a", "", map[string]int{"B": batch})
	require.Len(t, remarks, 1)
	assert.Contains(t, remarks[0].Message, "passes between threads in parts")
	x, want := make([]int64, batch*rows*columns), make([]int64, batch*rows*columns)
	for at := range x {
		b, i, j := at/(rows*columns), at/columns%rows, at%columns
		x[at] = int64(at)<<32 + int64(at) + 1
		want[(b*columns+j)*rows+i] = x[at]
	}
	onCompiled(t, func(r rig) {
		k := ok(tilec.Parse("k.tile", []byte(hugeTranspose), tilec.Options{}))(r)
		y := r.run(k, tilec.Args{"x": ok(tilec.FromSlice(r.device, x, batch, rows, columns))(r)})["y"]
		assert.Equal(r, want, ok(tilec.ToSlice[int64](y))(r))
	})
}
