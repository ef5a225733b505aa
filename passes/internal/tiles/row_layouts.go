package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// A kernel without products that reduces whole rows gives each row few lanes, and keeps a row in the same lanes in
// all its tiles. For the top 8 of 128, with 32 rows and 256 threads:
//
//	[s, e]   s: 32 threads    e: 4 in registers × 8 lanes × 4 in registers
//	[s, r]   s: the same      r: the same 8 lanes
//
// So a reduction takes three shuffles, and its result is where the next tile needs it.

// heldRows lists the axes of a fixed length that a kernel without products reduces.
func heldRows(body *ir.Block) (axes ir.Axes) {
	if len(edit.Find(body, ir.Dot)) > 0 {
		return nil
	}
	body.Walk(func(op *ir.Op) {
		if (op.Code.IsReduction() || op.Code == ir.Scan) && op.Axis.Fixed != 0 {
			axes = axes.Union(ir.Axes{op.Axis})
		}
	})
	return axes
}

// longestRow returns the largest tile among those of some axes that are held rows, or 0.
func (l *layouter) longestRow(axes ir.Axes) (tile int) {
	for _, axis := range axes {
		if l.heldRows.Has(axis) {
			tile = max(tile, axis.Tile)
		}
	}
	return tile
}

// blockedByRows is the layout of an anchor whose axes follow memory in this order.
func (l *layouter) blockedByRows(order ir.Axes, width, least int) ir.Layout {
	first, rows, threads := order[0], order[1:], l.Step.Threads
	for _, a := range l.anchors {
		isOtherRow := l.heldRows.Has(a.fastest) && first.Fixed != 0 && first.Tile <= a.fastest.Tile && least == 1
		if !isOtherRow || len(rows) == 0 || len(a.layout) != len(order) || !a.layout.Axes().Without(a.fastest).Covers(rows) {
			continue
		}
		digits := a.layout.Along(a.fastest)
		if at := slices.IndexFunc(digits, func(d ir.Digit) bool { return d.Thread }); at >= 0 {
			lanes := digits[at]
			lanes.Size = edit.GCD(lanes.Size, first.Tile)
			lanes.Weight = first.Tile / lanes.Size
			along := ir.AxisLayout{Axis: first, Digits: ir.Digits{{Size: lanes.Weight, Weight: 1}, lanes}.Canonical()}
			return append(ir.Layout{along}, a.layout.Projection(rows)...)
		}
	}
	if !l.heldRows.Has(first) {
		return blocked(order, width, least, nil, threads)
	}
	count := 1
	for _, axis := range rows {
		count *= axis.Tile
	}
	return blockedWithin(order, width, least, nil, threads, plan.ThreadsAlongRow(threads, count, width))
}
