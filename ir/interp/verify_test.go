package interp_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir/elem"
	"tilec/ir/interp"
)

// Models of how devices add up a run of products.
func inF32(terms []float64) (total float64) {
	for _, term := range terms {
		total = f32(total + term)
	}
	return total
}

// truncating adds width terms at a time, each cut to the given bits below the largest.
func truncating(width, bits int) func([]float64) float64 {
	return func(terms []float64) (total float64) {
		for step := range slices.Chunk(terms, width) {
			cut := func(x, largest float64) float64 {
				last := math.Ldexp(1, max(math.Ilogb(largest), -500)-bits)
				return math.Trunc(x/last) * last
			}
			largest := max(math.Abs(total), slices.Max(step), -slices.Min(step))
			total = cut(total, largest) + sum(len(step), func(i int) float64 { return cut(step[i], largest) })
			total = cut(total, total)
		}
		return total
	}
}

// scaled is a gemm_bquant whose results a test can compute in its own way.
type scaled struct {
	*trial
	m, n, k  int
	a, b, bq []float64
}

func newScaled(t *testing.T, p params, k int, low float64) scaled {
	tr := newTrial(t, "gemm_bquant", p, sizes{"M": 24, "N": 20, "K": int64(k)})
	return scaled{tr, 24, 20, k, tr.fill("a", low, 2), tr.fill("b", low, 2), tr.fill("bq", 0.5, 1)}
}

func (s scaled) compute(run int, add func([]float64) float64) []float64 {
	groups := len(s.bq) / s.n
	return matrix(s.m, s.n, func(m, n int) (total float64) {
		products := matrix(1, s.k, func(_, k int) float64 { return s.a[m*s.k+k] * s.b[n*s.k+k] })
		for k := 0; k < s.k; k += run {
			total = f32(total + add(products[k:min(k+run, s.k)])*s.bq[n*groups+k*groups/((s.k+run-1)/run*run)])
		}
		return total
	})
}

func TestHonestRoundingPasses(t *testing.T) {
	for _, k := range []int{1, 3, 133, 4096} {
		for _, low := range []float64{-2, 0} {
			check := func(s scaled, run int, add func([]float64) float64, accuracy interp.Accuracy) {
				t.Helper()
				report := s.verify(s.compute(run, add), accuracy)
				assert.True(t, report.OK(), "K = %d from %g: %s", k, low, report)
			}
			wide := newScaled(t, params{"TA": "f16", "TB": "f16", "TC": "f32", "GK": "4096"}, k, low)
			check(wide, k, inF32, interp.Accuracy{})
			check(wide, k, truncating(16, 24), interp.Accuracy{})
			check(newScaled(t, params{"TC": "f32"}, k, low), 128, truncating(32, 13), interp.Accuracy{ShortFP8: true})
			check(newScaled(t, params{"TC": "f32", "GK": "4096"}, k, low), k, truncating(32, 13), interp.Accuracy{ShortFP8: true, FastSums: true})
		}
	}
}

func TestLowerAccuracyMustBeDeclared(t *testing.T) {
	s := newScaled(t, params{"TC": "f32"}, 4096, 0)
	assert.False(t, s.verify(s.compute(128, truncating(32, 13)), interp.Accuracy{}).OK())
	s = newScaled(t, params{"TC": "f32", "GK": "4096"}, 4096, 0)
	assert.False(t, s.verify(s.compute(4096, truncating(32, 13)), interp.Accuracy{ShortFP8: true}).OK())
	s = newScaled(t, params{"TA": "f16", "TB": "f16", "TC": "f32"}, 256, -2)
	assert.False(t, s.verify(s.compute(128, truncating(32, 13)), interp.Accuracy{ShortFP8: true}).OK())

	s = newScaled(t, params{"TA": "f32", "TB": "f32", "TC": "f32"}, 256, -2)
	for _, operand := range [][]float64{s.a, s.b} {
		for i, x := range operand {
			operand[i] = float64(math.Float32frombits(math.Float32bits(float32(x)) &^ (1<<13 - 1)))
		}
	}
	assert.False(t, s.verify(s.compute(128, inF32), interp.Accuracy{}).OK())
	assert.True(t, s.verify(s.compute(128, inF32), interp.Accuracy{TF32: true}).OK())
}

