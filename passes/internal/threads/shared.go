package threads

import (
	"fmt"
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
)

// sharedAccess is one vector access to a buffer. Its address is, in every thread, that of
// the element at anchor plus a constant, so that few addresses need registers.
type sharedAccess struct {
	elements []int
	anchor   []int // register offsets along the buffer's axes
	constant int
}

type patternKey struct {
	buffer *ir.Buffer
	layout string
}

// accessesOf addresses each group of elements by its first, with the threads' parts given by threads.
func (d *distributor) accessesOf(buffer *ir.Buffer, f frame, threads ir.Layout, groups [][]int) []sharedAccess {
	key := patternKey{buffer, fmt.Sprint(f.layout, threads)}
	if known := d.patterns[key]; known != nil {
		return known
	}
	parts := make([][]int, d.Threads)
	for thread := range parts {
		for _, axis := range buffer.Axes {
			parts[thread] = append(parts[thread], threads.Along(axis).Of(thread))
		}
	}
	coordinates := make([]int, len(buffer.Axes))
	offsetOf := func(thread int, registers []int) int {
		for i := range coordinates {
			coordinates[i] = parts[thread][i] + registers[i]
		}
		return buffer.Swizzle.Apply(buffer.Element(coordinates) * buffer.Type.Bits() / 8)
	}
	var accesses []sharedAccess
	var anchors [][]int
	for _, group := range groups {
		var here []int
		for _, axis := range buffer.Axes {
			here = append(here, f.offset(group[0], axis))
		}
		distance := func(thread int, anchor []int) int { return offsetOf(thread, here) - offsetOf(thread, anchor) }
		found := slices.IndexFunc(anchors, func(anchor []int) bool {
			first := distance(0, anchor)
			for thread := range d.Threads {
				if distance(thread, anchor) != first {
					return false
				}
			}
			return first >= 0
		})
		if found < 0 {
			found, anchors = len(anchors), append(anchors, here)
		}
		accesses = append(accesses, sharedAccess{group, anchors[found], distance(0, anchors[found])})
	}
	d.patterns[key] = accesses
	return accesses
}

// elementOffset is Buffer.Element in bytes, for coordinates known only at run time.
func (d *distributor) elementOffset(buffer *ir.Buffer, coordinates []*simt.Value) *simt.Value {
	if len(coordinates) == 0 {
		return d.Int(0)
	}
	row := d.Int(0)
	for i := len(coordinates) - 1; i > 0; i-- {
		row = d.Add(d.With(ir.Mul, row, buffer.Axes[i].Tile), coordinates[i])
	}
	row = d.Add(row, d.With(ir.Mul, d.With(ir.Div, coordinates[0], buffer.Panel()), buffer.Rows()))
	within := d.With(ir.Div, d.With(ir.Mul, d.With(ir.Rem, coordinates[0], buffer.Panel()), buffer.Type.Bits()), 8)
	return d.Add(d.With(ir.Mul, row, buffer.Pitch()), within)
}

// slotOffset returns where the slot of a Put, a Take or a copy begins.
func (d *distributor) slotOffset(op *ir.Op) *simt.Value {
	return d.With(ir.Add, d.With(ir.Mul, d.scalar(op.Args[0]), op.Buffer.SlotBytes()), op.Buffer.Offset)
}

func (d *distributor) sharedOffset(op *ir.Op, threads ir.Layout, access sharedAccess) *simt.Value {
	var coordinates []*simt.Value
	for i, axis := range op.Buffer.Axes {
		coordinates = append(coordinates, d.With(ir.Add, d.coordinate(threads.Along(axis)), access.anchor[i]))
	}
	offset := d.elementOffset(op.Buffer, coordinates)
	if s := op.Buffer.Swizzle; s.Bits > 0 {
		phase := d.With(ir.Rem, d.With(ir.Div, offset, 1<<s.From), 1<<s.Bits)
		offset = d.Apply(ir.Xor, offset.Type.Elem, offset, d.With(ir.Mul, phase, 1<<s.To))
	}
	return d.With(ir.Add, d.Add(offset, d.slotOffset(op)), access.constant)
}

