package interp

import (
	"slices"

	"tilec/ir"
)

// scan joins each element with the one before it, then with the one two before it, and so on (Hillis and Steele).
func (m *machine) scan(op *ir.Op) *tile {
	c, count := op.Combiner, m.windows[op.Axis].count
	all := m.plan.ordered(op.Axes.Without(op.Axis)).Union(ir.Axes{op.Axis})
	members := m.presentTuples(op, op.Args[c.Size():], all)
	for distance := 1; distance < count; distance *= 2 {
		earlier := make([]*tile, len(members))
		for i, member := range members {
			earlier[i] = &tile{typ: member.typ, axes: all, bits: shifted(member.bits, count, distance), bound: shifted(member.bound, count, distance)}
		}
		joined := m.joinTiles(c, earlier, members, distance)
		for i, member := range members {
			members[i] = keepingFirst(member, joined[i], count, distance)
		}
	}
	before := each(op.Args[:c.Size()], func(arg *ir.Op) *tile { return m.broadcast(m.values[arg], all) })
	return tupleOf(each(m.joinTiles(c, before, members, 0), func(t *tile) *tile { return m.broadcast(t, m.plan.ordered(op.Axes)) }))
}

// shifted moves each row's elements up. The first keep their places too. It keeps nil.
func shifted[T any](data []T, row, distance int) []T {
	out := slices.Clone(data)
	for at := 0; at < len(data); at += row {
		copy(out[at+distance:at+row], data[at:])
	}
	return out
}

// keepingFirst returns the changed tile, but for the first few of each row.
func keepingFirst(old, changed *tile, row, kept int) *tile {
	out := &tile{typ: old.typ, axes: old.axes, bits: slices.Clone(changed.bits), bound: make([]float64, len(old.bits))}
	copy(out.bound, changed.bound)
	for at := 0; at < len(old.bits); at += row {
		for i := at; i < at+kept; i++ {
			out.bits[i], out.bound[i] = old.bits[i], old.boundAt(i)
		}
	}
	out.bound = unlessZero(out.bound)
	return out
}
