package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
)

// takeMatrices reads an operand across its buffer's grain as transposed 8×8 matrices of
// 16 bits, four at a time. It reports whether the target and the layout allow that.
func (d *distributor) takeMatrices(op *ir.Op, t *tile) bool {
	buffer := op.Buffer
	if !d.Target.MovesMatrices || len(buffer.Axes) != 2 || buffer.Type.Bits() != 16 && buffer.Type.Bits() != 8 || buffer.Pitch() < 16 ||
		buffer.Swizzle.From != 0 && buffer.Swizzle.To < 4 {
		return false
	}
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
	// Each lane names one row of one matrix; the matrices are the next four places in registers.
	rest := [2]ir.Digits{beyond, slices.Concat(ir.Digits{{Size: run / 2, Weight: 2}}, outer[2:])}
	var steps [2][2]int
	found := 0
	for _, side := range []int{1, 0} {
		for i := 0; i < len(rest[side]) && found < 2; i++ {
			if digit := rest[side][i]; !digit.Thread && digit.Size%2 == 0 {
				_, rest[side][i] = digit.Split(2)
				rest[side], steps[found][side] = append(rest[side], ir.Lanes(8<<found, 2, digit.Weight)), digit.Weight
				found, i = found+1, i-1
			}
		}
	}
	if found < 2 {
		return false
	}
	var groups [][]int
	for _, row := range rest[1].Offsets() {
		for _, col := range rest[0].Offsets() {
			group := make([]int, 8*unit)
			for i := range group {
				first, second := i/(2*unit)%2, i/(4*unit)
				group[i] = t.step(buffer.Axes[0], col+i%unit+first*steps[0][0]+second*steps[1][0]) +
					t.step(buffer.Axes[1], row+i/unit%2+first*steps[0][1]+second*steps[1][1])
			}
			groups = append(groups, group)
		}
	}
	threads := ir.Layout{{Axis: buffer.Axes[0], Digits: rest[0]}, {Axis: buffer.Axes[1], Digits: append(rest[1], ir.Lanes(1, 2, 1), ir.Lanes(2, 4, run))}}
	for _, access := range d.accessesOf(buffer, t.frame, threads, groups) {
		at := d.sharedOffset(buffer, d.slotOffset(op), threads, access)
		t.unpack(d.Builder, access.elements, d.Emit(simt.MatrixLoad, simt.Type{Elem: op.Type, Lanes: len(access.elements)}, 0, at))
	}
	return true
}

// putMatrices stores a product's 16-bit results as 8×8 matrices, four at a time, which
// can also transpose them. It reports whether the layout allows that.
func (d *distributor) putMatrices(buffer *ir.Buffer, slot *simt.Value, f frame, values []*simt.Value) bool {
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
	rowLanes, colLanes := append(ir.Digits{ir.Lanes(8, 2, 8)}, rows.Digits[1:]...), append(ir.Digits{ir.Lanes(16, 2, 8)}, cols.Digits[2:]...)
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
		d.Do(simt.MatrixStore, transposed, d.sharedOffset(buffer, slot, threads, access), d.Pack(pick(values, access.elements)))
	}
	return true
}
