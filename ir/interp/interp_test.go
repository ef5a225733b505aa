package interp_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir/elem"
	"tilec/ir/interp"
)

var nan, inf = math.NaN(), math.Inf(1)

func TestScaledProductIsRoundedOnce(t *testing.T) {
	for _, s := range [][3]int{{1, 1, 1}, {5, 7, 0}, {0, 4, 9}, {33, 70, 133}, {270, 131, 700}} {
		M, N, K, G := s[0], s[1], s[2], (s[2]+127)/128
		tr := newTrial(t, "gemm_abquant", params{"TB": "i4", "TSA": "f8e8m0", "TSB": "f16", "TC": "f32", "GN": "8"},
			sizes{"M": int64(M), "N": int64(N), "K": int64(K)})
		a, aq, b, bq := tr.fill("a", -4, 4), tr.fill("aq", 0.2, 4), tr.fill("b", -8, 8), tr.fill("bq", 1, 2)
		tr.fill("c", 5, 6)
		tr.run()
		want := matrix(M, N, func(m, n int) float64 {
			return f32(sum(K, func(k int) float64 { return a[m*K+k] * aq[m*G+k/128] * b[n*K+k] * bq[n/8*G+k/128] }))
		})
		assert.True(t, slices.Equal(want, tr.get("c")), s)
	}
}

func TestRequantRoundsItsProductToF32(t *testing.T) {
	tr := newTrial(t, "gemm_requant", nil, sizes{"M": 8, "N": 1, "K": 2})
	tr.set("a", 0, 33, 0, 34, 0, -34, 1, 0, 5, 0, 42, 33, 42, 34, -50, 0)
	tr.set("b", 100, 1)
	tr.Scalars["scale"] = elem.F32.Encode(0.03)
	tr.run()
	assert.Equal(t, []float64{0, 1, -1, 3, 15, 126, 127, -128}, tr.get("e"))
}

func TestComplexIntegersWrap(t *testing.T) {
	const M, N, K = 9, 11, 300
	tr := newTrial(t, "cgemm", params{"T": "i8"}, sizes{"M": M, "N": N, "K": K})
	ar, ai, br, bi := tr.fill("a_re", -128, 128), tr.fill("a_im", -128, 128), tr.fill("b_re", -128, 128), tr.fill("b_im", -128, 128)
	tr.run()
	assert.Equal(t, matrix(M, N, func(m, n int) float64 {
		return float64(int8(int(sum(K, func(k int) float64 { return ar[m*K+k]*br[n*K+k] - ai[m*K+k]*bi[n*K+k] }))))
	}), tr.get("c_re"))
}

func TestWideIntegerSumsWrap(t *testing.T) {
	const M, N, K = 3, 4, 50
	tr := newTrial(t, "gemm", params{"TA": "i32", "TB": "i32", "TC": "i32"}, sizes{"M": M, "N": N, "K": K})
	a, b := tr.fill("a", -2e9, 2e9), tr.fill("b", -2e9, 2e9)
	tr.run()
	assert.Equal(t, matrix(M, N, func(m, n int) float64 {
		var total int32
		for k := range K {
			total += int32(a[m*K+k]) * int32(b[n*K+k])
		}
		return float64(total)
	}), tr.get("c"))
}

