package tiles

import (
	"math"
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/subscript"
)

// Masks at the edges of ranges and tensors.
//
// An axis's tile is a window: index i of it is origin + i. The index is present if it lies in the axis's
// range, which may differ from row to row. The test is made within the tile, as i < end − origin, so that
// each thread's side of it is the same in every iteration. For k in 0..100 with tiles of 32:
//
//	origin 0, 32, 64   the window is full, and needs no mask
//	origin 96          i < 4
//
// An access also needs its subscripts to lie within the tensor, unless its axes' masks already say so.

func (t *tiler) iota(axis *ir.Axis) *ir.Op {
	if axis.Tile == 1 {
		return t.Int(0)
	}
	return t.Add(&ir.Op{Code: ir.Iota, Type: elem.I32, Axis: axis, Axes: ir.Axes{axis}})
}

// isNarrow reports whether an axis's bounds and the origins of its tiles are sure to lie so
// close together that their differences fit 32 bits.
func (t *tiler) isNarrow(decl *ir.Op) bool {
	for _, bound := range decl.Args {
		if len(tiled(bound.Axes)) > 0 && !t.IsMonotonic(bound) { // its extreme over no rows is any i32
			return false
		}
	}
	start, end, stride := t.Interval(decl.Args[0]), t.Interval(decl.Args[1]), int64(edit.Stride(decl.Axis))
	lowest, highest := min(start.Low-stride+1, end.Low), max(start.High, end.High)+int64(t.reach(decl.Axis))-1
	return lowest >= math.MinInt32 && highest <= math.MaxInt32 && highest-lowest <= math.MaxInt32
}

// offset returns where a bound lies in an axis's tile. For a bound outside the tile, only its side is right.
func (t *tiler) offset(axis *ir.Axis, bound *ir.Op) *ir.Op {
	w := t.windows[axis]
	if w.wideOrigin != nil {
		return t.Distance(w.wideOrigin, bound, axis.Tile)
	}
	return t.Math(ir.Sub, bound, w.origin)
}

// before says where an axis's index is below a bound. It compares within the tile, where
// the thread's side never changes.
func (t *tiler) before(axis *ir.Axis, bound *ir.Op) *ir.Op {
	return t.Less(t.iota(axis), t.offset(axis, bound))
}

// between says where a run of indices that begins there reaches into a range.
func (t *tiler) between(axis *ir.Axis, start, end *ir.Op, run int) *ir.Op {
	w, mask := t.windows[axis], t.True()
	if !w.begun {
		mask = t.Op(ir.Not, elem.Bool, t.Less(t.iota(axis), t.With(ir.Sub, t.offset(axis, start), run-1)))
	}
	if !w.begun && run > 1 {
		mask = t.And(mask, t.Less(start, end))
	}
	if !w.full {
		mask = t.And(mask, t.before(axis, end))
	}
	if stride := edit.Stride(axis); stride < axis.Tile {
		mask = t.And(mask, t.Less(t.iota(axis), t.Int(stride)))
	}
	return mask
}

// present says which indices of an axis's tile exist.
func (t *tiler) present(axis *ir.Axis) *ir.Op {
	return t.runIsPresent(axis, 1)
}

// presentAlong is present for a value that has only some of the axes that the bounds
// vary along: it then says which indices exist for any row.
func (t *tiler) presentAlong(axis *ir.Axis, own ir.Axes) *ir.Op {
	w := t.windows[axis]
	if own.Covers(edit.AxesOf(w.start, w.end)) {
		return t.present(axis)
	}
	return t.between(axis, w.lowest, w.highest, 1)
}

// runIsPresent says, at the first index of each run, whether any of the run exists.
func (t *tiler) runIsPresent(axis *ir.Axis, run int) *ir.Op {
	w := t.windows[axis]
	return t.between(axis, w.start, w.end, run)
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
		case spans && (t.windows[axis].full && axis.Tile == edit.Stride(axis) || masked.Has(axis)):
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
	full := constantStart && constantEnd && last-first >= int64(decl.Axis.Tile)
	w := &window{origin: start, start: start, end: end, begun: true, full: full}
	w.lowest, w.highest = t.hull(decl)
	if !t.isNarrow(decl) {
		w.wideOrigin = t.Convert(start, elem.I64)
	}
	t.windows[decl.Axis] = w
}

// hull returns the least start and the greatest end of a range, over the rows that exist.
func (t *tiler) hull(decl *ir.Op) (lowest, highest *ir.Op) {
	first, last := decl.Args[0], decl.Args[1]
	start, end := t.values[first], t.values[last]
	if decl.Condition() != nil && len(end.Axes) > 0 && !isWorthSkipping(decl.Body) {
		return start, t.Int(1)
	}
	if len(start.Axes) == 0 || len(end.Axes) == 0 || t.IsMonotonic(first) || t.IsMonotonic(last) {
		return t.extreme(ir.ReduceMin, first), t.extreme(ir.ReduceMax, last)
	}
	// An empty row may lie anywhere, and must not stretch the loop.
	some := t.Less(start, end)
	lowest = t.reduceAll(ir.ReduceMin, t.Select(some, start, t.Identity(ir.ReduceMin, elem.I32)))
	highest = t.reduceAll(ir.ReduceMax, t.Select(some, end, t.Identity(ir.ReduceMax, elem.I32)))
	return lowest, highest
}

// isWorthSkipping reports whether the body of an if takes longer than it does for all threads to agree that they can skip it.
func isWorthSkipping(body *ir.Block) bool {
	const longestMasked = 32
	return len(body.Ops) > longestMasked || slices.ContainsFunc(body.Ops, func(op *ir.Op) bool { return op.Axis != nil && op.Code != ir.Index })
}

// extreme returns the least or greatest value of a bound over the rows that exist.
func (t *tiler) extreme(reduction ir.Code, bound *ir.Op) *ir.Op {
	if !t.IsMonotonic(bound) {
		return t.reduceAll(reduction, t.values[bound])
	}
	least, greatest := t.extremes(bound)
	if reduction == ir.ReduceMax {
		return greatest
	}
	return least
}

// extremes computes the least and greatest value of a monotonic bound from the ends of its axis's tile.
func (t *tiler) extremes(bound *ir.Op) (least, greatest *ir.Op) {
	if subscript.IsUniform(bound) {
		return t.values[bound], t.values[bound]
	}
	if bound.Code == ir.Index {
		w := t.windows[bound.Axis]
		rows := t.With(ir.Min, t.offset(bound.Axis, w.end), bound.Axis.Tile)
		return w.origin, t.Math(ir.Add, w.origin, t.With(ir.Sub, rows, 1))
	}
	leastX, greatestX := t.extremes(bound.Args[0])
	leastY, greatestY := t.extremes(bound.Args[1])
	if bound.Code == ir.Sub {
		leastY, greatestY = greatestY, leastY
	}
	least, greatest = t.Math(bound.Code, leastX, leastY), t.Math(bound.Code, greatestX, greatestY)
	if t.MayWrap(bound) {
		wrapped := t.Less(greatest, least)
		least, greatest = t.Select(wrapped, t.Int(math.MinInt32), least), t.Select(wrapped, t.Int(math.MaxInt32), greatest)
	}
	return least, greatest
}
