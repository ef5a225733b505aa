package tests

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
)

// These add to their outputs, so a tile that is dealt twice shows as well as one that is missed.
const dealtKernels = `
kernel dense(a: f16[M, K], b: f16[N, K], inout c: f32[M, N]) {
    grid m in M, n in N {
        var acc: f32[m, n] = 0
        for k in K {
            acc += sum[k](a[m, k] * b[n, k])
        }
        c[m, n] += acc
    }
}

kernel ragged(a: f16[M, K], b: f16[N, K], token: i32[M], first: i32[G + 1], depth: i32[G], inout c: f32[M, N]) {
    grid g in G, m in first[g] .. first[g + 1], n in N {
        var acc: f32[g, m, n] = 0
        for k in depth[g] {
            acc += sum[k](a[token[m], k] * b[n, k])
        }
        c[m, n] += acc
    }
}

kernel increment(inout x: f32[N]) {
    grid n in N {
        x[n] += 1
    }
}`

func (r rig) dealt(name, set string, grouped bool) *tilec.Kernel {
	options := tilec.Options{Kernel: name, Set: settings("deal=dynamic " + set), Grouped: grouped}
	return ok(tilec.Parse("dealt.tile", []byte(dealtKernels), options))(r)
}

// dealings lists small tiles, of which a test's sizes make more than the card has workgroups.
func (r rig) dealings() []string {
	if r.device.Info().Target == "sm_90a" {
		return []string{"block=m:16,n:16,k:32 scheduler=intrawave", "block=m:16,n:16,k:64 scheduler=specialized", "block=m:64,n:8,k:32 warps=m:4 resident=2"}
	}
	return []string{"block=m:16,n:16,k:32"}
}

func (r rig) zeros(shape ...int) *tilec.Tensor {
	return r.tensor(tilec.F32, func() float32 { return 0 }, shape...)
}

// addsEachTime launches a call twice in a workspace of other data, and expects each group's sums each time.
func (r rig) addsEachTime(k *tilec.Kernel, fill func() float32, sums [][]float64, groups ...tilec.Args) {
	workspace := r.tensor(tilec.F32, fill, ok(k.Plan(r.device, groups...))(r).Workspace/4)
	call := ok(k.BindIn(r.Context(), workspace, groups...))(r)
	for times := 1.0; times <= 2; times++ {
		require.NoError(r, call.Launch(r.Context(), r.device.Stream()))
		for i, group := range groups {
			want := slices.Clone(sums[i])
			for j := range want {
				want[j] *= times
			}
			r.equals(group["c"].(*tilec.Tensor), want)
		}
	}
	isMark := func(word float32) bool { return math.Float32bits(word)>>8 == 0x7FA3C9 }
	require.False(r, slices.ContainsFunc(r.floats(workspace), isMark), "the tally was left open")
}

func (r rig) dealsRaggedTiles(set string, fill func() float32) {
	const rows, columns, depth = 700, 1000, 96
	first, depths := []int32{0, 0, 301, 302, 302, 560, rows, rows}, []int32{96, 8, 96, 40, 0, 72, 96}
	tokens := make([]int32, rows)
	for i := range tokens {
		tokens[i] = int32(r.random.IntN(rows))
	}
	a, b := r.tensor(tilec.F16, r.small, rows, depth), r.tensor(tilec.F16, r.small, columns, depth)
	x, y, want := r.floats(a), r.floats(b), make([]float64, rows*columns)
	for g, length := range depths {
		for i := int(first[g]) * columns; i < int(first[g+1])*columns; i++ {
			for k := range int(length) {
				want[i] += float64(x[int(tokens[i/columns])*depth+k] * y[i%columns*depth+k])
			}
		}
	}
	integers := func(values []int32) *tilec.Tensor { return ok(tilec.FromSlice(r.device, values, len(values)))(r) }
	r.addsEachTime(r.dealt("ragged", set, false), fill, [][]float64{want}, tilec.Args{
		"a": a, "b": b, "token": integers(tokens), "first": integers(first), "depth": integers(depths), "c": r.zeros(rows, columns),
	})
}

func TestEveryTileIsClaimedOnce(t *testing.T) {
	onCompiled(t, func(r rig) {
		for _, set := range r.dealings() {
			r.each(set, func(r rig) {
				r.dealsRaggedTiles(set, r.normal)
				var groups []tilec.Args
				var sums [][]float64
				for _, size := range [][3]int{{40, 24, 200}, {0, 16, 8}, {600, 1000, 8}, {17, 328, 72}, {130, 40, 8}} {
					a, b := r.tensor(tilec.F16, r.small, size[0], size[2]), r.tensor(tilec.F16, r.small, size[1], size[2])
					groups, sums = append(groups, tilec.Args{"a": a, "b": b, "c": r.zeros(size[0], size[1])}), append(sums, r.product(a, b, nil))
				}
				r.addsEachTime(r.dealt("dense", set, true), nan, sums, groups...)
				for _, i := range []int{0, 2} { // with fewer tiles than workgroups, and with more
					groups[i]["c"] = r.zeros(groups[i]["c"].(*tilec.Tensor).Shape()...)
					r.addsEachTime(r.dealt("dense", set, false), r.small, sums[i:], groups[i])
				}
			})
		}
	})
}

func TestTilesAreClaimedInAnyOrder(t *testing.T) {
	t.Parallel()
	for seed, target := range []string{"gfx942", "gfx950", "gfx90a", "gfx1100", "gfx1201"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			r := open(t, "emu:"+target, tilec.EmulatorOptions{Check: true, Seed: uint64(seed + 1)})
			r.dealsRaggedTiles("block=m:16,n:32,k:32", nan)
		})
	}
}

func TestTilesWithoutProductsAreClaimed(t *testing.T) {
	onCompiled(t, func(r rig) {
		const length = 300_001
		x := r.zeros(length)
		r.run(r.dealt("increment", "block=n:64", false), tilec.Args{"x": x})
		r.equals(x, slices.Repeat([]float64{1}, length))
	})
}

func TestDynamicDealingSaysWhatItCannotGoWith(t *testing.T) {
	r := compiler(t)
	for set, why := range map[string]string{
		"persistent=false": "it needs persistent workgroups", "split=k:2 combine=last": "combine = last gives each workgroup its piece",
		"cluster=m:2": "the workgroups of a cluster take neighbouring tiles",
	} {
		_, err := r.dealt("dense", set, false).Emit(t.Context(), "asm", tilec.BuildOptions{Target: "sm_90a"})
		require.ErrorContains(t, err, "deal = dynamic does not fit: "+why)
	}
}

func TestAProducerClaimsForItsConsumers(t *testing.T) {
	r := compiler(t)
	options := tilec.BuildOptions{Target: "sm_90a", Sizes: map[string]int{"M": 700, "N": 1000, "K": 96, "G": 7}}
	for _, set := range []string{"block=m:16,n:16,k:64 scheduler=specialized", "block=m:64,n:8,k:32 warps=m:4 resident=2"} {
		ptx := string(ok(r.dealt("ragged", set, false).Emit(t.Context(), "asm", options))(r))
		require.Contains(t, ptx, "mbarrier.try_wait")
		require.Equal(t, 1, strings.Count(ptx, "atom.relaxed.gpu.global.add"))
	}
}
