package tests

import (
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/stdlib"
)

// biasedAttention is a user's copy of the stdlib's, which adds a number for each key to its scores.
func (r rig) biasedAttention() *tilec.Kernel {
	source, _ := stdlib.Source("attention")
	changed := strings.NewReplacer("given(cap), cap)\n", "given(cap), cap) + in_bits(bias[j])\n", "    cap?:", "    bias: f32[SK],\n    cap?:").Replace(string(source))
	require.Contains(r, changed, "bias[j]")
	return r.parse(changed, "CAUSAL=1")
}

func TestAttentionWithABias(t *testing.T) {
	onEach(t, func(r rig) {
		a := attending{queries: []int{140}, keys: []int{540}, heads: 1, keyHeads: 1, d: 64, dv: 64, causal: 1}
		args, bias := a.arguments(r), r.tensor(tilec.F32, r.normal, a.keys[0])
		args["bias"] = bias
		biases, want := r.floats(bias), make([]float64, a.queries[0]*a.dv)
		a.eachRow(func(row int, keys []seenKey, _ float64) {
			weight := func(i int) float64 { return keys[i].p * math.Exp(float64(biases[keys[i].row])) }
			sum := sumOver(0, len(keys), weight)
			for i, key := range keys {
				addScaled(want[row*a.dv:][:a.dv], weight(i)/sum, a.v[key.row*a.dv:])
			}
		})
		r.near(r.run(r.biasedAttention(), args)["o"], want, ulpF16, ulpF16/2)
	})
}

func TestABiasedSoftmaxRunsUnderTheLastProduct(t *testing.T) {
	r := compiler(t)
	options := tilec.BuildOptions{Target: "sm_90a", Sizes: map[string]int{"SQ": 16384, "SK": 16384, "HQ": 32, "HK": 8, "B": 2}}
	ptx := ok(r.biasedAttention().Emit(t.Context(), "asm", options))(r)
	steps := regexp.MustCompile(`wait_group\.sync\.aligned \d|ex2`).FindAllString(string(ptx), -1)
	assert.Regexp(t, `aligned 1( ex2){64,} \S+ 0`, strings.Join(steps, " "), "the exponentials lie between the waits for the two products")
}
