package threads

import (
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// Beside wgmma, every vector instruction on a product's result costs matrix time. Three of those in a running softmax
// are needed only for unusual values, so a branch that is rarely taken does them:
//
//	max[j](s × c)     is max[j](s) × c, if c is positive and finite
//	exp2(s × c − top) takes one fused instruction, if top is so small that the product's rounding cannot matter
//	acc × decay       is acc, if decay is 1
//
// And s × c + bias is always one fused instruction.

// largestFusedOffset bounds top. Beyond it, the fused form would not give exp2(0) for the element that top was taken from.
const largestFusedOffset = 1 << 16

// leastRow is how many elements must share a test for it to pay.
const leastRow = 8

// shortcut emits an operation of one of those forms, and returns nil for any other.
func (d *distributor) shortcut(op *ir.Op) *tile {
	if op.Type != elem.F32 || !d.inHotLoop {
		return nil
	}
	switch op.Code {
	case ir.ReduceMax:
		if sums, factor := scaledSums(op.Args[0]); sums != nil && d.isBroadcast(op, sums) {
			return d.maxOfScaled(op, sums, factor)
		}
	case ir.Sub:
		// Masked tiles keep the plain form, so a row's bits would depend on where the tiles' edges fall.
		feedsExp := !slices.ContainsFunc(d.uses[op], func(user *ir.Op) bool { return user.Code != ir.Exp2 })
		if sums, factor := scaledSums(op.Args[0]); sums != nil && feedsExp && d.isBroadcast(op.Args[1], sums) &&
			op.Axes.Covers(sums.Axes) && sums.Axes.Covers(op.Axes) && !d.Step.Schedule.BatchInvariant {
			return d.fusedOffset(op, sums, factor)
		}
	case ir.Add:
		for side, term := range op.Args {
			if sums, factor := scaledSums(term); sums != nil && len(d.uses[term]) == 1 && sums.Axes.Covers(op.Axes) && !d.Step.Schedule.BatchInvariant {
				return d.fusedBias(op, sums, factor, op.Args[1-side])
			}
		}
	case ir.Mul:
		for side, sums := range op.Args {
			if users := d.uses[op]; sums.Code == ir.Get && len(users) == 1 && isWgmma(users[0]) && users[0].Args[2] == op &&
				d.isBroadcast(op.Args[1-side], sums) && len(op.Args[1-side].Axes) > 0 {
				return d.rescaled(op, sums, op.Args[1-side])
			}
		}
	}
	return nil
}

func isWgmma(op *ir.Op) bool { return op.Code == ir.Dot && op.Product.MMA.ReadsShared }

// scaledSums splits a product's result times a scalar, or returns nil.
func scaledSums(op *ir.Op) (sums, factor *ir.Op) {
	for side := range op.Args {
		if op.Code == ir.Mul && isWgmma(op.Args[side]) && len(op.Args[1-side].Axes) == 0 {
			return op.Args[side], op.Args[1-side]
		}
	}
	return nil, nil
}

// isBroadcast reports whether each of a value's elements goes with many of a tile's.
func (d *distributor) isBroadcast(value, over *ir.Op) bool {
	return over.Axes.Covers(value.Axes) && leastRow*frameOf(value.Layout).size() <= frameOf(over.Layout).size()
}

func (d *distributor) maxOfScaled(op, sums, factor *ir.Op) *tile {
	c, scale := op.CombinedBy(), d.scalar(factor)
	rows := d.rows([]*ir.Op{sums}, d.tile(op.Args[0]).frame, frameOf(op.Layout))
	carried := []*simt.Value{scale}
	for _, row := range rows {
		carried = append(carried, d.Mul(d.joinAll(c, row)[0], scale))
	}
	isUsual := d.And(d.Apply(ir.Lt, elem.Bool, d.Float(0), scale), d.Apply(ir.Lt, elem.Bool, scale, d.Float(float32(math.Inf(1)))))
	carried = d.If(d.Apply(ir.Not, elem.Bool, isUsual), carried, func(carried []*simt.Value) []*simt.Value {
		for i, row := range rows {
			var scaled []tuple
			for _, element := range row {
				scaled = append(scaled, tuple{d.Mul(element[0], carried[0])})
			}
			carried[i+1] = d.joinAll(c, scaled)[0]
		}
		return carried
	})
	for i := range rows {
		rows[i] = []tuple{{carried[i+1]}}
	}
	return d.reduceRows(op, rows)
}

func (d *distributor) fusedOffset(op, sums, factor *ir.Op) *tile {
	t, offset := emptyTile(op.Layout), d.tile(op.Args[1])
	isLarge := d.anyOf(offset, func(top *simt.Value) *simt.Value {
		return d.Apply(ir.Lt, elem.Bool, d.Float(largestFusedOffset), d.Apply(ir.Abs, elem.F32, top))
	})
	carried := d.If(isLarge, append(d.tile(sums).spread(t.frame), d.scalar(factor)), func(carried []*simt.Value) []*simt.Value {
		scale := carried[len(carried)-1]
		for i, element := range carried {
			carried[i] = d.Mul(element, scale)
		}
		carried[len(carried)-1] = d.Float(1)
		return carried
	})
	for i, top := range offset.spread(t.frame) {
		t.values[i] = d.Pure(simt.FMA, top.Type, 0, carried[i], carried[len(carried)-1], d.Apply(ir.Neg, elem.F32, top))
	}
	return t
}

func (d *distributor) fusedBias(op, sums, factor, bias *ir.Op) *tile {
	t := emptyTile(op.Layout)
	terms := d.tile(bias).spread(t.frame)
	for i, sum := range d.tile(sums).spread(t.frame) {
		t.values[i] = d.Pure(simt.FMA, sum.Type, 0, sum, d.scalar(factor), terms[i])
	}
	return t
}

func (d *distributor) rescaled(op, sums, factor *ir.Op) *tile {
	t, decay := emptyTile(op.Layout), d.tile(factor)
	changes := d.anyOf(decay, func(value *simt.Value) *simt.Value { return d.Apply(ir.Ne, elem.Bool, value, d.Float(1)) })
	t.values = d.If(changes, d.tile(sums).spread(t.frame), func(carried []*simt.Value) []*simt.Value {
		for i, value := range decay.spread(t.frame) {
			carried[i] = d.Mul(carried[i], value)
		}
		return carried
	})
	return t
}

// anyOf says whether a test holds for any of the thread's elements.
func (d *distributor) anyOf(t *tile, test func(*simt.Value) *simt.Value) *simt.Value {
	holds := d.Bool(false)
	for _, value := range t.values {
		holds = d.Apply(ir.Or, elem.Bool, holds, test(value))
	}
	return holds
}
