package dsl_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/ir/elem"
	"tilec/ir/target"
)

func TestShippedSourcesAreRightAndFormatted(t *testing.T) {
	sources := shippedSources(t)
	for name, src := range sources {
		file, err := dsl.ParseWithImports("test.tile", []byte(src), importLibrary)
		require.NoError(t, err, name)
		for _, gpu := range []*target.Target{gfx942, sm90a} {
			assert.NoError(t, file.Check(nil, gpu), name)
		}
		formatted, err := dsl.Format(name, []byte(src))
		require.NoError(t, err)
		assert.Equal(t, src, string(formatted), name)
	}
}

func example(t *testing.T, name string, p params, s sizes) *trial {
	return newTrial(t, readFile(t, "../examples/"+name+".tile"), p, s)
}

// assertNear allows the rounding of a float with that many bits after the point.
func assertNear(t *testing.T, want, got []float64, mantissa int, absolute float64) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		require.InDelta(t, want[i], got[i], absolute+math.Ldexp(math.Abs(want[i]), -mantissa-1), "element %d", i)
	}
}

func TestGemmBiasGelu(t *testing.T) {
	const k = 70
	tr := example(t, "gemm_bias_gelu", nil, sizes{"M": 9, "N": 13, "K": k})
	a, b, bias := rows(tr.fill("a", 1), k), rows(tr.fill("b", 1), k), tr.fill("bias", 1)
	var want []float64
	for _, row := range a {
		for n := range b {
			x := dot(row, b[n]) + bias[n]
			want = append(want, x*math.Erfc(-x/math.Sqrt2)/2)
		}
	}
	assertNear(t, want, tr.run().get("c"), 10, 1e-5)
}

func TestSwiGLU(t *testing.T) {
	const k = 70
	tr := example(t, "swiglu", nil, sizes{"M": 9, "N": 13, "K": k})
	a, gate, up := rows(tr.fill("a", 1), k), rows(tr.fill("w_gate", 1), k), rows(tr.fill("w_up", 1), k)
	tr.Scalars["scale"] = elem.F32.Encode(2)
	var want []float64
	for _, row := range a {
		for n := range gate {
			g := dot(row, gate[n])
			want = append(want, g/(1+math.Exp(-g))*dot(row, up[n])*2)
		}
	}
	assertNear(t, want, tr.run().get("y"), 3, 0x1p-11) // half of the least subnormal
}

func TestRMSNormQuant(t *testing.T) {
	const h = 300
	tr := example(t, "rmsnorm_quant", nil, sizes{"M": 5, "H": h})
	x, residual, weight := tr.fill("x", 3), tr.fill("residual", 3), tr.fill("weight", 2)
	tr.Scalars["eps"] = elem.F32.Encode(0.25)
	for i := range x {
		residual[i] = rounded(elem.BF16, x[i]+residual[i])
	}
	var q, scales []float64
	for _, row := range rows(residual, h) {
		normed := make([]float64, h)
		for i := range normed {
			normed[i] = row[i] / math.Sqrt(dot(row, row)/h+0.25) * weight[i]
		}
		scale := max(slices.Max(normed), -slices.Min(normed)) / 240
		for _, v := range normed {
			q = append(q, v/scale)
		}
		scales = append(scales, scale)
	}
	assert.Equal(t, residual, tr.run().get("residual"))
	assertNear(t, scales, tr.get("scale"), 19, 0)
	assertNear(t, q, tr.get("q"), 3, 0x1p-11)
}

func TestMoEScatter(t *testing.T) {
	const n, k = 5, 40
	tr := example(t, "moe_scatter", nil, sizes{"S": 4, "R": 7, "G": 3, "N": n, "K": k})
	x, w, gate, want := rows(tr.fill("x", 1), k), rows(tr.fill("w", 1), k), tr.fill("gate", 1), tr.fill("y", 1)
	tokens := tr.set("token", 3, 0, 1, 0, 3, 3, 1)
	tr.set("rows", 0, 3, 3, 7)
	for route, expert := range []int{0, 0, 0, 2, 2, 2, 2} {
		for column := range n {
			token := int(tokens[route])
			want[token*n+column] += gate[route] * dot(x[token], w[expert*n+column])
		}
	}
	assertNear(t, want, tr.run().get("y"), 20, 1e-5)
}

func TestAttention(t *testing.T) {
	const batch, queryHeads, keyHeads, length, d = 2, 4, 2, 150, 16
	tr := example(t, "attention", params{"D": "16"}, sizes{"B": batch, "HQ": queryHeads, "HK": keyHeads, "L": length})
	q, k, v := rows(tr.fill("q", 2), d), rows(tr.fill("k", 2), d), rows(tr.fill("v", 1), d)
	var want []float64
	for i, query := range q {
		b, head, position := i/length/queryHeads, i/length%queryHeads, i%length
		first := (b*keyHeads + head/(queryHeads/keyHeads)) * length
		out, total := make([]float64, d), 0.0
		for j := first; j <= first+position; j++ {
			p := math.Exp(dot(query, k[j]) / math.Sqrt(d))
			total += p
			for e := range out {
				out[e] += p * v[j][e]
			}
		}
		for _, x := range out {
			want = append(want, x/total)
		}
	}
	assertNear(t, want, tr.run().get("o"), 10, 0x1p-11) // the weights are rounded to f16, and |v| ≤ 1
}

func TestActivations(t *testing.T) {
	at1 := map[string]float64{"relu": 1, "sigmoid": 0.7310586, "silu": 0.7310586, "gelu": 0.8413447, "gelu_tanh": 0.8411920}
	atMinus2 := map[string]float64{"relu": 0, "sigmoid": 0.1192029, "silu": -0.2384058, "gelu": -0.0455003, "gelu_tanh": -0.0454023}
	for name := range at1 {
		tr := newTrial(t, `import "activations"
			kernel a(x: f16[N]) -> (y: f32[N]) { grid n in N { y[n] = `+name+`(x[n]) } }`, nil, sizes{"N": 2})
		tr.set("x", 1, -2)
		assert.InDeltaSlice(t, []float64{at1[name], atMinus2[name]}, tr.run().get("y"), 3e-7, name)
	}
}
