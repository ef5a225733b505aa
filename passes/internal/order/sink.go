package order

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
)

func sinkAllReads(body *simt.Block) {
	body.Walk(func(op *simt.Value) {
		for _, inner := range blocksOf(op) {
			sinkReads(inner)
		}
	})
	sinkReads(body)
}

// sinkReads moves each read of shared memory down to the arithmetic that first needs it.
// An assembler will move a read up where registers allow, but not down where they do not.
func sinkReads(block *simt.Block) {
	var ops, pending []*simt.Value
	seen := map[*simt.Value]bool{}
	var need func(v *simt.Value)
	need = func(v *simt.Value) {
		if seen[v] {
			return
		}
		seen[v] = true
		if i := slices.Index(pending, v); i >= 0 {
			ops, pending = append(ops, v), slices.Delete(pending, i, i+1)
		} else if !v.Placed {
			for _, arg := range v.Args {
				need(arg)
			}
		}
	}
	for _, op := range block.Ops {
		switch {
		case readsShared(op):
			need(op.Args[0])
			pending = append(pending, op)
			continue
		case slices.Contains([]ir.Code{simt.Matrix, simt.MatrixWait, simt.MatrixReady, simt.OrderFence}, op.Code) || !op.Placed:
			for _, arg := range op.Args {
				need(arg)
			}
		default:
			ops, pending = append(ops, pending...), nil
		}
		ops = append(ops, op)
	}
	block.Ops = append(ops, pending...)
}
