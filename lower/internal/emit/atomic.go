package emit

import (
	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// globalSpace is the address space of the card's memory, for both vendors.
const globalSpace = 1

var integerUpdates = map[ir.Code]enum.AtomicOp{ir.Add: enum.AtomicOpAdd, ir.Max: enum.AtomicOpMax, ir.Min: enum.AtomicOpMin}

func (e *Emitter) update(op *simt.Value) {
	address, x := e.NewAdd(e.Get(op.Args[0]), e.Get(op.Args[2])), e.Get(op.Args[4])
	skipped, found := ll.NewIncoming(Zero(x.Type()), e.Block), &ll.Incoming{}
	e.If(e.Get(op.Args[3]), func() {
		found.X = e.atomic(simt.Updates[op.Imm], op.Type.Elem, address, x)
		found.Pred = e.Block
	}, nil)
	e.Define(op, e.NewPhi(skipped, found))
}

// atomic returns what the memory held. No instruction for the maximum of floats ignores NaN on every target, so that is a loop.
func (e *Emitter) atomic(code ir.Code, t elem.Type, address, x Value) Value {
	how := integerUpdates[code]
	switch {
	case t.IsInt():
	case code == ir.Add && t == elem.F32:
		how = enum.AtomicOpFAdd
	case code == ir.Add:
		if found := e.backend.AtomicAddHalf(t, address, x); found != nil {
			return found
		}
		fallthrough
	default:
		return e.swapUntilDone(code, t, address, x)
	}
	update := &ll.InstAtomicRMW{Op: how, Dst: e.NewIntToPtr(address, Pointer(globalSpace)), X: x, Typ: x.Type(), Ordering: enum.AtomicOrderingMonotonic}
	update.SyncScope, update.Metadata = e.backend.AtomicScope()
	e.Insts = append(e.Insts, update)
	return update
}

// swapUntilDone updates a float within its aligned word. It begins with a guess, and not with a load, which would race.
func (e *Emitter) swapUntilDone(code ir.Code, t elem.Type, address, x Value) Value {
	pointer := e.NewIntToPtr(e.NewAnd(address, Int(types.I64, ^3)), Pointer(globalSpace))
	shift := e.NewShl(e.Field(e.Resize(address, types.I32), 0, 2), I32(3))
	before, again, done := e.Block, ll.NewBlock(""), ll.NewBlock("")
	e.NewBr(again)
	e.enter(again)
	word := e.NewPhi(ll.NewIncoming(I32(0), before))
	var found, next Value
	if t == elem.F32 {
		found = e.Cast(word, types.Float)
		next = e.Cast(e.Real(code, []Value{found, x}), types.I32)
	} else {
		found = e.Field(e.NewLShr(word, shift), 0, 16)
		joined := e.narrow(e.Real(code, []Value{e.widenHalf(t, found), e.widenHalf(t, x)}), t)
		next = e.NewXor(word, e.NewShl(e.NewXor(found, e.Field(joined, 0, 16)), shift))
	}
	swap := e.NewCmpXchg(pointer, word, next, enum.AtomicOrderingMonotonic, enum.AtomicOrderingMonotonic)
	swap.SyncScope, _ = e.backend.AtomicScope()
	word.Incs = append(word.Incs, ll.NewIncoming(e.NewExtractValue(swap, 0), again))
	e.NewCondBr(e.NewExtractValue(swap, 1), done, again)
	e.enter(done)
	return found
}
