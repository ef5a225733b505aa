package tests

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
)

const normalizedProduct = `
kernel normalized(a: f16[M, K], b: f16[N, K]) -> (c: f32[M, N]) {
    grid m in M, n in N {
        var acc: f32[m, n] = 0
        var squares: f32[m] = 0
        for k in K {
            acc += sum[k](a[m, k] * b[n, k])
            squares += sum[k](f32(a[m, k]) * f32(a[m, k]))
        }
        c[m, n] = acc * rsqrt(squares)
    }
}`

const rowSums = `
kernel rows(a: f16[M, K]) -> (c: f32[M]) {
    grid m in M {
        var total: f32[m] = 0
        for k in K {
            total += sum[k](exp(f32(a[m, k])))
        }
        c[m] = total
    }
}`

func TestBatchInvariantRowsKeepTheirBits(t *testing.T) {
	onCompiled(t, func(r rig) {
		batches, columns, depth := []int{1, 17, 70, 300}, 4096, 768
		if !r.device.Info().Emulated {
			batches, columns, depth = []int{1, 7, 17, 33, 70, 130, 300, 600, 1100, 2500}, 2048, 4096
		}
		most, groups := batches[len(batches)-1], depth/128
		halves := func(r rig) tilec.Args {
			return tilec.Args{"a": r.tensor(tilec.F16, r.normal, most, depth), "b": r.tensor(tilec.F16, r.normal, columns, depth)}
		}
		for _, c := range []struct {
			name, source, set string
			args              func(rig) tilec.Args
			byRow             []string
			severalVariants   bool
		}{
			{"gemm", "", "TC=f32", halves, []string{"a"}, true},
			{"gemm_abquant", "", "TC=f32 GN=128", func(r rig) tilec.Args {
				f8 := r.device.Info().F8
				return tilec.Args{
					"a": r.tensor(f8, r.normal, most, depth), "aq": r.tensor(tilec.F32, r.normal, most, groups),
					"b": r.tensor(f8, r.normal, columns, depth), "bq": r.tensor(tilec.F32, r.normal, columns/128, groups),
				}
			}, []string{"a", "aq"}, true},
			{"gemm_w4", "", "", func(r rig) tilec.Args {
				nibble := func() float32 { return float32(r.random.IntN(16)) }
				return tilec.Args{
					"a": r.tensor(tilec.F16, r.normal, most, depth), "b": r.tensor(tilec.U4, nibble, columns, depth),
					"bq": r.tensor(tilec.F16, r.normal, columns, groups), "bz": r.tensor(tilec.U8, nibble, columns, groups),
				}
			}, []string{"a"}, true},
			{"normalized", normalizedProduct, "", halves, []string{"a"}, false},
			{"rows", rowSums, "", func(r rig) tilec.Args { return tilec.Args{"a": r.tensor(tilec.F16, r.normal, most, 4*depth)} }, []string{"a"}, false},
		} {
			r.each(c.name, func(r rig) {
				k := ok((&program{name: c.name, source: c.source}).load(tilec.Options{Set: settings(c.set + " batch_invariant=true")}))(r)
				all, variants := c.args(r), map[string]bool{}
				want := r.floats(r.run(k, all)["c"])
				for _, batch := range batches {
					args := tilec.Args{}
					for name, value := range all {
						args[name] = value
					}
					for _, name := range c.byRow {
						whole := all[name].(*tilec.Tensor)
						args[name] = ok(whole.View(0, []int{batch, whole.Shape()[1]}, whole.Strides()))(r)
					}
					got := r.floats(r.run(k, args)["c"])
					require.Equal(r, want[:len(got)], got, "with %d rows", batch)
					variants[ok(k.Plan(r.device, args))(r).Variant] = true
				}
				require.Equal(r, c.severalVariants, len(variants) > 1, "%v", variants)
			})
		}
	})
}

// A few long rows would otherwise be spread over workgroups, and a grid that the schedule does not govern would be free.
func TestBatchInvarianceHoldsForScansAndEveryGrid(t *testing.T) {
	const twoGrids = `import "cumsum"
	kernel twice(x: f32[M, N]) -> (y: f32[M, N]) {
		var doubled: f32[M, N]
		grid i in M, j in N { doubled[i, j] = 2 * x[i, j] }
		cumsum(doubled, y)
	}`
	const most, length = 700, 17000
	onCompiled(t, func(r rig) {
		x := r.tensor(tilec.F32, r.normal, most, length)
		for _, k := range []*tilec.Kernel{r.load("cumsum", "batch_invariant=true"), r.parse(twoGrids, "batch_invariant=true block=i:1,j:1024")} {
			all, one := r.run(k, tilec.Args{"x": x})["y"], r.run(k, tilec.Args{"x": ok(x.View(0, []int{1, length}, x.Strides()))(r)})["y"]
			require.True(r, slices.Equal(r.floats(all)[:length], r.floats(one)))
		}
	})
}

func TestBatchInvariancePassesOverSchedulesForSomeBatches(t *testing.T) {
	t.Parallel()
	r := open(t, emulator, tilec.EmulatorOptions{})
	source := []byte(rowSums + "\nschedule few of rows when M < 4 {\n split = (k: 2)\n}")
	for set, want := range map[string]string{"": "few", "batch_invariant=true": ""} {
		k := ok(tilec.Parse("rows.tile", source, tilec.Options{Set: settings(set)}))(r)
		require.Equal(t, want, ok(k.Plan(r.device, tilec.Args{"a": r.tensor(tilec.F16, r.normal, 2, 512)}))(r).Schedule)
	}
}