func TestOnlySubnormalOperandsMayBeFlushed(t *testing.T) {
	for _, c := range []struct{ dropBelow, low float64 }{{0x1p-14, 0}, {0x1p-13, 0x1p-14}} {
		tr := newTrial(t, "gemm_bquant", params{"TA": "f16", "TB": "f16", "TC": "f32"}, sizes{"M": 24, "N": 20, "K": 128})
		s := scaled{tr, 24, 20, 128, tr.fill("a", c.low, 0x1p-12), tr.fill("b", 1, 2), tr.fill("bq", 0.5, 1)}
		for i, x := range s.a {
			if x < c.dropBelow {
				s.a[i] = 0
			}
		}
		assert.False(t, s.verify(s.compute(128, inF32), interp.Accuracy{}).OK())
		assert.Equal(t, c.low == 0, s.verify(s.compute(128, inF32), interp.Accuracy{Flushes: true}).OK())
	}
}

func TestOneDroppedTermOrWrongScaleFails(t *testing.T) {
	for _, accuracy := range []interp.Accuracy{{}, {ShortFP8: true}} {
		s := newScaled(t, nil, 4096, -2)
		for m := range s.m {
			s.a[m*s.k+4095] = 0
		}
		assert.False(t, s.verify(s.compute(128, inF32), accuracy).OK(), accuracy)

		s = newScaled(t, nil, 4096, -2)
		s.bq[7*32+5] *= 1.25
		c := s.verify(s.compute(128, inF32), accuracy).Outputs[0]
		require.Positive(t, c.Wrong, accuracy)
		assert.Equal(t, []int64{7, 7, 7}, []int64{c.Low[1], c.High[1], c.Worst.Index[1]})
	}
}

func TestExactResultsMustBeEqual(t *testing.T) {
	tr := newTrial(t, "convert", params{"TX": "f32", "TY": "f16"}, sizes{"N": 4})
	tr.set("x", 1, nan, 1e9, 1)
	assert.Equal(t, "y: 4 elements equal the interpreter's", tr.verify([]float64{1, nan, inf, 1}, interp.Accuracy{}).String())
	assert.Equal(t, "y: 1 of 4 elements are wrong, all within [3 to 3]\n   worst: y[3] is 1.00097656, not 1 ± 0",
		tr.verify([]float64{1, nan, inf, 1 + 0x1p-10}, interp.Accuracy{}).String())
	assert.EqualValues(t, 3, tr.verify([]float64{nan, 0, 65504, 1}, interp.Accuracy{}).Outputs[0].Wrong)
	assert.Equal(t, []float64{0, 0, 0, 0}, tr.get("y"))
}

func TestBoundsPassThroughLaterOperations(t *testing.T) {
	for _, c := range []struct {
		expression   string
		x            float64
		right, wrong []float64
	}{
		{"i8(round(s))", 2.5, []float64{2, 3}, []float64{4}},
		{"i8(round(s))", 2.4, []float64{2}, []float64{1, 3}},
		{"where(s < 2.5, 10, 20)", 2.5, []float64{10, 20}, []float64{9, 31}},
		{"where(s < 2.5, 10, 20)", 2.4, []float64{10}, []float64{20}},
		{"s - 1000", 1000, []float64{0, 1e-4}, []float64{1e-2}},
		{"max(s, 5)", 1, []float64{5}, []float64{5.00001}},
		{"exp(s)", 1, []float64{math.E + 1e-6}, []float64{math.E + 1e-4}},
		{"exp(s - inf)", 1, []float64{0}, []float64{1e-30, nan}},
	} {
		source := fmt.Sprintf("kernel f(x: f32[N, 2]) -> (y: f32[N]) {\n grid n in N {\n axis j in 2\n let s = sum[j](x[n, j])\n y[n] = f32(%s)\n }\n}", c.expression)
		tr := newTrial(t, source, nil, sizes{"N": 1})
		tr.set("x", c.x/2, c.x/2)
		for _, y := range slices.Concat(c.right, c.wrong) {
			report := tr.verify([]float64{y}, interp.Accuracy{})
			assert.Equal(t, slices.Contains(c.right, y), report.OK(), "%s at %g: %s", c.expression, c.x, report)
		}
	}
}

