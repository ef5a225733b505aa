package tiles

import (
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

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

// loop emits a For as a hot loop over the tiles that every row has whole, then the rest with masks.
func (t *tiler) loop(op *ir.Op, start, end *ir.Op) {
	axis, stride := op.Axis, plan.Stride(op.Axis)
	w := window{start: start, end: end, lowest: t.extreme(ir.ReduceMin, op.Args[0]), highest: t.extreme(ir.ReduceMax, op.Args[1])}
	base := start
	constant, isConstant := start.Int()
	w.begun = axis.Fixed != 0 && len(op.Args[0].Axes) == 0 || isConstant && constant%int64(stride) == 0 || stride == 1 && len(start.Axes) == 0
	if !w.begun {
		base = t.With(ir.Mul, t.With(ir.Div, w.lowest, stride), stride)
	}
	tilesBelow := func(code ir.Code, bound *ir.Op) *ir.Op {
		return t.With(code, t.With(ir.Max, t.Math(ir.Sub, bound, base), 0), stride)
	}
	first, last := t.Int(0), tilesBelow(ir.CeilDiv, w.highest)
	if axis == t.Split {
		share := t.With(ir.CeilDiv, last, t.Ways)
		first = t.Math(ir.Min, t.Math(ir.Mul, t.windows[t.Part].origin, share), last)
		last = t.Math(ir.Min, t.Math(ir.Add, first, share), last)
	}
	body := func(full bool) func(*ir.Op) {
		return func(tile *ir.Op) {
			here := w
			here.origin, here.full = t.Math(ir.Add, base, t.With(ir.Mul, tile, stride)), full
			t.trip(op, &here)
		}
	}
	var hot ir.Flags
	if len(edit.Find(op.Body, ir.For)) == 0 {
		hot = ir.Hot
	}
	varies := len(end.Axes) > 0
	switch one := t.Int(1); {
	case t.Unpadded.Has(axis) || stride == 1 && w.begun && !varies:
		t.Loop(first, last, one, hot, body(true))
	case !w.begun || axis == t.TailAxis || hot == 0:
		t.Loop(first, last, one, hot, body(false))
	default:
		whole := tilesBelow(ir.Div, t.extreme(ir.ReduceMin, op.Args[1]))
		t.Loop(first, t.Math(ir.Min, whole, last), one, hot, body(true))
		if varies {
			t.Loop(t.Math(ir.Max, whole, first), last, one, 0, body(false))
		} else {
			t.If(t.And(t.Op(ir.Le, elem.Bool, first, whole), t.Less(whole, last)), func() { body(false)(whole) })
		}
	}
}

// trip emits a loop's body for one tile.
func (t *tiler) trip(loop *ir.Op, w *window) {
	t.windows[loop.Axis] = w
	outer := t.steps
	if loop.Axis.Fixed != 0 && (!w.full || !w.begun) && len(edit.AxesOf(w.start, w.end)) > 0 {
		alive := t.Less(t.Math(ir.Max, w.start, w.origin), t.Math(ir.Min, w.end, t.With(ir.Add, w.origin, loop.Axis.Fixed)))
		t.steps = append(t.steps, stepLoop{loop, alive})
	}
	t.block(loop.Body)
	t.steps = outer
}
