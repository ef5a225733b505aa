package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

// onHostAndEmulator covers both ways in which a tensor reaches a kernel.
func onHostAndEmulator(t *testing.T, test func(r rig)) {
	for _, device := range []string{"interp", "emu:gfx942"} {
		t.Run(device, func(t *testing.T) { test(open(t, device, tilec.EmulatorOptions{})) })
	}
}

func (r rig) holding(t tilec.Type, values []float32, shape ...int) *tilec.Tensor {
	return ok(r.device.FromFloats(t, values, shape...))(r)
}

func TestE8M0ScalesComeAsBytes(t *testing.T) {
	onHostAndEmulator(t, func(r rig) {
		one := func() float32 { return 1 }
		k := r.load("gemm_bquant", "TS=f8e8m0 GK=32 TC=f32")
		scales := r.holding(tilec.U8, []float32{127, 128, 125}, 3, 1)
		args := tilec.Args{"a": r.tensor(tilec.F16, one, 1, 32), "b": r.tensor(tilec.F16, one, 3, 32), "bq": scales}
		assert.Equal(r, []float32{32, 64, 8}, r.floats(r.run(k, args)["c"]))

		args["bq"] = r.holding(tilec.I8, []float32{127, 127, 127}, 3, 1)
		_, err := k.Run(r.Context(), r.device, args)
		assert.ErrorContains(r, err, "bq has type i8, but f8e8m0 is needed")

		written := r.holding(tilec.U8, []float32{0, 0}, 2)
		r.run(r.load("convert", "TY=f8e8m0"), tilec.Args{"x": r.vector(tilec.F32, 1, 0.25), "y": written})
		assert.Equal(r, []float32{127, 125}, r.floats(written))
	})
}

func TestScalesComeInAnyFloatTypeAndAsColumnsOrRows(t *testing.T) {
	onHostAndEmulator(t, func(r rig) {
		// A × Bᵀ is 1 2 3, 2 4 6.
		a, b := r.holding(tilec.F16, []float32{1, 2}, 2, 1), r.holding(tilec.F16, []float32{1, 2, 3}, 3, 1)
		ofRows, ofColumns := []float32{0.5, 4}, []float32{1, 10, 100}
		firstColumn := ok(r.holding(tilec.F16, []float32{1, 7, 10, 7, 100, 7}, 3, 2).View(0, []int{3, 1}, []int{2, 1}))(r)
		rowcol := r.load("gemm_rowcol", "")
		for _, scales := range [][2]*tilec.Tensor{
			{r.holding(tilec.F32, ofRows, 2, 1), r.holding(tilec.F32, ofColumns, 3, 1)},
			{r.holding(tilec.F32, ofRows, 2), r.holding(tilec.F32, ofColumns, 1, 3)},
			{r.holding(tilec.BF16, ofRows, 2, 1, 1), firstColumn},
		} {
			got := r.run(rowcol, tilec.Args{"a": a, "b": b, "aq": scales[0], "bq": scales[1]})
			assert.Equal(r, []float32{0.5, 10, 150, 8, 160, 2400}, r.floats(got["c"]), scales)
		}
		got := r.run(r.load("gemm_tensor", ""), tilec.Args{"a": a, "b": b, "aq": r.vector(tilec.F32, 0.5), "bq": r.holding(tilec.BF16, []float32{6}, 1, 1)})
		assert.Equal(r, []float32{3, 6, 9, 6, 12, 18}, r.floats(got["c"]))

		for want, bq := range map[string]*tilec.Tensor{
			"bq has shape [3, 2], but [N] is needed": r.holding(tilec.F32, make([]float32, 6), 3, 2),
			"but [3] is needed":                      r.holding(tilec.F32, ofRows, 2, 1),
		} {
			_, err := rowcol.Run(r.Context(), r.device, tilec.Args{"a": a, "b": b, "aq": r.vector(tilec.F32, ofRows...), "bq": bq})
			assert.ErrorContains(r, err, want)
		}
	})
}

func TestAColumnGivesItsParameters(t *testing.T) {
	r := open(t, "interp", tilec.EmulatorOptions{})
	k := r.declare("kernel k<T, D>(x: T[D]) -> (y: T[D]) { grid d in D { y[d] = x[D - 1 - d] } }", tilec.Options{})
	for _, values := range [][]float32{{1, 2}, {1, 2, 3}} {
		y := r.run(k, tilec.Args{"x": r.holding(tilec.BF16, values, len(values), 1)})["y"]
		require.Equal(t, []int{len(values)}, y.Shape())
		assert.Equal(t, tilec.BF16, y.Type())
		assert.Equal(t, float32(len(values)), r.floats(y)[0])
	}
}
