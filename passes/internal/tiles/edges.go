package tiles

import (
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

func (t *tiler) iota(axis *ir.Axis) *ir.Op {
	if axis.Tile == 1 {
		return t.Int(0)
	}
	return t.Add(&ir.Op{Code: ir.Iota, Type: elem.I32, Axis: axis, Axes: ir.Axes{axis}})
}

// before says where an axis's index is below a bound. It compares within the tile, where
// nothing can wrap and the thread's side never changes.
func (t *tiler) before(axis *ir.Axis, bound *ir.Op) *ir.Op {
	return t.Less(t.iota(axis), t.Math(ir.Sub, bound, t.windows[axis].origin))
}

func (t *tiler) between(axis *ir.Axis, start, end *ir.Op) *ir.Op {
	w, mask := t.windows[axis], t.True()
	if !w.begun {
		mask = t.Op(ir.Not, elem.Bool, t.before(axis, start))
	}
	if !w.full {
		mask = t.And(mask, t.before(axis, end))
	}
	if stride := plan.Stride(axis); stride < axis.Tile {
		mask = t.And(mask, t.Less(t.iota(axis), t.Int(stride)))
	}
	return mask
}

// present says which indices of an axis's tile exist.
func (t *tiler) present(axis *ir.Axis) *ir.Op {
	return t.between(axis, t.windows[axis].start, t.windows[axis].end)
}

// presentAlong is present for a value that has only some of the axes that the bounds
// vary along: it then says which indices exist for any row.
func (t *tiler) presentAlong(axis *ir.Axis, own ir.Axes) *ir.Op {
	w := t.windows[axis]
	if own.Covers(edit.AxesOf(w.start, w.end)) {
		return t.present(axis)
	}
	return t.between(axis, w.lowest, w.highest)
}

// runIsPresent says, at the first index of each run, whether any of the run exists.
func (t *tiler) runIsPresent(axis *ir.Axis, run int) *ir.Op {
	w := t.windows[axis]
	return t.between(axis, t.With(ir.Sub, w.start, run-1), w.end)
}

// inBounds says where an access lies within its tensor. Axes that the caller masks
// anyway, and whole tiles, need no check along the dimensions that they span.
func (t *tiler) inBounds(access *ir.Op, subscripts []*ir.Op, masked ir.Axes) *ir.Op {
	mask, arg := t.True(), access.Arg
	for dim, subscript := range subscripts {
		axis, divisor, spans := t.Spans(access.Args[dim], arg.Shape[dim])
		extent := arg.Shape[dim]
		padded := arg.Storage.Packed && dim == arg.Storage.Inner
		if padded {
			extent = arg.Storage.Strides[dim-1]
			t.multiples[extent.String()] = arg.Storage.Align
		}
		switch {
		case spans && (t.windows[axis].full && axis.Tile == plan.Stride(axis) || masked.Has(axis)):
		case spans && divisor == 1 && !padded:
			mask = t.And(mask, t.before(axis, t.windows[axis].end))
		default:
			mask = t.And(mask, t.within(subscript, extent))
		}
	}
	return mask
}

func (t *tiler) within(subscript *ir.Op, extent *formula.Expr) *ir.Op {
	return t.And(
		t.Op(ir.Le, elem.Bool, t.Number(subscript.Type, 0), subscript),
		t.Less(subscript, t.Convert(t.count(extent), subscript.Type)))
}

func (t *tiler) whole(decl *ir.Op, start, end *ir.Op) {
	first, constantStart := start.Int()
	last, constantEnd := end.Int()
	t.windows[decl.Axis] = &window{
		origin: start, start: start, end: end, begun: true, full: constantStart && constantEnd && last-first >= int64(decl.Axis.Tile),
		lowest: t.extreme(ir.ReduceMin, decl.Args[0]), highest: t.extreme(ir.ReduceMax, decl.Args[1]),
	}
}

// extreme returns the least or greatest value of a bound over the rows that exist.
func (t *tiler) extreme(reduction ir.Code, bound *ir.Op) *ir.Op {
	value := t.values[bound]
	if len(value.Axes) == 1 && edit.IsRising(bound) && t.Decl(value.Axes[0]).Code == ir.Grid {
		axis, row := value.Axes[0], t.Int(0)
		if w := t.windows[axis]; reduction == ir.ReduceMax {
			row = t.With(ir.Sub, t.With(ir.Min, t.Math(ir.Sub, w.end, w.origin), axis.Tile), 1)
		}
		return t.substitute(value, map[*ir.Axis]*ir.Op{axis: row})
	}
	for len(value.Axes) > 0 {
		value = t.reduce(reduction, value.Axes[0], value)
	}
	return value
}
