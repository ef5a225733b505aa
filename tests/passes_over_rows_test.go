package tests

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
)

// heldAndWalked runs a test with the axis n in registers, and in passes of several tiles.
func heldAndWalked(t *testing.T, source string, test func(r rig, k *tilec.Kernel)) {
	onEach(t, func(r rig) {
		for _, set := range []string{"", "block.n=16"} {
			r.each(set, func(r rig) { test(r, r.parse(source, set)) })
		}
	})
}

func TestARowReversedInPlace(t *testing.T) {
	const source = `kernel reverse(inout x: f32[M, N]) -> (y: f32[M, N]) { grid m in M {
		axis n in N
		let old = x[m, n]
		x[m, n] = x[m, N - 1 - n]
		y[m, n] = old - max[n](x[m, n] * n)
	} }`
	heldAndWalked(t, source, func(r rig, k *tilec.Kernel) {
		x := r.tensor(tilec.F32, r.small, 3, 70)
		old := r.matrix(x)
		y := r.run(k, tilec.Args{"x": x})["y"]
		r.equals(x, table(3, 70, func(m, n int) float64 { return old(m, 69-n) }))
		r.equals(y, r.eachRow(x, func(m int, row []float64) []float64 {
			top := slices.Max(mapRow(row, func(n int, x float64) float64 { return x * float64(n) }))
			return mapRow(row, func(n int, _ float64) float64 { return old(m, n) - top })
		}))
	})
}

func TestARowThatALoopChanges(t *testing.T) {
	const source = `kernel level(x: i32[N]) -> (y: i32[M, N]) { grid m in M {
		axis n in N
		var v = x[n]
		for i in 3 step 1 {
			v = where(v == max[n](v), -9, v)
		}
		y[m, n] = v + m
	} }`
	heldAndWalked(t, source, func(r rig, k *tilec.Kernel) {
		x := r.tensor(tilec.I32, r.small, 70)
		xs := r.floats(x)
		r.equals(r.run(k, tilec.Args{"x": x, "M": 5})["y"], table(5, 70, func(m, n int) float64 {
			if xs[n] > 0 {
				return float64(m - 9)
			}
			return float64(m) + float64(xs[n])
		}))
	})
}

func TestAProductWhoseColumnsAreOneRow(t *testing.T) {
	const source = `kernel centred(a: f16[M, K], b: f16[N, K]) -> (c: f32[M, N]) { grid m in M {
		axis n in N
		var acc: f32[m, n] = 0
		for k in K {
			acc += sum[k](a[m, k] * b[n, k])
		}
		c[m, n] = cummax[n](acc) - max[n](acc)
	} }`
	heldAndWalked(t, source, func(r rig, k *tilec.Kernel) {
		a, b := r.tensor(tilec.F16, r.small, 20, 48), r.tensor(tilec.F16, r.small, 50, 48)
		c := r.product(a, b, nil)
		r.equals(r.run(k, tilec.Args{"a": a, "b": b})["c"], table(20, 50, func(m, n int) float64 {
			return slices.Max(c[m*50:][:n+1]) - slices.Max(c[m*50:][:50])
		}))
	})
}

func TestRowsOfTheirOwnLengths(t *testing.T) {
	const source = `fn merge(n1, mean1, n2, mean2) = (n1 + n2, where(n1 + n2 == 0, 0, mean1 + (mean2 - mean1) * n2 / (n1 + n2)))
	kernel ragged(x: f32[T], first: i32[M + 1]) -> (mean: f32[M], least: i32[M]) { grid m in M {
		axis n in first[m] .. first[m + 1]
		let _, average = reduce[n](merge, (1.0, x[n]), (0, 0))
		mean[m] = average
		least[m] = argmin[n](x[n])
	} }`
	heldAndWalked(t, source, func(r rig, k *tilec.Kernel) {
		x := r.tensor(tilec.F32, r.normal, 90)
		xs, got := wide(r.floats(x)), r.run(k, tilec.Args{"x": x, "first": r.vector(tilec.I32, 0, 40, 40, 90)})
		same := func(x float64) float64 { return x }
		r.near(got["mean"], []float64{meanOf(xs[:40], same), 0, meanOf(xs[40:], same)}, 0, 1e-6)
		r.equals(got["least"], []float64{float64(slices.Index(xs, slices.Min(xs[:40]))), -1, float64(slices.Index(xs, slices.Min(xs[40:])))})
	})
}

