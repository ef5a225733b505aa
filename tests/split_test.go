package tests

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tilec"
)

// combinings lists the settings under which the shares of a split meet within one launch.
func (r rig) combinings() []string {
	small := "block=m:32,n:32,k:32 "
	list := []string{small + "split=k:2 combine=last", small + "split=k:5 combine=last", "split=k:16 combine=last"}
	if r.device.Info().Target == "sm_90a" {
		list = append(list, "split=k:2 combine=cluster", "split=k:3 combine=cluster", "block=m:16,n:64,k:64 split=k:8 combine=cluster",
			"block=m:128,n:128,k:64 cluster=m:2 split=k:4 combine=last", "resident=2 split=k:3 combine=last")
	}
	return list
}

func TestSharesMeetInOneLaunch(t *testing.T) {
	onCompiled(t, func(r rig) {
		for _, set := range r.combinings() {
			r.each(set, func(r rig) {
				k := r.load("gemm", "TC=f32 "+set)
				// One tile; fewer iterations than shares; and tiles for more than a round.
				sizes := [][3]int{{5, 24, 8200}, {70, 200, 40}, {130, 136, 2088}, {32 * 41, 32 * 32, 96}}
				if strings.HasPrefix(set, "block=m:32") {
					sizes = append(sizes, [3]int{33, 40, 0})
				}
				for _, size := range sizes {
					r.multiplies(k, r.tensor(tilec.F16, r.small, size[0], size[2]), r.tensor(tilec.F16, r.small, size[1], size[2]))
				}
			})
		}
	})
}

// Between half a round and a whole one, each tile is one run and a tail.
func TestSpareWorkgroupsTakeTheTails(t *testing.T) {
	t.Parallel()
	// Operands repeat with periods that no tile has, so that the product is a small table.
	const rowPeriod, columnPeriod, depth = 7, 11, 4096
	repeated := func(r rig, period, rows int) (whole, part *tilec.Tensor) {
		part, whole = r.tensor(tilec.F16, r.small, period, depth), ok(r.device.NewTensor(tilec.F16, rows, depth))(r)
		require.NoError(r, whole.SetFloats(slices.Repeat(r.floats(part), rows/period+1)[:rows*depth]))
		return whole, part
	}
	multiply := func(r rig, set string, rows, columns int) {
		k := r.load("gemm", "TC=f32 split=k:8 combine=last "+set)
		a, aPart := repeated(r, rowPeriod, rows)
		b, bPart := repeated(r, columnPeriod, columns)
		require.Positive(r, ok(k.Plan(r.device, tilec.Args{"a": a, "b": b}))(r).Workspace, "no tile is shared")
		table, want := r.product(aPart, bPart, nil), make([]float64, rows*columns)
		for i := range want {
			want[i] = table[i/columns%rowPeriod*columnPeriod+i%columns%columnPeriod]
		}
		r.equals(r.run(k, tilec.Args{"a": a, "b": b})["c"], want)
	}
	t.Run("emulated", func(t *testing.T) {
		r := open(t, "emu:gfx1201", tilec.EmulatorOptions{Seed: 3})
		multiply(r, "block=m:16,n:16,k:32", 16*10-3, 16*15)
		multiply(r, "block=m:16,n:16,k:32", 16*20, 16*20-5) // after a whole round
	})
	for _, name := range devices() {
		if r := open(t, name, tilec.EmulatorOptions{}); r.device.Info().Target == "sm_90a" {
			for _, set := range []string{"resident=1", "cluster=m:2"} {
				multiply(r, "block=m:128,n:256,k:64 "+set, 128*8-3, 256*10)
				multiply(r, "block=m:128,n:128,k:64 "+set, 128*14, 128*15-8)
			}
		}
	}
}

func TestAStoppedLaunchLeavesNoTallies(t *testing.T) {
	t.Parallel()
	r := open(t, emulator, tilec.EmulatorOptions{Seed: 5})
	k := r.load("gemm", "TC=f32 block=m:32,n:32,k:32 split=k:4 combine=last")
	a, b := r.tensor(tilec.F16, r.small, 128, 2048), r.tensor(tilec.F16, r.small, 128, 2048)
	want, start := r.product(a, b, nil), time.Time{}
	for range 2 {
		start = time.Now()
		r.equals(r.run(k, tilec.Args{"a": a, "b": b})["c"], want)
	}
	for tenths, whole := range slices.Repeat([]time.Duration{time.Since(start)}, 10) {
		ctx, cancel := context.WithTimeout(r.Context(), whole*time.Duration(tenths)/10)
		_, _ = k.Run(ctx, r.device, tilec.Args{"a": a, "b": b}) // wherever it stops, or if it does not
		cancel()
		r.equals(r.run(k, tilec.Args{"a": a, "b": b})["c"], want)
	}
}

const residualAndMaximum = `
kernel both(a: f16[M, K], b: f16[N, K], r: f32[M, N]) -> (c: f32[M, N]) {
    grid m in M, n in N {
        var acc: f32[m, n] = r[m, n]
        var top: f32[m, n] = -100
        var ones: i32[m, n] = 7
        for k in K {
            acc += sum[k](a[m, k] * b[n, k])
            top = max(top, max[k](f32(a[m, k])))
            ones += sum[k](i32(b[n, k] == 1))
        }
        c[m, n] = acc * top + f32(ones)
    }
}`

