package normalize

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// flattenBranches turns an if that only computes and assigns into choices. A loop around it then has
// no loop inside, and can be pipelined.
func flattenBranches(k *ir.Kernel) {
	edit.Rewrite(k.Body, func(b *edit.Builder, branch *ir.Op) *ir.Op {
		condition := branch.Condition()
		if condition == nil || branch.Var != nil || slices.ContainsFunc(branch.Body.Ops, func(op *ir.Op) bool { return !isFlat(op, branch) }) {
			return b.Add(branch)
		}
		for _, op := range branch.Body.Ops {
			if op.Code == ir.Set {
				op.Args[0] = b.Select(condition, op.Args[0], b.Get(op.Var))
			}
			b.Add(op)
		}
		return branch
	})
}

func isFlat(op, branch *ir.Op) bool {
	switch op.Code {
	case ir.Set:
		mayAccumulate := slices.ContainsFunc(op.Args[0].Args, func(arg *ir.Op) bool { return arg.Code.IsReduction() }) // in a plain loop
		return op.Var.Axes.Covers(branch.Condition().Axes) && !mayAccumulate
	case ir.Const, ir.Size, ir.Scalar, ir.Get, ir.Index:
		return op.Axis != branch.Axis
	}
	return op.Code.IsElementwise()
}
