package amdgpu

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

// LLVM selects 0 − x as a negated operand of the next instruction, which gives −0 for x = +0.
// It also rewrites 0 + −x to that form. So wherever LLVM might find that such an operand is 0,
// the operand passes through an empty piece of assembly, which costs no instruction.

// addExactly emits a sum or a difference of f32 that needs this care, or returns nil.
func (b *backend) addExactly(v *simt.Value) emit.Value {
	if v.Type.Elem != elem.F32 {
		return nil
	}
	isConstant := func(x *simt.Value) bool { return x.Code == ir.Const }
	hidden := make([]bool, len(v.Args))
	switch v.Code {
	case ir.Sub: // x − −y is a sum to LLVM
		isNegativeZero := isConstant(v.Args[1]) && uint32(v.Args[1].Imm) == 1<<31
		hidden[0], hidden[1] = b.mayFoldToZero(v.Args[0]), (isNegativeZero || b.mayFoldToZero(v.Args[1])) && mayBeNegated(v.Args[0])
	case ir.Add:
		hidden[0], hidden[1] = b.mayFoldToZero(v.Args[0]) && mayBeNegated(v.Args[1]), b.mayFoldToZero(v.Args[1]) && mayBeNegated(v.Args[0])
	case simt.FMA: // so is a product with ±1
		hidden[2] = b.mayFoldToZero(v.Args[2]) && slices.ContainsFunc(v.Args[:2], isConstant)
	}
	if !slices.Contains(hidden, true) {
		return nil
	}
	args := make([]emit.Value, len(v.Args))
	for i, arg := range v.Args {
		if args[i] = b.Get(arg); hidden[i] {
			args[i] = b.opaque(args[i])
		}
	}
	return b.Real(v.Code, args)
}

func mayBeNegated(v *simt.Value) bool {
	return !v.Placed && v.Code != simt.Extract && v.Code != ir.Const && v.Code != ir.Add
}

func (b *backend) mayFoldToZero(v *simt.Value) bool {
	return v.Is(0) || v.Code != ir.Const && !b.isData(v)
}

// isData reports whether a float is sure to be unknown to LLVM.
func (b *backend) isData(v *simt.Value) bool {
	data, known := b.data[v]
	if known {
		return data
	}
	switch v.Code {
	case simt.Carried, simt.Result: // LLVM may find that the body never runs
		data = b.isData(v.Args[0])
	case simt.GlobalLoad:
		data = v.Args[3].Is(1)
	case simt.Param, simt.Field, simt.SharedLoad, simt.Matrix, simt.Shuffle:
		data = true
	case ir.Select:
		data = b.isData(v.Args[1]) && b.isData(v.Args[2])
	case ir.Min, ir.Max, simt.Pack:
		data = !slices.ContainsFunc(v.Args, func(arg *simt.Value) bool { return !b.isData(arg) })
	default:
		data = slices.ContainsFunc(v.Args, b.isData)
	}
	data = data && (v.Type.Elem.IsFloat() || v.Placed || v.Code == simt.Extract)
	b.data[v] = data
	return data
}
