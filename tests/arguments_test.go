package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

// declare loads a stdlib kernel by its name, or parses source.
func (r rig) declare(source string, options tilec.Options) *tilec.Kernel {
	if !strings.HasPrefix(source, "kernel ") {
		return ok(tilec.Load(source, options))(r)
	}
	return ok(tilec.Parse("k.tile", []byte(source), options))(r)
}

func TestAnOutgrownDefaultIsWarnedOf(t *testing.T) {
	const rowSums = "(x: T[M, K]) -> (y: U[M]) { grid m in M { axis k in K max 8; y[m] = U(sum[k](f32(x[m, k])) + 1) } }"
	const masked = "kernel k<T = f16, U = f16>(x: f16[M], keep: T[M]) -> (y: U[M]) { grid m in M { y[m] = U(where(keep[m] > 0, x[m], 0)) } }"
	r := open(t, "interp", tilec.EmulatorOptions{})
	for _, c := range []struct{ source, set, want string }{
		{"gemm", "TA=f32 TB=f32", "TC is left at its default, f16, which cannot hold every result of f32 inputs"},
		{"gemm", "TB=bf16", "TC is left at its default, f16, which cannot hold every result of bf16 inputs"},
		{"gemm", "TA=i8 TB=i8", "TC is left at its default, f16, which cannot hold every result of i32 sums"},
		{"gemm_bquant", "TA=bf16 TB=f4e2m1", "TC is left at its default"},
		{"kernel k<T = f16, U = f16>" + rowSums, "T=u8", "U is left at its default"},
		{"kernel k<T = i8, U = i32>" + rowSums, "T=f16", "U is left at its default"},

		{"gemm", "", ""},
		{"gemm", "TA=f8 TB=bf8", ""},
		{"gemm", "TB=i8", ""},
		{"gemm", "TA=f32 TB=f32 TC=f16", ""},
		{"gemm_rowcol", "TA=i8 TB=i8", ""},
		{"gemm_bquant", "TB=i4 TS=f8e8m0", ""},
		{"quantize", "TX=f32", ""},
		{"quantize", "TX=f16", ""},
		{"convert", "TX=bf16", ""},
		{"cgemm", "T=i8", ""},
		{"kernel k<T = f16, U = T>" + rowSums, "T=i8", ""},
		{masked, "T=f32", ""},
	} {
		var warnings []string
		k := r.declare(c.source, tilec.Options{Set: settings(c.set), Warn: func(message string) { warnings = append(warnings, message) }})
		for range 2 {
			_, _ = k.Arguments(r.device, nil) // the parameters are fixed before any size is missed
		}
		if c.want == "" {
			assert.Empty(t, warnings, "%s with %s", c.source, c.set)
		} else if assert.Len(t, warnings, 1, "%s with %s", c.source, c.set) {
			assert.Contains(t, warnings[0], "warning: "+c.want)
		}
	}
}

func TestAGivenOutputFixesItsTypeWithoutAWarning(t *testing.T) {
	r := open(t, "interp", tilec.EmulatorOptions{})
	var warnings []string
	k := r.declare("gemm", tilec.Options{Warn: func(message string) { warnings = append(warnings, message) }})
	a := r.tensor(tilec.F32, r.small, 2, 2)
	r.run(k, tilec.Args{"a": a, "b": a, "c": r.tensor(tilec.F16, nan, 2, 2)})
	require.Empty(t, warnings)
	assert.Equal(t, tilec.F16, r.run(k, tilec.Args{"a": a, "b": a})["c"].Type())
	assert.Len(t, warnings, 1)
}

func TestTheFirstCauseIsReported(t *testing.T) {
	const inferred = "kernel k<T, D>(x: T[M, D]) -> (y: T[M, D]) { grid m in M, d in D { y[m, d] = x[m, d] } }"
	const later = "kernel k<D = 8>(w: f32[D * D], x: f32[D]) -> (y: f32[D]) { grid d in D { y[d] = x[d] * w[d] } }"
	const shortened = "kernel k(x: f32[N]) -> (y: f32[N - 4]) { require N >= 4; grid n in N - 4 { y[n] = x[n] } }"
	r := open(t, "interp", tilec.EmulatorOptions{})
	f32 := func(shape ...int) *tilec.Tensor { return r.tensor(tilec.F32, r.small, shape...) }
	for _, c := range []struct {
		source string
		args   tilec.Args
		want   string
	}{
		{"gemm", tilec.Args{"a": f32(2, 3, 4), "b": f32(3, 4)}, "a has shape [2, 3, 4], but [M, K] is needed"},
		{"gemm", tilec.Args{"a": f32(3, 4), "b": f32(4)}, "its rank is 1, and must be 2"},
		{"gemm", tilec.Args{"a": f32(3, 4), "b": f32(3, 4), "c": f32(9)}, "c has shape [9]"},
		{inferred, tilec.Args{"x": f32(2, 3, 4)}, "x has shape [2, 3, 4], but [M, D] is needed"},
		{inferred, tilec.Args{"x": 1}, "x is a tensor, and was given the number 1"},
		{inferred, tilec.Args{"X": f32(2, 3)}, `k has no argument "X"`},
		{later, tilec.Args{"w": f32(9), "x": f32(2, 3)}, "x has shape [2, 3], but [8] is needed"},
		{shortened, tilec.Args{"x": f32(2)}, "k requires N >= 4"},
	} {
		_, err := r.declare(c.source, tilec.Options{}).Run(t.Context(), r.device, c.args)
		assert.ErrorContains(t, err, c.want)
	}
}
