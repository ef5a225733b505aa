package tests

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

// rowShapes are held in part of a wave and in several, walked, and spread over workgroups.
var rowShapes = [][2]int{{3, 1}, {70, 24}, {2, 5120}, {2, 40001}}

func onRows(t *testing.T, test func(r rig, rows, columns int)) {
	onEach(t, func(r rig) {
		shapes := rowShapes
		if !r.device.Info().Emulated {
			shapes = slices.Concat(shapes, [][2]int{{270, 16392}, {3, 151936}, {1, 1000000}})
		}
		for _, shape := range shapes {
			r.each(fmt.Sprint(shape), func(r rig) { test(r, shape[0], shape[1]) })
		}
	})
}

// eachRow joins what a function gives for each row of a matrix.
func (r rig) eachRow(t *tilec.Tensor, f func(m int, row []float64) []float64) (all []float64) {
	for m, row := range slices.Collect(slices.Chunk(wide(r.floats(t)), t.Shape()[1])) {
		all = append(all, f(m, row)...)
	}
	return all
}

func mapRow(row []float64, f func(n int, x float64) float64) []float64 {
	return table(1, len(row), func(_, n int) float64 { return f(n, row[n]) })
}

func meanOf(row []float64, f func(x float64) float64) float64 {
	return sumOver(0, len(row), func(n int) float64 { return f(row[n]) }) / float64(len(row))
}

func softmaxOf(_ int, row []float64) []float64 {
	top := slices.Max(row)
	mean := meanOf(row, func(x float64) float64 { return math.Exp(x - top) })
	return mapRow(row, func(_ int, x float64) float64 { return math.Exp(x-top) / mean / float64(len(row)) })
}

// byFalling lists a row's indices in the order of top.
func byFalling(row []float64) (order []int) {
	for n, x := range row {
		if !math.IsNaN(x) {
			order = append(order, n)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(row[b], row[a]) })
	return order
}

func TestNorms(t *testing.T) {
	onRows(t, func(r rig, rows, columns int) {
		x, residual := r.tensor(tilec.F32, r.small, rows, columns), r.tensor(tilec.F32, func() float32 { return 1000 + r.small() }, rows, columns)
		gain, bias := r.tensor(tilec.F32, r.normal, columns), r.tensor(tilec.F32, r.normal, columns)
		g, b, xs, before := r.floats(gain), r.floats(bias), r.matrix(x), r.matrix(residual)

		y := r.run(r.load("layernorm", ""), tilec.Args{"x": residual, "gain": gain, "bias": bias, "eps": 1e-5})["y"]
		r.near(y, r.eachRow(residual, func(_ int, row []float64) []float64 {
			mean := meanOf(row, func(x float64) float64 { return x })
			deviation := math.Sqrt(meanOf(row, func(x float64) float64 { return (x - mean) * (x - mean) }) + 1e-5)
			return mapRow(row, func(n int, x float64) float64 { return (x-mean)/deviation*float64(g[n]) + float64(b[n]) })
		}), 1e-5, 1e-3) // the mean is rounded to 6e-5

		y = r.run(r.load("add_rmsnorm", ""), tilec.Args{"x": x, "residual": residual, "gain": gain, "eps": 1e-5})["y"]
		r.equals(residual, table(rows, columns, func(m, n int) float64 { return xs(m, n) + before(m, n) }))
		r.near(y, r.eachRow(residual, func(_ int, row []float64) []float64 {
			root := math.Sqrt(meanOf(row, func(x float64) float64 { return x * x }) + 1e-5)
			return mapRow(row, func(n int, x float64) float64 { return x / root * float64(g[n]) })
		}), 1e-5, 0)
	})
}

func TestSoftmax(t *testing.T) {
	onRows(t, func(r rig, rows, columns int) {
		x := r.tensor(tilec.F32, func() float32 { return pick(r, 3*r.normal(), 3*r.normal(), float32(math.Inf(-1))) }, rows, columns)
		r.near(r.run(r.load("softmax", ""), tilec.Args{"x": x})["y"], r.eachRow(x, softmaxOf), 1e-5, 0)
	})
}

