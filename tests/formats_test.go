package tests

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

func TestOCPBytesMeanTheSameEverywhere(t *testing.T) {
	onEach(t, func(r rig) {
		x := ok(r.device.FromBytes(tilec.F8E4M3, []byte{0x38, 0x7E, 0x80, 0x7F}, 4))(r)
		y := r.run(r.load("convert", ""), tilec.Args{"x": x})["y"]
		r.equals(y, []float64{1, 448, 0, math.NaN()})
		assert.True(r, math.Signbit(float64(r.floats(y)[2])), "0x80 is −0")
	})
}

func TestReencodedCheckpoint(t *testing.T) {
	onEach(t, func(r rig) {
		a, b := r.tensor(tilec.F8E4M3FNUZ, r.small, 5, 256), r.tensor(tilec.F8E4M3, r.small, 24, 256)
		bq := r.tensor(tilec.F32, r.scale, 24, 2)
		scales := r.floats(bq)
		fnuz, doubled, err := tilec.ToFNUZ(b, bq)
		require.NoError(r, err)
		var warnings []string
		k := ok(tilec.Load("gemm_bquant", tilec.Options{Warn: func(message string) { warnings = append(warnings, message) }}))(r)
		c := r.run(k, tilec.Args{"a": a, "b": fnuz, "bq": doubled})["c"]
		r.equals(c, r.product(a, b, func(_, n, k int) float64 { return float64(scales[2*n+k/128]) }))
		if r.device.Info().F8 == tilec.F8E4M3FNUZ {
			assert.Empty(r, warnings, "it runs on the native instruction")
		}
	})
}

func TestRequantisation(t *testing.T) {
	onEach(t, func(r rig) {
		a := ok(tilec.FromSlice(r.device, []int8{1, 0, 0, 1, 1, 1, 5, 0, 0, 127, 127, 1, -128, -128, -1}, 5, 3))(r)
		b := ok(tilec.FromSlice(r.device, []int8{1, 1, 1}, 1, 3))(r)
		for set, want := range map[string][]int8{"ROUND=0": {0, 1, 2, 127, -128}, "ROUND=1": {0, 2, 2, 127, -128}} {
			e := r.run(r.load("gemm_requant", set), tilec.Args{"a": a, "b": b, "scale": 0.5})["e"]
			assert.Equal(r, want, ok(tilec.ToSlice[int8](e))(r), set)
		}
	})
}

func TestNibbleOrder(t *testing.T) {
	onEach(t, func(r rig) {
		values := func(set string, data []byte) []float32 {
			return r.floats(r.run(r.load("convert", set), tilec.Args{"x": ok(tilec.FromSlice(r.device, data, 1))(r)})["y"])
		}
		assert.Equal(r, []float32{-1, 0}, values("TX=i4", []byte{0x0F}))
		assert.Equal(r, []float32{15, 0}, values("TX=u4", []byte{0x0F}))
		assert.Equal(r, []float32{-8, 7}, values("TX=i4", ok(tilec.FromCKInt4([]byte{0x0F}, false))(r)))
	})
}

func TestWeightsPackedOnceServeEverySize(t *testing.T) {
	onEach(t, func(r rig) {
		for _, types := range [][2]tilec.Type{{tilec.I8, tilec.I8}, {tilec.F16, tilec.F16}, {r.device.Info().F8, tilec.I4}} {
			r.each(types[1].String(), func(r rig) {
				k, b := r.load("gemm", ""), ok(r.tensor(types[1], r.small, 72, 208).Preshuffle())(r)
				for _, rows := range []int{1, 130} {
					r.multiplies(k, r.tensor(types[0], r.small, rows, 208), b)
				}
			})
		}
	})
}

// On gfx90a the matrix instructions read these operands as 0, and Verify must know that.
func TestVerifyAllowsForFlushedOperands(t *testing.T) {
	t.Parallel()
	r := open(t, "emu:gfx90a", tilec.EmulatorOptions{})
	a, b := r.tensor(tilec.F16, func() float32 { return 0x1p-15 }, 32, 64), r.tensor(tilec.F16, func() float32 { return 1 }, 32, 64)
	call := ok(r.load("gemm", "TC=f32").Bind(t.Context(), r.device, tilec.Args{"a": a, "b": b}))(r)
	ok(call.Verify(t.Context()))(r)
	r.equals(call.Outputs(0)["c"], make([]float64, 32*32))
}
