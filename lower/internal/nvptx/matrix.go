package nvptx

import (
	"fmt"
	"slices"

	"github.com/llir/llvm/ir/types"

	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

func operandName(t elem.Type) string {
	if t == elem.F32 {
		return "tf32"
	}
	return typeNames[t]
}

func (b *backend) matrix(op *simt.Value) {
	m, p := op.MMA, b.ptx()
	result := p.loaded(op.Type)
	shape := fmt.Sprintf("m%dn%dk%d", m.M, m.N, m.K)
	kinds := fmt.Sprintf("%s.%s.%s", typeNames[m.D.Type], operandName(m.A.Type), operandName(m.B.Type))
	sum := slices.Repeat([]emit.Value{emit.Zero(p.results[0])}, len(p.results))
	if len(op.Args) > 2 {
		sum = b.Words(op.Args[2])
	}
	if !m.ReadsShared {
		b.DefineWords(op, p.do("mma.sync.aligned.%s.row.col.%s.%s %s, %s, %s, %s;",
			shape, kinds, typeNames[m.D.Type], result, p.fragment(op.Args[0]), p.fragment(op.Args[1]), p.ins(sum)))
		return
	}
	if len(op.Args) > 2 {
		p.tie(sum)
	}
	var setup string
	operands := []string{"rows", "columns"}
	for side, operand := range op.Args[:2] {
		if operand.IsDescriptor() {
			setup += p.describe(operands[side], operand.Descriptor())
		} else {
			operands[side] = p.fragment(operand)
		}
	}
	b.DefineWords(op, p.do("{ .reg .b32 low; .reg .b64 rows, columns; %s\n\twgmma.mma_async.sync.aligned.%s.%s %s, %s, %s, %s; }",
		setup, shape, kinds, result, operands[0], operands[1], groupOptions(op)))
}

func (p *ptx) fragment(operand *simt.Value) string {
	words := p.Words(operand)
	for i, word := range words {
		words[i] = p.Cast(word, types.I32)
	}
	return p.ins(words)
}

// groupOptions says whether wgmma adds to its sum and then, as far as the type has them,
// the operands' signs and which are transposed.
func groupOptions(op *simt.Value) string {
	flag := func(bit int64) int64 { return min(op.Imm&bit, 1) }
	options, t := fmt.Sprint(len(op.Args)-2), op.MMA.A.Type
	if t.IsFloat() {
		options += fmt.Sprintf(", %d, 1", 1-2*flag(simt.NegateA))
	}
	if t.Bits() == 16 && op.Args[0].IsDescriptor() {
		options += fmt.Sprintf(", %d", flag(simt.TransposeA))
	}
	if t.Bits() == 16 {
		options += fmt.Sprintf(", %d", flag(simt.TransposeB))
	}
	return options
}

// ready passes registers through empty assembly, so that LLVM moves nothing that touches them across.
func (b *backend) ready(op *simt.Value) {
	p := b.ptx()
	p.loaded(op.Type)
	p.tie(b.Words(op.Args[0]))
	b.DefineWords(op, p.do(""))
}