func TestElementwise(t *testing.T) {
	type list = []float64
	for _, c := range []struct {
		typ, expression string
		x, y, want      list
	}{
		{"i32", "x / y", list{7, -7, 7, 7, math.MinInt32}, list{2, 2, -2, 0, -1}, list{3, -4, -4, 0, math.MinInt32}},
		{"i32", "x % y", list{7, -7, 7, 7}, list{2, 2, -2, 0}, list{1, 1, -1, 0}},
		{"i32", "cdiv(x, y)", list{7, -7, 7}, list{2, 2, 0}, list{4, -3, 0}},
		{"i32", "x * y + 1", list{65536, math.MaxInt32}, list{65536, 1}, list{1, math.MinInt32}},
		{"i32", "x << y", list{1, 1, 1, 1}, list{4, 31, 32, -1}, list{16, math.MinInt32, 0, 0}},
		{"i32", "x >> y", list{-16, -16, 16}, list{2, 40, -1}, list{-4, -1, 0}},
		{"i32", "(x & y) + (x | y) * (x ^ y)", list{12}, list{10}, list{92}},
		{"i32", "abs(x) - -y", list{-3, math.MinInt32}, list{1, 0}, list{4, math.MinInt32}},
		{"i32", "i4(x) + u8(y)", list{9, -9}, list{-1, 256}, list{248, 7}},
		{"i64", "f32(x + y)", list{1 << 60, 1 << 60}, list{1 << 36, 1<<36 + 1}, list{1 << 60, 1<<60 + 1<<37}},
		{"f32", "x * x - y", list{1 + 0x1p-12}, list{1 + 0x1p-11}, list{0}}, // fused, it would be 2^−24
		{"f32", "x / y", list{1, 1, 0}, list{3, 0, 0}, list{f32(1.0 / 3), inf, nan}},
		{"f32", "max(x, y) + min(x, y)", list{nan, 2, 1, nan}, list{1, nan, 5, nan}, list{2, 4, 6, nan}},
		{"f32", "where(x < y || !(x == x), 1, y)", list{0, 3, nan}, list{2, 2, inf}, list{1, 2, 1}},
		{"f32", "round(x) + floor(y) + ceil(y)", list{0.5, 1.5, 2.5}, list{0, 0.5, -0.5}, list{0, 3, 1}},
		{"f32", "sqrt(x) + rsqrt(x) + exp2(y) + log2(x)", list{4}, list{3}, list{12.5}},
		{"f32", "i8(x) + f8e4m3(y)", list{-1.9, 300, nan}, list{17, inf, 0}, list{15, 575, 0}},
		{"f32", "bitcast(f32, bitcast(i32, x) + i32(y))", list{1}, list{1}, list{1 + 0x1p-23}},
	} {
		source := fmt.Sprintf("kernel f<T = %s>(xs: T[N], ys: T[N]) -> (z: T[N]) {\n grid n in N {\n let x = xs[n]\n let y = ys[n]\n z[n] = T(%s)\n }\n}", c.typ, c.expression)
		tr := newTrial(t, source, nil, sizes{"N": int64(len(c.x))})
		tr.set("xs", c.x...)
		tr.set("ys", c.y...)
		tr.run()
		assert.Equal(t, fmt.Sprint(c.want), fmt.Sprint(tr.get("z")), c.expression)
	}
}

func TestTransposeCopiesEveryBit(t *testing.T) {
	const N, C, S = 2, 37, 5 * 31 * 29
	tr := newTrial(t, "transpose", nil, sizes{"N": N, "C": C, "D": 5, "H": 31, "W": 29})
	x, want := tr.Tensors["x"].Data, make([]byte, 2*N*C*S)
	for i := range x {
		x[i] = byte(tr.random.Uint32())
	}
	for i := range N * C * S {
		copy(want[2*((i/S/C*S+i%S)*C+i/S%C):], x[2*i:][:2])
	}
	tr.run()
	assert.True(t, slices.Equal(want, tr.Tensors["y"].Data))
}

func TestQuantizeWithAShortGroup(t *testing.T) {
	const M, K, G = 3, 301, 3
	tr := newTrial(t, "quantize", params{"TQ": "f4e2m1"}, sizes{"M": M, "K": K})
	x := tr.fill("x", -9, 9)
	tr.run()
	scale := matrix(M, G, func(m, g int) float64 {
		group := x[m*K+g*128 : m*K+min(K, g*128+128)]
		return f32(max(slices.Max(group), -slices.Min(group)) / 6)
	})
	assert.Equal(t, scale, tr.get("scale"))
	assert.Equal(t, encode(elem.F4E2M1, matrix(M, K, func(m, k int) float64 { return f32(x[m*K+k] / scale[m*G+k/128]) })), tr.Tensors["q"].Data)
}

