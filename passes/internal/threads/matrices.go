package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
)

// ldmatrix and stmatrix move four 8 × 8 matrices of 16-bit elements at once. Each lane gives the address
// of one row of 16 bytes, and holds one word of every matrix:
//
//	lane l addresses   row l % 8 of matrix l / 8
//	lane l holds       columns 2(l % 4) and 2(l % 4) + 1 of row l / 4, or the transpose of that
//
// So the functions here check that a layout holds its elements in that way, and derive from it a second
// layout, of the rows that the lanes address. The 16 × 16 A operand of mma.sync is one such set of four:
// the second matrix lies 8 rows below the first, and the third 8 columns to its right.

// loadMatrices reads an operand as 8×8 matrices of 16 bits, four at a time. It reports
// whether the target and the layout allow that.
func (d *distributor) loadMatrices(op *ir.Op, t *tile) bool {
	buffer := op.Buffer
	bits := buffer.Type.Bits()
	if !d.Target.MovesMatrices || len(buffer.Axes) != 2 || bits < 8 || bits > 32 {
		return false
	}
	swizzleSplitsRows := buffer.Swizzle.From != 0 && buffer.Swizzle.To < 4
	if buffer.Pitch() < 16 || swizzleSplitsRows {
		return false
	}
	loaded := d.loadUntransposed(op, t)
	if !loaded && bits < 32 {
		loaded = d.loadTransposed(op, t)
	}
	return loaded
}

// matrixWalk covers a tile with sets of four matrices. Side 0 is the buffer's contiguous axis.
type matrixWalk struct {
	rest  [2]ir.Digits // what is left to registers and waves, and which row each lane names
	steps [][2]int     // from the first matrix of a set to the second, and to the third
}

// step hands a register digit's lowest bit to the lanes that name the next matrices, if its weight is at least from.
func (w *matrixWalk) step(side, from int) {
	i := slices.IndexFunc(w.rest[side], func(d ir.Digit) bool { return !d.Thread && d.Size%2 == 0 && d.Weight >= from })
	if i < 0 || len(w.steps) == 2 {
		return
	}
	var step [2]int
	step[side] = w.rest[side][i].Weight
	_, w.rest[side][i] = w.rest[side][i].Split(2)
	w.rest[side], w.steps = append(w.rest[side], ir.Lanes(8<<len(w.steps), 2, step[side])), append(w.steps, step)
}

// loadMatrixSets reads all the sets, given where each element of a lane's word lies in its matrix.
func (d *distributor) loadMatrixSets(op *ir.Op, t *tile, w matrixWalk, transposed int64, within func(i int) [2]int) bool {
	if len(w.steps) < 2 {
		return false
	}
	axes, word := op.Buffer.Axes, 32/op.Buffer.Type.Bits()
	var groups [][]int
	for _, row := range w.rest[1].Offsets() {
		for _, col := range w.rest[0].Offsets() {
			group := make([]int, 4*word)
			for i := range group {
				for side, start := range []int{col, row} {
					group[i] += t.step(axes[side], start+within(i % word)[side]+i/word%2*w.steps[0][side]+i/word/2*w.steps[1][side])
				}
			}
			groups = append(groups, group)
		}
	}
	threads := ir.Layout{{Axis: axes[0], Digits: w.rest[0]}, {Axis: axes[1], Digits: w.rest[1]}}
	for _, access := range d.accessesOf(op.Buffer, t.frame, threads, groups) {
		at := d.sharedOffset(op.Buffer, d.slotOffset(op), threads, access)
		t.unpack(d.Builder, access.elements, d.Emit(simt.MatrixLoad, simt.Type{Elem: op.Type, Lanes: 4 * word}, transposed, at))
	}
	return true
}

// loadUntransposed serves a layout in which each quad of lanes holds 16 bytes of a row.
func (d *distributor) loadUntransposed(op *ir.Op, t *tile) bool {
	word := 32 / op.Buffer.Type.Bits()
	within, beyond := op.Layout.Along(op.Buffer.Axes[0]).Cut(4 * word)
	if !slices.Equal(within.Canonical(), ir.Digits{{Size: word, Weight: 1}, ir.Lanes(1, 4, word)}.Canonical()) {
		return false
	}
	w, rows, above := matrixWalk{rest: [2]ir.Digits{beyond}}, 1, 0
	for _, digit := range op.Layout.Along(op.Buffer.Axes[1]) {
		if digit.Thread && digit.Place < 32 {
			var low ir.Digit
			low, digit = digit.Split(min(digit.Size, 32/digit.Place))
			w.rest[1], rows, above = append(w.rest[1], ir.Lanes(low.Place/4, low.Size, low.Weight)), rows*low.Size, digit.Weight
		}
		w.rest[1] = append(w.rest[1], digit)
	}
	// The words come in the order that the instruction takes them: only its A has two rows.
	if d.isFirstOperand(op) {
		w.step(1, above)
	}
	for _, side := range []int{0, 1, 0} {
		w.step(side, 0)
	}
	if rows != 8 {
		return false
	}
	return d.loadMatrixSets(op, t, w, 0, func(i int) [2]int { return [2]int{i, 0} })
}

