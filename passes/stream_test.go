package passes_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/ir"
	"tilec/ir/simt"
	"tilec/ir/target"
	"tilec/passes"
)

const rowMax = `kernel row_max(x: bf16[B, V]) -> (y: f32[B]) { grid b in B {
	var top: f32[b] = -inf
	for v in V {
		top = max(top, max[v](x[b, v]))
	}
	y[b] = top
} }`

// streamRequest is request for a kernel's source.
func streamRequest(t testing.TB, source, targetName string, sizes map[string]int64) (*ir.Kernel, passes.Request) {
	file, err := dsl.Parse("test.tile", []byte(source))
	require.NoError(t, err)
	declared, err := file.Kernel("")
	require.NoError(t, err)
	card, err := target.Lookup(targetName)
	require.NoError(t, err)
	k, err := declared.Instantiate(nil, card)
	require.NoError(t, err)
	return k, passes.Request{Target: card, Launches: []map[string]int64{sizes}}
}

func mustPlan(t testing.TB, k *ir.Kernel, r passes.Request) *passes.Config {
	config, err := passes.Plan(k, r)
	require.NoError(t, err)
	return config
}

// These tiles were timed on an H100, and run at the speed of a copy.
func TestTheSearchFindsTheTimedTiles(t *testing.T) {
	for _, c := range []struct {
		kernel, params, sizes string
		block                 map[string]int
	}{
		{"transpose", "T=f16", "N=8 C=64 D=32 H=64 W=128", map[string]int{"n": 1, "c": 64, "w": 128}},
		{"transpose", "T=f32", "N=4 C=64 D=32 H=64 W=128", map[string]int{"n": 1, "c": 64, "w": 64}},
		{"transpose", "T=f16", "N=16 C=3 D=61 H=223 W=225", map[string]int{"n": 1, "c": 4, "w": 2048}},
		{"transpose", "T=f32", "N=5 C=67 D=31 H=57 W=113", map[string]int{"n": 1, "c": 128, "w": 32}},
		{"transpose", "T=f16", "N=4096", map[string]int{"n": 1, "c": 64, "w": 128}}, // as a build without sizes sees it
		{"quantize", "", "M=4096 K=7168", map[string]int{"m": 4, "g": 8}},
		{"convert", "", "N=16777216", map[string]int{"n": 4096}},
	} {
		k, r := request(t, c.kernel, "sm_90a", c.params, c.sizes)
		assert.Equal(t, c.block, mustPlan(t, k, r).Schedule().Block, "%s %s", c.kernel, c.sizes)
	}
}

func TestNarrowTransposesTakeFewerThreads(t *testing.T) {
	for params, waves := range map[string]int{"T=i8": 4, "T=f16": 4, "T=f32": 0} { // 0 is the usual 8
		k, r := request(t, "transpose", "sm_90a", params, "N=8 C=7 D=51 H=223 W=225")
		assert.Equal(t, waves, mustPlan(t, k, r).Schedule().Warps["w"], params)
	}
}

func TestLongRowsSpreadOverTheCard(t *testing.T) {
	for _, name := range target.Names() {
		for _, rows := range []int64{2, 32, 16384} {
			k, r := streamRequest(t, rowMax, name, map[string]int64{"B": rows, "V": 1 << 20})
			s := mustPlan(t, k, r).Schedule()
			assert.GreaterOrEqual(t, int(rows)/s.Block["b"]*max(1, s.Split["v"]), 16, "workgroups for %d rows on %s", rows, name)
			assert.GreaterOrEqual(t, s.Block["v"], 1024, "the tile of %d rows on %s", rows, name)
			if rows == 16384 {
				assert.Nil(t, s.Split, name)
			}
		}
	}
}

func TestAChangingBatchTakesFewVariants(t *testing.T) {
	for _, columns := range []int64{1000, 5120, 151936} {
		variants := map[string]bool{}
		for rows := int64(1); rows <= 4096; rows += 1 + rows/4 {
			k, r := streamRequest(t, rowMax, "sm_90a", map[string]int64{"B": rows, "V": columns})
			variants[mustPlan(t, k, r).Key()] = true
		}
		assert.LessOrEqual(t, len(variants), 7, "one for each power of four at most, with rows of %d", columns)
	}
}

func TestAStreamingScheduleMeansWhatItSays(t *testing.T) {
	k, r := streamRequest(t, rowMax, "gfx942", map[string]int64{"B": 1, "V": 1 << 20})
	chosen := mustPlan(t, k, r)
	alternatives, err := passes.Alternatives(k, r, 8)
	require.NoError(t, err)
	names := map[string]bool{}
	for _, r.Schedule = range alternatives {
		names[mustPlan(t, k, r).Name()] = true
	}
	assert.Len(t, names, 8)
	r.Schedule = chosen.Schedule()
	assert.Equal(t, chosen.Key(), mustPlan(t, k, r).Key())
}

func TestInterleavedAccessesAreWholeVectors(t *testing.T) {
	for name, source := range map[string]string{
		"pairs in place": `kernel k(inout x: bf16[M, N]) { grid m in M, n in N / 2 {
			let a = x[m, 2 * n]
			x[m, 2 * n] = x[m, 2 * n + 1]
			x[m, 2 * n + 1] = a } }`,
		"one after the other": `kernel k(inout x: f32[M, N]) { grid m in M, n in N / 2 {
			x[m, 2 * n] *= 2
			x[m, 2 * n + 1] *= 3 } }`,
		"complex": `kernel k(x: f32[M, N, 2]) -> (y: f32[M, N, 2]) { grid m in M, n in N {
			y[m, n, 0] = x[m, n, 0] * x[m, n, 1]
			y[m, n, 1] = -x[m, n, 1] } }`,
		"threes": `kernel k(x: u8[M, 3 * N]) -> (y: u8[M, 3 * N]) { grid m in M, n in N {
			y[m, 3 * n] = x[m, 3 * n + 2]
			y[m, 3 * n + 1] = x[m, 3 * n + 1]
			y[m, 3 * n + 2] = x[m, 3 * n] } }`,
		"a lone load": `kernel k(x: f16[M, 2 * N]) -> (y: f16[M, N]) { grid m in M, n in N { y[m, n] = x[m, 2 * n + 1] } }`,
	} {
		for _, targetName := range target.Names() {
			k, r := streamRequest(t, source, targetName, map[string]int64{"M": 4096, "N": 4096})
			program, err := passes.Compile(mustPlan(t, k, r), nil)
			require.NoError(t, err)
			accesses := map[string]int{}
			program.Funcs[0].Body.Walk(func(v *simt.Value) {
				switch v.Code {
				case simt.GlobalLoad:
					accesses[fmt.Sprint("load ", v.Type.Bits())]++
				case simt.GlobalStore:
					accesses[fmt.Sprint("store ", v.Args[len(v.Args)-1].Type.Bits())]++
				}
			})
			stores := max(1, accesses["store 128"])
			loads := stores // each byte is loaded once
			if name == "a lone load" {
				loads *= 2
			}
			assert.Equal(t, map[string]int{"load 128": loads, "store 128": stores}, accesses, "%s on %s", name, targetName)
		}
	}
}

func BenchmarkPlanWithoutProducts(b *testing.B) {
	k, r := streamRequest(b, rowMax, "sm_90a", map[string]int64{"B": 32, "V": 128256})
	for b.Loop() {
		mustPlan(b, k, r)
	}
}
