package tiles

import (
	"maps"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// Threads need a barrier between two accesses to the same memory if either one writes. The pass walks
// the kernel with the set of accesses that are pending since the last barrier. An access that conflicts
// with one of them gets a barrier before it, which empties the set. A loop's body is walked until the set
// stops growing, which finds the conflicts across its back edge:
//
//	loop
//	  barrier           added on the second walk: the load of the iteration before is pending
//	  shared.store #a
//	  barrier           added on the first walk: the store is pending
//	  shared.load #a

// access is an access to a range of shared memory, or to a tensor that is also written.
type access struct {
	from, to int
	tensor   *ir.Arg
	by       *ir.Op // the write to a tensor, which never conflicts with itself or its unrolled copies
	writes   bool
	// buffer is set for the accesses to a window of scales, and refills for those that need no barrier after the others.
	buffer  *ir.Buffer
	refills bool
}

func (t access) conflicts(other access) bool {
	switch {
	case !t.writes && !other.writes || t.tensor != other.tensor:
		return false
	case t.refills && t.buffer == other.buffer:
		return false
	case t.tensor != nil:
		atomic := t.by != nil && other.by != nil && t.by.Code == ir.WriteAdd && other.by.Code == ir.WriteAdd &&
			t.by.Name == other.by.Name && (t.by.Bits == other.by.Bits || t.by.Type == elem.None && other.by.Type == elem.None)
		return !atomic && (t.tensor.Access == ir.InOut || t.by.Bits != other.by.Bits)
	}
	return t.from < other.to && other.from < t.to
}

func slotAccess(op *ir.Op, writes bool) access {
	buffer := op.Buffer
	whole := access{from: buffer.Offset, to: buffer.Offset + buffer.Slots*buffer.SlotBytes(), writes: writes}
	if slot, static := op.Args[slotOperand(op)].Int(); static {
		whole.from += int(slot) * buffer.SlotBytes()
		whole.to = whole.from + buffer.SlotBytes()
	}
	return whole
}

// accessesOf lists an operation's accesses, but for asynchronous buffers, which are ordered by other means.
func accessesOf(op *ir.Op) (list []access) {
	switch {
	case op.Code == ir.ShareStore || op.Code == ir.ShareLoad:
		return nil
	case op.Code == ir.Read && op.Arg.Access != ir.In:
		return []access{{tensor: op.Arg}}
	case op.Code == ir.Write || op.Code == ir.WriteAdd:
		return []access{{tensor: op.Arg, by: op, writes: true}}
	case op.Code == ir.Scatter || op.Code == ir.Gather && op.Buffer.Ring == nil:
		window := slotAccess(op, op.Code == ir.Scatter)
		window.buffer, window.refills = op.Buffer, op.Flags&ir.Refill != 0
		return []access{window}
	case op.Buffer != nil && !op.Buffer.IsAsynchronous():
		return []access{slotAccess(op, op.Code != ir.SharedLoad && op.Code != ir.PartLoad && op.Code != ir.Claimed)}
	}
	for _, arg := range op.Args {
		if isInPlace(arg) && arg.Buffer.Ring == nil {
			list = append(list, slotAccess(arg, false))
		}
	}
	return list
}

// Barriers inserts a barrier before each access that conflicts with another since the last,
// along any path: a loop's back edge, and the way around a body that does not run.
func Barriers(u *Unit) error {
	separate(u.Code.Body, map[access]bool{})
	return nil
}

// separate takes the accesses that may be under way before a block, and returns those after it.
func separate(block *ir.Block, pending map[access]bool) map[access]bool {
	var ops []*ir.Op
	for _, op := range block.Ops {
		mine := accessesOf(op)
		// A WaitGroup ends a write that was in order when it began.
		conflicts := op.Code != ir.WaitGroup && conflicting(mine, pending)
		if conflicts || op.Code == ir.Loop && conflictsOnlyOnEntry(op.Body, pending) {
			ops, pending = append(ops, &ir.Op{Code: ir.Barrier, Span: op.Span}), map[access]bool{}
		}
		for _, t := range mine {
			if op.Code != ir.AsyncCopy { // whose write the WaitGroup stands for, before anything else touches its slot
				pending[t] = true
			}
		}
		ops = append(ops, op)
		switch op.Code {
		case ir.Barrier:
			pending = map[access]bool{}
		case ir.If, ir.Producer, ir.Consumer:
			maps.Copy(pending, separate(op.Body, maps.Clone(pending)))
		case ir.Loop:
			for before := -1; before != len(pending); {
				before = len(pending)
				maps.Copy(pending, separate(op.Body, maps.Clone(pending)))
			}
		}
	}
	block.Ops = ops
	return pending
}

// conflictsOnlyOnEntry reports whether one barrier before a loop saves one in each iteration.
func conflictsOnlyOnEntry(body *ir.Block, pending map[access]bool) bool {
	inside := map[access]bool{}
	body.Walk(func(op *ir.Op) {
		for _, t := range accessesOf(op) {
			inside[t] = true
		}
	})
	all := slices.Collect(maps.Keys(inside))
	return conflicting(all, pending) && !conflicting(all, inside) && len(edit.Find(body, ir.Barrier)) == 0
}

func conflicting(mine []access, pending map[access]bool) bool {
	for _, t := range mine {
		for other := range pending {
			if t.conflicts(other) {
				return true
			}
		}
	}
	return false
}
