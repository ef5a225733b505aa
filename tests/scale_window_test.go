package tests

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"tilec"
)

// The counts of iterations lie below a window's depth, between that and its size, and beyond its wrapping around.
func TestScalesPassThroughAWindow(t *testing.T) {
	t.Parallel()
	const rows, columns = 70, 150
	for _, c := range []struct {
		target, set      string
		operands, scales tilec.Type
		group            int
		depths           []int
	}{
		{"gfx942", "block=m:64,n:128,k:128", tilec.F8E4M3FNUZ, tilec.F32, 128, []int{16, 400, 1152, 2448}},
		{"gfx950", "block=m:64,n:128,k:128 buffers=2 prefetch=3 split.k=2", tilec.F8E4M3, tilec.F16, 128, []int{128, 4752}},
		{"gfx950", "block=m:128,n:128,k:256", tilec.F4E2M1, tilec.F8E8M0, 32, []int{128, 1280, 2432, 2464}},
		{"gfx1201", "block=m:128,n:128,k:64 buffers=1", tilec.I8, tilec.F32, 32, []int{48, 656}},
	} {
		for _, depth := range c.depths {
			t.Run(fmt.Sprint(c.target, " ", c.operands, " ", depth), func(t *testing.T) {
				t.Parallel()
				r := open(t, "emu:"+c.target, tilec.EmulatorOptions{Check: true})
				k := r.load("gemm_abquant", fmt.Sprintf("TA=%s TB=%[1]s TSA=%s TSB=%[2]s TC=f32 GK=%d warps=m:2,n:2 split.k=1 %s",
					c.operands, c.scales, c.group, c.set))
				groups := (depth + c.group - 1) / c.group
				a, b := r.tensor(c.operands, r.small, rows, depth), r.tensor(c.operands, r.small, columns, depth)
				aq, bq := r.tensor(c.scales, r.scale, rows, groups), r.tensor(c.scales, r.scale, columns, groups)
				x, y := r.floats(aq), r.floats(bq)
				r.equals(r.run(k, tilec.Args{"a": a, "b": b, "aq": aq, "bq": bq})["c"], r.product(a, b, func(m, n, k int) float64 {
					return float64(x[m*groups+k/c.group] * y[n*groups+k/c.group])
				}))
				options := tilec.BuildOptions{Target: c.target, Sizes: map[string]int{"M": rows, "N": columns, "K": depth}}
				assert.Contains(t, string(ok(k.Emit(t.Context(), "tir", options))(r)), "scatter(")
			})
		}
	}
}
