package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// A thread that holds both 4-bit elements of a byte stores the byte. The other half of any other byte
// may be written by another thread or workgroup at the same moment, so an element that is alone is set
// by atomics. Those work on aligned words, whose other bits they leave as they are.

// writeHalfBytes stores 4-bit elements that are not sure to come in whole bytes.
func (a *access) writeHalfBytes(values []*simt.Value, owner *simt.Value) {
	axis := a.op.Contiguity.Dense()
	isApart := func(pair []int) bool { return !a.adjacent(pair) }
	if a.op.Layout.Along(axis).Contiguous()%2 != 0 || slices.ContainsFunc(a.frame.runs(axis, 2), isApart) {
		for element, value := range values {
			a.setHalfByte(element, a.isOdd(element), value, a.And(a.masks[element], owner))
		}
		return
	}
	for _, pair := range a.frame.runs(axis, 2) {
		low, high := a.masks[pair[0]], a.masks[pair[1]]
		at := a.address(pair[0], a.And(a.And(low, high), owner))
		a.Do(simt.GlobalStore, at.constant, at.base, at.uniform, at.own, at.mask, a.Pack(elementsAt(values, pair)))
		if low != high {
			isAlone := a.And(a.Apply(ir.Xor, elem.Bool, low, high), owner)
			a.setHalfByte(pair[0], high, a.Select(high, values[pair[1]], values[pair[0]]), isAlone)
		}
	}
}

func (a *access) isOdd(element int) *simt.Value {
	return a.With(ir.Ne, a.With(ir.And, a.subscripts[a.op.Arg.Storage.Inner][element], 1), 0)
}

// setHalfByte stores a value in the high or the low half of an element's byte.
func (a *access) setHalfByte(element int, isHigh, value, mask *simt.Value) {
	if mask.Is(0) {
		return
	}
	base, offset := a.farAddress(element)
	inWord := a.With(ir.And, a.Add(base, offset), 3)
	shift := a.Add(a.Scale(a.Convert(inWord, elem.I32), 8), a.Select(isHigh, a.Int(4), a.Int(0)))
	shifted := func(bits *simt.Value) *simt.Value { return a.Apply(ir.Shl, elem.I32, bits, shift) }
	bits := a.Convert(a.Apply(ir.Bitcast, elem.U4, value), elem.I32)
	a.Do(simt.GlobalSetBits, 0, base, a.Int(0), a.Apply(ir.Sub, elem.I64, offset, inWord), mask, shifted(bits), shifted(a.Int(15)))
}