func TestGridFromDataLeavesOtherRowsAlone(t *testing.T) {
	const R, N, K = 140, 6, 10
	tr := newTrial(t, "moe_gemm", params{"T": "f32"}, sizes{"R": R, "G": 5, "N": N, "K": K})
	a, b, before := tr.fill("a", -1, 1), tr.fill("b", -1, 1), tr.fill("c", 7, 8)
	rows := tr.set("rows", 1, 1, 6, 6, 136, 136)
	tr.run()
	assert.InDeltaSlice(t, matrix(R, N, func(m, n int) float64 {
		g := slices.IndexFunc(rows, func(row float64) bool { return row > float64(m) }) - 1
		if g < 0 {
			return before[m*N+n]
		}
		return sum(K, func(k int) float64 { return a[m*K+k] * b[(g*N+n)*K+k] })
	}), tr.get("c"), 1e-6)
}

const attention = `
kernel attention<T = f32, D = 16>(q: T[L, D], k: T[L, D], v: T[L, D]) -> (o: T[L, D]) {
    grid m in L {
        axis d in D
        axis e in D
        var top: f32[m] = -inf
        var total: f32[m] = 0
        var acc: f32[m, e] = 0
        for j in 0 .. m + 1 step 32 {
            let s = sum[d](q[m, d] * k[j, d])
            let next = max(top, max[j](s))
            let p = exp(s - next)
            let fade = exp(top - next)
            total = total * fade + sum[j](p)
            acc = acc * fade + sum[j](T(p) * v[j, e])
            top = next
        }
        o[m, e] = T(acc / total)
    }
}`

func attend(q, k, v []float64, length, depth int, keys func(m int) int) []float64 {
	weight := matrix(length, length, func(m, j int) float64 {
		return math.Exp(sum(depth, func(d int) float64 { return q[m*depth+d] * k[j*depth+d] }))
	})
	return matrix(length, depth, func(m, e int) float64 {
		return sum(keys(m), func(j int) float64 { return weight[m*length+j] * v[j*depth+e] }) /
			sum(keys(m), func(j int) float64 { return weight[m*length+j] })
	})
}

func TestAbsentPairsReachNoResult(t *testing.T) {
	const L, D = 150, 16
	tr := newTrial(t, attention, nil, sizes{"L": L})
	q, k, v := tr.fill("q", -1, 1), tr.fill("k", -1, 1), tr.fill("v", -1, 1)
	v[(L-1)*D], k[(L-1)*D] = nan, inf
	tr.set("v", v...)
	tr.set("k", k...)
	tr.run()
	assert.InDeltaSlice(t, attend(q, k, v, L, D, func(m int) int { return m + 1 })[:(L-1)*D], tr.get("o")[:(L-1)*D], 1e-5)
}

func TestRowsWithNoIndexKeepTheirVars(t *testing.T) {
	tr := newTrial(t, `
kernel steps(from: i32[M], to: i32[M]) -> (count: i32[M], total: f32[M], top: i32[M]) {
    grid m in M {
        var steps: i32[m] = 0
        for j in from[m] .. to[m] step 4 {
            steps = steps + 1
        }
        var acc: f32[m] = 100
        var highest: i32[m] = -9
        for j in from[m] .. to[m] {
            acc += sum[j](f32(j))
            highest = max(highest, max[j](j))
        }
        count[m] = steps
        total[m] = acc
        top[m] = highest
    }
}`, nil, sizes{"M": 5})
	tr.set("from", 0, 3, 9, -2, 40)
	tr.set("to", 4, 5, 2, 5, 41)
	tr.run()
	assert.Equal(t, []float64{1, 2, 0, 3, 1}, tr.get("count"))
	assert.Equal(t, []float64{106, 107, 100, 107, 140}, tr.get("total"))
	assert.Equal(t, []float64{3, 4, -9, 4, 40}, tr.get("top"))
}

const scatter = `
kernel scatter<T = f32>(x: T[N], from: i32[M], to: i32[M], inout y: f32[R]) {
    grid m in M {
        atomic y[to[m]] += f32(x[from[m]])
    }
}`

