package dsl

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

// A reduction over a grid axis, or over a plain loop's, covers one tile. An atomic of its kind finishes it, and
// the tile size then shows only in the rounding. On its way there, a sum may be scaled, or added to its like.

// partial describes a value that covers only one tile of some axes.
type partial struct {
	over ir.Axes
	how  ir.Code // the reduction that would finish it; "" if none can
	// isFinished says that it goes into such an atomic.
	isFinished bool
}

// partialOf returns nil for a value that is whole.
func (t *translator) partialOf(op *ir.Op) *partial {
	p, known := t.partials[op]
	if !known {
		p = t.derivePartial(op)
		t.partials[op] = p
	}
	return p
}

func (t *translator) derivePartial(op *ir.Op) *partial {
	var parts []*partial
	var over, whole ir.Axes // whole has the axes of the other operands
	for _, arg := range op.Args {
		if p := t.partialOf(arg); p != nil {
			parts, over = append(parts, p), over.Union(p.over)
		} else {
			whole = whole.Union(arg.Axes)
		}
	}
	var how ir.Code
	if len(parts) > 0 {
		how = parts[0].how
	}
	switch {
	case op.Code.IsReduction() && (t.axes[op.Axis].kind == gridAxis || t.axes[op.Axis].kind == plainFor):
		if over.Has(op.Axis) || len(parts) > 0 && how != op.Code {
			return &partial{over: over}
		}
		return &partial{over: over.Union(ir.Axes{op.Axis}), how: op.Code}
	case len(parts) == 0:
		return nil
	case !keepsPartial(op, how, parts) || slices.ContainsFunc(over, whole.Has) || op.Code == ir.Div && t.partialOf(op.Args[1]) != nil:
		how = ""
	}
	return &partial{over: over, how: how}
}

// keepsPartial reports whether it is the same to apply an operation to each tile's result and to the total.
func keepsPartial(op *ir.Op, how ir.Code, parts []*partial) bool {
	isSum := how == ir.ReduceSum
	switch op.Code {
	case how:
		return true
	case ir.Widen:
		return !isSum || op.Type == elem.F32
	case ir.Convert:
		return op.Type.IsFloat() && op.Type.Bits() >= 16 || op.Type == op.Args[0].Type
	case ir.Neg:
		return isSum
	case ir.Mul:
		return isSum && len(parts) == 1
	case ir.Div:
		return isSum && op.Type == elem.F32
	case ir.Add, ir.Sub:
		return isSum && len(parts) == 2 && parts[1].how == how && parts[0].over.Covers(parts[1].over) && parts[1].over.Covers(parts[0].over)
	}
	return false
}

// addsOnce checks that an atomic takes each index of the grid and of the plain loops once, whatever their tiles.
func (t *translator) addsOnce(e *element, atomic *ir.Op, how ir.Code) bool {
	axes, op := t.repeatedAxes(atomic.Axes), atomic.Args[len(atomic.Args)-1]
	p := t.partialOf(op)
	if p == nil {
		return t.reachesAll(e, axes)
	}
	if p.how == how && how != "" && !slices.ContainsFunc(p.over, axes.Has) {
		t.markFinished(op)
		t.partials[atomic] = &partial{isFinished: true}
	}
	return t.reachesAll(e, axes.Union(p.over))
}

func (t *translator) markFinished(op *ir.Op) {
	if p := t.partialOf(op); p != nil && !p.isFinished {
		p.isFinished = true
		for _, arg := range op.Args {
			t.markFinished(arg)
		}
	}
}

// goesIntoAtomic reports whether an operation takes a partial operand on to the atomic that finishes it.
func (t *translator) goesIntoAtomic(op, operand *ir.Op) bool {
	isFinished := func(value *ir.Op) bool { return t.partials[value] != nil && t.partials[value].isFinished }
	return isFinished(op) && isFinished(operand) && (op.Arg == nil || !slices.Contains(op.Args[:len(op.Arg.Shape)], operand))
}

// checkGridReductions reports each reduction over a grid axis that goes anywhere else.
func (t *translator) checkGridReductions() {
	origins := map[*ir.Op]*ir.Op{}
	t.kernel.Body.Walk(func(op *ir.Op) {
		for _, arg := range op.Args {
			switch origin := origins[arg]; {
			case origin == nil:
			case t.goesIntoAtomic(op, arg):
				origins[op] = origin
			default:
				name := origin.Axis.Name
				t.errorf(origin.Span, "cannot reduce over %s, a grid axis: the result would depend on the tile size", name).
					Helpf("take %s out of the grid and declare it with axis, or finish the reduction: atomic y[...] += sum[%[1]s](...)", name)
			}
		}
		if op.Code.IsReduction() && t.axes[op.Axis].kind == gridAxis && origins[op] == nil {
			origins[op] = op
		}
	})
}
