package stdlib_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/internal/host/jit"
	"tilec/stdlib"
)

// signatures is a promise: callers bind parameters and arguments by these names.
var signatures = map[string]string{
	"gemm": "<TA = f16, TB = f16, TC = f16>(a: TA[M, K], b: TB[N, K]) -> (c: TC[M, N])",
	"gemm_aquant": "<TA = f8, TB = f8, TS = f32, TC = f16, GM = 1, GK = 128>" +
		"(a: TA[M, K], aq: TS[cdiv(M, GM), cdiv(K, GK)], b: TB[N, K]) -> (c: TC[M, N])",
	"gemm_bquant": "<TA = f8, TB = f8, TS = f32, TC = f16, GN = 1, GK = 128>" +
		"(a: TA[M, K], b: TB[N, K], bq: TS[cdiv(N, GN), cdiv(K, GK)]) -> (c: TC[M, N])",
	"gemm_abquant": "<TA = f8, TB = f8, TSA = f32, TSB = f32, TC = f16, GM = 1, GN = 1, GK = 128>" +
		"(a: TA[M, K], aq: TSA[cdiv(M, GM), cdiv(K, GK)], b: TB[N, K], bq: TSB[cdiv(N, GN), cdiv(K, GK)]) -> (c: TC[M, N])",
	"gemm_rowcol":  "<TA = f8, TB = f8, TC = f16, TSA = f32, TSB = f32>(a: TA[M, K], aq: TSA[M], b: TB[N, K], bq: TSB[N]) -> (c: TC[M, N])",
	"gemm_tensor":  "<TA = f8, TB = f8, TC = f16, TSA = f32, TSB = f32>(a: TA[M, K], aq: TSA, b: TB[N, K], bq: TSB) -> (c: TC[M, N])",
	"gemm_w4":      "<T = f16, GK = 128>(a: T[M, K], b: u4[N, K], bq: T[N, cdiv(K, GK)], bz: u8[N, cdiv(K, GK)]) -> (c: T[M, N])",
	"gemm_requant": "<ROUND = 0>(a: i8[M, K], b: i8[N, K], scale: f32) -> (e: i8[M, N])",
	"cgemm":        "<T = f16>(a_re: T[M, K], a_im: T[M, K], b_re: T[N, K], b_im: T[N, K]) -> (c_re: T[M, N], c_im: T[M, N])",
	"convert":      "<TX = f16, TY = f32>(x: TX[N]) -> (y: TY[N])",
	"transpose":    "<T = f16>(x: T[N, C, D, H, W]) -> (y: T[N, D, H, W, C])",
	"moe_gemm":     "<T = bf16>(a: T[R, K], rows: i32[G + 1], b: T[G, N, K]) -> (c: T[R, N])",
	"quantize":     "<TX = bf16, TQ = f8, GK = 128, TS = f32>(x: TX[M, K]) -> (q: TQ[M, K], scale: TS[M, cdiv(K, GK)])",

	"rmsnorm":      "<T = bf16>(x: T[M, H], gain: T[H], eps: f32) -> (y: T[M, H])",
	"add_rmsnorm":  "<T = bf16>(x: T[M, H], inout residual: T[M, H], gain: T[H], eps: f32) -> (y: T[M, H])",
	"layernorm":    "<T = bf16>(x: T[M, H], gain: T[H], bias: T[H], eps: f32) -> (y: T[M, H])",
	"softmax":      "<T = bf16>(x: T[M, N]) -> (y: T[M, N])",
	"cumsum":       "<T = f32>(x: T[M, N]) -> (y: T[M, N])",
	"argmax":       "<T = bf16>(x: T[M, N]) -> (index: i32[M])",
	"topk_softmax": "<T = f32, TOP = 8>(logits: T[S, E]) -> (share: f32[S, TOP], chosen: i32[S, TOP])",
	"swiglu_quant": "<T = bf16, TQ = f8, GK = 128, TS = f32>(x: T[M, 2, N]) -> (q: TQ[M, N], scale: TS[M, cdiv(N, GK)])",
	"sample":       "<T = bf16>(logits: T[S, V], temperature: f32[S], seed: i64, top_k?: i32[S], top_p?: f32[S]) -> (token: i32[S])",
	"rope": "<T = bf16, PAIRS = 0, D = 128>" +
		"(x: T[S, H, D], position: i32[S], cos: f32[P, D / 2], sin: f32[P, D / 2]) -> (y: T[S, H, D])",
	"kv_append": "<T = bf16, TKV = T, PAGE = 16>" +
		"(k: T[S, HK, D], v: T[S, HK, D], slot: i32[S], inout k_cache: TKV[P, PAGE, HK, D], inout v_cache: TKV[P, PAGE, HK, D])",

	"attention": "<T = bf16, CAUSAL = 0, D = 128, DV = D, STEP = where(D + DV > 320, 64, usual_step())>(" + attentionInputs + ", cap?: f32, sinks?: f32[HQ])" +
		" -> (o: T[SQ, HQ, DV], lse: f32[HQ, SQ])",
	"attention_backward": "<T = bf16, CAUSAL = 0, D = 128, DV = D, STEP = where(D + DV > 256, 64, usual_step())>(" + attentionInputs + ", o: T[SQ, HQ, DV], lse: f32[HQ, SQ], grad: T[SQ, HQ, DV], cap?: f32)" +
		" -> (dq: T[SQ, HQ, D], dk: T[SK, HK, D], dv: T[SK, HK, DV])",
	"paged_attention": "<T = bf16, TKV = T, D = 128, PAGE = 16>(q: T[B, HQ, D], k_cache: TKV[P, PAGE, HK, D], v_cache: TKV[P, PAGE, HK, D], " +
		"table: i32[B, L], length: i32[B], scale: f32, window?: i32, cap?: f32, sinks?: f32[HQ]) -> (o: T[B, HQ, D])",
	"mla_decode": "<T = bf16, DV = 512, D = 576, PAGE = 64, STEP = (usual_step() / 2)>" +
		"(q: T[B, H, D], cache: T[P, PAGE, D], table: i32[B, L], length: i32[B], scale: f32) -> (o: T[B, H, DV])",
	"moe":        expertParameters + "(x: T[S, H], logits: f32[S, E], " + expertWeights + ") -> (y: T[S, H])",
	"moe_routed": expertParameters + "(x: T[S, H], share: f32[S, TOP], chosen: i32[S, TOP], " + expertWeights + ") -> (y: T[S, H])",
	"gather":     "<T = bf16>(table: T[V, D], index: i32[S]) -> (y: T[S, D])",
	"linear": "<T = bf16, TW = T, TS = f32, GN = 1, GK = 128, GATED = 0>(" + layerInputs + ", scale?: TS" + layerBlocks + ", zero?: u8" + layerBlocks +
		", row_scale?: f32[(1 + GATED) * N]) -> (y: T[M, N])",
	"linear_w8a8": "<T = bf16, TW = f8, GN = 128, GK = 128, GATED = 0>(" + layerInputs + ", scale?: f32" + layerBlocks +
		", row_scale?: f32[(1 + GATED) * N], x_scale?: f32) -> (y: T[M, N])",
	"rope_append": "<T = bf16, TKV = T, D = 128, PAGE = 16>(x: T[S, H, D], position: i32[S], cos: f32[L, D / 2], sin: f32[L, D / 2], slot: i32[S], " +
		"inout k_cache: TKV[P, PAGE, HK, D], inout v_cache: TKV[P, PAGE, HK, D], q_gain?: T[D], k_gain?: T[D], eps?: f32) -> (y: T[S, H - HK, D])",
	"conv2d": "<T = bf16, STRIDE = 1, PAD = 0, DILATION = 1, GROUPS = 1>(x: T[B, H, W, C], w: T[F, R, S, C / GROUPS], bias?: T[F]) -> " +
		"(y: T[B, (H + 2 * PAD - DILATION * (R - 1) - 1) / STRIDE + 1, (W + 2 * PAD - DILATION * (S - 1) - 1) / STRIDE + 1, F])",
}

