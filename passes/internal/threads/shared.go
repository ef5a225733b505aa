package threads

import (
	"fmt"
	"math/bits"
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/tiles"
)

// An element's offset in shared memory is its slot's, plus its swizzled place in the tile. A swizzle does not
// distribute over addition, so a thread's vectors are not simply one address plus constants. Instead each vector
// is tried against the addresses that are already held: it uses one whose distance from it is the same in all threads.
//
// With rows of 64 f16 and a swizzle over 8 rows, a thread's vectors in rows r and r + 8 lie 1024 bytes apart,
// and share an address. Those in columns c and c + 16 of one row lie ±32 bytes apart, depending on r, and do not.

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
	key := patternKey{buffer, fmt.Sprint(f.layout, threads, len(groups))}
	if known := d.patterns[key]; known != nil {
		return known
	}
	parts := make([][]int, max(d.Step.Threads, d.Step.ProducerThreads))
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
			for thread := range parts {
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
	if len(coordinates) == 1 && buffer.Ring == nil && !buffer.Exchange && buffer.Type.Bits() >= 8 { // its panels follow each other
		return d.With(ir.Mul, coordinates[0], buffer.Type.Bits()/8)
	}
	row := d.Int(0)
	for i := len(coordinates) - 1; i > 0; i-- {
		row = d.Add(d.With(ir.Mul, row, buffer.Axes[i].Tile), coordinates[i])
	}
	row = d.Add(row, d.With(ir.Mul, d.With(ir.Div, coordinates[0], buffer.Panel()), buffer.Rows()))
	within := d.With(ir.Div, d.With(ir.Mul, d.With(ir.Rem, coordinates[0], buffer.Panel()), buffer.Type.Bits()), 8)
	return d.Add(d.With(ir.Mul, row, buffer.Pitch()), within)
}

// slotOffset returns where the slot of a SharedStore, a SharedLoad or a copy begins.
func (d *distributor) slotOffset(op *ir.Op) *simt.Value {
	return d.slotAt(op.Buffer, d.scalar(op.Args[0]))
}

func (d *distributor) slotAt(buffer *ir.Buffer, slot *simt.Value) *simt.Value {
	return d.With(ir.Add, d.With(ir.Mul, slot, buffer.SlotBytes()), buffer.Offset)
}

func (d *distributor) sharedOffset(buffer *ir.Buffer, slot *simt.Value, threads ir.Layout, access sharedAccess) *simt.Value {
	var coordinates []*simt.Value
	for i, axis := range buffer.Axes {
		coordinates = append(coordinates, d.With(ir.Add, d.coordinate(threads.Along(axis)), access.anchor[i]))
	}
	offset := d.elementOffset(buffer, coordinates)
	return d.With(ir.Add, d.Add(d.swizzled(buffer, offset, offset), slot), access.constant)
}

// swizzled flips the bits of x that a buffer's swizzle flips at an offset.
func (d *distributor) swizzled(buffer *ir.Buffer, offset, x *simt.Value) *simt.Value {
	flips := d.Int(0)
	for from, to := buffer.Swizzle.From, buffer.Swizzle.To; from != 0; {
		first := bits.TrailingZeros(uint(from))
		count := bits.TrailingZeros(^uint(from >> first))
		flips = d.Add(flips, d.With(ir.Mul, d.With(ir.Rem, d.With(ir.Div, offset, 1<<first), 1<<count), 1<<to))
		from, to = from>>(first+count)<<(first+count), to+count
	}
	return d.Apply(ir.Xor, x.Type.Elem, x, flips)
}

func (d *distributor) vectorsOf(buffer *ir.Buffer, f frame) []sharedAccess {
	var inner *ir.Axis
	if len(buffer.Axes) > 0 {
		inner = buffer.Axes[0]
	}
	return d.accessesOf(buffer, f, f.layout, f.runs(inner, buffer.Width(f.layout)))
}

func (d *distributor) sharedLoad(op *ir.Op) *tile {
	if op.Flags&ir.InPlace != 0 {
		return &tile{} // its product reads it in place
	}
	t := emptyTile(op.Layout)
	asMatrices := d.loadMatrices(op, t)
	if asMatrices {
		return t
	}
	// A swizzle keeps whole what each access takes, and so also the 8 bytes that a lane names here.
	if rows := tiles.TransposedRows(d.Target, op.Buffer, op.Layout); rows != nil {
		typ := simt.Type{Elem: op.Type, Lanes: target.TransposedBits / op.Type.Bits()}
		for _, access := range d.accessesOf(op.Buffer, t.frame, rows, t.runs(op.Buffer.Axes[1], typ.Lanes)) {
			t.unpack(d.Builder, access.elements, d.Emit(simt.SharedLoad, typ, 1, d.sharedOffset(op.Buffer, d.slotOffset(op), rows, access)))
		}
		return t
	}
	for _, access := range d.vectorsOf(op.Buffer, t.frame) {
		typ := simt.Type{Elem: op.Type, Lanes: max(len(access.elements), 8/op.Type.Bits())}
		vector := d.Emit(simt.SharedLoad, typ, 0, d.sharedOffset(op.Buffer, d.slotOffset(op), op.Layout, access))
		if first, inner := access.elements[0], op.Buffer.Axes; len(access.elements) < typ.Lanes {
			t.values[first] = d.nibble(vector, d.With(ir.Add, d.coordinate(op.Layout.Along(inner[0])), t.offset(first, inner[0])))
		} else {
			t.unpack(d.Builder, access.elements, vector)
		}
	}
	return t
}

