package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// tmaStore has each warpgroup send its part of a tile piece by piece, through slots of its own. So one warpgroup
// can store while another still multiplies. Small pieces go in batches, since each handover costs two barriers.
func (d *distributor) tmaStore(op *ir.Op) {
	buffer, whole := op.Buffer, frameOf(op.Layout)
	values, tensorMap := d.tile(op.Args[len(op.Args)-1]).spread(whole), d.tensorMap(op)
	var layout ir.Layout
	var pieces [2]ir.Digits
	for i, axis := range buffer.Axes {
		var within ir.Digits
		within, pieces[i] = op.Layout.Along(op.Axes[i]).Cut(axis.Tile)
		layout = append(layout, ir.AxisLayout{Axis: axis, Digits: within})
	}
	var corners [][2]int
	for _, outer := range pieces[1].Offsets() {
		for _, inner := range pieces[0].Offsets() {
			corners = append(corners, [2]int{inner, outer})
		}
	}
	group := d.warpgroup()
	first, slots, piece := d.With(ir.Mul, group, plan.WarpgroupThreads), buffer.Slots*plan.WarpgroupThreads/d.Step.Threads, frameOf(layout)
	for _, coordinate := range op.Args[:len(op.Args)-1] { // or each batch's conditional would work them out anew
		d.Pin(d.scalar(coordinate))
	}
	size := plan.BatchOfPieces(len(corners), slots, buffer.Bytes())
	batches, inFlight := edit.CeilDiv(len(corners), size), edit.CeilDiv(min(slots, len(corners)), size)
	if slots < len(corners) {
		inFlight = slots / size
	}
	for turn, batch := range slices.Collect(slices.Chunk(corners, size)) {
		pending := inFlight - 1
		if turn == 0 && batches%inFlight != 0 { // the tile before did not end with the last slots
			pending = 0
		}
		slotOf := func(i int) *simt.Value {
			return d.slotAt(buffer, d.With(ir.Add, d.With(ir.Mul, group, slots), turn%inFlight*size+i))
		}
		d.inEachWarpgroup(func() { d.Do(simt.TMAStoreWait, int64(pending)) })
		d.Do(simt.GroupBarrier, plan.WarpgroupThreads, group)
		for i, corner := range batch {
			elements := make([]int, piece.size())
			for j := range elements {
				for side, axis := range buffer.Axes {
					elements[j] += whole.step(op.Axes[side], corner[side]+piece.offset(j, axis))
				}
			}
			d.store(buffer, slotOf(i), piece, elementsAt(values, elements))
		}
		d.Do(simt.ProxyFence, 0)
		d.Do(simt.GroupBarrier, plan.WarpgroupThreads, group)
		d.inEachWarpgroup(func() {
			for i, corner := range batch {
				shift := [2]*simt.Value{d.With(ir.Add, d.partOf(first, pieces[0]), corner[0]), d.With(ir.Add, d.partOf(first, pieces[1]), corner[1])}
				d.panels(op, op.Args, shift, d.Int(0), func(offset *simt.Value, coordinates []*simt.Value) {
					d.Do(simt.TMAStore, 0, slices.Concat([]*simt.Value{tensorMap, d.Add(slotOf(i), offset)}, coordinates)...)
				})
			}
			d.Do(simt.TMAStoreCommit, 0)
		})
	}
}
