package simt_test

import (
	"flag"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

func floorDiv(x, y int32) int32 {
	if y == 0 {
		return 0
	}
	return int32(int64(math.Floor(float64(x) / float64(y))))
}

func truth(holds bool) int32 {
	if holds {
		return 1
	}
	return 0
}

var meanings = map[ir.Code]func(x, y int32) int32{
	ir.Add: func(x, y int32) int32 { return x + y },
	ir.Sub: func(x, y int32) int32 { return x - y },
	ir.Mul: func(x, y int32) int32 { return x * y },
	ir.Div: floorDiv,
	ir.Rem: func(x, y int32) int32 { return truth(y != 0) * (x - floorDiv(x, y)*y) },
	ir.CeilDiv: func(x, y int32) int32 {
		return floorDiv(x, y) + truth(y != 0 && floorDiv(x, y)*y != x)
	},
	ir.Min: func(x, y int32) int32 { return min(x, y) },
	ir.Max: func(x, y int32) int32 { return max(x, y) },
	ir.And: func(x, y int32) int32 { return x & y },
	ir.Or:  func(x, y int32) int32 { return x | y },
	ir.Xor: func(x, y int32) int32 { return x ^ y },
	ir.Shl: func(x, y int32) int32 { return x << uint32(y) },
	ir.Shr: func(x, y int32) int32 { return x >> uint32(y) },
	ir.Lt:  func(x, y int32) int32 { return truth(x < y) },
	ir.Le:  func(x, y int32) int32 { return truth(x <= y) },
	ir.Eq:  func(x, y int32) int32 { return truth(x == y) },
}

var (
	arithmetic  = []ir.Code{ir.Add, ir.Add, ir.Sub, ir.Mul, ir.Mul, ir.Div, ir.Div, ir.Rem, ir.Rem, ir.CeilDiv, ir.Min, ir.Max, ir.And, ir.Or, ir.Xor, ir.Shl, ir.Shr}
	comparisons = []ir.Code{ir.Lt, ir.Le, ir.Eq}
)

func evaluate(v *simt.Value, inputs map[*simt.Value]int32) int32 {
	switch v.Code {
	case simt.Param:
		return inputs[v]
	case ir.Const:
		return int32(v.Imm)
	case ir.Not:
		return 1 - evaluate(v.Args[0], inputs)
	}
	return meanings[v.Code](evaluate(v.Args[0], inputs), evaluate(v.Args[1], inputs))
}

// Addresses and masks rest on these rules, so each must hold for every input, wrapping included.
func TestSimplifyingKeepsValuesAndFacts(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "5000"))
	rapid.Check(t, func(t *rapid.T) {
		b, inputs := simt.NewBuilder(&simt.Block{}), map[*simt.Value]int32{}
		var values []*simt.Value
		var wants []int32
		for i := range 3 {
			lo, hi := rapid.SampledFrom([]int64{0, 0, -64, math.MinInt32}).Draw(t, "lo"), rapid.SampledFrom([]int64{3, 63, 255, simt.MaxSize, math.MaxInt32}).Draw(t, "hi")
			align := rapid.SampledFrom([]int64{1, 1, 4, 64}).Draw(t, "align")
			input := b.Pure(simt.Param, simt.Of(elem.I32), int64(i)).Know(lo, hi, align)
			inputs[input] = int32(rapid.Int64Range(lo, hi).Draw(t, "input") &^ (align - 1))
			values, wants = append(values, input), append(wants, inputs[input])
		}
		operand := func(constant bool) (*simt.Value, int32) {
			if constant {
				c := rapid.SampledFrom([]int32{0, 1, 2, 3, 4, 8, 16, 48, 64, 128, -1, -16, 1 << 20, math.MaxInt32}).Draw(t, "constant")
				return b.Int(int(c)), c
			}
			i := len(values) - 1 - rapid.IntRange(0, len(values)-1).Draw(t, "operand")
			return values[i], wants[i]
		}
		for range 8 {
			x, left := operand(false)
			y, right := operand(rapid.Bool().Draw(t, "constant"))
			test := rapid.SampledFrom(comparisons).Draw(t, "comparison")
			require.Equal(t, meanings[test](left, right), evaluate(b.Apply(test, elem.Bool, x, y), inputs), test)

			code := rapid.SampledFrom(arithmetic).Draw(t, "code")
			v, want := b.Apply(code, elem.I32, x, y), meanings[code](left, right)
			require.Equal(t, want, evaluate(v, inputs), code)
			lo, hi := v.Range()
			require.True(t, lo <= int64(want) && int64(want) <= hi && int64(want)%v.Align() == 0, "%s gives %d, not a multiple of %d in %d .. %d", code, want, v.Align(), lo, hi)
			values, wants = append(values, v), append(wants, want)
		}
	})
}
