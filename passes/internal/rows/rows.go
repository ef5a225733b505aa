// Package rows rewrites what needs a whole row at hand, an axis of any length and top, as the loops and
// reductions that the chooser and the passes know.
//
// A value along a walked axis is never kept. Each reduction and each store gets a pass, a plain loop
// that computes what it needs again:
//
//	axis n in N                          var total = 0
//	let v = x[m, n] + r[m, n]            for n in N { total += sum[n](x[m, n] + r[m, n]) }
//	r[m, n] = v                  ⇒       for n in N {
//	y[m, n] = v / sum[n](v)                  let v = x[m, n] + r[m, n]
//	                                         r[m, n] = v
//	                                         y[m, n] = v / total
//	                                     }
//
// Passes come as late as they can, so that they are few, and so that a load precedes the store that
// overwrites it (schedule.go). What still cannot be computed again goes through the workspace (spill.go).
package rows

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// Open lists the whole axes that have no limit.
func Open(k *ir.Kernel) (axes ir.Axes) {
	for _, decl := range edit.Find(k.Body, ir.Whole) {
		if decl.Axis.Fixed == 0 {
			axes = append(axes, decl.Axis)
		}
	}
	return axes
}

// Walk replaces an open axis by passes over it.
func Walk(k *ir.Kernel, axis *ir.Axis) error {
	fuseSoftmax(k, axis)
	for spilled := map[*ir.Op]bool{}; ; {
		s := newScheduler(k, axis, spilled)
		problem := s.run()
		if problem == nil {
			s.emit()
			edit.CSE(k.Body)
			edit.DCE(k.Body)
			return nil
		}
		spilled[problem.load] = true
		if err := problem.solve(k, axis); err != nil {
			return err
		}
	}
}

// blockOf returns the block that holds an operation.
func blockOf(k *ir.Kernel, op *ir.Op) *ir.Block {
	block := k.Body
	k.Body.Walk(func(owner *ir.Op) {
		if owner.Body != nil && slices.Contains(owner.Body.Ops, op) {
			block = owner.Body
		}
	})
	return block
}

// within lists an operation and all that it holds.
func within(op *ir.Op) (ops []*ir.Op) {
	(&ir.Block{Ops: []*ir.Op{op}}).Walk(func(inner *ir.Op) { ops = append(ops, inner) })
	return ops
}