func TestTopSortsStably(t *testing.T) {
	const source = `kernel sorted(x: f32[M, N]) -> (y: f32[M, R], at: i32[M, R]) { grid m in M {
		axis n in N
		axis r in R
		let v, i = top[n, r](x[m, n])
		y[m, r] = v
		at[m, r] = i
	} }`
	heldAndWalked(t, source, func(r rig, k *tilec.Kernel) {
		for _, sizes := range [][2]int{{5, 7}, {261, 261}} {
			x := r.tensor(tilec.F32, func() float32 { return pick(r, r.small(), r.normal(), r.normal(), nan()) }, 2, sizes[0])
			got, none := r.run(k, tilec.Args{"x": x, "R": sizes[1]}), slices.Repeat([]int{-1}, sizes[1])
			each := func(pick func(row []float64, at int) float64) []float64 {
				return r.eachRow(x, func(_ int, row []float64) []float64 {
					order := append(byFalling(row), none...)
					return table(1, sizes[1], func(_, rank int) float64 { return pick(row, order[rank]) })
				})
			}
			r.equals(got["at"], each(func(_ []float64, at int) float64 { return float64(at) }))
			r.equals(got["y"], each(func(row []float64, at int) float64 { return append([]float64{math.Inf(-1)}, row...)[at+1] }))
		}
	})
}

func TestTheRecurrenceExample(t *testing.T) {
	onEach(t, func(r rig) {
		for _, shape := range [][2]int{{300, 40}, {3000, 1}} {
			r.each(fmt.Sprint(shape), func(r rig) {
				length, width := shape[0], shape[1]
				a, x := r.tensor(tilec.F32, r.random.Float32, 2, length, width), r.tensor(tilec.F32, r.normal, 2, length, width)
				as, h := wide(r.floats(a)), wide(r.floats(x))
				for i := range h {
					if i%(length*width) >= width {
						h[i] += as[i] * h[i-width]
					}
				}
				call := ok(r.load(example(t, "recurrence"), "").Bind(r.Context(), r.device, tilec.Args{"a": a, "x": x}))(r)
				ok(call.Verify(r.Context()))(r)
				r.near(call.Outputs(0)["h"], h, 0, 1e-5)
			})
		}
	})
}

func TestTheCrossEntropyExample(t *testing.T) {
	onEach(t, func(r rig) {
		const words = 20000
		logits, labels := r.tensor(tilec.F32, r.normal, 3, words), []float32{17, -100, words - 1}
		got := r.run(r.load(example(t, "cross_entropy"), ""), tilec.Args{"logits": logits, "label": r.vector(tilec.I32, labels...)})
		p := r.eachRow(logits, softmaxOf)
		r.near(got["loss"], []float64{-math.Log(p[17]), 0, -math.Log(p[3*words-1])}, 1e-6, 0)
		p[17]--
		p[3*words-1]--
		clear(p[words : 2*words])
		r.near(got["grad"], p, 1e-5, 0)
	})
}

func TestTheLinearAttentionExample(t *testing.T) {
	onEach(t, func(r rig) {
		const length, width = 150, 16
		args := tilec.Args{}
		for _, name := range []string{"q", "k", "v"} {
			args[name] = r.tensor(tilec.F16, func() float32 { return float32(r.random.IntN(3) - 1) }, 1, length, 1, width)
		}
		q, k, v := r.floats(args["q"].(*tilec.Tensor)), r.floats(args["k"].(*tilec.Tensor)), r.floats(args["v"].(*tilec.Tensor))
		r.equals(r.run(r.load(example(t, "linear_attention"), ""), args)["o"], table(length, width, func(i, e int) float64 {
			return sumOver(0, i+1, func(j int) float64 {
				return sumOver(0, width, func(d int) float64 { return float64(q[i*width+d] * k[j*width+d]) }) * float64(v[j*width+e])
			})
		}))
	})
}

func TestARowThatNeedsAWorkspaceOfUnknownSize(t *testing.T) {
	const source = `kernel reverse(inout x: f32[M, N], length: i32[M]) { grid m in M {
		axis n in length[m]
		x[m, n] = x[m, length[m] - 1 - n]
	} }`
	r := compiler(t)
	_, err := r.parse(source, "").Emit(t.Context(), "tir", tilec.BuildOptions{})
	require.ErrorContains(t, err, "give n a max")
}
