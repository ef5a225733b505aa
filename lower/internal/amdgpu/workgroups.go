package amdgpu

import (
	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

// wholeCard is LLVM's name for all the workgroups of a card, whichever die they run on.
const wholeCard = "agent"

// betweenWorkgroups emits an atomic whose result the thread needs.
func (b *backend) betweenWorkgroups(op *simt.Value) emit.Value {
	pointer := b.NewIntToPtr(b.Get(op.Args[0]), emit.Pointer(globalSpace))
	if op.Code == simt.FetchAdd {
		add := &ll.InstAtomicRMW{
			Op: enum.AtomicOpAdd, Dst: pointer, X: b.Get(op.Args[1]), Typ: types.I64,
			Ordering: enum.AtomicOrderingMonotonic, SyncScope: wholeCard,
		}
		if op.Flags&simt.OrdersDevice != 0 {
			add.Ordering = enum.AtomicOrderingAcquireRelease
		}
		b.Insts = append(b.Insts, add)
		return add
	}
	swap := b.NewCmpXchg(pointer, b.Get(op.Args[1]), b.Get(op.Args[2]), enum.AtomicOrderingMonotonic, enum.AtomicOrderingMonotonic)
	swap.SyncScope = wholeCard
	return b.NewExtractValue(swap, 0)
}
