package jit

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWinnersOutliveAnAddedParameter(t *testing.T) {
	const sum = `grid m in M, n in N { var acc: f32[m, n] = 0; for k in K { acc += sum[k](a[m, k] * b[n, k]) }; `
	for name, released := range map[string]string{
		"gemm_rowcol": `(a: TA[M, K], aq: f32[M], b: TB[N, K], bq: f32[N]) -> (c: TC[M, N]) { ` + sum + `c[m, n] = TC(acc * aq[m] * bq[n]) } }`,
		"gemm_tensor": `(a: TA[M, K], aq: f32, b: TB[N, K], bq: f32) -> (c: TC[M, N]) { ` + sum + `c[m, n] = TC(acc * aq * bq) } }`,
	} {
		before := instanceOf(t, []byte("kernel "+name+"<TA = f8, TB = f8, TC = f16>"+released), "gfx942")
		assert.Equal(t, before.classOf(nil, Launch{}).Digest, stdlibInstance(t, name, "gfx942").classOf(nil, Launch{}).Digest, name)
	}
}