// The maximum and the sum share one pass, which must not change what NaN and infinities do.
func TestSoftmaxInPassesOfValuesThatAreNoNumbers(t *testing.T) {
	onEach(t, func(r rig) {
		inf := float32(math.Inf(1))
		x := ok(r.device.FromFloats(tilec.F32, []float32{1, nan(), 2, 0, inf, 1, -inf, -inf, -inf, -inf, -inf, 5}, 4, 3))(r)
		want := append(slices.Repeat([]float64{math.NaN()}, 9), 0, 0, 1)
		r.equals(r.run(r.load("softmax", "block.n=2"), tilec.Args{"x": x})["y"], want)
	})
}

func TestCumsumAndArgmax(t *testing.T) {
	onRows(t, func(r rig, rows, columns int) {
		x := r.tensor(tilec.F32, r.small, rows, columns)
		r.equals(r.run(r.load("cumsum", ""), tilec.Args{"x": x})["y"], r.eachRow(x, func(_ int, row []float64) []float64 {
			total := 0.0
			return mapRow(row, func(_ int, x float64) float64 { total += x; return total })
		}))
		x = r.tensor(tilec.BF16, func() float32 { return pick(r, r.normal(), nan(), float32(math.Inf(-1))) }, rows, columns)
		r.equals(r.run(r.load("argmax", ""), tilec.Args{"x": x})["index"], r.eachRow(x, func(_ int, row []float64) []float64 {
			return []float64{float64(append(byFalling(row), -1)[0])}
		}))
	})
}

func TestTopkSoftmax(t *testing.T) {
	onEach(t, func(r rig) {
		for _, experts := range []int{3, 160, 20000} {
			logits := r.tensor(tilec.BF16, r.normal, 5, experts)
			got := r.run(r.load("topk_softmax", "TOP=3"), tilec.Args{"logits": logits})
			r.equals(got["chosen"], r.eachRow(logits, func(_ int, row []float64) []float64 {
				return mapRow(row[:3], func(n int, _ float64) float64 { return float64(byFalling(row)[n]) })
			}))
			r.near(got["share"], r.eachRow(logits, func(m int, row []float64) []float64 {
				return softmaxOf(m, mapRow(row[:3], func(n int, _ float64) float64 { return row[byFalling(row)[n]] }))
			}), 1e-6, 0)
		}
	})
}

func TestKVAppend(t *testing.T) {
	onEach(t, func(r rig) {
		slots := []float32{9, -1, 0, 11}
		k, v := r.tensor(tilec.BF16, r.small, 4, 2, 8), r.tensor(tilec.BF16, r.small, 4, 2, 8)
		args := tilec.Args{"k": k, "v": v, "slot": r.vector(tilec.I32, slots...)}
		for _, cache := range []string{"k_cache", "v_cache"} {
			args[cache] = r.tensor(tilec.F8E4M3, func() float32 { return 7 }, 3, 4, 2, 8)
		}
		got := r.run(r.load("kv_append", ""), args)
		for cache, tokens := range map[string][]float32{"k_cache": r.floats(k), "v_cache": r.floats(v)} {
			r.equals(got[cache], table(12, 16, func(slot, i int) float64 {
				if token := slices.Index(slots, float32(slot)); token >= 0 {
					return float64(tokens[token*16+i])
				}
				return 7
			}))
		}
	})
}

// Each scale is the least power of two with which its group fits, and each element the nearest to its quotient.
func TestQuantizeToMX(t *testing.T) {
	onEach(t, func(r rig) {
		for format, largest := range map[tilec.Type]float64{tilec.F4E2M1: 6, tilec.F8E4M3: 448} {
			x := r.tensor(tilec.BF16, r.normal, 3, 80)
			got, at := r.run(r.load("quantize", "GK=32 TS=f8e8m0 TQ="+format.String()), tilec.Args{"x": x}), r.matrix(x)
			scales := table(3, 3, func(m, g int) (top float64) {
				for n := 32 * g; n < min(32*g+32, 80); n++ {
					top = max(top, math.Abs(at(m, n)))
				}
				return math.Exp2(math.Ceil(math.Log2(top / largest)))
			})
			r.equals(got["scale"], scales)
			r.equals(got["q"], table(3, 80, func(m, n int) float64 { return at(m, n) / scales[3*m+n/32] }))
		}
	})
}

