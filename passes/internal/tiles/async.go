package tiles

import (
	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes/internal/plan"
)

// Where a target can copy to shared memory without registers, a buffer with enough slots is
// filled that way, as many tiles ahead as it has slots to spare. So is one with two, if the plan says so.

func (u *Unit) mayCopyInto(buffer *ir.Buffer) bool {
	return u.Target.Fetches != 0 && buffer.Ring == nil && (buffer.Slots >= plan.AsyncCopySlots || buffer.Fill == ir.ByCopies) && len(buffer.Axes) == 2
}

// inStorageOrder gives a buffer's 16-byte units to the threads in turn, or returns nil if they do not come out even.
func inStorageOrder(buffer *ir.Buffer, threads int) ir.Layout {
	width, inner, outer := vectorBits/buffer.Type.Bits(), buffer.Axes[0], buffer.Axes[1]
	across := buffer.Panel() / width
	if across == 0 || threads%across != 0 || outer.Tile%(threads/across) != 0 {
		return nil
	}
	down := threads / across
	panels := ir.Digit{Size: inner.Tile / buffer.Panel(), Weight: buffer.Panel()}
	return ir.Layout{
		{Axis: inner, Digits: ir.Digits{{Size: width, Weight: 1}, ir.Lanes(1, across, width), panels}.Canonical()},
		{Axis: outer, Digits: ir.Digits{ir.Lanes(across, down, 1), {Size: outer.Tile / down, Weight: down}}.Canonical()},
	}
}

// isAsyncCopy reports whether a SharedStore stores just what it read, in whole and aligned 16-byte units.
func (u *Unit) isAsyncCopy(store *ir.Op) bool {
	read, buffer := store.Args[1], store.Buffer
	if !u.mayCopyInto(buffer) || read.Code != ir.Read || !read.Axes.Covers(buffer.Axes) {
		return false
	}
	storage, inner := read.Arg.Storage, buffer.Axes[0]
	endsWhole := buffer.CopyWidth > 0 && u.Target.Fetches == target.ByLane
	for i, operand := range read.Args { // a mask that lacks the axis says that its tiles begin at multiples of their size
		if i != storage.Inner && operand.Axes.Has(inner) && (i < len(read.Args)-1 || !endsWhole) {
			return false
		}
	}
	return read.Contiguity.Dense() == inner && widthOf(read)*read.Type.Bits() == vectorBits && !storage.Packed &&
		inStorageOrder(buffer, u.Step.Threads) != nil && (u.Target.Fetches != target.ByWave || !storage.Wide)
}
