package interp

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

// A tuple of results is its first tile, which holds the others.
func tupleOf(members []*tile) *tile {
	first := *members[0]
	first.others = members[1:]
	return &first
}

// joinTiles applies a combiner to tuples of tiles that all have one shape, and that each stand for up to so many indices.
func (m *machine) joinTiles(c *ir.Combiner, left, right []*tile, indices int) []*tile {
	return ir.Evaluate(c, left, right, func(op *ir.Op, args []*tile) *tile {
		if op.Code == ir.Const {
			return filled(op, left[0])
		}
		out := m.apply(op, args)
		if m.accuracy != nil && op.Type == elem.F32 {
			allowRegrouping(op.Code, args, out, indices)
		}
		return out
	})
}

// allowRegrouping widens the bound of one operation of a combiner. A device may join the indices
// in any grouping, even one by one, and so round this operation once for each of them.
func allowRegrouping(code ir.Code, args []*tile, out *tile, indices int) {
	var magnitudes []float64
	switch code {
	case ir.Add, ir.Sub:
		magnitudes = zip(args[0].magnitudes(), args[1].magnitudes(), func(x, y float64) float64 { return x + y })
	case ir.Mul, ir.Div, ir.Sqrt:
		magnitudes = out.magnitudes()
	default:
		return
	}
	for i, magnitude := range magnitudes {
		if magnitudes[i] = out.boundAt(i); magnitude != 0 && isFinite(magnitude) {
			magnitudes[i] += float64(2+indices) * (unit*magnitude + tiniest)
		}
	}
	out.bound = unlessZero(magnitudes)
}

// filled returns a constant in the shape of another tile.
func filled(constant *ir.Op, like *tile) *tile {
	return &tile{typ: constant.Type, axes: like.axes, bits: slices.Repeat([]uint64{constant.Bits}, len(like.bits))}
}

func (m *machine) join(op *ir.Op) *tile {
	args, size := m.operandsOver(op, m.plan.ordered(op.Axes)), op.Combiner.Size()
	return tupleOf(m.joinTiles(op.Combiner, args[:size], args[size:], 1))
}

// presentTuples gives a tuple of operands some axes, and the identity where an index of op's axis is absent.
func (m *machine) presentTuples(op *ir.Op, operands []*ir.Op, axes ir.Axes) (members []*tile) {
	mask := m.counted(op)
	for i, operand := range operands {
		member := m.broadcast(m.values[operand], axes)
		if mask != nil {
			member = choose(m.broadcast(m.within(mask, axes), axes), member, filled(op.Combiner.Identities[i], member))
		}
		members = append(members, member)
	}
	return members
}

// reduceTuples joins neighbours along the axis, in all rows at once, until one tuple is left in each.
func (m *machine) reduceTuples(op *ir.Op) *tile {
	c, axes := op.Combiner, m.plan.ordered(op.Axes)
	all, rows, count := axes.Union(ir.Axes{op.Axis}), m.volume(axes), m.windows[op.Axis].count
	members := m.presentTuples(op, op.Args, all)
	// everyOther takes the even or the odd places of each row, and the identity past its end.
	everyOther := func(first, pairs int) (half []*tile) {
		for i, member := range members {
			out := &tile{typ: member.typ, axes: axes, bits: slices.Repeat([]uint64{c.Identities[i].Bits}, rows*pairs)}
			bound := make([]float64, len(out.bits))
			for row := range rows {
				for at := first; at < count; at += 2 {
					out.bits[row*pairs+at/2], bound[row*pairs+at/2] = member.bits[row*count+at], member.boundAt(row*count+at)
				}
			}
			out.bound = unlessZero(bound)
			half = append(half, out)
		}
		return half
	}
	for last, indices := false, 1; !last; indices *= 2 { // the last round joins the identity
		last = count <= 1
		pairs := max(1, (count+1)/2)
		members, count = m.joinTiles(c, everyOther(0, pairs), everyOther(1, pairs), min(indices, m.windows[op.Axis].count/2)), pairs
	}
	return tupleOf(members)
}

// Join applies a combiner to two tuples of elements, given as their bits.
func Join(c *ir.Combiner, left, right []uint64) []uint64 {
	tiles := func(tuple []uint64) (members []*tile) {
		for i, bits := range tuple {
			members = append(members, scalar(c.Identities[i].Type, bits))
		}
		return members
	}
	m := &machine{job: &job{}}
	return each(m.joinTiles(c, tiles(left), tiles(right), 1), func(t *tile) uint64 { return t.bits[0] })
}
