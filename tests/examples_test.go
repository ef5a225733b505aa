package tests

import (
	"math"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
)

// One unit in the last place, relative to a value, at most.
const ulpF16, ulpE4M3, ulpF32 = 1.0 / (1 << 10), 1.0 / (1 << 3), 1.0 / (1 << 23)

func example(t testing.TB, name string) string {
	return filepath.Join(testenv.Root(t), "examples", name+".tile")
}

// eighths draws values whose sums are exact, and spread over an activation's bend.
func (r rig) eighths() float32 { return r.small() / 8 }

func TestExampleBiasAndGELU(t *testing.T) {
	onEach(t, func(r rig) {
		const rows, columns, depth = 70, 88, 200
		a, b, bias := r.tensor(tilec.F16, r.eighths, rows, depth), r.tensor(tilec.F16, r.eighths, columns, depth), r.tensor(tilec.F16, r.normal, columns)
		want, biases := r.product(a, b, nil), r.floats(bias)
		for i, sum := range want {
			x := sum + float64(biases[i%columns])
			want[i] = x * math.Erfc(-x/math.Sqrt2) / 2
		}
		// 1 + erf cancels for negative x, which leaves a few of f32's units times |x| < 8.
		r.near(r.run(r.load(example(r, "gemm_bias_gelu"), ""), tilec.Args{"a": a, "b": b, "bias": bias})["c"], want, ulpF16, 16*ulpF32)
	})
}

func TestExampleSwiGLU(t *testing.T) {
	onEach(t, func(r rig) {
		const rows, columns, depth, scale = 70, 88, 200, 4
		a := r.tensor(tilec.BF16, r.eighths, rows, depth)
		gate, up := r.tensor(tilec.BF16, r.eighths, columns, depth), r.tensor(tilec.BF16, r.eighths, columns, depth)
		want, ups := r.product(a, gate, nil), r.product(a, up, nil)
		for i, x := range want {
			want[i] = x / (1 + math.Exp(-x)) * ups[i] * scale
		}
		y := r.run(r.load(example(r, "swiglu"), ""), tilec.Args{"a": a, "w_gate": gate, "w_up": up, "scale": scale})["y"]
		require.Equal(r, r.device.Info().F8, y.Type())
		r.near(y, want, ulpE4M3/2+64*ulpF32, y.Type().Decode(1))
	})
}

func TestExampleRMSNorm(t *testing.T) {
	onEach(t, func(r rig) {
		const rows, width, eps = 9, 300, 1e-5
		x, residual, weight := r.tensor(tilec.BF16, r.normal, rows, width), r.tensor(tilec.BF16, r.normal, rows, width), r.tensor(tilec.BF16, r.normal, width)
		totals, xs, weights := wide(r.floats(residual)), r.floats(x), r.floats(weight)
		largest := map[tilec.Type]float64{tilec.F8E4M3: 448, tilec.F8E4M3FNUZ: 240}[r.device.Info().F8]
		q, scales := make([]float64, rows*width), make([]float64, rows)
		for m := range rows {
			var squares, top float64
			for i := m * width; i < (m+1)*width; i++ {
				totals[i] = tilec.BF16.Decode(tilec.BF16.Encode(totals[i] + float64(xs[i])))
				squares += totals[i] * totals[i]
			}
			for h := range width {
				q[m*width+h] = totals[m*width+h] / math.Sqrt(squares/width+eps) * float64(weights[h])
				top = max(top, math.Abs(q[m*width+h]))
			}
			scales[m] = top / largest
			for h := range width {
				q[m*width+h] /= scales[m]
			}
		}
		out := r.run(r.load(example(r, "rmsnorm_quant"), ""), tilec.Args{"x": x, "residual": residual, "weight": weight, "eps": eps})
		r.equals(residual, totals)
		r.near(out["scale"], scales, 64*ulpF32, 0)
		r.near(out["q"], q, ulpE4M3/2+128*ulpF32, out["q"].Type().Decode(1))
	})
}

