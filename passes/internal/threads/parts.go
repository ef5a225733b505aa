package threads

import (
	"tilec/ir"
	"tilec/ir/simt"
)

// A buffer with PartBytes holds one stretch of its tile's bytes at a time. The stretches need not suit any
// layout: a vector that is in the part in all threads, or in none, costs nothing more, and any other is tested.

// inPart returns where a vector lies in a buffer that holds the part that op names, and whether it is in that part.
func (d *distributor) inPart(op *ir.Op, access sharedAccess) (offset, inside *simt.Value) {
	buffer, f, part := op.Buffer, frameOf(op.Layout), int(op.Bits)
	coordinates, threadsInside := make([]int, len(buffer.Axes)), 0
	for thread := range d.Step.Threads {
		for i, axis := range buffer.Axes {
			coordinates[i] = op.Layout.Along(axis).Of(thread) + f.offset(access.elements[0], axis)
		}
		if buffer.Element(coordinates)*buffer.Type.Bits()/8/buffer.PartBytes == part {
			threadsInside++
		}
	}
	if threadsInside == 0 {
		return nil, d.Bool(false)
	}
	inTile := d.sharedOffset(buffer, d.Int(0), op.Layout, access)
	offset = d.Add(d.slotOffset(op), d.With(ir.Rem, inTile, buffer.PartBytes))
	if threadsInside == d.Step.Threads {
		return offset, d.Bool(true)
	}
	return offset, d.With(ir.Eq, d.With(ir.Div, inTile, buffer.PartBytes), part)
}

func (d *distributor) partStore(op *ir.Op) {
	f := frameOf(op.Layout)
	values, owner := d.tile(op.Args[1]).spread(f), d.isOwner(op.Layout)
	for _, access := range d.vectorsOf(op.Buffer, f) {
		if offset, inside := d.inPart(op, access); !inside.Is(0) {
			d.When(d.And(inside, owner), func() {
				d.Do(simt.SharedStore, 0, offset, d.Pack(elementsAt(values, access.elements))).Shares = op.Buffer.Shares
			}, nil)
		}
	}
}

func (d *distributor) partLoad(op *ir.Op) *tile {
	t := emptyTile(op.Layout)
	t.values = d.tile(op.Args[1]).spread(t.frame)
	for _, access := range d.vectorsOf(op.Buffer, t.frame) {
		if offset, inside := d.inPart(op, access); !inside.Is(0) {
			vector := d.Emit(simt.SharedLoad, simt.Type{Elem: op.Type, Lanes: len(access.elements)}, 0, offset)
			for i, element := range access.elements {
				t.values[element] = d.Select(inside, d.Extract(vector, i), t.values[element])
			}
		}
	}
	return t
}
