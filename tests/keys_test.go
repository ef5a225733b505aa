package tests

import (
	"regexp"
	"testing"
	"tilec/internal/testenv"

	"github.com/stretchr/testify/assert"

	"tilec"
)

// Each row names something that the LLVM IR has more of with a key, or less of, than with the base alone.
func TestEveryKeyChangesTheCode(t *testing.T) {
	t.Parallel()
	const (
		amd    = "block=m:128,n:128,k:32 warps=m:2,n:2 prefetch=2 buffers=1 split.k=1 transpose_c=false persistent=false "
		hopper = "block=m:128,n:128,k:128 warps=m:8,n:1 scheduler=specialized cluster.m=1 split.k=1 transpose_c=false "
	)
	for _, c := range []struct{ target, base, key, name, more, less string }{
		{"gfx942", amd, "block.m=192", "_192x128x32_", `call .*mfma`, ""},
		{"gfx942", amd + "warps=m:4,n:1", "block.n=112", "_128x112x32_", "", `call .*mfma`},
		{"gfx942", amd, "warps=m:4,n:2", "_w4x2_", `"512,512"`, `call .*mfma`},
		{"gfx942", amd, "mma=m:32,n:32,k:8", "_32x32x8_", `mfma.f32.32x32x8`, `mfma.f32.16x16`},
		{"gfx942", amd, "scheduler=interwave", "_interwave_", `setprio`, ""},
		{"gfx942", amd, "prefetch=4", "_p4_", `buffer.load`, ""},
		{"gfx942", amd, "buffers=2", "_b2_", `\[32768 x i8\]`, `\[16384 x i8\]`},
		{"gfx942", amd, "pad=()", "_b1_r16", "", `select`},
		{"gfx942", amd + "pad=m,n buffers=2", "tail=even", "_tail_even_", "", `br i1`},
		{"gfx942", amd, "hot_loop=false", "_hot_false_", "", `icmp slt`},
		{"gfx942", amd + "block.n=32", "transpose_c=true", "_transposed_", `store.v2i32`, `store.i16`},
		{"gfx942", amd, "preshuffle=b", "_r16p16r16", `\[8192 x i8\]`, `store .*addrspace\(3\)`},
		{"gfx942", amd, "split.k=4", "_split4_", `amdgpu_kernel`, ""},
		{"gfx942", amd, "persistent=true", "_persistent_", `br i1`, ""},
		{"gfx942", amd, "vector=4", "_v4_", `buffer.load.i32`, `buffer.load.v4i32`},
		{"gfx942", amd + "TA=f32 TB=f32", "precision=tf32", "_tf32_", `xf32`, ""},
		{"gfx950", amd, "buffers=3", "_b3_", `load.lds`, ""},
		{"sm_90a", hopper, "scheduler=intrawave cluster=auto", "_intrawave_", "", `cp.async.bulk`},
		{"sm_90a", hopper, "cluster.m=2", "_cluster_m2_", `multicast`, ""},
		{"sm_90a", hopper + "TA=f8 TB=f8", "accumulate=fast", "_fast_", "", `fadd`},
	} {
		t.Run(c.key, func(t *testing.T) {
			r, options := rig{T: t}, tilec.BuildOptions{Target: c.target, Sizes: map[string]int{"M": 1024, "N": 1024, "K": 1024}}
			if c.key == "hot_loop=false" {
				options.Sizes["K"] = 64
			}
			before := ok(r.load("gemm", c.base).Emit(t.Context(), "ll", options))(r)
			with := r.load("gemm", c.base+" "+c.key)
			after := ok(with.Emit(t.Context(), "ll", options))(r)
			count := func(pattern string, text []byte) int { return len(regexp.MustCompile(pattern).FindAll(text, -1)) }
			if c.more != "" {
				assert.Greater(t, count(c.more, after), count(c.more, before), c.more)
			}
			if c.less != "" {
				assert.Less(t, count(c.less, after), count(c.less, before), c.less)
			}
			testenv.LLVM(t, c.target)
			assert.Contains(t, ok(with.Build(t.Context(), options))(r).Variants[0], c.name)
		})
	}
}