func TestExampleMoEScatter(t *testing.T) {
	onEach(t, func(r rig) {
		const tokens, routes, columns, depth = 50, 140, 40, 96
		bounds, token := []int32{0, 3, 3, 133, routes}, make([]int32, routes)
		for i := range token {
			token[i] = r.random.Int32N(tokens)
		}
		x, w := r.tensor(tilec.BF16, r.small, tokens, depth), r.tensor(tilec.BF16, r.small, 4, columns, depth)
		gate, y := r.tensor(tilec.F32, r.scale, routes), r.tensor(tilec.F32, r.small, tokens, columns)
		want, gates := wide(r.floats(y)), r.floats(gate)
		for g := range 4 {
			products := r.product(x, ok(w.View(g*columns*depth, []int{columns, depth}, nil))(r), nil)
			for route := bounds[g]; route < bounds[g+1]; route++ {
				for i := int(token[route]) * columns; i < int(token[route]+1)*columns; i++ {
					want[i] += products[i] * float64(gates[route])
				}
			}
		}
		r.run(r.load(example(r, "moe_scatter"), ""), tilec.Args{
			"x": x, "token": ok(tilec.FromSlice(r.device, token, routes))(r), "gate": gate,
			"rows": ok(tilec.FromSlice(r.device, bounds, len(bounds)))(r), "w": w, "y": y,
		})
		r.equals(y, want)
	})
}

func TestExampleAttention(t *testing.T) {
	onEach(t, func(r rig) {
		const batch, queryHeads, keyHeads, length, width = 2, 4, 2, 150, 64
		unit := func() float32 { return 2*r.random.Float32() - 1 }
		q, k := r.tensor(tilec.F16, r.normal, batch, queryHeads, length, width), r.tensor(tilec.F16, r.normal, batch, keyHeads, length, width)
		v := r.tensor(tilec.F16, unit, batch, keyHeads, length, width)
		head := func(t *tilec.Tensor, index int) *tilec.Tensor {
			return ok(t.View(index*length*width, []int{length, width}, nil))(r)
		}
		var want []float64
		for h := range batch * queryHeads {
			shared := h / (queryHeads / keyHeads)
			scores, values := r.product(head(q, h), head(k, shared), nil), r.floats(head(v, shared))
			for m := range length {
				want = append(want, weightedMean(scores[m*length:][:m+1], 1/math.Sqrt(width), values, width)...)
			}
		}
		// Each weight is rounded to f16, and the values that they average are at most 1.
		r.near(r.run(r.load(example(r, "attention"), ""), tilec.Args{"q": q, "k": k, "v": v})["o"], want, ulpF16, ulpF16/2)
	})
}

// weightedMean averages the first rows of values, by the softmax of scores.
func weightedMean(scores []float64, scale float64, values []float32, width int) []float64 {
	mean, total := make([]float64, width), 0.0
	for _, score := range scores {
		total += math.Exp(score * scale)
	}
	for j, score := range scores {
		for e := range mean {
			mean[e] += math.Exp(score*scale) / total * float64(values[j*width+e])
		}
	}
	return mean
}

func TestExamplesUseMatrixInstructions(t *testing.T) {
	t.Parallel()
	instructions := map[string]string{"gfx942": `llvm\.amdgcn\.mfma`, "sm_90a": `wgmma\.mma_async|mma\.sync`}
	for _, name := range []string{"gemm_bias_gelu", "swiglu", "moe_scatter", "attention"} {
		for target, instruction := range instructions {
			t.Run(name+"/"+target, func(t *testing.T) {
				k, err := tilec.Load(example(t, name), tilec.Options{Warn: func(message string) { t.Errorf("every product is native, but: %s", message) }})
				require.NoError(t, err)
				text, err := k.Emit(t.Context(), "ll", tilec.BuildOptions{Target: target})
				require.NoError(t, err)
				assert.True(t, regexp.MustCompile(instruction).Match(text), "the code has no %s", instruction)
			})
		}
	}
}
