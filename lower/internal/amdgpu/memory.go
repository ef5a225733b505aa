package amdgpu

import (
	"math"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/metadata"
	"github.com/llir/llvm/ir/types"

	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

// bufferReach bounds the constant that an instruction can add to an offset by itself.
const bufferReach = 1 << 12

func (b *backend) global(op *simt.Value) {
	if op.Args[2].Type.Elem == elem.I32 {
		b.throughBuffer(op)
		return
	}
	address := b.NewAdd(b.NewAdd(b.Get(op.Args[0]), b.Resize(b.Get(op.Args[1]), types.I64)), b.Get(op.Args[2]))
	pointer := b.NewIntToPtr(b.Plus(address, op.Imm), emit.Pointer(globalSpace))
	if op.Code != simt.GlobalLoad {
		b.If(b.Get(op.Args[3]), func() { b.writeFar(op, pointer) }, nil)
		return
	}
	t := emit.MemoryType(op.Type)
	skipped, loaded := ll.NewIncoming(emit.Zero(t), b.Block), &ll.Incoming{}
	b.If(b.Get(op.Args[3]), func() { loaded.X, loaded.Pred = b.Load(t, pointer, op.Type.Bits()/8), b.Block }, nil)
	b.Define(op, b.FromMemory(b.NewPhi(skipped, loaded), op.Type))
}

func (b *backend) writeFar(op *simt.Value, pointer emit.Value) {
	value := op.Args[4]
	if op.Code == simt.GlobalStore {
		b.Store(b.ToMemory(value), pointer, value.Type.Bits()/8)
		return
	}
	if op.Code == simt.GlobalSetBits {
		b.updateBits(enum.AtomicOpAnd, pointer, b.NewXor(b.Get(op.Args[5]), emit.I32(-1)))
		b.updateBits(enum.AtomicOpOr, pointer, b.Get(value))
		return
	}
	add := &ll.InstAtomicRMW{Op: enum.AtomicOpAdd, Dst: pointer, X: b.Get(value), Ordering: enum.AtomicOrderingMonotonic, SyncScope: "agent"}
	if add.Typ = add.X.Type(); value.Type.Elem.IsFloat() {
		add.Op = enum.AtomicOpFAdd
	}
	b.Insts = append(b.Insts, add)
}

func (b *backend) updateBits(how enum.AtomicOp, pointer, bits emit.Value) {
	update := &ll.InstAtomicRMW{Op: how, Dst: pointer, X: bits, Typ: types.I32, Ordering: enum.AtomicOrderingMonotonic}
	update.SyncScope, update.Metadata = b.AtomicScope()
	b.Insts = append(b.Insts, update)
}

// AtomicScope implements emit.Backend. It promises memory on the card. Otherwise LLVM makes a loop that reads and swaps the whole word.
func (b *backend) AtomicScope() (scope string, promises ll.Metadata) {
	for _, promise := range []string{"amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory"} {
		promises = append(promises, &metadata.Attachment{Name: promise, Node: b.Node("!{}")})
	}
	return "agent", promises
}

// AtomicAddHalf implements emit.Backend.
func (b *backend) AtomicAddHalf(elem.Type, emit.Value, emit.Value) emit.Value { return nil }

// descriptorKey names a descriptor by its base, and by the two offsets that may have been added to it.
type descriptorKey struct {
	base, uniform *simt.Value
	constant      int64
}

// descriptor describes the 2 GiB from a base. A masked access has an offset beyond them.
func (b *backend) descriptor(base *simt.Value) emit.Value {
	return b.Once(descriptorKey{base: base}, base.Depth, func() emit.Value { return b.describe(b.Get(base)) })
}

// movedDescriptor describes the 2 GiB from a base plus a scalar offset, which is unsigned.
func (b *backend) movedDescriptor(base, uniform *simt.Value, constant int64) emit.Value {
	if variable, fixed := uniform.Offset(); variable == nil && fixed+constant == 0 {
		return b.descriptor(base)
	}
	return b.Once(descriptorKey{base, uniform, constant}, max(base.Depth, uniform.Depth), func() emit.Value {
		return b.describe(b.NewAdd(b.Get(base), b.NewZExt(b.Plus(b.Get(uniform), constant), types.I64)))
	})
}

func (b *backend) describe(address emit.Value) emit.Value {
	low, high := b.Halves(address)
	return b.Join(low, b.Field(high, 0, 16), emit.I32(math.MinInt32), emit.I32(b.Target.BufferFormat))
}

// bufferAddress returns an access's descriptor, its thread's offset and its scalar offset.
func (b *backend) bufferAddress(op *simt.Value) []emit.Value {
	base, uniform, own := op.Args[0], op.Args[1], op.Args[2]
	near := op.Imm % bufferReach
	if op.Code == simt.GlobalStore && b.Target.ReadsStoresLate {
		// LLVM 19 to 22 protect a wide store's data only if it has no scalar offset (llvm-project's pull
		// request 197267). Narrow stores have none either, because LLVM may join them into wide ones.
		return []emit.Value{b.movedDescriptor(base, uniform, op.Imm-near), b.Plus(b.Get(own), near), emit.I32(0)}
	}
	return []emit.Value{b.descriptor(base), b.Plus(b.Get(own), near), b.Plus(b.Get(uniform), op.Imm-near)}
}

// cachePolicy gives an atomic the scope of the device. Before generation 12, none has less.
func (b *backend) cachePolicy(op *simt.Value) emit.Value {
	const deviceScope = 2 << 3
	if op.Code == simt.GlobalAdd && b.Target.Generation >= 12 {
		return emit.I32(deviceScope)
	}
	return emit.I32(0)
}

func (b *backend) throughBuffer(op *simt.Value) {
	address := append(b.bufferAddress(op), b.cachePolicy(op))
	access := func(name string, result types.Type, value emit.Value) {
		b.intrinsic("raw.buffer."+name+"."+emit.Suffix(value.Type()), result, append([]emit.Value{value}, address...)...)
	}
	switch {
	case op.Code == simt.GlobalLoad:
		t := emit.MemoryType(op.Type)
		loaded := b.intrinsic("raw.buffer.load."+emit.Suffix(t), t, address...)
		// LLVM folds a sign extension into a narrow load, and then forgets the load's place among the stores and barriers.
		if op.Flags&simt.ReadOnly == 0 && (t.Equal(types.I8) || t.Equal(types.I16)) {
			loaded = b.NewTrunc(b.opaque(b.NewZExt(loaded, types.I32)), t)
		}
		b.Define(op, b.FromMemory(loaded, op.Type))
	case op.Code == simt.GlobalStore:
		access("store", types.Void, b.ToMemory(op.Args[4]))
	case op.Args[4].Type.Elem.IsFloat():
		access("atomic.fadd", types.Float, b.Get(op.Args[4]))
	default:
		access("atomic.add", types.I32, b.Get(op.Args[4]))
	}
}
