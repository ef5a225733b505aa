package interp_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"tilec/ir/interp"
)

// Each way of writing a sum takes another path through the search for matrix products.
func TestShapesOfSums(t *testing.T) {
	const M, N, K = 70, 13, 150
	var a, b, s []float64
	over := func(m, n, from, to int, term func(a, b float64) float64) float64 {
		from, to = max(from, 0), min(to, K)
		return sum(to-from, func(k int) float64 { return term(a[m*K+from+k], b[n*K+from+k]) })
	}
	times := func(a, b float64) float64 { return a * b }
	for body, want := range map[string]func(m, n int) float64{
		"for k in K { acc += sum[k](a[m, k] * b[n, k] * s[m, n]) }": func(m, n int) float64 { return over(m, n, 0, K, times) * s[m*N+n] },
		"for k in K { acc += sum[k](-(a[m, k] - b[n, k]) * (a[m, k] - b[n, k]) + 1) }": func(m, n int) float64 {
			return over(m, n, 0, K, func(a, b float64) float64 { return 1 - (a-b)*(a-b) })
		},
		"for k in K { acc += sum[k](s[m, n]) }":                                func(m, n int) float64 { return K * s[m*N+n] },
		"for k in K { acc += sum[k](a[m, k]) }":                                func(m, n int) float64 { return over(m, n, 0, K, func(a, _ float64) float64 { return a }) },
		"for k in n .. m { acc += sum[k](a[m, k] * b[n, k]) }":                 func(m, n int) float64 { return over(m, n, n, m, times) },
		"for k in 0 .. m { acc += sum[k](b[n, k]) }":                           func(m, n int) float64 { return over(m, n, 0, m, func(_, b float64) float64 { return b }) },
		"for k in m - 9 .. m step 8 { acc = acc + sum[k](a[m, k] * b[n, k]) }": func(m, n int) float64 { return over(m, n, m-9, m, times) },
		"axis k in 3 * m .. K max 5\nacc = sum[k](a[m, k] * b[n, k])":          func(m, n int) float64 { return over(m, n, 3*m, 3*m+5, times) },
		"axis k in K - K max 5\nacc = s[m, n] + sum[k](a[m, k] * b[n, k])":     func(m, n int) float64 { return s[m*N+n] },
		"for g in cdiv(K, 32) {\naxis j in 32\nacc += sum[g](sum[j](a[m, g * 32 + j] * b[n, g * 32 + j]) * s[m, g])\n}": func(m, n int) float64 {
			return sum(5, func(g int) float64 { return over(m, n, g*32, g*32+32, times) * s[m*N+g] })
		},
		"for g in 5 {\nvar part: f32[m, n, g] = 0\nfor k in g * 32 .. g * 32 + 32 { part += sum[k](a[m, k] * b[n, k]) }\nacc += sum[g](part * s[m, g])\n}": func(m, n int) float64 {
			return sum(5, func(g int) float64 { return over(m, n, g*32, g*32+32, times) * s[m*N+g] })
		},
		"for k in K { acc = max(acc, max[k](a[m, k] + b[n, k])) }": func(m, n int) (top float64) {
			for k := range K {
				top = math.Max(top, a[m*K+k]+b[n*K+k])
			}
			return top
		},
	} {
		source := "kernel f(a: f16[M, K], b: f16[N, K], s: f16[M, N]) -> (c: f32[M, N]) {\ngrid m in M, n in N {\nvar acc: f32[m, n] = 0\n%s\nc[m, n] = acc\n}\n}"
		tr := newTrial(t, fmt.Sprintf(source, body), nil, sizes{"M": M, "N": N, "K": K})
		a, b, s = tr.fill("a", -1, 1), tr.fill("b", -1, 1), tr.fill("s", -1, 1)
		report := tr.verify(matrix(M, N, want), interp.Accuracy{})
		assert.True(t, report.OK(), "%s\n%s", body, report)
		tr.run()
		assert.InDeltaSlice(t, matrix(M, N, want), tr.get("c"), 1e-5, body)
	}
}
