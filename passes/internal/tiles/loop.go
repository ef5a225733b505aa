package tiles

import (
	"math"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// A For over indices becomes loops over tiles. Tiles that every row has whole need no mask, and go into
// a hot loop, which is later pipelined. Those that an end of the range cuts are emitted apart, with masks.
// In causal attention, for j in 0..i + 1 with the rows i in 256..384 and tiles of 64:
//
//	tiles 0 to 3   hot loop      every row has all of j in 0..256
//	tiles 4 and 5  masked loop   the diagonal cuts them
//
// If the end is the same for all rows, at most one tile is cut, and a conditional takes the masked loop's place.

// sharedLoop emits a For. If waves share its tiles, each sums from 0, and their sums are added after it.
func (t *tiler) sharedLoop(op *ir.Op, start, end *ir.Op) {
	var sets, before []*ir.Op
	for _, set := range op.Body.Ops {
		if set.Code == ir.Set && set.Args[0].Code == ir.Dot && set.Args[0].Product.K.Units > 1 {
			v := t.vars[set.Var]
			sets, before = append(sets, set), append(before, t.Get(v))
			t.Set(v, t.Number(v.Type, 0))
		}
	}
	t.loop(op, start, end)
	for i, set := range sets {
		v := t.vars[set.Var]
		total := t.Op(ir.Combine, v.Type, t.Get(v))
		total.Product = set.Args[0].Product
		t.Set(v, t.Op(ir.Add, v.Type, before[i], total))
	}
}

// loop emits a For as a hot loop over the tiles that every row has whole, and the others with masks.
func (t *tiler) loop(op *ir.Op, start, end *ir.Op) {
	axis, stride := op.Axis, edit.Stride(op.Axis)
	w := window{start: start, end: end}
	w.lowest, w.highest = t.hull(op)
	stepsFromStart := axis.Fixed != 0 && len(op.Args[0].Axes) == 0
	w.begun = stepsFromStart || len(start.Axes) == 0 && t.Multiple(op.Args[0])%stride == 0
	// Tiles are placed and counted in 64 bits where 32 might wrap.
	narrow, counted := t.isNarrow(op), elem.I64
	if narrow {
		counted = elem.I32
	}
	apply := func(code ir.Code, x, y *ir.Op) *ir.Op {
		if narrow {
			return t.Math(code, x, y)
		}
		return t.Op(code, counted, t.Convert(x, counted), t.Convert(y, counted))
	}
	base := start
	if !w.begun {
		base = apply(ir.Mul, t.With(ir.Div, w.lowest, stride), t.Int(stride))
	}
	tilesBelow := func(rounding ir.Code, bound *ir.Op) *ir.Op {
		tiles := apply(rounding, apply(ir.Max, apply(ir.Sub, bound, base), t.Int(0)), t.Int(stride))
		if narrow {
			return tiles
		}
		return t.Clamp(tiles, 0, math.MaxInt32)
	}
	first, last := t.Int(0), tilesBelow(ir.CeilDiv, w.highest)
	if !w.begun { // an empty range may lie within a tile
		last = t.Select(t.Less(w.lowest, w.highest), last, first)
	}
	if axis == t.Step.Split && t.piece != nil {
		first, last = t.Math(ir.Min, t.piece.from, last), t.Math(ir.Min, t.piece.to, last)
	} else if axis == t.Step.Split {
		share := t.With(ir.CeilDiv, last, t.Step.Ways)
		first = t.Math(ir.Min, t.Math(ir.Mul, t.windows[t.Step.Part].origin, share), last)
		last = t.Math(ir.Min, t.Math(ir.Add, first, share), last)
	}
	body := func(full bool) func(*ir.Op) {
		return func(tile *ir.Op) {
			here := w
			origin := apply(ir.Add, base, apply(ir.Mul, tile, t.Int(stride)))
			here.origin, here.full = t.Convert(origin, elem.I32), full
			if !narrow {
				here.wideOrigin = origin
				here.origin = t.Math(ir.Add, t.Convert(base, elem.I32), t.With(ir.Mul, tile, stride))
			}
			t.iteration(op, &here)
		}
	}
	var hot ir.Flags
	if len(edit.Find(op.Body, ir.For)) == 0 {
		hot = ir.Hot
	}
	varies := len(end.Axes) > 0
	switch one := t.Int(1); {
	case op.Var != nil:
		t.untilBreak(op, first, last, body(false))
	case op.Condition() != nil:
		t.If(t.Less(first, last), func() { body(!varies)(first) })
	case t.Step.Unpadded.Has(axis) || stride == 1 && w.begun && !varies:
		t.Loop(first, last, one, hot, body(true))
	case !w.begun && !t.splitsOffStart(op) || axis == t.Step.TailAxis || hot == 0:
		t.Loop(first, last, one, hot, body(false))
	default:
		if !w.begun {
			begins := t.Math(ir.Max, first, t.Math(ir.Min, tilesBelow(ir.CeilDiv, t.extreme(ir.ReduceMax, op.Args[0])), last))
			t.Loop(first, begins, one, 0, body(false))
			first, w.begun = begins, true
		}
		whole := tilesBelow(ir.Div, t.extreme(ir.ReduceMin, op.Args[1]))
		t.Loop(first, t.Math(ir.Min, whole, last), one, hot, body(true))
		if varies {
			t.Loop(t.Math(ir.Max, whole, first), last, one, 0, body(false))
		} else {
			t.If(t.And(t.Op(ir.Le, elem.Bool, first, whole), t.Less(whole, last)), func() { body(false)(whole) })
		}
	}
}

// untilBreak emits a loop that ends early once no row is going.
func (t *tiler) untilBreak(op, first, last *ir.Op, body func(tile *ir.Op)) {
	going := t.Declare("any."+op.Var.Name, t.Int(1))
	t.Loop(first, last, t.Int(1), 0, func(tile *ir.Op) {
		body(tile)
		t.Set(going, t.With(ir.Max, t.reduceAll(ir.ReduceMax, t.Convert(t.Get(t.vars[op.Var]), elem.I32)), 0))
	})
	t.Ops[len(t.Ops)-1].Var = going
}

// splitsOffStart reports whether the tiles that a loop's start cuts get a loop of their own.
// Only hot loops are pipelined, so this pays where masks cost much: beside products.
func (t *tiler) splitsOffStart(loop *ir.Op) bool {
	return len(edit.Find(loop.Body, ir.Dot)) > 0 && t.HasScalarExtremes(loop.Args[0])
}

// iteration emits a loop's body for one tile.
func (t *tiler) iteration(loop *ir.Op, w *window) {
	t.windows[loop.Axis] = w
	outer := t.steps
	if (!w.full || !w.begun) && len(edit.AxesOf(w.start, w.end)) > 0 {
		alive := t.Less(t.With(ir.Max, t.offset(loop.Axis, w.start), 0), t.With(ir.Min, t.offset(loop.Axis, w.end), edit.Stride(loop.Axis)))
		t.steps = append(t.steps, stepLoop{loop, alive})
	}
	t.block(loop.Body)
	t.steps = outer
}
