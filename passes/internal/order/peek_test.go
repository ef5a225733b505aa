package order_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/order"
)

// orderedRing returns an ordered loop over three slots whose mbarriers begin at 1024. It ends each trip with some batches running.
func orderedRing(t *testing.T, running int64) *simt.Value {
	f := &simt.Func{Threads: 128, Body: &simt.Block{}}
	b := simt.NewBuilder(f.Body)
	b.Loop(b.Int(0), b.Pure(simt.Param, simt.Of(elem.I32), 0), b.Int(1), ir.Hot, []*simt.Value{b.Int(0), b.Int(0)}, func(*simt.Value) simt.Region {
		return func(carried []*simt.Value) []*simt.Value {
			slot, phase := carried[0], carried[1]
			b.Do(simt.MbarrierWait, 0, b.With(ir.Add, b.With(ir.Mul, slot, 8), 1024), phase)
			b.Emit(simt.Matrix, sums, 0).MMA = mfma
			b.Do(simt.MatrixWait, running)
			stays := b.With(ir.Lt, b.With(ir.Add, slot, 1), 3)
			return []*simt.Value{b.Select(stays, b.With(ir.Add, slot, 1), b.Int(0)), b.Select(stays, phase, b.With(ir.Xor, phase, 1))}
		}
	})
	order.Func(f, lookup(t, "sm_90a"), ir.Specialized)
	return f.Body.Ops[0]
}

func evaluate(v *simt.Value, known map[*simt.Value]int64) int64 {
	if value, isKnown := known[v]; isKnown {
		return value
	}
	arg := func(i int) int64 { return evaluate(v.Args[i], known) }
	switch v.Code {
	case ir.Const:
		return v.Imm
	case ir.Add:
		return arg(0) + arg(1)
	case ir.Mul:
		return arg(0) * arg(1)
	case ir.Shl:
		return arg(0) << arg(1)
	case ir.Xor:
		return arg(0) ^ arg(1)
	case ir.Lt:
		return min(1, max(0, arg(1)-arg(0)))
	case ir.Select:
		return arg(int(2 - arg(0)))
	}
	panic(v.Code)
}

func TestAnIdleWarpgroupTestsItsNextSlotEarly(t *testing.T) {
	loop := orderedRing(t, 0)
	wait, test := loop.Body.Ops[0], loop.Body.Ops[2]
	require.Equal(t, simt.MbarrierTest, test.Code)
	assert.True(t, wait.Args[2].Args[0].Is(0), "the first trip waits")
	assert.Same(t, test, wait.Args[2].Args[1])
	for _, c := range [][4]int64{{0, 0, 1032, 0}, {1, 1, 1040, 1}, {2, 0, 1024, 1}, {2, 1, 1024, 0}} {
		known := map[*simt.Value]int64{loop.Carried[0]: c[0], loop.Carried[1]: c[1]}
		assert.Equal(t, c[2:], []int64{evaluate(test.Args[0], known), evaluate(test.Args[1], known)}, "after slot %d in phase %d", c[0], c[1])
	}
	assert.Len(t, orderedRing(t, 1).Body.Ops, 3, "a batch that still runs hides the wait")
}
