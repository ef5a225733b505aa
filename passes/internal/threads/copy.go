package threads

import (
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/plan"
)

// sharers is how many workgroups each copy a part of a tile for all of them.
func (d *distributor) sharers(op *ir.Op) int {
	if op.Code == ir.CopyIn && d.Cluster != nil && !op.Buffer.Axes.Has(d.Cluster) {
		return d.ClusterSize
	}
	return 1
}

// mapOrder lists a tensor's dimensions as its map does, the contiguous one first.
func mapOrder(arg *ir.Arg) []int {
	order := []int{arg.Storage.Inner}
	for dim := len(arg.Shape) - 1; dim >= 0; dim-- {
		if dim != order[0] {
			order = append(order, dim)
		}
	}
	return order
}

// tensorMap describes a copy's tensor, with one panel as its box. 4-bit elements move as bytes.
func (d *distributor) tensorMap(op *ir.Op) *simt.Value {
	arg, buffer := op.Arg, op.Buffer
	m := &abi.TensorMap{ElementBytes: max(1, arg.Type.Bits()/8), Address: arg.Storage.Address, Swizzle: buffer.Pitch()}
	times := func(x *formula.Expr, factor, divisor int) *formula.Expr {
		return formula.Binary(formula.Div, formula.Binary(formula.Mul, x, formula.Int(factor)), formula.Int(divisor))
	}
	packed := max(1, 8/arg.Type.Bits())
	for i, dim := range mapOrder(arg) {
		extent, box := arg.Shape[dim], 1
		switch {
		case i == 0:
			extent, box = times(extent, 1, packed), buffer.Panel()/packed
		case buffer.Dims[dim] != nil:
			box = buffer.Rows() / d.sharers(op)
		}
		m.Extents, m.Box = append(m.Extents, extent), append(m.Box, box)
		if i > 0 { // the stride of a dimension with one index may be anything, but not in a map
			used := formula.Binary(formula.Mul, times(arg.Storage.Strides[dim], m.ElementBytes, packed), formula.Binary(formula.Gt, extent, formula.Int(1)))
			m.Strides = append(m.Strides, formula.Binary(formula.Max, used, formula.Int(16)))
		}
	}
	return d.mapAddress(m)
}

// panels visits each panel of a copy with its offset in the slot and its coordinates. The
// copy begins at the corner, moved by shift along the buffer's axes, and at a row of the slot.
func (d *distributor) panels(op *ir.Op, corner []*ir.Op, shift [2]*simt.Value, row *simt.Value, visit func(offset *simt.Value, coordinates []*simt.Value)) {
	buffer := op.Buffer
	for first := 0; first < buffer.Axes[0].Tile; first += buffer.Panel() {
		var coordinates []*simt.Value
		for i, dim := range mapOrder(op.Arg) {
			coordinate := d.scalar(corner[dim])
			switch {
			case i == 0:
				coordinate = d.With(ir.Div, d.With(ir.Add, d.Add(coordinate, shift[0]), first), max(1, 8/buffer.Type.Bits()))
			case buffer.Dims[dim] != nil:
				coordinate = d.Add(coordinate, shift[1])
			}
			coordinates = append(coordinates, coordinate)
		}
		visit(d.elementOffset(buffer, []*simt.Value{d.Int(first), row}), coordinates)
	}
}

func (d *distributor) copyIn(op *ir.Op) {
	buffer, sharers, tensorMap := op.Buffer, d.sharers(op), d.tensorMap(op)
	rank := d.With(ir.Rem, d.Pure(ir.Workgroup, simt.Of(elem.I32), 0).Know(0, simt.MaxSize, 1), sharers)
	row := d.With(ir.Mul, rank, buffer.Rows()/sharers)
	d.panels(op, op.Args[1:], [2]*simt.Value{d.Int(0), row}, row, func(offset *simt.Value, coordinates []*simt.Value) {
		args := []*simt.Value{tensorMap, d.Add(d.slotOffset(op), offset), d.signalAt(buffer.Ring, d.scalar(op.Args[0]), false)}
		d.Do(simt.CopyIn, int64(1<<sharers-1)*int64(min(sharers-1, 1)), append(args, coordinates...)...)
	})
}

// copyOut has each wave group send its part of a tile piece by piece, through slots of its
// own. So one group can store while another still multiplies.
func (d *distributor) copyOut(op *ir.Op) {
	buffer, whole := op.Buffer, frameOf(op.Layout)
	values, tensorMap := d.tile(op.Args[len(op.Args)-1]).spread(whole), d.tensorMap(op)
	var layout ir.Layout
	var pieces [2]ir.Digits
	for i, axis := range buffer.Axes {
		var within ir.Digits
		within, pieces[i] = op.Layout.Along(op.Axes[i]).Cut(axis.Tile)
		layout = append(layout, ir.AxisLayout{Axis: axis, Digits: within})
	}
	group := d.Uniform(d.With(ir.Div, d.thread, plan.GroupThreads))
	first, slots, piece := d.With(ir.Mul, group, plan.GroupThreads), buffer.Slots*plan.GroupThreads/d.Threads, frameOf(layout)
	meet := func() { d.Do(simt.GroupBarrier, plan.GroupThreads, group) }
	turn := 0
	for _, outer := range pieces[1].Offsets() {
		for _, inner := range pieces[0].Offsets() {
			elements := make([]int, piece.size())
			for i := range elements {
				elements[i] = whole.step(op.Axes[0], inner+piece.offset(i, buffer.Axes[0])) + whole.step(op.Axes[1], outer+piece.offset(i, buffer.Axes[1]))
			}
			slot := d.slotAt(buffer, d.With(ir.Add, d.With(ir.Mul, group, slots), turn%slots))
			if slots == 1 {
				d.inEachGroup(func() { d.Do(simt.CopyDrain, 0) })
				meet()
			}
			d.store(buffer, slot, piece, pick(values, elements))
			if d.Do(simt.ProxyFence, 0); slots > 1 { // the barrier then also says that the next slot is free
				d.inEachGroup(func() { d.Do(simt.CopyDrain, int64(slots-2)) })
			}
			meet()
			shift := [2]*simt.Value{d.With(ir.Add, d.partOf(first, pieces[0]), inner), d.With(ir.Add, d.partOf(first, pieces[1]), outer)}
			d.inEachGroup(func() {
				if d.Grouped && turn == 0 {
					d.Do(simt.MapAcquire, 0, tensorMap)
				}
				d.panels(op, op.Args, shift, d.Int(0), func(offset *simt.Value, coordinates []*simt.Value) {
					d.Do(simt.CopyOut, 0, slices.Concat([]*simt.Value{tensorMap, d.Add(slot, offset)}, coordinates)...)
				})
				d.Do(simt.CopyCommit, 0)
			})
			turn++
		}
	}
}

// inEachGroup has one thread of each wave group, always the same, do something.
func (d *distributor) inEachGroup(work func()) {
	wave := d.Uniform(d.With(ir.Div, d.thread, d.Target.WaveSize))
	d.When(d.With(ir.Eq, d.With(ir.Rem, wave, plan.GroupThreads/d.Target.WaveSize), 0), func() { d.byOneLane(work) }, nil)
}

// acquireMaps shows the engine the maps in a group's record, before a loop's copies use them.
func (d *distributor) acquireMaps(loop *ir.Op) {
	for _, op := range loop.Body.Ops {
		if op.Code == ir.CopyIn && d.Grouped {
			d.byOneLane(func() { d.Do(simt.MapAcquire, 0, d.tensorMap(op)) })
		}
	}
}
