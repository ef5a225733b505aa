package tiles

import (
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// A blocked layout is built from the fastest axis outwards. Each thread first takes one vector of
// neighbours. The threads then cover as much of each axis as they can, and what is left of the tile
// repeats in registers. For a tile of 32 rows × 64 columns, vectors of 8, and 128 threads:
//
//	columns   64 = 8 in registers × 8 threads
//	rows      32 = 16 threads × 2 in registers
//
// So 8 neighbouring threads move one whole row, and their accesses coalesce.

const vectorBits = 128

// blocked distributes a tile over threads for coalesced access. Each thread holds up to width
// neighbours along the first axis, and neighbouring threads follow the order of the axes.
// If across is set, each also holds neighbours along it, to transpose them in registers.
func blocked(order ir.Axes, width, least int, across *ir.Axis, threads int) ir.Layout {
	return blockedWithin(order, width, least, across, threads, threads)
}

// blockedWithin is blocked with a limit on the threads along the first axis.
func blockedWithin(order ir.Axes, width, least int, across *ir.Axis, threads, alongFirst int) ir.Layout {
	if len(order) == 0 {
		return ir.Layout{}
	}
	elements := 1
	for _, axis := range order {
		elements *= axis.Tile
	}
	each := elements / edit.GCD(elements, threads)
	runs := map[*ir.Axis]int{order[0]: edit.GCD(order[0].Tile, max(edit.GCD(width, each), least))}
	if across != nil {
		runs[order[0]] = plan.PatchWidth(runs[order[0]], each)
		runs[across] = edit.GCD(edit.GCD(across.Tile, width), max(1, each/runs[order[0]]))
	}
	layout, covered, place := make(ir.Layout, len(order)), make([]int, len(order)), 1
	for i, axis := range order {
		covered[i] = max(runs[axis], 1)
		layout[i] = ir.AxisLayout{Axis: axis, Digits: ir.Digits{{Size: covered[i], Weight: 1}}}
	}
	// Powers of two come first, so that no digit straddles a wave at an odd place.
	for _, available := range []int{threads & -threads, threads / (threads & -threads)} {
		if available%2 == 1 {
			place = threads & -threads
		}
		for i, axis := range order {
			size := edit.GCD(available, axis.Tile/covered[i])
			if i == 0 {
				size = edit.GCD(size, alongFirst)
			}
			layout[i].Digits = append(layout[i].Digits, ir.Digit{Thread: true, Place: place, Size: size, Weight: covered[i]})
			place, available, covered[i] = place*size, available/size, covered[i]*size
		}
	}
	for i, axis := range order {
		layout[i].Digits = append(layout[i].Digits, ir.Digit{Size: axis.Tile / covered[i], Weight: covered[i]}).Canonical()
	}
	return layout
}

// memoryOrder lists some axes as an access walks them, the fastest first.
func memoryOrder(access *ir.Op, axes ir.Axes) ir.Axes {
	var order ir.Axes
	if inner := access.Contiguity.Walked(); axes.Has(inner) {
		order = ir.Axes{inner}
	}
	for _, subscript := range slices.Backward(edit.Subscripts(access)) {
		order = order.Union(subscript.Axes.Without(subscript.Axes.Without(axes...)...))
	}
	return order.Union(axes)
}

// widthOf is how many indices a thread should hold side by side, for an access to cover whole vectors.
func widthOf(access *ir.Op) int {
	width := min(access.Arg.Storage.Align, vectorBits/access.Arg.Type.Bits())
	return width / edit.GCD(width, max(1, access.Contiguity.Stride))
}

// noteMultiple records a power of two that divides an extent, and what follows for N if that is 2 * N or the like.
func (t *tiler) noteMultiple(extent *formula.Expr, multiple int) {
	t.multiples[extent.String()] = max(t.multiples[extent.String()], multiple)
	if extent.Op != formula.Mul {
		return
	}
	factor, rest := extent.X, extent.Y
	if factor.Op != formula.Number {
		factor, rest = rest, factor
	}
	if factor.Op == formula.Number {
		t.noteMultiple(rest, multiple/edit.GCD(multiple, int(factor.Value)))
	}
}

// mainRead returns the read that matters most to a tile's memory traffic, or nil.
func mainRead(value *ir.Op, axes ir.Axes) (main *ir.Op) {
	for _, op := range edit.Inputs(value) {
		if op.Code == ir.Read && op.Axes.Covers(axes) && (main == nil || !axes.Has(main.Contiguity.Dense())) {
			main = op
		}
	}
	return main
}

// stagingLayout is the layout in which threads compute what they store in an operand's buffer.
func stagingLayout(store *ir.Op, threads int) ir.Layout {
	axes, word := store.Buffer.Axes, 32/store.Buffer.Type.Bits()
	read := mainRead(store.Args[1], axes)
	if read == nil {
		return blocked(axes, 4*word, 1, nil, threads)
	}
	order, width := memoryOrder(read, axes), max(widthOf(read), word)
	if c := read.Contiguity; c.Period > 1 && axes.Has(c.Axis) { // a thread takes the elements of whole words
		order, width = ir.Axes{c.Axis}.Union(order), max(c.Period, word)
	}
	if order[0] == axes[0] {
		return blocked(order, width, 1, nil, threads)
	}
	return blocked(order, width, 1, axes[0], threads)
}

// rowsAsRead deals a buffer's rows to the lanes that store them as its product deals them to those that read.
// Where a thread stores several vectors of a row, as of unpacked weights, few lanes cover a row. Their stores then
// need the swizzle too, which can part rows that lie 1 apart or 8 apart, but not both.
func (l *layouter) rowsAsRead(buffer *ir.Buffer, layout ir.Layout) ir.Layout {
	if !l.Target.KeepsOrder || len(layout) != 2 || layout[0].Axis != buffer.Axes[0] ||
		layout[0].Digits.Contiguous()*buffer.Type.Bits() <= vectorBits || len(layout[1].Digits) == 0 {
		return layout
	}
	rows := layout[1].Digits[0]
	for _, dot := range edit.Find(l.Code.Body, ir.Dot) {
		for side, spread := range []ir.Spread{dot.Product.M, dot.Product.N} {
			inWave := edit.GCD(rows.Size, max(1, l.Target.WaveSize/max(1, rows.Place)))
			if dot.Args[side].Buffer != buffer || !rows.Thread || spread.Low != 1 || inWave%spread.Near != 0 {
				continue
			}
			own, rest := rows.Split(inWave)
			apart, between := own.Split(inWave / spread.Near)
			apart.Weight, between.Weight = spread.Near, 1
			layout[1].Digits = append(ir.Digits{apart, between, rest}, layout[1].Digits[1:]...).Canonical()
			return layout
		}
	}
	return layout
}
