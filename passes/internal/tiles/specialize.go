package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// Specialize splits a kernel with rings into two roles. The producer fills the rings' buffers, with
// all the loads and arithmetic that this takes, and the consumers do the rest.
//
// First each block that fills a ring's buffers takes the ring's next slot, and gives it back after
// its last reader. Then the program is copied, and each copy keeps only its role's effects:
//
//	producer                    consumer
//	loop                        loop
//	  producer.acquire &K         consumer.wait &K
//	  tma.load #k                 s = dot(q, #k)
//	                              consumer.release &K
//	  producer.acquire &V         consumer.wait &V
//	  tma.load #v                 o = dot(softmax(s), #v)
//	                              consumer.release &V
//
// Both walk the same loops, so they agree on the slots, through any number and nest of loops. The
// chooser gives a block that lies within another's use of a ring a different ring, so neither waits for ever.
func Specialize(u *Unit) error {
	var rings []*ir.Ring
	u.Code.Body.Walk(func(op *ir.Op) {
		if fillsRing(op) && !slices.Contains(rings, op.Buffer.Ring) {
			rings = append(rings, op.Buffer.Ring)
		}
	})
	if len(rings) == 0 {
		return nil
	}
	b, tail := &edit.Builder{Span: u.Code.Span}, &edit.Builder{Span: u.Code.Span}
	for _, ring := range rings {
		cursor := ringCursor{ring: ring, slot: b.Declare("slot", b.Int(0)), phase: b.Declare("phase", b.Int(0))}
		cursor.assignSlots(u.Code.Body)
		// A release from another workgroup faults if it finds this one gone, and the cluster's last barrier can overtake it.
		if u.Step.ClusterSize > 1 {
			tail.Op(ir.ProducerTail, elem.None, tail.Assume(tail.Get(cursor.slot), ring.Slots), tail.Get(cursor.phase)).Ring = ring
		}
	}
	consumer := &ir.Block{Ops: slices.Concat(b.Ops, u.Code.Body.Ops, tail.Ops)}
	producer := edit.Copies{}.Block(consumer)
	edit.Filter(consumer, func(op *ir.Op) bool { return !isProducers(op) })
	edit.Filter(producer, func(op *ir.Op) bool {
		return isProducers(op) || !isConsumers(op) || op.Ring != nil && op.Ring.ReadByProducer
	})
	if stores := edit.Find(consumer, ir.TMAStore); len(stores) > 0 {
		consumer.Ops = append(consumer.Ops, &ir.Op{Code: ir.TMAStoreWait, Span: stores[0].Span})
	}
	edit.DCE(consumer)
	edit.DCE(producer)
	for _, loop := range edit.Find(producer, ir.Loop) {
		loads := len(edit.Find(loop.Body, ir.Read)) > 0
		copiesMuch := u.Step.ProducerThreads != u.Target.WaveSize && len(edit.Find(loop.Body, ir.AsyncCopy)) > 0
		if !loads && !copiesMuch { // it has no addresses worth keeping
			loop.Flags &^= ir.Hot
		}
	}
	u.Code.Body = &ir.Block{Ops: []*ir.Op{{Code: ir.Producer, Body: producer}, {Code: ir.Consumer, Body: consumer}}}
	if prelude := u.preludeOf(producer); prelude != nil {
		u.Code.Body.Ops = append(u.Code.Body.Ops, &ir.Op{Code: ir.Prelude, Body: prelude})
	}
	return nil
}

func fillsRing(op *ir.Op) bool {
	switch op.Code {
	case ir.TMALoad, ir.AsyncCopy:
		return true
	case ir.SharedStore, ir.Claim:
		return op.Buffer.Fill == ir.ByStores
	}
	return false
}

func isProducers(op *ir.Op) bool {
	return fillsRing(op) || slices.Contains([]ir.Code{ir.ProducerAcquire, ir.ProducerCommit, ir.ProducerTail, ir.CloseTally}, op.Code)
}

