package tests

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
)

// These tests hold the corners of the language to values that plain Go works out.

func (r rig) parse(source, set string) *tilec.Kernel {
	r.Helper()
	return ok(tilec.Parse("test.tile", []byte(source), tilec.Options{Set: settings(set)}))(r)
}

// matrix is a tensor's values as a kernel reads them: 0 outside its two last dimensions.
func (r rig) matrix(t *tilec.Tensor) func(row, column int) float64 {
	values, shape := r.floats(t), t.Shape()
	rows, columns := count(shape[:len(shape)-1]), shape[len(shape)-1]
	return func(row, column int) float64 {
		if row < 0 || row >= rows || column < 0 || column >= columns {
			return 0
		}
		return float64(values[row*columns+column])
	}
}

func table(rows, columns int, at func(row, column int) float64) []float64 {
	values := make([]float64, rows*columns)
	for i := range values {
		values[i] = at(i/columns, i%columns)
	}
	return values
}

func sumOver(start, end int, term func(int) float64) (total float64) {
	for i := start; i < end; i++ {
		total += term(i)
	}
	return total
}

func TestAProductFeedsAnotherOverEitherAxis(t *testing.T) {
	const source = `kernel chain(a: f16[64, 64], b: f16[64, 64], x: f16[64, 64]) -> (y: f32[64, 64]) { grid g in 1 {
		axis i in 64
		axis j in 64
		axis d in 64
		axis e in 64
		let s = f16(sum[d](a[i, d] * b[j, d]))
		y[%[2]s + g, e] = sum[%[1]s](s * x[%[1]s, e])
	} }`
	onEach(t, func(r rig) {
		ta, tb, tx := r.tensor(tilec.F16, r.small, 64, 64), r.tensor(tilec.F16, r.small, 64, 64), r.tensor(tilec.F16, r.small, 64, 64)
		a, b, x := r.matrix(ta), r.matrix(tb), r.matrix(tx)
		s := func(i, j int) float64 { return sumOver(0, 64, func(d int) float64 { return a(i, d) * b(j, d) }) }
		args := tilec.Args{"a": ta, "b": tb, "x": tx}
		r.equals(r.run(r.parse(fmt.Sprintf(source, "i", "j"), ""), args)["y"], table(64, 64, func(j, e int) float64 {
			return sumOver(0, 64, func(i int) float64 { return s(i, j) * x(i, e) })
		}))
		r.equals(r.run(r.parse(fmt.Sprintf(source, "j", "i"), ""), args)["y"], table(64, 64, func(i, e int) float64 {
			return sumOver(0, 64, func(j int) float64 { return s(i, j) * x(j, e) })
		}))
	})
}

func TestRangesThatVaryOrBeginBelowZero(t *testing.T) {
	const rows, columns = 70, 40
	onEach(t, func(r rig) {
		for _, c := range []struct {
			body   string
			bounds func(m, n int) (start, end int)
		}{
			{"axis k in m - 1 .. m + 2 max 3\n acc += SUM", func(m, _ int) (int, int) { return m - 1, m + 2 }},
			{"axis k in m - n .. M max 20\n acc += SUM", func(m, n int) (int, int) { return m - n, min(rows, m-n+20) }},
			{"for k in -8 .. M { acc += SUM }", func(int, int) (int, int) { return -8, rows }},
			{"for k in -200 .. 5 step 16 { acc += SUM }", func(int, int) (int, int) { return -200, 5 }},
			{"for k in m - 40 .. m + 1 { acc += SUM }", func(m, _ int) (int, int) { return m - 40, m + 1 }},
			{"for k in n .. m { acc += SUM }", func(m, n int) (int, int) { return n, m }},
			{"for k in 0 .. n + 1 { acc += SUM }", func(_, n int) (int, int) { return 0, n + 1 }},
		} {
			r.each(c.body, func(r rig) {
				ta, tb := r.tensor(tilec.F16, r.small, rows, rows), r.tensor(tilec.F16, r.small, rows, columns)
				a, b := r.matrix(ta), r.matrix(tb)
				k := r.parse("kernel ranges(a: f16[M, M], b: f16[M, N]) -> (c: f32[M, N]) { grid m in M, n in N {\n var acc: f32[m, n] = 0\n"+
					strings.Replace(c.body, "SUM", "sum[k](a[m, k] * b[k, n])", 1)+"\n c[m, n] = acc\n} }", "")
				r.equals(r.run(k, tilec.Args{"a": ta, "b": tb})["c"], table(rows, columns, func(m, n int) float64 {
					start, end := c.bounds(m, n)
					return sumOver(start, end, func(k int) float64 { return a(m, k) * b(k, n) })
				}))
			})
		}
	})
}

