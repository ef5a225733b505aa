package tests

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

func TestTinyAndOddKInEveryLayout(t *testing.T) {
	onEach(t, func(r rig) {
		k := r.load("gemm", "")
		for _, layoutA := range []tilec.Layout{tilec.RowMajor, tilec.ColumnMajor} {
			for _, layoutB := range []tilec.Layout{tilec.RowMajor, tilec.ColumnMajor} {
				for _, depth := range []int{1, 3, 133} {
					r.each(fmt.Sprintf("%s_%s_%d", layoutA, layoutB, depth), func(r rig) {
						a, b := r.tensor(tilec.F16, r.small, 128, depth), r.tensor(tilec.F16, r.small, 128, depth)
						r.multiplies(k, ok(a.Copy(layoutA))(r), ok(b.Copy(layoutB))(r))
					})
				}
			}
		}
	})
}

func TestFourBitTensorsWithOneIndexOrNone(t *testing.T) {
	onEach(t, func(r rig) {
		for _, depth := range []int{1, 0} {
			b := ok(r.tensor(tilec.I4, r.small, 136, depth).Copy(tilec.ColumnMajor))(r)
			r.multiplies(r.load("gemm", ""), r.tensor(tilec.I4, r.small, 24, depth), b)
		}
	})
}

// abquant returns arguments for gemm_abquant with groups of 128, and its result.
func (r rig) abquant(rows, columns, depth int) (tilec.Args, []float64) {
	groups, f8 := (depth+127)/128, r.device.Info().F8
	a, b := r.tensor(f8, r.small, rows, depth), r.tensor(f8, r.small, columns, depth)
	aq, bq := r.tensor(tilec.F32, r.scale, rows, groups), r.tensor(tilec.F32, r.scale, (columns+127)/128, groups)
	x, y := r.floats(aq), r.floats(bq)
	want := r.product(a, b, func(m, n, k int) float64 { return float64(x[m*groups+k/128] * y[n/128*groups+k/128]) })
	return tilec.Args{"a": a, "aq": aq, "b": b, "bq": bq}, want
}

func TestShortLastGroup(t *testing.T) {
	onEach(t, func(r rig) {
		args, want := r.abquant(4, 128, 192)
		r.equals(r.run(r.load("gemm_abquant", "GN=128"), args)["c"], want)
	})
}

func TestScalesEndingWithTheirAllocation(t *testing.T) {
	onEach(t, func(r rig) {
		args, want := r.abquant(33, 128, 384)
		k, aq := r.load("gemm_abquant", "GN=128"), args["aq"].(*tilec.Tensor)
		for _, strides := range [][]int{{3, 1}, {1, 33}} {
			args["aq"], _ = r.place(aq, 64, strides...)
			r.equals(r.run(k, args)["c"], want)
		}
	})
}

func TestWrongScaleShapeNamesAllThatMatters(t *testing.T) {
	onEach(t, func(r rig) {
		args, _ := r.abquant(4, 256, 256)
		args["bq"] = r.tensor(tilec.F32, r.scale, 1, 2)
		_, err := r.load("gemm_abquant", "GN=128").Run(r.Context(), r.device, args)
		require.ErrorContains(r, err, "bq has shape [1, 2], but [2, 2] is needed")
		assert.Regexp(r, `^stdlib/gemm_abquant.tile:\d+:\d+: .*\n +\d+ \| .*bq: +TSB\[`, err.Error())
	})
}

func TestOutputRowsPastTwoGiB(t *testing.T) {
	onCompiled(t, func(r rig) {
		const rows, columns, stride, margin = 33, 40, 1 << 25, 64
		a, b := r.tensor(tilec.BF16, r.small, rows, 64), r.tensor(tilec.BF16, r.small, columns, 64)
		buffer := ok(r.device.NewTensor(tilec.BF16, (rows-1)*stride+columns+2*margin))(r)
		surroundings := ok(buffer.View(0, []int{rows, columns + 2*margin}, []int{stride, 1}))(r)
		before := bytes.Repeat([]byte{0xA5}, 2*count(surroundings.Shape()))
		require.NoError(r, surroundings.SetBytes(before))
		c := ok(buffer.View(margin, []int{rows, columns}, []int{stride, 1}))(r)
		r.run(r.load("gemm", ""), tilec.Args{"a": a, "b": b, "c": c})
		r.equals(c, r.product(a, b, nil))
		require.NoError(r, c.SetBytes(before[:2*rows*columns]))
		assert.Equal(r, before, ok(surroundings.Bytes())(r), "nothing around c changes")
	})
}

func TestExpertsFarApart(t *testing.T) {
	onCompiled(t, func(r rig) {
		const columns, depth, apart = 24, 64, 1 << 30
		buffer := ok(r.device.NewTensor(tilec.BF16, 2*apart+columns*depth))(r)
		b := ok(buffer.View(0, []int{3, columns, depth}, []int{apart, depth, 1}))(r)
		require.NoError(r, b.SetFloats(r.floats(r.tensor(tilec.BF16, r.small, 3, columns, depth))))
		r.routes(b, 3, 20, 7)
	})
}

func TestPaddingNeverReachesAResult(t *testing.T) {
	onEach(t, func(r rig) {
		for _, depth := range []int{256, 200} {
			a, _ := r.place(r.tensor(tilec.F16, r.small, 33, depth), 0, 512, 1)
			b, _ := r.place(r.tensor(tilec.F16, r.small, 40, depth), 0, 512, 1)
			r.multiplies(r.load("gemm", ""), a, b)
		}
	})
}

func TestUnalignedInputAndBroadcastOutput(t *testing.T) {
	onEach(t, func(r rig) {
		k, f8 := r.load("gemm", ""), r.device.Info().F8
		a, _ := r.place(r.tensor(f8, r.small, 33, 128), 1, 129, 1)
		b := r.tensor(f8, r.small, 40, 128)
		r.multiplies(k, a, b)
		c := ok(r.tensor(tilec.F32, nan, 40).View(0, []int{33, 40}, []int{0, 1}))(r)
		_, err := k.Run(r.Context(), r.device, tilec.Args{"a": a, "b": b, "c": c})
		assert.ErrorContains(r, err, "c is written, so its elements must not share memory")
	})
}

func TestComplexSlices(t *testing.T) {
	onEach(t, func(r rig) {
		const rows, columns, depth = 19, 23, 37
		data, args := map[string][]complex64{}, tilec.Args{}
		for name, shape := range map[string][]int{"a": {rows, depth}, "b": {columns, depth}, "c": {rows, columns}} {
			for range count(shape) {
				data[name] = append(data[name], complex(r.small(), r.small()))
			}
			re, im, err := r.device.FromComplex(data[name], shape...)
			require.NoError(r, err)
			args[name+"_re"], args[name+"_im"] = re, im
		}
		want := make([]complex64, rows*columns)
		for i := range want {
			for k := range depth {
				want[i] += data["a"][i/columns*depth+k] * data["b"][i%columns*depth+k]
			}
		}
		out := r.run(r.load("cgemm", ""), args)
		assert.Equal(r, want, ok(tilec.ToComplex(out["c_re"], out["c_im"]))(r))
	})
}