const (
	attentionInputs  = "q: T[SQ, HQ, D], k: T[SK, HK, D], v: T[SK, HK, DV], q_start: i32[B + 1], k_start: i32[B + 1], scale: f32, window: i32"
	layerInputs      = "x: T[M, K], w: TW[(1 + GATED) * N, K], bias?: T[(1 + GATED) * N]"
	layerBlocks      = "[cdiv((1 + GATED) * N, GN), cdiv(K, GK)]"
	expertParameters = "<T = bf16, TOP = 8, TW = T, TS = f32, GN = 128, GK = 128>"
	expertWeights    = "w1: TW[E, 2 * I, H], w2: TW[E, H, I], scale1?: TS[E, cdiv(2 * I, GN), cdiv(H, GK)], scale2?: TS[E, cdiv(H, GN), cdiv(I, GK)], " +
		"zero1?: u8[E, cdiv(2 * I, GN), cdiv(H, GK)], zero2?: u8[E, cdiv(H, GN), cdiv(I, GK)]"
)

func kernel(t *testing.T, name string) *dsl.Kernel {
	src, ok := stdlib.Source(name)
	require.True(t, ok, name)
	file, err := jit.ParseFile(name, src, nil)
	require.NoError(t, err)
	k, err := file.Kernel("")
	require.NoError(t, err)
	return k
}

func TestSignatures(t *testing.T) {
	assert.Equal(t, slices.Sorted(maps.Keys(signatures)), stdlib.Names())
	for name, want := range signatures {
		assert.Equal(t, name+want, kernel(t, name).Signature())
	}
}

func TestEveryTypeParameterTakesEveryNumber(t *testing.T) {
	for _, name := range stdlib.Names() {
		k := kernel(t, name)
		for _, typ := range []string{"f32", "f16", "bf16", "f8", "bf8", "f4e2m1", "f8e8m0", "i32", "i8", "u8", "i4", "u4"} {
			all := map[string]string{}
			for _, param := range k.Params {
				if name == "linear_w8a8" && param.Name == "TW" { // its name says how wide that is
					continue
				}
				if param.IsType && (param.Name != "TS" || !strings.Contains(k.Signature(), "scale: TS")) { // a scale that is computed needs f32's range
					all[param.Name] = typ
					_, err := k.Instantiate(map[string]string{param.Name: typ}, nil)
					assert.NoError(t, err, "%s with %s = %s", name, param.Name, typ)
				}
			}
			_, err := k.Instantiate(all, nil)
			assert.NoError(t, err, "%s with %v", name, all)
		}
	}
}

func TestGroupsMustNotBeEmpty(t *testing.T) {
	for _, name := range []string{"gemm_aquant", "gemm_bquant", "gemm_abquant", "gemm_w4", "quantize"} {
		_, err := kernel(t, name).Instantiate(map[string]string{"GK": "0"}, nil)
		assert.ErrorContains(t, err, "GK = 0", name)
	}
}

func TestUnknownNames(t *testing.T) {
	for _, name := range []string{"", "gemm.tile", "lib/activations", "activations"} {
		_, ok := stdlib.Source(name)
		assert.False(t, ok, name)
	}
	_, ok := stdlib.Library("../gemm")
	assert.False(t, ok)
}