func TestRowsKeepTheirOwnSumsWhenTheFirstTileIsMasked(t *testing.T) {
	onEach(t, func(r rig) {
		k := r.parse(`kernel rows(a: f32[G, 32, K]) -> (c: f32[G, 32]) { grid g in G {
			axis m in 32
			var acc: f32[g, m] = 0
			for k in -8 .. K { acc += sum[k](a[g, m, k]) }
			c[g, m] = acc
		} }`, "")
		ta := r.tensor(tilec.F32, r.small, 2, 32, 70)
		a := r.matrix(ta)
		r.equals(r.run(k, tilec.Args{"a": ta})["c"], table(64, 1, func(row, _ int) float64 {
			return sumOver(0, 70, func(k int) float64 { return a(row, k) })
		}))
	})
}

func TestRangesAtTheEndsOfI32(t *testing.T) {
	onEach(t, func(r rig) {
		for _, loop := range []string{"for k in lo .. hi", "for k in lo .. hi step 48", "for k in lo + n * 0 .. hi"} {
			k := r.parse("kernel trips(lo: i32, hi: i32) -> (y: i32[N]) { grid n in N {\n var s: i32[n] = 0\n"+
				loop+" { s += sum[k](k * 0 + 1) }\n y[n] = s\n} }", "")
			for _, bounds := range [][2]int{
				{math.MaxInt32, math.MinInt32}, {1, math.MinInt32}, {math.MaxInt32, -2}, {7, 7},
				{math.MaxInt32 - 100, math.MaxInt32}, {math.MinInt32, math.MinInt32 + 100},
			} {
				trips := float64(max(0, bounds[1]-bounds[0]))
				r.equals(r.run(k, tilec.Args{"N": 3, "lo": bounds[0], "hi": bounds[1]})["y"], []float64{trips, trips, trips})
			}
		}
	})
}

func TestAReductionOverAnAxisThatBoundsAnother(t *testing.T) {
	onEach(t, func(r rig) {
		k := r.parse(`kernel bands(x: f32[8, 12]) -> (y: f32[8, 12]) { grid g in 1 {
			axis i in 8
			axis k in i .. i + 3 max 3
			y[i + g, k] = sum[i](x[i, k])
		} }`, "")
		tx := r.tensor(tilec.F32, r.small, 8, 12)
		x, y := r.matrix(tx), r.tensor(tilec.F32, func() float32 { return 99 }, 8, 12)
		r.run(k, tilec.Args{"x": tx, "y": y})
		r.equals(y, table(8, 12, func(row, k int) float64 {
			if k < row || k >= row+3 {
				return 99
			}
			return sumOver(k-2, k+1, func(i int) float64 { return x(i, k) })
		}))
	})
}

func TestAnAtomicAddsOnceForEachPresentPair(t *testing.T) {
	onEach(t, func(r rig) {
		k := r.parse(`kernel counts(inout y: i32[N]) { grid g in 1 {
			axis i in 4
			axis k in 0 .. max(i, 2) max 8
			atomic y[k + g] += 1
		} }`, "")
		y := r.tensor(tilec.I32, func() float32 { return 0 }, 4)
		r.run(k, tilec.Args{"y": y})
		r.equals(y, []float64{4, 4, 1, 0})
	})
}

func TestTheExtremeOfNaNsIsTheSameAtEverySize(t *testing.T) {
	onEach(t, func(r rig) {
		k := r.parse(`kernel extremes(x: f32[M, N]) -> (y: f32[M, 2]) { grid m in M {
			axis n in N max 256
			y[m, 0] = max[n](x[m, n])
			y[m, 1] = min[n](x[m, n])
		} }`, "")
		for _, n := range []int{1, 255, 256} {
			r.equals(r.run(k, tilec.Args{"x": r.tensor(tilec.F32, nan, 1, n)})["y"], []float64{math.Inf(-1), math.Inf(1)})
		}
	})
}

func TestMaxAndMinIgnoreASignallingNaN(t *testing.T) {
	onEach(t, func(r rig) {
		k := r.parse(`kernel clamps(bits: i32[N], x: f32[N]) -> (y: f32[N, 2]) { grid n in N {
			let signalling = bitcast(f32, bits[n] | 0x7f800000)
			y[n, 0] = max(signalling, x[n])
			y[n, 1] = min(x[n], signalling)
		} }`, "")
		args := tilec.Args{"bits": r.tensor(tilec.I32, func() float32 { return 1 }, 1), "x": r.tensor(tilec.F32, func() float32 { return 5 }, 1)}
		r.equals(r.run(k, args)["y"], []float64{5, 5})
	})
}

