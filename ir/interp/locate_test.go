package interp_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir"
	"tilec/ir/interp"
	"tilec/ir/target"
	"tilec/passes"
)

func locate(t *testing.T, tr *trial, schedule ir.Schedule, got []float64) string {
	hopper, err := target.Lookup("sm_90a")
	require.NoError(t, err)
	config, err := passes.Plan(tr.kernel, passes.Request{Target: hopper, Schedule: schedule})
	require.NoError(t, err)
	program, err := passes.Compile(config, nil)
	require.NoError(t, err)
	return tr.verify(got, interp.Accuracy{}).Locate(tr.kernel, program.Kernels(), hopper.WaveSize)
}

// In the PTX manual's accumulator, warp w has rows 16w to 16w + 15, and lane 4r + c has columns 2c and 2c + 1 of rows r and r + 8.
func TestWrongElementsAreLocatedByTileAndWave(t *testing.T) {
	tr := newTrial(t, "gemm", nil, sizes{"M": 200, "N": 300, "K": 16})
	schedule := ir.Schedule{Block: map[string]int{"m": 128, "n": 128}, Warps: map[string]int{"m": 8, "n": 1}, TransposeC: ir.No}
	got := matrix(200, 300, func(m, n int) float64 {
		if m%128 == 41 && n >= 256 || m == 0 && n == 7 {
			return 1
		}
		return 0
	})
	assert.Equal(t, `
c: they lie in 3 of 6 tiles of 128 × 128
   by tile:  1 at [0, 0], 44 at [0, 256], 44 at [128, 256]
   by wave:  1 in 0, 88 in 2
   in lanes: 3 to 7`, locate(t, tr, schedule, got))
	assert.Empty(t, locate(t, tr, schedule, make([]float64, 200*300)))
}

func TestAnIndexThatDoesNotTellItsTileIsNotLocated(t *testing.T) {
	tr := newTrial(t, `kernel reverse() -> (y: f32[N]) { grid n in N { y[N - 1 - n] = 0 } }`, nil, sizes{"N": 3})
	assert.Empty(t, locate(t, tr, ir.Schedule{}, []float64{0, 1, 0}))
}
