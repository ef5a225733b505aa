package tiles

import (
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// Weights that pass through the cache once push out all that later launches need: activations, tables and code.
// So their copies ask to be evicted first. On an H100 a layer of a model then decodes up to 2 µs sooner.

// leastOutweighing is how many times larger than the outputs such a tensor must be. Beside larger outputs an H100 loses up to 3%.
const leastOutweighing = 20

// isTransient returns 1 where no other workgroup copies a load's tile and 0 elsewhere, or nil if the load is no stream of weights.
func (t *tiler) isTransient(load *ir.Op) *ir.Op {
	isOperand := slices.ContainsFunc(t.dots, func(dot *ir.Op) bool { return load.Buffer.Axes.Has(dot.Axis) })
	streams := slices.ContainsFunc(load.Axes, func(axis *ir.Axis) bool { return t.Decl(axis).Code == ir.For })
	if !isOperand || !streams || !load.Buffer.Axes.Has(t.weightsAxis()) || t.DeviceTable {
		return nil
	}
	written := formula.Int(0)
	for _, arg := range t.Step.Kernel.Args {
		if arg.Access != ir.In {
			written = formula.Binary(formula.Add, written, edit.HalfBytes(arg))
		}
	}
	outweighs := formula.Binary(formula.Gt, formula.Binary(formula.Div, edit.HalfBytes(load.Arg), formula.Int(leastOutweighing)), written)
	if outweighs.Is(0) {
		return nil
	}
	holds := t.launch(outweighs, elem.I32)
	for _, decl := range t.Grid {
		switch w := t.windows[decl.Axis]; {
		case t.differsAlong(load, decl.Axis):
		case t.reach(decl.Axis) == 1: // such an axis hardly ever has one tile
			return nil
		default:
			holds = t.Select(t.Less(t.Int(t.reach(decl.Axis)), t.Math(ir.Sub, w.end, w.start)), t.Int(0), holds)
		}
	}
	return holds
}

// differsAlong reports whether each tile of a grid axis is likely to load other elements.
func (t *tiler) differsAlong(load *ir.Op, axis *ir.Axis) bool {
	if !load.Axes.Has(axis) { // it may pick a part of a loop
		return !edit.IsTiled(axis) && slices.ContainsFunc(load.Axes, func(other *ir.Axis) bool { return t.Bounds(other).Has(axis) })
	}
	return !slices.ContainsFunc(edit.Inputs(load), func(op *ir.Op) bool { return op.Code == ir.Div && op.Axes.Has(axis) })
}