func isConsumers(op *ir.Op) bool {
	return slices.Contains([]ir.Code{
		ir.ConsumerWait, ir.ConsumerRelease, ir.SharedStore, ir.Barrier, ir.TMAStore, ir.Write, ir.WriteAdd,
		ir.ShareStore, ir.ClusterMeet, ir.OpenTally,
	}, op.Code)
}

// ringCursor is the slot that comes next, and the phase that tells one lap from another.
type ringCursor struct {
	ring        *ir.Ring
	slot, phase *ir.Var
}

func (r ringCursor) isFill(op *ir.Op) bool { return fillsRing(op) && op.Buffer.Ring == r.ring }

// assignSlots has each block that fills the ring use one slot of it.
func (r ringCursor) assignSlots(block *ir.Block) {
	first := slices.IndexFunc(block.Ops, r.isFill)
	if first < 0 {
		for _, op := range block.Ops {
			if op.Body != nil {
				r.assignSlots(op.Body)
			}
		}
		return
	}
	head := &edit.Builder{Span: block.Ops[first].Span}
	slot, phase := head.Assume(head.Get(r.slot), r.ring.Slots), head.Get(r.phase)
	acquire := head.Op(ir.ProducerAcquire, elem.None, slot, phase)
	acquire.Ring = r.ring
	commit := &edit.Builder{Span: head.Span}
	commit.Op(ir.ProducerCommit, elem.None, slot).Ring = r.ring
	if r.ring.ReadByProducer { // which would otherwise wait for its own commit
		commit.Op(ir.ConsumerWait, elem.None, slot, phase).Ring = r.ring
	} else {
		head.Op(ir.ConsumerWait, elem.None, slot, phase).Ring = r.ring
	}

	lastFill, lastUse := r.useSlot(block, slot)
	for _, op := range block.Ops {
		if op.Code == ir.TMALoad && r.isFill(op) && op.Bits == 0 {
			acquire.Bits += uint64(op.Buffer.Bytes())
		}
	}
	r.ring.Bytes = max(r.ring.Bytes, int(acquire.Bits))

	tail := &edit.Builder{Span: head.Span}
	tail.Op(ir.ConsumerRelease, elem.None, slot).Ring = r.ring
	next := tail.With(ir.Add, slot, 1)
	inLap := tail.Less(next, tail.Int(r.ring.Slots))
	tail.Set(r.slot, tail.Select(inLap, next, tail.Int(0)))
	tail.Set(r.phase, tail.Select(inLap, phase, tail.Op(ir.Xor, elem.I32, phase, tail.Int(1))))
	ops := block.Ops
	block.Ops = slices.Concat(ops[:first], head.Ops, ops[first:lastFill+1], commit.Ops, ops[lastFill+1:lastUse+1], tail.Ops, ops[lastUse+1:])
}

// useSlot points a block's accesses to the ring at a slot. It returns the places of the last fill,
// and of the last access or product with an operand from there.
func (r ringCursor) useSlot(block *ir.Block, slot *ir.Op) (lastFill, lastUse int) {
	fromSlot := map[*ir.Op]bool{}
	for i, outer := range block.Ops {
		if r.isFill(outer) {
			lastFill = i
		}
		(&ir.Block{Ops: []*ir.Op{outer}}).Walk(func(op *ir.Op) {
			usesSlot := slices.ContainsFunc(op.Args, func(arg *ir.Op) bool { return fromSlot[arg] })
			switch {
			case op.Buffer != nil && op.Buffer.Ring == r.ring:
				op.Args[slotOperand(op)], fromSlot[op], lastUse = slot, true, i
			case op.Code == ir.Dot && usesSlot:
				lastUse = i
			default:
				fromSlot[op] = usesSlot && op.Code.IsElementwise()
			}
		})
	}
	return lastFill, lastUse
}

// slotOperand returns which operand of an access to a buffer names the slot.
func slotOperand(op *ir.Op) int {
	if op.Code == ir.AsyncCopy {
		return len(op.Args) - 2
	}
	return 0
}