func TestAttentionIsBoundedTightly(t *testing.T) {
	const L, D = 150, 16
	tr := newTrial(t, attention, nil, sizes{"L": L})
	q, k, v := tr.fill("q", -1, 1), tr.fill("k", -1, 1), tr.fill("v", -1, 1)
	right := tr.verify(attend(q, k, v, L, D, func(m int) int { return m + 1 }), interp.Accuracy{})
	assert.True(t, right.OK(), right)
	assert.EqualValues(t, L*D, right.Outputs[0].Checked)
	wrong := tr.verify(attend(q, k, v, L, D, func(m int) int { return min(m+1, L-1) }), interp.Accuracy{}).Outputs[0]
	assert.Equal(t, []int64{L - 1, 0}, wrong.Low)
}

func TestAtomicsMayArriveInAnyOrder(t *testing.T) {
	const N = 1000
	tr := newTrial(t, scatter, nil, sizes{"N": N, "M": N, "R": 2})
	x := tr.fill("x", -1, 1)
	tr.set("from", matrix(1, N, func(_, i int) float64 { return float64(i) })...)
	tr.set("y", 3, 4)
	slices.Reverse(x)
	assert.True(t, tr.verify([]float64{3 + inF32(x), 4}, interp.Accuracy{}).OK())
	assert.False(t, tr.verify([]float64{3 + inF32(x[1:]), 4}, interp.Accuracy{}).OK())
	assert.Contains(t, tr.verify([]float64{3 + inF32(x), 0}, interp.Accuracy{}).String(), "1 elements that the kernel never stores have changed")
}

func TestLoadsSeeEarlierStores(t *testing.T) {
	tr := newTrial(t, "kernel f(inout x: f32[N]) {\n grid n in N {\n x[n] = x[n] + 1\n x[n] = x[n] * 2\n }\n}", nil, sizes{"N": 2})
	tr.set("x", 1, 5)
	assert.True(t, tr.verify([]float64{4, 12}, interp.Accuracy{}).OK())
	tr.run()
	assert.Equal(t, []float64{4, 12}, tr.get("x"))
}

func TestPaddingMustNotChange(t *testing.T) {
	tr := newTrial(t, "convert", params{"TX": "i8", "TY": "i4"}, sizes{"N": 2})
	tr.set("x", -1, 3)
	tr.Tensors["y"] = interp.Tensor{Data: encode(elem.I4, []float64{0, 5, 5, 0}), Strides: []int64{3}}
	assert.True(t, tr.verify([]float64{-1, 5, 5, 3}, interp.Accuracy{}).OK())
	assert.EqualValues(t, 1, tr.verify([]float64{-1, 5, 0, 3}, interp.Accuracy{}).Outputs[0].Clobbered)
}

func TestSampleHoldsTheFirstAndLastTile(t *testing.T) {
	const N = 400_000
	tr := newTrial(t, "convert", params{"TX": "i8", "TY": "i8"}, sizes{"N": N})
	tr.fill("x", 1, 100)
	got := slices.Clone(tr.Tensors["x"].Data)
	got[0], got[N-1] = 0, 0
	report, err := interp.Verify(t.Context(), tr.kernel, tr.Launch, map[string][]byte{"y": got}, interp.Accuracy{}, interp.Options{Sample: 0.2})
	require.NoError(t, err)
	y := report.Outputs[0]
	assert.True(t, report.Sampled)
	assert.InDelta(t, 0.2*N, y.Checked, 0.1*N)
	assert.Equal(t, []int64{2, 0}, []int64{y.Wrong, y.Clobbered})
}
