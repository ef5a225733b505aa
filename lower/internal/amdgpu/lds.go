package amdgpu

import (
	"fmt"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

// sharedReach bounds the constant that an instruction can add to an address by itself.
const sharedReach = 1 << 16

type sharedKey struct {
	base *simt.Value
	far  int64
}

// sharedPointer keeps an address's constant beside its use, where LLVM folds it in.
func (b *backend) sharedPointer(offset *simt.Value) emit.Value {
	base, constant := offset.Offset()
	if base == nil {
		return b.Offset(b.shared, emit.I32(constant))
	}
	far := constant &^ (sharedReach - 1)
	pointer := b.Once(sharedKey{base, far}, base.Depth, func() emit.Value { return b.Offset(b.shared, b.Plus(b.Get(base), far)) })
	if constant == far {
		return pointer
	}
	return b.Offset(pointer, emit.I32(constant-far))
}

func (b *backend) sharedAccess(op *simt.Value) {
	pointer := b.sharedPointer(op.Args[0])
	if op.Code == simt.SharedStore {
		store := b.Store(b.ToMemory(op.Args[1]), pointer, op.Args[1].Type.Bits()/8)
		store.Metadata = b.apart(store.Metadata, "access", "fetch")
		return
	}
	if op.Imm != 0 {
		b.readTransposed(op, pointer)
		return
	}
	load := b.Load(emit.MemoryType(op.Type), pointer, op.Type.Bits()/8)
	load.Metadata = b.apart(load.Metadata, "access", "fetch")
	b.Define(op, b.FromMemory(load, op.Type))
}

func (b *backend) readTransposed(op *simt.Value, pointer emit.Value) {
	result := map[int]types.Type{16: emit.Vector(4, types.I16), 8: emit.Vector(2, types.I32)}[op.Type.Elem.Bits()]
	call := b.intrinsic(fmt.Sprintf("ds.read.tr%d.b64.%s", op.Type.Elem.Bits(), emit.Suffix(result)), result, pointer).(*ll.InstCall)
	call.Metadata = b.apart(call.Metadata, "access", "fetch")
	b.Define(op, b.FromMemory(call, op.Type))
}

// apart tells LLVM that fetches and other accesses never meet. It would otherwise have each
// access wait for all fetches; the waits that are needed are in the code already.
func (b *backend) apart(attached ll.Metadata, own, other string) ll.Metadata {
	if !b.fetches {
		return attached
	}
	scope := func(name string) *emit.Node {
		return b.Node("!{%s}", b.Node(`!{!"%s", %s}`, name, b.Node(`!{!"lds"}`)))
	}
	return append(ll.Metadata{{Name: "alias.scope", Node: scope(own)}, {Name: "noalias", Node: scope(other)}}, attached...)
}

// fetch adds its constant to the scalar offset, since an instruction's own would move the destination too.
func (b *backend) fetch(op *simt.Value) {
	call := b.intrinsic("raw.buffer.load.lds", types.Void, b.descriptor(op.Args[0]), b.sharedPointer(op.Args[4]), emit.I32(op.Type.Bits()/8),
		b.Get(op.Args[2]), b.Plus(b.Get(op.Args[1]), op.Imm), emit.I32(0), emit.I32(0)).(*ll.InstCall)
	call.Metadata = b.apart(call.Metadata, "fetch", "access")
}

// awaitFetches waits until at most some of a wave's vector loads are unfinished.
func (b *backend) awaitFetches(most int64) {
	most = min(most, 63)
	b.intrinsic("s.waitcnt", types.Void, emit.I32(0x0F70|most&15|most>>4<<14))
}

// barrier waits for LDS itself, which the instruction does not. A fence is not enough:
// LLVM 22 drops its wait at the head of a loop, though the back edge needs it.
func (b *backend) barrier(op *simt.Value) {
	fence := func(ordering enum.AtomicOrdering) {
		if op.Flags&simt.OrdersDevice != 0 { // each wave waits for its own stores, and drops its own stale lines
			b.NewFence(ordering).SyncScope = wholeCard
		} else if op.Flags&simt.OrdersGlobal != 0 {
			b.NewFence(ordering).SyncScope = "workgroup"
		}
	}
	fence(enum.AtomicOrderingRelease)
	switch b.Target.Generation { // each field of ones is a counter that is left alone
	case 9:
		b.intrinsic("s.waitcnt", types.Void, emit.I32(0xC07F))
	case 11:
		b.intrinsic("s.waitcnt", types.Void, emit.I32(0xFC07))
	default:
		b.intrinsic("s.wait.dscnt", types.Void, emit.Int(types.I16, 0))
	}
	b.intrinsic("s.barrier", types.Void)
	fence(enum.AtomicOrderingAcquire)
}