func (d *distributor) vectorsOf(op *ir.Op, f frame) []sharedAccess {
	var inner *ir.Axis
	if len(op.Buffer.Axes) > 0 {
		inner = op.Buffer.Axes[0]
	}
	return d.accessesOf(op.Buffer, f, op.Layout, f.runs(inner, op.Buffer.Width(op.Layout)))
}

func (d *distributor) take(op *ir.Op) *tile {
	if op.Layout == nil && len(op.Axes) > 0 {
		return &tile{} // its product reads it in place
	}
	t := emptyTile(op.Layout)
	for _, access := range d.vectorsOf(op, t.frame) {
		typ := simt.Type{Elem: op.Type, Lanes: max(len(access.elements), 8/op.Type.Bits())}
		vector := d.Emit(simt.SharedLoad, typ, 0, d.sharedOffset(op, op.Layout, access))
		if first, inner := access.elements[0], op.Buffer.Axes; len(access.elements) < typ.Lanes {
			t.values[first] = d.nibble(vector, d.With(ir.Add, d.coordinate(op.Layout.Along(inner[0])), t.offset(first, inner[0])))
		} else {
			t.unpack(d.Builder, access.elements, vector)
		}
	}
	return t
}

func (d *distributor) put(op *ir.Op) {
	f := frameOf(op.Layout)
	values := d.tile(op.Args[1]).spread(f)
	d.When(d.isOwner(op.Layout), func() {
		if d.putMatrices(op, f, values) {
			return
		}
		for _, access := range d.vectorsOf(op, f) {
			d.Do(simt.SharedStore, 0, d.sharedOffset(op, op.Layout, access), d.Pack(pick(values, access.elements)))
		}
	}, nil)
}

// putMatrices stores a product's 16-bit results as 8×8 matrices, four at a time, which
// can also transpose them. It reports whether the layout allows that.
func (d *distributor) putMatrices(op *ir.Op, f frame, values []*simt.Value) bool {
	if !op.Buffer.Hardware || op.Buffer.Type.Bits() != 16 || len(op.Layout) != 2 {
		return false
	}
	lanes := func(place, size, weight int) ir.Digit {
		return ir.Digit{Thread: true, Place: place, Size: size, Weight: weight}
	}
	rows, cols := op.Layout[0], op.Layout[1]
	if rows.Digits.Contiguous() == 2 {
		rows, cols = cols, rows
	}
	doubles := func(d ir.Digit) bool { return !d.Thread && d.Weight == 8 && d.Size%2 == 0 }
	if len(rows.Digits) < 2 || rows.Digits[0] != lanes(4, 8, 1) || !doubles(rows.Digits[1]) ||
		len(cols.Digits) < 3 || cols.Digits[1] != lanes(1, 4, 2) || !doubles(cols.Digits[2]) {
		return false
	}
	// Each lane names one row of one matrix, as it lies in memory.
	rowLanes, colLanes := append(ir.Digits{lanes(8, 2, 8)}, rows.Digits[1:]...), append(ir.Digits{lanes(16, 2, 8)}, cols.Digits[2:]...)
	var transposed int64
	if op.Buffer.Axes[0] == rows.Axis {
		colLanes, transposed = append(colLanes, lanes(1, 8, 1)), 1
	} else {
		rowLanes = append(rowLanes, lanes(1, 8, 1))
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
	for _, access := range d.accessesOf(op.Buffer, f, threads, groups) {
		d.Do(simt.MatrixStore, transposed, d.sharedOffset(op, threads, access), d.Pack(pick(values, access.elements)))
	}
	return true
}

func (d *distributor) barrier() {
	if slices.ContainsFunc(edit.Find(d.Code.Body, ir.Put), func(put *ir.Op) bool { return put.Buffer.Hardware }) {
		d.Do(simt.ProxyFence, 0)
	}
	if d.Code.Body.Ops[0].Code == ir.Producer {
		d.Do(simt.Barrier, int64(d.Threads))
	} else {
		d.Do(simt.Barrier, 0)
	}
}
