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