func TestSwigluQuant(t *testing.T) {
	onEach(t, func(r rig) {
		const rows, columns = 3, 200
		x := r.tensor(tilec.BF16, r.normal, rows, 2, columns)
		got, xs := r.run(r.load("swiglu_quant", "TQ=i8"), tilec.Args{"x": x}), wide(r.floats(x))
		y := table(rows, columns, func(m, n int) float64 {
			gate := xs[2*m*columns+n]
			return gate / (1 + math.Exp(-gate)) * xs[(2*m+1)*columns+n]
		})
		scales := table(rows, 2, func(m, g int) float64 {
			group := y[m*columns:][128*g : min(128*g+128, columns)]
			return max(slices.Max(group), -slices.Min(group)) / 127
		})
		r.near(got["scale"], scales, 1e-5, 0)
		r.near(got["q"], table(rows, columns, func(m, n int) float64 { return y[m*columns+n] / scales[2*m+n/128] }), 0, 0.501)
	})
}

func TestRowsAreHeldWalkedOrSpread(t *testing.T) {
	r := compiler(t)
	for _, c := range []struct {
		kernel, target                 string
		rows, columns, loops, launches int
	}{
		{"softmax", "gfx942", 4096, 5120, 0, 1}, {"softmax", "gfx942", 4096, 151936, 2, 1}, {"softmax", "gfx942", 1, 151936, 2, 2},
		{"cumsum", "gfx942", 4096, 151936, 1, 1}, {"cumsum", "gfx942", 1, 151936, 0, 2},
		{"softmax", "sm_90a", 4096, 151936, 0, 1}, {"cumsum", "sm_90a", 1, 151936, 0, 1}, {"softmax", "sm_90a", 4096, 1000000, 2, 1},
	} {
		options := tilec.BuildOptions{Target: c.target, Sizes: map[string]int{"M": c.rows, "N": c.columns}}
		text := string(ok(r.load(c.kernel, "").Emit(t.Context(), "tir", options))(r))
		require.Equal(t, c.launches, strings.Count(text, "kernel "+c.kernel), c)
		assert.Len(t, hotLoops(text), c.loops, c)
	}
}

func TestAClusterThatCannotHoldARow(t *testing.T) {
	r := compiler(t)
	for _, set := range []string{"cluster.n=3", "cluster.n=2", "cluster.n=8 block.m=2"} {
		_, err := r.load("softmax", set).Emit(t.Context(), "tir", tilec.BuildOptions{Target: "sm_90a", Sizes: map[string]int{"M": 9, "N": 99999}})
		assert.ErrorContains(t, err, "cannot hold n", set)
	}
}

// The parts' totals must be joined in their order.
func TestAScanThatDoesNotCommuteOverAFewLongRows(t *testing.T) {
	const source = `fn then(a1, b1, a2, b2) = (a1 * a2, b1 * a2 + b2)
	kernel walk(a: i32[M, N], x: i32[M, N]) -> (h: i32[M, N]) { grid m in M {
		axis n in N
		let _, state = scan[n](then, (a[m, n], x[m, n]), (1, 0))
		h[m, n] = state
	} }`
	onEach(t, func(r rig) {
		a, x := r.tensor(tilec.I32, func() float32 { return pick[float32](r, 1, -1) }, 2, 17000), r.tensor(tilec.I32, r.small, 2, 17000)
		as := r.matrix(a)
		r.equals(r.run(r.parse(source, ""), tilec.Args{"a": a, "x": x})["h"], r.eachRow(x, func(m int, row []float64) []float64 {
			state := 0.0
			return mapRow(row, func(n int, x float64) float64 { state = as(m, n)*state + x; return state })
		}))
	})
}
