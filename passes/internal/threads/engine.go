package threads

import (
	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

const signalBytes = 8

// followEarlierLaunch lets a launch begin before the one ahead of it has ended.
func (d *distributor) followEarlierLaunch() {
	if d.Target.CopyEngine {
		d.Do(simt.AwaitEarlier, 0)
		d.Do(simt.AdmitLater, 0)
	}
}

// specialized emits both roles, and returns the workgroup's size. The producer's group
// comes last, so that consumers' indices begin at 0.
func (d *distributor) specialized(producer, consumer *ir.Block) int {
	threads := d.Threads + plan.ProducerThreads
	thread, copies := d.Thread(threads), edit.Find(d.Code.Body, ir.CopyIn, ir.CopyOut)
	isProducer := d.With(ir.Eq, thread, d.Threads)
	d.When(isProducer, func() {
		ring := copies[0].Buffer.Ring
		for slot := range ring.Slots {
			d.Do(simt.SignalInit, 1, d.signalAt(ring, d.Int(slot), false))
			d.Do(simt.SignalInit, int64(d.Threads/d.Target.WaveSize*d.ClusterSize), d.signalAt(ring, d.Int(slot), true))
		}
		d.Do(simt.ProxyFence, 0)
		for _, op := range copies {
			if !d.Grouped {
				d.Do(simt.MapPrefetch, 0, d.mapAddress(d.tensorMap(op)))
			}
		}
	}, nil)
	if d.ClusterSize > 1 {
		d.Do(simt.ClusterBarrier, 0)
	} else {
		d.Do(simt.Barrier, 0)
	}
	d.followEarlierLaunch()
	// With one consumer group, every thread has all the registers that it can use.
	rebalance := plan.ConsumerRegisters(d.Target, d.Threads) > d.Target.UnitRegisters/threads
	group := d.Uniform(d.With(ir.Div, thread, plan.ProducerThreads))
	d.When(d.With(ir.Eq, group, d.Threads/plan.ProducerThreads), func() {
		if rebalance {
			d.Do(simt.ShrinkTo, int64(plan.ProducerRegisters(d.Threads)))
		}
		d.When(isProducer, func() { d.block(producer) }, nil)
	}, func() {
		if rebalance {
			d.Do(simt.GrowTo, int64(plan.ConsumerRegisters(d.Target, d.Threads)))
		}
		d.rereadThread()
		d.block(consumer)
	})
	if d.ClusterSize > 1 { // no workgroup may leave while another can still signal it
		d.Do(simt.ClusterBarrier, 0)
	}
	return threads
}

func (d *distributor) signalAt(ring *ir.Ring, slot *simt.Value, free bool) *simt.Value {
	offset := ring.Offset
	if free {
		offset += ring.Slots * signalBytes
	}
	return d.With(ir.Add, d.With(ir.Mul, slot, signalBytes), offset)
}

func (d *distributor) signal(op *ir.Op) {
	slot := d.scalar(op.Args[0])
	full, free := d.signalAt(op.Ring, slot, false), d.signalAt(op.Ring, slot, true)
	switch op.Code {
	case ir.Reserve: // a new signal counts as having completed the phase before its first
		d.Do(simt.SignalWait, 0, free, d.With(ir.Xor, d.scalar(op.Args[1]), 1))
		d.Do(simt.SignalExpect, int64(op.Ring.Bytes), full)
	case ir.Await:
		d.Do(simt.SignalWait, 0, full, d.scalar(op.Args[1]))
	default:
		lane := d.With(ir.Rem, d.thread, d.Target.WaveSize)
		args := []*simt.Value{free, d.With(ir.Lt, lane, d.ClusterSize)}
		if d.ClusterSize > 1 {
			args = append(args, d.With(ir.Rem, lane, d.ClusterSize))
		}
		d.Do(simt.SignalArrive, 0, args...)
	}
}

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
func (d *distributor) tensorMap(op *ir.Op) *abi.TensorMap {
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
	return m
}

func (d *distributor) copy(op *ir.Op) {
	if op.Code == ir.CopyIn {
		d.copyPanels(op)
		return
	}
	d.When(d.With(ir.Eq, d.thread, 0), func() {
		if op.Code == ir.Drain {
			d.Do(simt.CopyDrain, 0)
		} else {
			d.copyPanels(op)
		}
	}, nil)
}

func (d *distributor) copyPanels(op *ir.Op) {
	buffer, sharers := op.Buffer, d.sharers(op)
	tensorMap := d.mapAddress(d.tensorMap(op))
	if d.Grouped && op.Code == ir.CopyOut {
		d.Do(simt.MapAcquire, 0, tensorMap)
	}
	rank := d.With(ir.Rem, d.Pure(ir.Workgroup, simt.Of(elem.I32), 0).Know(0, simt.MaxSize, 1), sharers)
	row := d.With(ir.Mul, rank, buffer.Rows()/sharers)
	for first := 0; first < buffer.Axes[0].Tile; first += buffer.Panel() {
		args := []*simt.Value{tensorMap, d.Add(d.slotOffset(op), d.elementOffset(buffer, []*simt.Value{d.Int(first), row}))}
		if op.Code == ir.CopyIn {
			args = append(args, d.signalAt(buffer.Ring, d.scalar(op.Args[0]), false))
		}
		for i, dim := range mapOrder(op.Arg) {
			coordinate := d.scalar(op.Args[1+dim])
			switch {
			case i == 0:
				coordinate = d.With(ir.Div, d.With(ir.Add, coordinate, first), max(1, 8/buffer.Type.Bits()))
			case buffer.Dims[dim] != nil:
				coordinate = d.Add(coordinate, row)
			}
			args = append(args, coordinate)
		}
		if op.Code == ir.CopyOut {
			d.Do(simt.CopyOut, 0, args...)
		} else {
			d.Do(simt.CopyIn, int64(1<<sharers-1)*int64(min(sharers-1, 1)), args...)
		}
	}
}

// acquireMaps shows the engine the maps in a group's record, before a loop's copies use them.
func (d *distributor) acquireMaps(loop *ir.Op) {
	for _, op := range loop.Body.Ops {
		if op.Code == ir.CopyIn && d.Grouped {
			d.Do(simt.MapAcquire, 0, d.mapAddress(d.tensorMap(op)))
		}
	}
}
