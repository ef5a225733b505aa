package tiles

import (
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// A dependent launch begins while the one before it is ending, when the memory is idle. It may read nothing yet,
// but it may ask the cache for its first tiles: the cache is coherent, so whatever is still written there is seen.

// preludeBytes is how much each workgroup asks for. On an H100 it saves 0.3 to 0.5 µs, and more delays the copies
// themselves. It asks only for the weights: the rows are what the launch before is likely to be writing.
const preludeBytes = 16 << 10

// preludeOf returns the first TMA copies of a producer as prefetches, or nil if finding them takes a load.
func (u *Unit) preludeOf(producer *ir.Block) *ir.Block {
	weights := u.weightsAxis()
	if !u.Target.DependentLaunch || u.Grouped || weights == nil {
		return nil
	}
	prelude := edit.Copies{}.Block(producer)
	edit.Filter(prelude, func(op *ir.Op) bool {
		return op.Code == ir.TMALoad && op.Buffer.Axes.Has(weights) && u.Step.Windows[op.Buffer.Name] == nil || !isProducers(op) && op.Ring == nil && op.Code != ir.If
	})
	edit.Rewrite(prelude, func(b *edit.Builder, op *ir.Op) *ir.Op {
		switch op.Code {
		case ir.TMALoad:
			op.Code, op.Flags, op.Args[0], op.Args = ir.TMAPrefetch, 0, b.Int(0), op.Args[:1+len(op.Arg.Shape)]
		case ir.Claimed: // which only the next tile needs
			return b.Int(0)
		case ir.Loop:
			trips := 1
			if bytes := prefetchedBytes(op.Body); bytes > 0 {
				trips = edit.CeilDiv(preludeBytes, bytes)
			}
			from, to := op.Args[0], op.Args[1]
			op.Flags, op.Args[1] = 0, b.Math(ir.Min, to, b.With(ir.Add, from, trips))
		}
		return b.Add(op)
	})
	edit.DCE(prelude)
	if len(edit.Find(prelude, ir.TMAPrefetch)) == 0 || len(edit.Find(prelude, ir.Read)) > 0 {
		return nil
	}
	return prelude
}

// weightsAxis is the free axis of the first product's second operand, as the program wrote it, or nil.
func (u *Unit) weightsAxis() *ir.Axis {
	switch lead := u.leadProduct(); {
	case lead == nil:
		return nil
	case u.Step.Schedule.TransposeC == ir.Yes:
		return lead.Rows
	default:
		return lead.Cols
	}
}

// prefetchedBytes counts those of a block's own operations.
func prefetchedBytes(block *ir.Block) (bytes int) {
	for _, op := range block.Ops {
		if op.Code == ir.TMAPrefetch && op.Bits == 0 {
			bytes += op.Buffer.Bytes()
		}
	}
	return bytes
}
