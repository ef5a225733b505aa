package tests

import (
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tilec"
	"tilec/internal/testenv"

	"github.com/stretchr/testify/require"
)

func sumKernel(operands, loop string) string {
	return "kernel sum_of(a: " + operands + "[M, K], b: " + operands + "[N, K]) -> (c: f32[M, N]) { grid m in M, n in N {\n" +
		"var acc: f32[m, n] = 0\n" + loop + "\nc[m, n] = acc\n} }"
}

// findings are the faults that random programs have found, each cut down. A kernel is a
// stdlib name, an example or source. As in a random program, a schedule may be refused.
var findings = []struct{ what, kernel, params, keys, sizes string }{
	{
		"a subtracted integer product without matrix instructions",
		sumKernel("i8", "for k in K { acc += sum[k](a[m, k] * b[n, k] - a[m, k] * b[n, k + 1]) }"), "", "block.m=8", "M=65 N=24 K=65",
	},
	{
		"a pipelined loop that begins inside a tile",
		sumKernel("f8", "for k in 16 .. K - 3 { acc += sum[k](a[m, k] * b[n, k]) }"), "", "block.m=32 block.k=32 buffers=1 prefetch=3 split.k=8", "M=16 N=32 K=448",
	},
	{
		"a matrix product and a vector one, in waves that share k",
		sumKernel("f16", "for k in K { acc += sum[k](a[m, k] * b[n, k] - a[m, k + 8] * b[n, k] * b[n, k + 16]) }"), "", "block=m:16,n:32,k:64 warps=m:1,n:2,k:4", "M=16 N=128 K=128",
	},
	{
		"a scale for every three of k, beside a matrix product",
		sumKernel("f16", "for k in K { acc += sum[k](a[m, k] * b[n, k] * b[n, k / 3] + a[m, k + 1] * b[n, k]) }"), "", "", "M=15 N=24 K=65",
	},
	{
		"a divisor past the end of a step that is shorter than its tile",
		sumKernel("f32", "for k in K step 16 { acc += sum[k](a[m, k] * b[n, k] / a[m, k / 8 * 8]) }"), "", "", "M=72 N=17 K=129",
	},
	{
		"a short row beside a long whole axis",
		`kernel centre(x: f32[M, K, G], w: f32[G, K, M]) -> (y: f32[G, M, K]) { grid g in G, m in M {
			axis k in K max 640
			let v = x[m, k, g] * w[g, k, m]
			y[g, m, k] = v - max[k](v)
		} }`, "", "", "G=4 M=72 K=31",
	},
	{"scales that the instruction applies", "gemm_abquant", "GK=32 TSA=f8e8m0 TSB=f8e8m0", "", "M=136 N=136 K=256"},
	{"a block of one column", "gemm", "", "block.n=1", "M=32 N=64 K=64"},
	{"a block of depth one", "gemm", "TA=f32 TB=f32", "block.k=1", "M=31 N=3 K=33"},
	{
		"two products over a range that varies, in one row",
		sumKernel("f16", "for k in m .. K { acc += sum[k](a[m, k] * b[n, k] * b[n % 16, k - 2] - a[m, k + 1] * b[n, k]) }"), "", "", "M=1 N=40 K=2",
	},
	{
		"a split loop whose var lacks a grid axis",
		`kernel low_rank(x: f16[M, K], down: f16[16, K], up: f16[N, 16]) -> (y: f32[M, N]) { grid m in M, n in N {
			axis j in 16
			var low: f32[m, j] = 0
			for k in K { low += sum[k](x[m, k] * down[j, k]) }
			y[m, n] = sum[j](f16(low) * up[n, j])
		} }`, "", "split.k=2", "M=32 N=200 K=128",
	},
	{"attention whose exchanges fill LDS", "examples/attention.tile", "T=f32 D=96", "", "B=1 HQ=4 HK=1 L=1"},
	{"attention whose exchanges fill shared memory", "examples/attention.tile", "T=f32 D=64", "", "B=1 HQ=4 HK=1 L=65"},
	{
		"tf32 for a product without an f32 factor",
		sumKernel("i8", "for k in K { acc += sum[k](a[m, k] * b[n, k] * b[n % 32, K - 1 - k]) }"), "", "precision=tf32", "M=16 N=256 K=32",
	},
	{
		"tf32 for a product of three casts",
		sumKernel("f16", "for k in K { acc += sum[k](f32(a[m, k]) * f32(b[n, k]) * f32(b[n, K - 1 - k])) }"), "", "precision=tf32", "M=64 N=64 K=32",
	},
	{"4-bit results in rows of odd length", "cgemm", "T=i4", "", "M=63 N=15 K=3"},
}

func TestFindings(t *testing.T) {
	t.Parallel()
	for _, device := range randomDevices(t) {
		for i, f := range findings {
			if isLeftToSiblings(device, i) {
				continue
			}
			t.Run(device+"/"+f.what, func(t *testing.T) {
				t.Parallel()
				p := &program{name: f.kernel, params: settings(f.params), keys: settings(f.keys), fixed: map[string]int{}}
				if strings.HasPrefix(f.kernel, "kernel ") {
					p.name, p.source = "finding.tile", f.kernel
				} else if strings.HasPrefix(f.kernel, "examples/") {
					p.name = filepath.Join(testenv.Root(t), f.kernel)
				}
				for name, size := range settings(f.sizes) {
					p.fixed[name] = must(strconv.Atoi(size))
				}
				p.sizes = slices.Sorted(maps.Keys(p.fixed))
				r := open(t, device, tilec.EmulatorOptions{Check: true})
				r.holdsTo(p, r.drawGroups(p, io.Discard))
			})
		}
	}
}

func TestATileBeyondTheRegisterFileIsRefused(t *testing.T) {
	k := rig{T: t}.loadAnywhere("examples/rmsnorm_quant.tile", "MAX_H=1024 block.m=256")
	_, err := k.Emit(t.Context(), "ll", tilec.BuildOptions{Target: "sm_90a"})
	require.ErrorContains(t, err, "this tile has 262144 elements; 1024 threads hold at most 65536")
}

func TestMoreScalesThanAThreadHoldsAreRefused(t *testing.T) {
	k := rig{T: t}.load("gemm_bquant", "GK=3 block=m:64,n:32,k:256 warps=m:2,n:1")
	_, err := k.Emit(t.Context(), "ll", tilec.BuildOptions{Target: "gfx950"})
	require.ErrorContains(t, err, "scales of a tile; the limit is 256")
}