func TestADivisorInASumIsNotReplacedByItsReciprocal(t *testing.T) {
	onEach(t, func(r rig) {
		k := r.parse(`kernel quotients(a: bf16[M, K], b: bf16[N, K], s: f32) -> (c: f32[M, N]) { grid m in M, n in N {
			var acc: f32[m, n] = 0
			for k in K { acc += sum[k](a[m, k] * b[n, k] / s) }
			c[m, n] = acc
		} }`, "")
		for _, c := range []struct{ factor, divisor float64 }{{0x1p-60, 0x1p-135}, {0x1p100, 0x1p127}} {
			a := r.tensor(tilec.BF16, r.small, 16, 32)
			b := r.tensor(tilec.BF16, func() float32 { return r.small() * float32(c.factor) }, 16, 32)
			r.equals(r.run(k, tilec.Args{"a": a, "b": b, "s": c.divisor})["c"], r.product(a, b, func(_, _, _ int) float64 { return 1 / c.divisor }))
		}
	})
}

func TestAnExponentOutsideItsTensorIsZero(t *testing.T) {
	onEach(t, func(r rig) {
		for _, body := range []string{"y[n] = where(n > 1, x[n + 3], x[n + 3 * (n + 1) / (n + 1)])", "var v = x[n + 3]\n y[n] = v"} {
			k := r.parse("kernel outside(x: f8e8m0[N]) -> (y: f32[N]) { grid n in N {\n"+body+"\n} }", "")
			r.equals(r.run(k, tilec.Args{"x": r.tensor(tilec.F8E8M0, func() float32 { return 4 }, 5)})["y"], []float64{4, 4, 0, 0, 0})
		}
	})
}

func TestZeroMinusZeroIsPositive(t *testing.T) {
	onEach(t, func(r rig) {
		for _, zero := range []string{"0 - floor(x[n])", "0 + -floor(x[n])", "-floor(x[n]) + 0", "x[n + N] - floor(x[n])", "-floor(x[n]) - -0.0", "-floor(x[n]) + -(-0.0)"} {
			k := r.parse("kernel sign(x: f32[N]) -> (y: f32[N]) { grid n in N { y[n] = 1 / ("+zero+") } }", "")
			r.equals(r.run(k, tilec.Args{"x": r.tensor(tilec.F32, func() float32 { return 0.5 }, 1)})["y"], []float64{math.Inf(1)})
		}
	})
}

func TestLaterStepsOverwriteEarlierOnes(t *testing.T) {
	onEach(t, func(r rig) {
		k := r.parse(`kernel overlapping() -> (y: i32[G, 300]) { grid g in G {
			axis i in 256
			for j in 40 step 1 { y[g, i + j] = j }
		} }`, "")
		y := r.tensor(tilec.I32, func() float32 { return -1 }, 1, 300)
		r.run(k, tilec.Args{"y": y})
		r.equals(y, table(1, 300, func(_, at int) float64 {
			if at >= 256+39 {
				return -1
			}
			return float64(min(at, 39))
		}))
	})
}

func TestTheCompilerFitsItsOwnChoices(t *testing.T) {
	const normalized = `kernel normalized(a: f16[M, K], b: f16[N, K]) -> (c: f16[M, N]) { grid m in M, n in N {
		var acc: f32[m, n] = 0
		var squares: f32[m] = 0
		for k in K {
			acc += sum[k](a[m, k] * b[n, k])
			squares += sum[k](a[m, k] * a[m, k])
		}
		c[m, n] = f16(acc * rsqrt(squares / K + 1e-6))
	} }`
	t.Parallel()
	r := rig{T: t}
	for _, target := range tilec.Targets() {
		emits := func(k *tilec.Kernel, m, n, depth int) {
			_, err := k.Emit(t.Context(), "tir", tilec.BuildOptions{Target: target, Sizes: map[string]int{"M": m, "N": n, "K": depth}})
			require.NoError(t, err, target)
		}
		emits(r.parse(normalized, ""), 4096, 4096, 4096)
		for _, keys := range []string{"warps=m:1,n:1,k:4", "warps=m:1,n:1,k:3", "warps=m:8,n:1", "warps=m:1,n:16"} {
			emits(r.load("gemm", keys), 5, 19, 16)
		}
	}
}

func TestTheSchedulesOwnMistakeIsBlamed(t *testing.T) {
	k := rig{T: t}.load("gemm", "mma.m=32 block.n=48")
	_, err := k.Emit(t.Context(), "tir", tilec.BuildOptions{Target: "gfx942", Sizes: map[string]int{"M": 70, "N": 18, "K": 200}})
	require.ErrorContains(t, err, "a block of 48 along n is not a multiple of")
}
