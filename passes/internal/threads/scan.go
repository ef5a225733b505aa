package threads

import (
	"slices"

	"tilec/ir"
)

// A scan goes up the digits of its axis and down again. On the way up, each digit joins the totals of
// the groups that it tells apart: in registers, or with a shuffle for each bit of the lane. On the way
// down, each group gets all that precedes it. So only neighbours are ever joined, in their order.

func (d *distributor) scan(op *ir.Op) *tile {
	c, size := op.Combiner, op.Combiner.Size()
	whole, rows := frameOf(op.Layout), frameOf(op.Layout.Projection(op.Axes.Without(op.Axis)))
	before := slices.Concat(d.rows(op.Args[:size], rows, rows)...)
	if totals := op.Args[2*size:]; len(totals) > 0 {
		for row, waves := range d.rows(totals, d.tile(totals[0]).frame, rows) {
			before[row] = d.afterEarlierWaves(op, before[row], waves)
		}
	}

	var prefixes [][]tuple
	for row, own := range d.rows(op.Args[size:2*size], whole, rows) {
		inclusive := d.preceding(c, before[row], own, op.Layout.Along(op.Axis))
		for i := range inclusive {
			inclusive[i] = d.join(c, inclusive[i], own[i])
		}
		prefixes = append(prefixes, inclusive)
	}
	elements := make([]tuple, whole.size())
	for element := range elements {
		row := whole.rowOf(element, rows)
		elements[element], prefixes[row] = prefixes[row][0], prefixes[row][1:]
	}
	return d.yield(op, elements)
}

// afterEarlierWaves joins the totals of the waves before this one, which each hold consecutive indices.
func (d *distributor) afterEarlierWaves(op *ir.Op, before tuple, totals []tuple) tuple {
	wave := d.With(ir.Div, d.coordinate(op.Layout.Along(op.Axis)), op.Axis.Tile/len(totals))
	running := before
	for i, total := range totals[:len(totals)-1] {
		running = d.join(op.Combiner, running, total)
		before = d.selectTuple(d.With(ir.Le, wave, i), before, running)
	}
	return before
}

// preceding returns, for each of a thread's groups of indices, all that comes before it. The digits tell the groups apart.
func (d *distributor) preceding(c *ir.Combiner, before tuple, groups []tuple, digits ir.Digits) (prefixes []tuple) {
	if len(digits) == 0 || digits[0].Thread && digits[0].Place >= d.Target.WaveSize {
		return []tuple{before}
	}
	if digits[0].Thread {
		return d.precedingLanes(c, before, groups, digits)
	}
	runs := slices.Collect(slices.Chunk(groups, digits[0].Size))
	var totals []tuple
	for _, run := range runs {
		totals = append(totals, d.joinAll(c, run))
	}
	for i, prefix := range d.preceding(c, before, totals, digits[1:]) {
		for _, group := range runs[i] {
			prefixes, prefix = append(prefixes, prefix), d.join(c, prefix, group)
		}
	}
	return prefixes
}

// precedingLanes is preceding for the lowest bit of a digit that tells lanes apart.
func (d *distributor) precedingLanes(c *ir.Combiner, before tuple, groups []tuple, digits ir.Digits) []tuple {
	bit, rest := digits[0].Split(2)
	isLower := d.With(ir.Eq, d.With(ir.And, d.thread, bit.Place), 0)
	var others, totals []tuple
	for _, own := range groups {
		other := d.shuffled(own, bit.Place)
		others, totals = append(others, other), append(totals, d.joinLanes(c, own, other, bit.Place))
	}
	prefixes := d.preceding(c, before, totals, append(ir.Digits{rest}, digits[1:]...).Canonical())
	for i, prefix := range prefixes {
		prefixes[i] = d.selectTuple(isLower, prefix, d.join(c, prefix, others[i]))
	}
	return prefixes
}
