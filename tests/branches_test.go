package tests

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"tilec"
)

func TestARunTimeIfMasksItsStatements(t *testing.T) {
	const source = `kernel sorted(x: f32[M, N], mode: i32) -> (y: f32[M, N], big: i32[M]) { grid m in M, n in N {
		var v = x[m, n]
		if mode == 1 {
			v *= 2
		}
		if v > 2 {
			y[m, n] = 100
			atomic big[m] += 1
		} else if m % 2 == 0 {
			if n < 30 { v = -v }
			y[m, n] = v
		}
	} }`
	onEach(t, func(r rig) {
		for mode := range 2 {
			x, y := r.tensor(tilec.F32, r.small, 9, 70), r.tensor(tilec.F32, func() float32 { return 7 }, 9, 70)
			xs, big := r.matrix(x), make([]float64, 9)
			got := r.run(r.parse(source, ""), tilec.Args{"x": x, "mode": mode, "y": y})
			r.equals(y, table(9, 70, func(m, n int) float64 {
				switch v := xs(m, n) * float64(1+mode); {
				case v > 2:
					big[m]++
					return 100
				case m%2 == 1:
					return 7
				case n < 30:
					return -v
				default:
					return v
				}
			}))
			r.equals(got["big"], big)
		}
	})
}

func TestAnIfAroundAProduct(t *testing.T) {
	const source = `kernel sparse(a: f16[M, K], b: f16[N, K], used: bool[cdiv(K, 32)]) -> (c: f32[M, N]) { grid m in M, n in N {
		var acc: f32[m, n] = 0
		for block in cdiv(K, 32) step 1 {
			if used[block] {
				axis k in 32
				acc += sum[block, k](a[m, 32 * block + k] * b[n, 32 * block + k])
			}
		}
		c[m, n] = acc
	} }`
	onEach(t, func(r rig) {
		a, b, used := r.tensor(tilec.F16, r.small, 40, 128), r.tensor(tilec.F16, r.small, 48, 128), []float32{1, 0, 0, 1}
		c := r.run(r.parse(source, ""), tilec.Args{"a": a, "b": b, "used": r.vector(tilec.Bool, used...)})["c"]
		r.equals(c, r.product(a, b, func(_, _, k int) float64 { return float64(used[k/32]) }))
	})
}

// The loop has no end but its break, so it must really be left.
func TestEachRowBreaksForItself(t *testing.T) {
	const body = `var v = x[m, n]
		var count: i32[m, n] = 0
		for i in i32.max step 1 {
			if v <= 1 { break }
			v = where(v % 2 == 0, v / 2, 3 * v + 1)
			count += 1
		}
		steps[m, n] = count`
	const head = "kernel collatz(x: i32[M, N]) -> (steps: i32[M, N]) {"
	onEach(t, func(r rig) {
		for _, c := range [][2]string{{"grid m in M, n in N {", ""}, {"grid m in M { axis n in N;", "block.n=16"}} {
			x := r.tensor(tilec.I32, func() float32 { return float32(r.random.IntN(27)) }, 3, 41)
			xs := r.matrix(x)
			r.equals(r.run(r.parse(head+c[0]+body+"} }", c[1]), tilec.Args{"x": x})["steps"], table(3, 41, func(m, n int) (steps float64) {
				for v := int(xs(m, n)); v > 1; steps++ {
					v = []int{v / 2, 3*v + 1}[v%2]
				}
				return steps
			}))
		}
	})
}

func TestABreakSkipsTheRestOfItsStep(t *testing.T) {
	const source = `kernel prefix(x: f32[M, N]) -> (y: f32[M, N]) { grid m in M {
		for n in N step 8 {
			if m > 0 {
				if sum[n](x[m, n]) > 4 { break }
			}
			y[m, n] = x[m, n]
		}
	} }`
	onEach(t, func(r rig) {
		x := r.tensor(tilec.F32, r.small, 20, 64)
		xs := r.matrix(x)
		r.equals(r.run(r.parse(source, ""), tilec.Args{"x": x})["y"], table(20, 64, func(m, n int) float64 {
			for step := 0; step <= n && m > 0; step += 8 {
				if sumOver(step, step+8, func(n int) float64 { return xs(m, n) }) > 4 {
					return 0
				}
			}
			return xs(m, n)
		}))
	})
}

func TestVerifyLeavesOutWhatAnUncertainConditionGuards(t *testing.T) {
	const source = `kernel near(x: f32[N]) -> (y: f32[N]) { grid n in N {
		if exp(x[n]) > 1 { y[n] = 1 } else { y[n] = 2 }
	} }`
	onEach(t, func(r rig) {
		call := ok(r.parse(source, "").Bind(r.Context(), r.device, tilec.Args{"x": r.vector(tilec.F32, 1, -1, 1e-7, 3)}))(r)
		report := ok(call.Verify(r.Context()))(r)
		assert.Contains(r, fmt.Sprint(report), "1 more were not compared")
	})
}