// gather reads the elements of a buffer that its operands name, neighbours together.
func (d *distributor) gather(op *ir.Op) *tile {
	t, buffer := emptyTile(op.Layout), op.Buffer
	if layout := buffer.CompactLayout(op.Layout); len(layout) > 1 {
		kept := d.sharedLoad(&ir.Op{Code: ir.SharedLoad, Type: op.Type, Axes: buffer.Axes, Layout: layout, Buffer: buffer, Args: op.Args[:1]})
		for element := range t.values {
			source := 0
			for i, c := range buffer.Compacts {
				source += kept.step(buffer.Axes[i], c.Index(t.offset(element, c.Axis)))
			}
			t.values[element] = kept.values[source]
		}
		return t
	}
	offsets := slices.Repeat([]*simt.Value{d.slotOffset(op)}, len(t.values))
	var indices [][]*simt.Value
	for _, index := range op.Args[1:] {
		indices = append(indices, d.tile(index).spread(t.frame))
	}
	coordinates := make([]*simt.Value, len(indices))
	for element := range offsets {
		for i := range coordinates {
			coordinates[i] = indices[i][element]
		}
		offsets[element] = d.Add(offsets[element], d.elementOffset(buffer, coordinates))
	}
	bytes, loaded := op.Type.Bits()/8, map[*simt.Value]*simt.Value{}
	for element, offset := range offsets {
		width := 1
		for 2*width*bytes <= int(min(16, offset.Align())) && slices.Contains(offsets, d.With(ir.Add, offset, width*bytes)) {
			width *= 2
		}
		if loaded[offset] == nil {
			vector := d.Emit(simt.SharedLoad, simt.Type{Elem: op.Type, Lanes: width}, 0, offset)
			for i := range width {
				loaded[d.With(ir.Add, offset, i*bytes)] = d.Extract(vector, i)
			}
		}
		t.values[element] = loaded[offset]
	}
	return t
}

// scatter writes the elements of a buffer that its operand names, those of a word together.
func (d *distributor) scatter(op *ir.Op) {
	f, bytes := frameOf(op.Layout), op.Buffer.Type.Bits()/8
	cells, values := d.tile(op.Args[1]).spread(f), d.tile(op.Args[2]).spread(f)
	unwritten := map[*simt.Value]*simt.Value{}
	for i, cell := range cells {
		unwritten[cell] = values[i]
	}
	write := func(first *simt.Value, count int) {
		var elements []*simt.Value
		for i := range count {
			elements = append(elements, unwritten[d.With(ir.Add, first, i)])
		}
		if first.Align() < int64(count) || slices.Contains(elements, nil) {
			return
		}
		d.Do(simt.SharedStore, 0, d.Add(d.slotOffset(op), d.With(ir.Mul, first, bytes)), d.Pack(elements))
		for i := range count {
			delete(unwritten, d.With(ir.Add, first, i))
		}
	}
	d.When(d.isOwner(op.Layout), func() {
		for count := 4 / bytes; count > 0; count /= 2 {
			for _, cell := range cells {
				write(cell, count)
			}
		}
	}, nil)
}

func (d *distributor) sharedStore(op *ir.Op) {
	f := frameOf(op.Layout)
	values := d.tile(op.Args[1]).spread(f)
	d.When(d.isOwner(op.Layout), func() { d.store(op.Buffer, d.slotOffset(op), f, values) }, nil)
}

func (d *distributor) store(buffer *ir.Buffer, slot *simt.Value, f frame, values []*simt.Value) {
	asMatrices := d.storeMatrices(buffer, slot, f, values)
	if asMatrices {
		return
	}
	for _, access := range d.vectorsOf(buffer, f) {
		store := d.Do(simt.SharedStore, 0, d.sharedOffset(buffer, slot, f.layout, access), d.Pack(elementsAt(values, access.elements)))
		store.Shares = buffer.Shares
	}
}

func (d *distributor) barrier() {
	if slices.ContainsFunc(edit.Find(d.Code.Body, ir.SharedStore), func(store *ir.Op) bool { return store.Buffer.Hardware }) {
		d.Do(simt.ProxyFence, 0)
	}
	barrier := d.Do(simt.Barrier, 0)
	if d.Code.Body.Ops[0].Code == ir.Producer {
		barrier.Imm = int64(d.Step.Threads)
	}
	touched := map[*ir.Arg]bool{}
	for _, access := range edit.Find(d.Code.Body, ir.Read, ir.Write, ir.WriteAdd) {
		if touched[access.Arg] && access.Arg.Access != ir.In || access.Arg.Access == ir.InOut {
			barrier.Flags = simt.OrdersGlobal
		}
		touched[access.Arg] = true
	}
}