func TestFirstValuesCountOnceInAllShares(t *testing.T) {
	const rows, columns, depth = 40, 72, 2080
	onCompiled(t, func(r rig) {
		for _, set := range r.combinings()[1:] {
			r.each(set, func(r rig) {
				a, b := r.tensor(tilec.F16, r.small, rows, depth), r.tensor(tilec.F16, r.small, columns, depth)
				residual := r.tensor(tilec.F32, r.small, rows, columns)
				want, x, y, added := r.product(a, b, nil), r.floats(a), r.floats(b), r.floats(residual)
				for i := range want {
					top, ones := -100.0, 7.0
					for k := range depth {
						if top = max(top, float64(x[i/columns*depth+k])); y[i%columns*depth+k] == 1 {
							ones++
						}
					}
					want[i] = (want[i]+float64(added[i]))*top + ones
				}
				k := ok(tilec.Parse("both.tile", []byte(residualAndMaximum), tilec.Options{Set: settings(set)}))(r)
				r.equals(r.run(k, tilec.Args{"a": a, "b": b, "r": residual})["c"], want)
			})
		}
	})
}

// Sums that round show the order in which shares were joined.
func TestSharesGiveTheSameBitsInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"gfx942", "gfx950", "gfx90a", "gfx1100", "gfx1201"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			var first []float32
			for seed := range uint64(4) {
				r := open(t, "emu:"+target, tilec.EmulatorOptions{Check: seed == 1, Seed: seed})
				a, b := r.tensor(tilec.F16, r.normal, 40, 2000), r.tensor(tilec.F16, r.normal, 72, 2000)
				c := r.run(r.load("gemm", "TC=f32 block=m:32,n:32,k:32 split=k:10 combine=last"), tilec.Args{"a": a, "b": b})["c"]
				if seed == 0 {
					r.near(c, r.product(a, b, nil), 0, 1e-3)
					first = r.floats(c)
				}
				require.Equal(t, first, r.floats(c), "with seed %d", seed)
			}
		})
	}
}

func TestSharesNeedNoClearedWorkspace(t *testing.T) {
	onCompiled(t, func(r rig) {
		k := r.load("gemm", "TC=f32 block=m:32,n:32,k:32 split=k:4 combine=last")
		a, b := r.tensor(tilec.F16, r.small, 70, 2056), r.tensor(tilec.F16, r.small, 96, 2056)
		words := ok(k.Plan(r.device, tilec.Args{"a": a, "b": b}))(r).Workspace / 4
		require.Positive(r, words)
		for _, fill := range []func() float32{nan, r.normal, r.small, func() float32 { return math.SmallestNonzeroFloat32 }} {
			c := r.tensor(tilec.F32, nan, 70, 96)
			call := ok(k.BindIn(r.Context(), r.tensor(tilec.F32, fill, words), tilec.Args{"a": a, "b": b, "c": c}))(r)
			for range 2 {
				require.NoError(r, c.SetFloats(make([]float32, 70*96)))
				require.NoError(r, call.Launch(r.Context(), r.device.Stream()))
				r.equals(c, r.product(a, b, nil))
			}
		}
	})
}

func TestParameterHidesANewerKey(t *testing.T) {
	onEach(t, func(r rig) {
		for _, name := range []string{"combine", "resident", "batch_invariant", "deal"} {
			source := strings.ReplaceAll("kernel fill<KEY = 1>(x: f32[N]) -> (y: f32[N]) {\n grid n in N {\n y[n] = x[n] + KEY\n }\n}", "KEY", name)
			k := ok(tilec.Parse("fill.tile", []byte(source), tilec.Options{Set: settings(fmt.Sprintf("%s=3", name))}))(r)
			r.equals(r.run(k, tilec.Args{"x": r.tensor(tilec.F32, func() float32 { return 1 }, 2)})["y"], []float64{4, 4})
		}
	})
}

// The tallies and shares of each grid lie in the workspace too, and must leave the temporaries alone.
func TestSharesLeaveTemporariesAlone(t *testing.T) {
	const source = `import "gemm"
	kernel chained(x: f16[M, K], w1: f16[I, K], w2: f16[N, I]) -> (y: f32[M, N]) {
		var hidden: f16[M, I]
		gemm(x, w1, hidden)
		gemm(hidden, w2, y)
	}`
	onCompiled(t, func(r rig) {
		sparse := func() float32 { return pick(r, float32(0), 0, 0, 1, -1) } // so that f16 holds every sum
		x, w1, w2 := r.tensor(tilec.F16, sparse, 40, 1024), r.tensor(tilec.F16, sparse, 1056, 1024), r.tensor(tilec.F16, r.small, 48, 1056)
		hidden := make([]float32, 40*1056)
		for i, sum := range r.product(x, w1, nil) {
			hidden[i] = float32(sum)
		}
		want := r.product(ok(r.device.FromFloats(tilec.F16, hidden, 40, 1056))(r), w2, nil)
		for _, set := range append(r.combinings(), "", "split=k:2") {
			r.each(set, func(r rig) { r.equals(r.run(r.parse(source, set), tilec.Args{"x": x, "w1": w1, "w2": w2})["y"], want) })
		}
	})
}
