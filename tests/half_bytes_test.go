package tests

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

// The rows have an odd length, so they end in half a byte, and the tensor in part of a word.
const halfByteRows, halfByteColumns = 7, 37

func halfByteKernel(typ tilec.Type, body string) string {
	return fmt.Sprintf("kernel k(x: %[1]s[M, N], inout y: %[1]s[M, N]) {\n%s\n}", typ, body)
}

func TestStoresOfHalfBytes(t *testing.T) {
	const last = halfByteColumns - 1
	// from gives the column of x that a place of y takes, or -1 if it keeps its value.
	cases := []struct {
		name, body, set string
		from            func(m, n int) int
	}{
		{"whole rows", "grid m in M, n in N { y[m, n] = x[m, n] }", "", func(_, n int) int { return n }},
		{"an odd start", "grid m in M, n in N { y[m, n + 1] = x[m, n] }", "", func(_, n int) int { return n - 1 }},
		{"an odd block", "grid m in M, n in N { y[m, n] = x[m, n] }", "block=m:2,n:3", func(_, n int) int { return n }},
		{"a workgroup for each half", "grid m in M, n in N { y[m, n] = x[m, n] }", "block.n=1", func(_, n int) int { return n }},
		{"a reversal", "grid m in M, n in N { y[m, N - 1 - n] = x[m, n] }", "", func(_, n int) int { return last - n }},
		{"a stride", "grid m in M, n in N { y[m, 2 * n + 1] = x[m, n] }", "", func(_, n int) int { return n%2*(n/2+1) - 1 }},
		{"a triangle", "grid n in N { axis m in n / 5 .. M max 8\n y[m, n] = x[m, n] }", "", func(m, n int) int {
			if m < n/5 {
				return -1
			}
			return n
		}},
		{"workgroups that meet within a byte", `grid m in M {
			for n in 11 { y[m, n] = x[m, n] }
			for r in 11 .. N { y[M - 1 - m, r] = x[M - 1 - m, r] }
		}`, "block.m=1", func(_, n int) int { return n }},
	}
	onEach(t, func(r rig) {
		for _, c := range cases {
			for _, typ := range []tilec.Type{tilec.I4, tilec.F4E2M1} {
				r.each(fmt.Sprint(c.name, " of ", typ), func(r rig) {
					draw := func() float32 { return float32(typ.Decode(r.random.Uint64N(16))) }
					x, y := r.tensor(typ, draw, halfByteRows, halfByteColumns), r.tensor(typ, draw, halfByteRows, halfByteColumns)
					values, want := r.floats(x), wide(r.floats(y))
					for i := range want {
						if m, n := i/halfByteColumns, i%halfByteColumns; c.from(m, n) >= 0 {
							want[i] = float64(values[m*halfByteColumns+c.from(m, n)])
						}
					}
					k := ok(tilec.Parse("k.tile", []byte(halfByteKernel(typ, c.body)), tilec.Options{Set: settings(c.set)}))(r)
					r.run(k, tilec.Args{"x": x, "y": y})
					r.equals(y, want)
				})
			}
		}
	})
}

// The view begins and ends within words, whose other bytes are not its own.
func TestHalfBytesLeaveTheRestOfTheirWords(t *testing.T) {
	onEach(t, func(r rig) {
		const source = "kernel k() -> (y: u4[N]) { grid n in N { y[N - 1 - n] = u4(n) } }"
		buffer := r.tensor(tilec.U4, func() float32 { return 15 }, 14)
		r.run(ok(tilec.Parse("k.tile", []byte(source), tilec.Options{}))(r), tilec.Args{"y": ok(buffer.View(2, []int{9}, []int{1}))(r)})
		r.equals(buffer, []float64{15, 15, 8, 7, 6, 5, 4, 3, 2, 1, 0, 15, 15, 15})
	})
}

func TestOnlyStoresWithAtomicsGetARemark(t *testing.T) {
	t.Parallel()
	sizes := map[string]int{"M": 64, "N": 64}
	for body, cause := range map[string]string{
		"grid m in M, n in N { y[m, n] = x[m, n] }":                   "",
		"grid m in M, n in N { y[m, n + 2] = x[m, n] }":               "",
		"grid m in M, n in N { y[m, n + 1] = x[m, n] }":               "may begin at an odd index",
		"grid m in M, n in N { y[m, 2 * n] = x[m, n] }":               "no axis with an even tile",
		"grid n in N { axis m in n .. M max 64\n y[m, n] = x[m, n] }": "another subscript varies along n",
	} {
		source := halfByteKernel(tilec.U4, body)
		k, err := tilec.Parse("k.tile", []byte(source), tilec.Options{})
		require.NoError(t, err)
		remarks := diagnose(t, source, "sm_90a", "", sizes)
		code, err := k.Emit(t.Context(), "ll", tilec.BuildOptions{Target: "sm_90a", Sizes: sizes})
		require.NoError(t, err)
		if cause == "" {
			assert.Empty(t, remarks, body)
			assert.NotContains(t, string(code), "red.global", body)
			continue
		}
		require.Len(t, remarks, 1, body)
		assert.Contains(t, remarks[0].Message, "y is stored half a byte at a time")
		assert.Contains(t, remarks[0].Message, cause)
		assert.Contains(t, string(code), "red.global", body)
	}
}