func (d *distributor) isFirstOperand(op *ir.Op) bool {
	return slices.ContainsFunc(edit.Find(d.Code.Body, ir.Dot), func(dot *ir.Op) bool { return dot.Args[0] == op })
}

// loadTransposed serves a layout whose threads hold neighbours along the buffer's other axis, by transposing.
func (d *distributor) loadTransposed(op *ir.Op, t *tile) bool {
	buffer := op.Buffer
	// A lane gets two rows of one unit; the lanes of a quad get successive pairs of rows.
	unit, inner, outer := 16/buffer.Type.Bits(), op.Layout.Along(buffer.Axes[0]), op.Layout.Along(buffer.Axes[1])
	run := outer.Contiguous()
	if inner.Contiguous() != unit || run%2 != 0 || len(outer) < 2 || outer[1] != ir.Lanes(1, 4, run) {
		return false
	}
	within, beyond := inner.Cut(8 * unit)
	if !slices.Equal(within.Canonical(), ir.Digits{{Size: unit, Weight: 1}, ir.Lanes(4, 8, unit)}.Canonical()) {
		return false
	}
	rows := slices.Concat(ir.Digits{{Size: run / 2, Weight: 2}, ir.Lanes(1, 2, 1), ir.Lanes(2, 4, run)}, outer[2:])
	w := matrixWalk{rest: [2]ir.Digits{beyond, rows}}
	if unit == 1 && d.isFirstOperand(op) { // its words alternate between two rows
		w.step(0, 0)
	}
	for _, side := range []int{1, 1, 0, 0} {
		w.step(side, 0)
	}
	return d.loadMatrixSets(op, t, w, 1, func(i int) [2]int { return [2]int{i % unit, i / unit} })
}

// storeMatrices stores a product's 16-bit results as 8×8 matrices, four at a time, which
// can also transpose them. It reports whether the layout allows that.
func (d *distributor) storeMatrices(buffer *ir.Buffer, slot *simt.Value, f frame, values []*simt.Value) bool {
	if !buffer.Hardware || buffer.Type.Bits() != 16 || len(f.layout) != 2 {
		return false
	}
	rows, cols := f.layout[0], f.layout[1]
	if rows.Digits.Contiguous() == 2 {
		rows, cols = cols, rows
	}
	doubles := func(d ir.Digit) bool { return !d.Thread && d.Weight == 8 && d.Size%2 == 0 }
	if len(rows.Digits) < 2 || rows.Digits[0] != ir.Lanes(4, 8, 1) || !doubles(rows.Digits[1]) ||
		len(cols.Digits) < 3 || cols.Digits[1] != ir.Lanes(1, 4, 2) || !doubles(cols.Digits[2]) {
		return false
	}
	// Each lane names one row of one matrix, as it lies in memory.
	rowLanes := append(ir.Digits{ir.Lanes(8, 2, 8)}, rows.Digits[1:]...)
	colLanes := append(ir.Digits{ir.Lanes(16, 2, 8)}, cols.Digits[2:]...)
	var transposed int64
	if buffer.Axes[0] == rows.Axis {
		colLanes, transposed = append(colLanes, ir.Lanes(1, 8, 1)), 1
	} else {
		rowLanes = append(rowLanes, ir.Lanes(1, 8, 1))
	}
	var groups [][]int
	for element := range f.size() {
		if row, col := f.offset(element, rows.Axis), f.offset(element, cols.Axis); row%16 == 0 && col%16 == 0 {
			group := make([]int, 8)
			for i := range group {
				group[i] = f.step(rows.Axis, row+i/2%2*8) + f.step(cols.Axis, col+i%2+i/4*8)
			}
			groups = append(groups, group)
		}
	}
	threads := ir.Layout{{Axis: rows.Axis, Digits: rowLanes}, {Axis: cols.Axis, Digits: colLanes}}
	for _, access := range d.accessesOf(buffer, f, threads, groups) {
		d.Do(simt.MatrixStore, transposed, d.sharedOffset(buffer, slot, threads, access), d.Pack(elementsAt(values, access.elements)))
	}
	return true
}
