package amdgpu

import (
	"math"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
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
	add := &ll.InstAtomicRMW{Op: enum.AtomicOpAdd, Dst: pointer, X: b.Get(value), Ordering: enum.AtomicOrderingMonotonic, SyncScope: "agent"}
	if add.Typ = add.X.Type(); value.Type.Elem.IsFloat() {
		add.Op = enum.AtomicOpFAdd
	}
	b.Insts = append(b.Insts, add)
}

type descriptorKey struct{ base *simt.Value }

// descriptor describes the 2 GiB from a base. A masked access has an offset beyond them.
func (b *backend) descriptor(base *simt.Value) emit.Value {
	return b.Once(descriptorKey{base}, base.Depth, func() emit.Value {
		low, high := b.Halves(b.Get(base))
		return b.Join(low, b.Field(high, 0, 16), emit.I32(math.MinInt32), emit.I32(b.Target.BufferFormat))
	})
}

func (b *backend) throughBuffer(op *simt.Value) {
	near := op.Imm % bufferReach
	address := []emit.Value{b.descriptor(op.Args[0]), b.Plus(b.Get(op.Args[2]), near), b.Plus(b.Get(op.Args[1]), op.Imm-near), emit.I32(0)}
	access := func(name string, result types.Type, value emit.Value) {
		b.intrinsic("raw.buffer."+name+"."+emit.Suffix(value.Type()), result, append([]emit.Value{value}, address...)...)
	}
	switch {
	case op.Code == simt.GlobalLoad:
		t := emit.MemoryType(op.Type)
		b.Define(op, b.FromMemory(b.intrinsic("raw.buffer.load."+emit.Suffix(t), t, address...), op.Type))
	case op.Code == simt.GlobalStore:
		access("store", types.Void, b.ToMemory(op.Args[4]))
	case op.Args[4].Type.Elem.IsFloat():
		access("atomic.fadd", types.Float, b.Get(op.Args[4]))
	default:
		access("atomic.add", types.I32, b.Get(op.Args[4]))
	}
}