func TestSubscriptsOutsideReadZeroAndDropStores(t *testing.T) {
	for _, typ := range []string{"f32", "f8e8m0"} {
		tr := newTrial(t, scatter, params{"T": typ}, sizes{"N": 2, "M": 6, "R": 2})
		tr.set("x", 2, 4)
		tr.set("from", 0, 1, -1, 2, 0, 0)
		tr.set("to", 0, 0, 1, 1, -1, 2)
		tr.set("y", 1, 0)
		tr.run()
		assert.Equal(t, []float64{7, 0}, tr.get("y"), typ)
	}
}

func TestStridesPast2GiB(t *testing.T) {
	const M, stride = 33, 1 << 25
	tr := newTrial(t, "gemm", params{"TA": "f32", "TB": "f32", "TC": "bf16"}, sizes{"M": M, "N": 2, "K": 2})
	tr.Tensors["a"] = interp.Tensor{Data: encode(elem.F32, []float64{2, nan, 3}), Strides: []int64{0, 2}}
	tr.Tensors["b"] = interp.Tensor{Data: encode(elem.F32, []float64{1, 10, 2, 20}), Strides: []int64{1, 2}}
	// Mapped, so that only the pages in use are ever touched.
	c, err := syscall.Mmap(-1, 0, 2*((M-1)*stride+3), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	require.NoError(t, err)
	defer func() { assert.NoError(t, syscall.Munmap(c)) }()
	tr.Tensors["c"] = interp.Tensor{Data: c, Strides: []int64{stride, 1}}
	tr.run()
	for m := range M {
		assert.Equal(t, []float64{8, 80, 0}, decode(elem.BF16, c[2*m*stride:][:6]))
	}
}

func TestBadLaunches(t *testing.T) {
	for want, spoil := range map[string]func(*trial){
		"size K is not given":       func(tr *trial) { delete(tr.Sizes, "K") },
		"size K is -1":              func(tr *trial) { tr.Sizes["K"] = -1 },
		"scalar scale is not given": func(tr *trial) { delete(tr.Scalars, "scale") },
		"tensor b is not given":     func(tr *trial) { delete(tr.Tensors, "b") },
		"tensor a has 8 bytes, but i8[2 5] with strides [5 1] needs 10": func(tr *trial) { tr.Sizes["K"] = 5 },
		"tensor e has the strides [-1 1]":                               func(tr *trial) { tr.Tensors["e"] = interp.Tensor{Strides: []int64{-1, 1}} },
	} {
		tr := newTrial(t, "gemm_requant", nil, sizes{"M": 2, "N": 3, "K": 4})
		tr.Scalars["scale"] = 0
		spoil(tr)
		assert.ErrorContains(t, interp.Run(t.Context(), tr.kernel, tr.Launch, interp.Options{}), want)
	}
}

func TestProgressAndCancellation(t *testing.T) {
	tr := newTrial(t, "convert", nil, sizes{"N": 100_000})
	var calls, last, all int64
	progress := func(done, total int64) { calls, last, all = calls+1, done, total }
	require.NoError(t, interp.Run(t.Context(), tr.kernel, tr.Launch, interp.Options{Progress: progress}))
	assert.Greater(t, all, int64(1))
	assert.Equal(t, []int64{all, all}, []int64{calls, last})

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := interp.Run(ctx, tr.kernel, tr.Launch, interp.Options{Progress: func(_, _ int64) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
}

func BenchmarkScaledProduct(b *testing.B) {
	const size = 1024
	tr := newTrial(b, "gemm_bquant", nil, sizes{"M": size, "N": size, "K": size})
	tr.fill("a", -4, 4)
	tr.fill("b", -4, 4)
	tr.fill("bq", 1, 2)
	for b.Loop() {
		require.NoError(b, interp.Run(b.Context(), tr.kernel, tr.Launch, interp.Options{Workers: 1}))
	}
	b.ReportMetric(2*size*size*size*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
}
