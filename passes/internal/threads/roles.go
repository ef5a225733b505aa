package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

const mbarrierBytes = 8

// byOneLane has one lane of each wave, always the same, do something.
func (d *distributor) byOneLane(work func()) {
	d.When(d.Emit(simt.Elect, simt.Of(elem.Bool), 0), work, nil)
}

// specialized emits both roles, and returns the workgroup's size. The producer's waves
// come last, so that consumers' indices begin at 0.
func (d *distributor) specialized(producer, consumer *ir.Block, prelude []*ir.Op) int {
	threads, rebalance := d.Step.Threads+d.Step.ProducerThreads, d.Step.ConsumerRegisters > 0
	if rebalance { // registers are traded by whole warpgroups
		threads = d.Step.Threads + plan.WarpgroupThreads
	}
	wave, producerWave := d.Uniform(d.With(ir.Div, d.Thread(threads), d.Target.WaveSize)), d.Step.Threads/d.Target.WaveSize
	isProducer := d.With(ir.Eq, wave, producerWave)
	d.isFirstProducer = isProducer
	// The launches after a stream of weights begin when its last copy has. If they began at once, their own
	// preludes would take its bandwidth, and be evicted by it: 2 to 5 µs in each layer of a model on an H100.
	streamsWeights := len(prelude) > 0
	if !streamsWeights {
		d.Do(simt.LaunchDependents, 0)
	}
	d.When(isProducer, func() { d.byOneLane(d.prepareCopies) }, nil)
	if d.Step.WorkgroupsInCluster() > 1 {
		d.Do(simt.ClusterBarrier, 0)
	} else {
		d.Do(simt.Barrier, 0)
	}
	for _, role := range prelude { // by a consumer, which is idle, and on another SIMD than the producer
		d.When(d.With(ir.Eq, wave, 1%producerWave), func() { d.byOneLane(func() { d.block(role.Body) }) }, nil)
	}
	if !streamsWeights {
		d.Do(simt.WaitForPrerequisites, 0)
	}
	d.When(d.With(ir.Lt, wave, producerWave), func() {
		if rebalance {
			d.Do(simt.GrowTo, int64(d.Step.ConsumerRegisters))
		}
		if streamsWeights {
			d.Do(simt.WaitForPrerequisites, 0)
		}
		d.rereadThread()
		d.withTurns(consumer)
	}, func() {
		if rebalance {
			d.Do(simt.ShrinkTo, int64(d.Step.ProducerRegisters))
		}
		if d.Step.ProducerThreads > d.Target.WaveSize {
			isProducer = d.Bool(true)
		}
		d.When(isProducer, func() {
			d.producing = true
			d.rereadThread()
			d.block(producer)
			if streamsWeights {
				d.Do(simt.LaunchDependents, 0)
			}
		}, nil)
	})
	if streamsWeights {
		awaitLate(d.Last().Else)
	}
	if d.Step.ClusterSize > 1 { // no workgroup may leave while another can still arrive on its mbarriers
		d.Do(simt.ClusterBarrier, 0)
	}
	return threads
}

func (d *distributor) prepareCopies() {
	if !d.Grouped {
		for _, m := range d.tensorMaps(ir.TMALoad, ir.TMAStore) {
			d.Do(simt.MapPrefetch, 0, m)
		}
	}
	var rings []*ir.Ring
	for _, acquire := range edit.Find(d.Code.Body, ir.ProducerAcquire) {
		if !slices.Contains(rings, acquire.Ring) {
			rings = append(rings, acquire.Ring)
		}
	}
	for _, ring := range rings {
		fillers := 1 // which says how many bytes TMA will bring
		if d.isFilled(ring, ir.ByCopies) {
			fillers += d.Step.ProducerThreads
		}
		if d.isFilled(ring, ir.ByStores) {
			fillers += d.Step.ProducerThreads / d.Target.WaveSize
		}
		readers := d.Step.Threads / d.Target.WaveSize * d.Step.ClusterSize
		if ring.ReadByProducer {
			readers += d.Step.ProducerThreads / d.Target.WaveSize
		}
		for slot := range ring.Slots {
			d.Do(simt.MbarrierInit, int64(fillers), d.mbarrierAt(ring, d.Int(slot), false))
			d.Do(simt.MbarrierInit, int64(readers), d.mbarrierAt(ring, d.Int(slot), true))
		}
	}
	d.Do(simt.MbarrierFence, 0)
}

// mbarrierAt returns the offset of the mbarrier that says a slot is full, or of the one that says it is free.
func (d *distributor) mbarrierAt(ring *ir.Ring, slot *simt.Value, free bool) *simt.Value {
	offset := ring.Offset
	if free {
		offset += ring.Slots * mbarrierBytes
	}
	return d.With(ir.Add, d.With(ir.Mul, slot, mbarrierBytes), offset)
}

