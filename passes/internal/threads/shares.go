package threads

import (
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
)

// A share is written and read by threads of the same number, so it needs no layout in memory:
// the threads' first vectors lie side by side, then their second ones, and so on.

// shareVectors visits the vectors of a share's member, each with its place in the share.
func (d *distributor) shareVectors(op *ir.Op, f frame, t elem.Type, visit func(elements []int, own *simt.Value, constant int)) {
	const widest = 128 // bits
	width := edit.GCD(f.size(), widest/t.Bits())
	bytes := width * t.Bits() / 8
	for first := 0; first < f.size(); first += width {
		elements := make([]int, width)
		for i := range elements {
			elements[i] = first + i
		}
		visit(elements, d.With(ir.Mul, d.thread, bytes), d.Shares.Members[op.Bits]+first/width*bytes*d.Step.Threads)
	}
}

func (d *distributor) shareAddress(op *ir.Op) *simt.Value {
	return d.Assume(d.Add(d.scalar(op.Args[1]), d.Scale(d.Convert(d.scalar(op.Args[0]), elem.I64), int64(d.Shares.Bytes))), 0)
}

func (d *distributor) shareStore(op *ir.Op) {
	f := frameOf(op.Layout)
	values := d.tile(op.Args[2]).spread(f)
	d.shareVectors(op, f, op.Args[2].Type, func(elements []int, own *simt.Value, constant int) {
		if vector := d.Pack(elementsAt(values, elements)); op.Buffer != nil {
			d.Do(simt.ClusterStore, 0, d.With(ir.Add, d.Add(d.slotOffset(op), own), constant), vector)
		} else {
			d.Do(simt.GlobalStore, int64(constant), d.shareAddress(op), d.Int(0), own, d.Bool(true), vector)
		}
	})
}

func (d *distributor) shareLoad(op *ir.Op) *tile {
	t := emptyTile(op.Layout)
	d.shareVectors(op, t.frame, op.Type, func(elements []int, own *simt.Value, constant int) {
		if typ := (simt.Type{Elem: op.Type, Lanes: len(elements)}); op.Buffer != nil {
			t.unpack(d.Builder, elements, d.Emit(simt.SharedLoad, typ, 0, d.With(ir.Add, d.Add(d.slotOffset(op), own), constant)))
		} else {
			t.unpack(d.Builder, elements, d.Emit(simt.GlobalLoad, typ, int64(constant), d.shareAddress(op), d.Int(0), own, d.Bool(true)))
		}
	})
	return t
}
