package tests

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

// routes checks moe_gemm on experts b that get the given numbers of rows. One more row is
// left to no expert, and must keep its NaN.
func (r rig) routes(b *tilec.Tensor, sizes ...int) {
	r.Helper()
	columns, depth, bounds := b.Shape()[1], b.Shape()[2], []int32{0}
	for i, size := range sizes {
		bounds = append(bounds, bounds[i]+int32(size))
	}
	total := int(bounds[len(sizes)]) + 1
	a, c := r.tensor(b.Type(), r.small, total, depth), r.tensor(b.Type(), nan, total, columns)
	want := wide(r.floats(c))
	for g, size := range sizes {
		rows := ok(a.View(int(bounds[g])*depth, []int{size, depth}, nil))(r)
		expert := ok(b.View(g*b.Strides()[0], []int{columns, depth}, nil))(r)
		copy(want[int(bounds[g])*columns:], r.product(rows, expert, nil))
	}
	r.run(r.load("moe_gemm", ""), tilec.Args{"a": a, "rows": ok(tilec.FromSlice(r.device, bounds, len(bounds)))(r), "b": b, "c": c})
	r.equals(c, want)
}

var emptyGroups = [][]int{{0, 5, 0, 130, 0}, {0, 0, 0}, {}}

func TestEmptyExperts(t *testing.T) {
	onEach(t, func(r rig) {
		for _, sizes := range emptyGroups {
			r.routes(r.tensor(tilec.BF16, r.small, len(sizes), 40, 64), sizes...)
		}
	})
}

func (r rig) grouped(name, set string) *tilec.Kernel {
	r.Helper()
	return ok(tilec.Load(name, tilec.Options{Grouped: true, Set: settings(set)}))(r)
}

func (r rig) gemmGroup(rows, columns, depth int) tilec.Args {
	return tilec.Args{
		"a": r.tensor(tilec.F16, r.small, rows, depth), "b": r.tensor(tilec.F16, r.small, columns, depth),
		"c": r.tensor(tilec.F32, nan, rows, columns),
	}
}

func (r rig) areProducts(groups []tilec.Args) {
	r.Helper()
	require.NoError(r, r.device.Stream().Synchronize())
	for _, g := range groups {
		r.equals(g["c"].(*tilec.Tensor), r.product(g["a"].(*tilec.Tensor), g["b"].(*tilec.Tensor), nil))
	}
}

func TestGroupedLaunch(t *testing.T) {
	onEach(t, func(r rig) {
		for _, set := range []string{"persistent=false", "persistent=true", "split.k=2"} {
			r.each(set, func(r rig) {
				k := r.grouped("gemm", set+" TC=f32")
				sets := [][]tilec.Args{{r.gemmGroup(20, 40, 0), r.gemmGroup(20, 72, 128)}}
				for _, sizes := range emptyGroups {
					var groups []tilec.Args
					for _, rows := range sizes {
						groups = append(groups, r.gemmGroup(rows, 40, 64))
					}
					sets = append(sets, groups)
				}
				for _, groups := range sets {
					size := ok(k.Plan(r.device, groups...))(r).Workspace
					workspace := ok(r.device.FromBytes(tilec.U8, bytes.Repeat([]byte{0xFF}, size), size))(r)
					require.NoError(r, ok(k.BindIn(r.Context(), workspace, groups...))(r).Launch(r.Context(), r.device.Stream()))
					r.areProducts(groups)
				}
			})
		}
	})
}

func TestGroupsWithMoreTilesThanWorkgroups(t *testing.T) {
	onCompiled(t, func(r rig) {
		sets := []string{"persistent=true block=m:16,n:16,k:64"}
		if r.device.Info().Target == "sm_90a" {
			const copied = "scheduler=specialized block=m:64,n:64,k:64 "
			sets = append(sets, copied+"cluster.m=1", copied+"cluster.m=2", copied+"cluster.n=4", copied+"cluster.n=2 persistent=false")
		}
		for _, set := range sets {
			r.each(set, func(r rig) {
				var groups []tilec.Args
				for i := range 24 {
					groups = append(groups, r.gemmGroup(1+389*i%700, 8+200*i%456, 8+72*(i%3)))
				}
				call := ok(r.grouped("gemm", set+" TC=f32").Bind(r.Context(), r.device, groups...))(r)
				require.NoError(r, call.Launch(r.Context(), r.device.Stream()))
				r.areProducts(groups)
			})
		}
	})
}

func TestGroupedScalesAndLayoutsMayDiffer(t *testing.T) {
	onEach(t, func(r rig) {
		first, wantFirst := r.abquant(33, 128, 384)
		second, wantSecond := r.abquant(5, 130, 133)
		second["b"] = ok(second["b"].(*tilec.Tensor).Copy(tilec.ColumnMajor))(r)
		call := ok(r.grouped("gemm_abquant", "GN=128").Bind(r.Context(), r.device, first, second))(r)
		require.NoError(r, call.Launch(r.Context(), r.device.Stream()))
		r.equals(call.Outputs(0)["c"], wantFirst)
		r.equals(call.Outputs(1)["c"], wantSecond)
	})
}

// countsToRecords copies records, with each group's M taken from a tensor on the device.
const countsToRecords = `kernel fill(blank: i32[G, W], counts: i32[G], at: i32) -> (records: i32[G, W]) {
    grid g in G, w in W {
        records[g, w] = where(w == at, counts[g], blank[g, w])
    }
}`

func TestTableFilledOnTheDevice(t *testing.T) {
	onCompiled(t, func(r rig) {
		const capacity = 130
		table := ok(r.grouped("gemm", "TC=f32").Table(r.Context(), r.device, map[string]int{"M": 32}))(r)
		size, fields := table.Record()
		at := slices.IndexFunc(fields, func(f tilec.Field) bool { return f.Value == "M" })
		require.GreaterOrEqual(r, at, 0, "a record has M: %v", fields)
		fill := ok(tilec.Parse("fill.tile", []byte(countsToRecords), tilec.Options{}))(r)
		for _, sizes := range emptyGroups {
			var groups []tilec.Args
			var blank, counts []byte
			for _, rows := range sizes {
				groups = append(groups, r.gemmGroup(capacity, 40, 64))
				blank = append(blank, ok(table.Encode(groups[len(groups)-1]))(r)...)
				counts = binary.LittleEndian.AppendUint32(counts, uint32(rows))
			}
			records := r.run(fill, tilec.Args{
				"blank":  ok(r.device.FromBytes(tilec.I32, blank, len(sizes), size/4))(r),
				"counts": ok(r.device.FromBytes(tilec.I32, counts, len(sizes)))(r), "at": fields[at].Offset / 4,
			})["records"]
			require.NoError(r, table.Launch(r.Context(), r.device.Stream(), records, len(sizes)))
			for i, g := range groups {
				want := r.product(g["a"].(*tilec.Tensor), g["b"].(*tilec.Tensor), nil)
				for j := sizes[i] * 40; j < len(want); j++ {
					want[j] = float64(nan())
				}
				r.equals(g["c"].(*tilec.Tensor), want)
			}
		}
		for _, promise := range []string{"pad=m", "tail=odd", "hot_loop=true"} {
			_, err := r.grouped("gemm", promise).Table(r.Context(), r.device, nil)
			assert.ErrorContains(r, err, "promise", promise)
		}
	})
}
