package amdgpu

import (
	"fmt"
	"strings"

	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

func (b *backend) matrix(op *simt.Value) emit.Value {
	m, result := op.MMA, emit.TypeOf(op.Type)
	sum := emit.Zero(result)
	if len(op.Args) > 2 {
		sum = b.Get(op.Args[2])
	}
	switch {
	case m.Threads == 32:
		return b.wmma(op, sum)
	case m.ScaleRun > 0:
		return b.scaled(op, sum)
	}
	name, operand := mfma(m, op.Args[0].Type)
	x, y, none := b.Cast(b.Get(op.Args[0]), operand), b.Cast(b.Get(op.Args[1]), operand), emit.I32(0)
	return b.intrinsic(name, result, x, y, sum, none, none, none)
}

// mfma returns an instruction's intrinsic and the type of its operands. Those that gfx90a
// had already are spelt without a dot before the type.
func mfma(m *ir.MMA, operand simt.Type) (string, types.Type) {
	shape := fmt.Sprintf("mfma.%s.%dx%dx%d", m.D.Type, m.M, m.N, m.K)
	name := "mfma." + strings.ReplaceAll(m.Name, "_", ".")
	switch t := operand.Elem; {
	case t == elem.F16 && operand.Lanes == 4:
		return shape + "f16", emit.Vector(4, types.Half)
	case t == elem.BF16 && operand.Lanes == 4:
		return shape + "bf16.1k", emit.Vector(4, types.I16)
	case operand.Bits() == 32:
		return shape + t.String(), emit.TypeOf(operand)
	case t == elem.F16:
		return name, emit.Vector(operand.Lanes, types.Half)
	case t == elem.BF16:
		return name, emit.Vector(operand.Lanes, emit.BFloat)
	case t.Bits() == 8 && operand.Lanes == 8:
		return name, types.I64
	}
	return name, emit.TypeOf(operand)
}

// narrowFormats numbers the operand types of the instructions that take several.
var narrowFormats = map[elem.Type]int{elem.F8E4M3: 0, elem.F8E5M2: 1, elem.F4E2M1: 4}

// scaled emits an instruction that can scale its operands. Given two constant zeros as
// scales, LLVM picks the form that does not.
func (b *backend) scaled(op *simt.Value, sum emit.Value) emit.Value {
	m, x, y, none := op.MMA, b.Get(op.Args[0]), b.Get(op.Args[1]), emit.I32(0)
	var scales [2]emit.Value
	var bytes [2]int // where each lies in its word
	for i := range scales {
		if scales[i] = none; len(op.Args) > 3 {
			scales[i], bytes[i] = b.Locate(op.Args[3+i])
		}
	}
	name := fmt.Sprintf("mfma.scale.f32.%dx%dx%d.f8f6f4.%s.%s", m.M, m.N, m.K, emit.Suffix(x.Type()), emit.Suffix(y.Type()))
	return b.intrinsic(name, sum.Type(), x, y, sum, emit.I32(narrowFormats[m.A.Type]), emit.I32(narrowFormats[m.B.Type]),
		emit.I32(bytes[0]), scales[0], emit.I32(bytes[1]), scales[1])
}

func (b *backend) wmma(op *simt.Value, sum emit.Value) emit.Value {
	t := op.Args[0].Type
	operand := emit.TypeOf(t)
	if element, ok := map[elem.Type]types.Type{elem.F16: types.Half, elem.BF16: types.I16}[t.Elem]; ok {
		operand = emit.Vector(t.Lanes, element)
	}
	name := fmt.Sprintf("wmma.%s.%s.%s", strings.ReplaceAll(op.MMA.Name, "_", "."), emit.Suffix(sum.Type()), emit.Suffix(operand))
	x, y := b.Cast(b.Get(op.Args[0]), operand), b.Cast(b.Get(op.Args[1]), operand)
	if signed := emit.Bool(true); t.Elem.IsInt() {
		return b.intrinsic(name, sum.Type(), signed, x, signed, y, sum, emit.Bool(false))
	}
	return b.intrinsic(name, sum.Type(), x, y, sum)
}