// isFilled reports whether some buffer of a ring is filled in one of the given ways.
func (d *distributor) isFilled(ring *ir.Ring, ways ...ir.Fill) bool {
	return slices.ContainsFunc(edit.Find(d.Code.Body, ir.AsyncCopy, ir.SharedStore, ir.Claim), func(op *ir.Op) bool {
		return op.Buffer.Ring == ring && slices.Contains(ways, op.Buffer.Fill)
	})
}

// byFirstProducer has the producer's first wave do something.
func (d *distributor) byFirstProducer(work func()) {
	if d.Step.ProducerThreads == d.Target.WaveSize {
		work()
		return
	}
	d.When(d.isFirstProducer, work, nil)
}

// byFillers has the waves that fill a ring wait. One that never arrives could fall two phases behind.
func (d *distributor) byFillers(ring *ir.Ring, wait func()) {
	if d.isFilled(ring, ir.ByCopies, ir.ByStores) {
		wait()
	} else {
		d.byFirstProducer(wait)
	}
}

// awaitAllSlots waits for each slot as its next acquire would. Those before the next one are a lap ahead.
func (d *distributor) awaitAllSlots(op *ir.Op) {
	next, phase := d.scalar(op.Args[0]), d.scalar(op.Args[1])
	d.Do(simt.LaunchDependents, 0) // the last copy has begun
	d.byFillers(op.Ring, func() {
		for slot := range op.Ring.Slots {
			parity := d.Select(d.With(ir.Lt, next, slot+1), d.With(ir.Xor, phase, 1), phase)
			d.Do(simt.MbarrierWait, 0, d.mbarrierAt(op.Ring, d.Int(slot), true), parity)
		}
	})
}

// synchronizeRing emits a producer's acquire or commit, or a consumer's wait or release.
func (d *distributor) synchronizeRing(op *ir.Op) {
	slot, ring := d.scalar(op.Args[0]), op.Ring
	full, free := d.mbarrierAt(ring, slot, false), d.mbarrierAt(ring, slot, true)
	lane := d.With(ir.Rem, d.thread, d.Target.WaveSize)
	switch op.Code {
	case ir.ProducerAcquire:
		// A new mbarrier counts as having completed the phase before its first.
		d.byFillers(ring, func() { d.Do(simt.MbarrierWait, 0, free, d.With(ir.Xor, d.scalar(op.Args[1]), 1)) })
		d.byFirstProducer(func() { d.byOneLane(func() { d.Do(simt.MbarrierExpect, int64(op.Bits), full) }) })
	case ir.ProducerCommit:
		if d.isFilled(ring, ir.ByCopies) {
			d.Do(simt.MbarrierArriveOnCopy, 0, full)
		}
		if d.isFilled(ring, ir.ByStores) {
			d.Do(simt.WaveBarrier, 0)
			d.Do(simt.MbarrierArrive, 0, full, d.With(ir.Lt, lane, 1))
		}
	case ir.ConsumerWait:
		d.Do(simt.MbarrierWait, 0, full, d.scalar(op.Args[1]))
		crossesProxies := func(load *ir.Op) bool {
			return load.Buffer.Ring == ring && load.Flags&ir.InPlace != 0 && load.Buffer.Contents().Fill != ir.ByTMA
		}
		if slices.ContainsFunc(edit.Find(d.Code.Body, ir.SharedLoad), crossesProxies) {
			d.Do(simt.ProxyFence, 0) // threads wrote it through the generic proxy, and wgmma reads through the async one
		}
	default:
		fills := d.fillsThatThreadsRead(op)
		if slices.Contains(fills, ir.ByTMA) { // or the TMA copy that refills the slot could overtake those loads
			d.Do(simt.ProxyFence, 0)
		}
		if len(fills) > 0 { // one lane arrives for all, and lanes need not run in step
			d.Do(simt.WaveBarrier, 0)
		}
		args := []*simt.Value{free, d.With(ir.Lt, lane, d.Step.ClusterSize)}
		if d.Step.ClusterSize > 1 {
			args = append(args, d.With(ir.Rem, lane, d.Step.ClusterSize))
		}
		d.Do(simt.MbarrierArrive, 0, args...)
	}
}

// fillsThatThreadsRead lists how the memory is filled that threads load from between a release and
// the wait before it. Such loads go through the generic proxy, and TMA through the async proxy.
func (d *distributor) fillsThatThreadsRead(release *ir.Op) (fills []ir.Fill) {
	for _, op := range edit.Find(d.Code.Body, ir.ConsumerWait, ir.SharedLoad, ir.Gather, ir.Claimed, ir.ConsumerRelease) {
		switch {
		case op == release:
			return fills
		case op.Code == ir.ConsumerWait && op.Ring == release.Ring:
			fills = nil
		case op.Buffer != nil && op.Buffer.Ring == release.Ring && op.Flags&ir.InPlace == 0:
			fills = append(fills, op.Buffer.Contents().Fill)
		}
	}
	return fills
}
