package interp

import (
	"cmp"
	"math"
	"slices"

	"tilec/ir"
)

// top sorts each row, and picks the places that are asked for.
func (m *machine) top(op *ir.Op) *tile {
	rows := m.plan.ordered(axesOf(op.Args[:2]).Union(m.windows[op.Axis].bounding).Without(op.Axis))
	axes := m.plan.ordered(op.Axes)
	pairs, count := m.presentTuples(op, op.Args[:2], rows.Union(ir.Axes{op.Axis})), m.windows[op.Axis].count
	values := pairs[0].floats()

	numbers, sorted := make([]int, m.volume(rows)), make([][]int, m.volume(rows))
	doubts := make([]float64, len(sorted)) // no value of a row is further off than this, so neither is any in its order
	for row := range sorted {
		numbers[row] = row
		for i := row * count; i < (row+1)*count; i++ {
			sorted[row], doubts[row] = append(sorted[row], i), max(doubts[row], pairs[0].boundAt(i), pairs[1].boundAt(i))
		}
		slices.SortFunc(sorted[row], func(i, j int) int {
			return cmp.Or(pairs[0].compare(j, i), pairs[1].compare(i, j))
		})
	}

	value, index := &tile{typ: op.Type, axes: axes}, &tile{typ: pairs[1].typ, axes: axes}
	places := m.broadcast(m.values[op.Args[2]], axes)
	for i, row := range spread(m.windows, numbers, rows, axes) {
		order, place, doubt := sorted[row], int(places.typ.Int(places.bits[i])), doubts[row]
		if place < 0 || place >= count {
			value.push(op.Combiner.Identities[0].Bits, 0)
			index.push(op.Combiner.Identities[1].Bits, 0)
			continue
		}
		isClose := func(other int) bool {
			return doubt > 0 && other >= 0 && other < count && distance(values[order[other]], values[order[place]]) <= 2*doubt
		}
		value.push(pairs[0].bits[order[place]], doubt)
		if isClose(place-1) || isClose(place+1) || !isFinite(doubt) {
			index.push(pairs[1].bits[order[place]], math.Inf(1))
		} else {
			index.push(pairs[1].bits[order[place]], 0)
		}
	}
	value.bound, index.bound = unlessZero(value.bound), unlessZero(index.bound)
	return tupleOf([]*tile{value, index})
}

// compare orders two elements, of which neither is NaN.
func (t *tile) compare(i, j int) int {
	if t.typ.IsFloat() {
		return cmp.Compare(floatOf(t.bits[i]), floatOf(t.bits[j]))
	}
	return cmp.Compare(t.typ.Int(t.bits[i]), t.typ.Int(t.bits[j]))
}

// push adds an element to a tile that is still being built.
func (t *tile) push(bits uint64, bound float64) {
	t.bits, t.bound = append(t.bits, bits), append(t.bound, bound)
}
