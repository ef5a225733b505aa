package nvptx

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/llir/llvm/ir/types"

	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

// ptx is inline assembly being put together. Its outputs are asked for before its inputs.
type ptx struct {
	*backend
	constraints []string
	results     []types.Type
	args        []emit.Value
}

func (b *backend) ptx() *ptx { return &ptx{backend: b} }

var registerClasses = map[string]string{"i1": "b", "i16": "h", "i32": "r", "i64": "l", "float": "f"}

func (p *ptx) operand(constraint string) string {
	p.constraints = append(p.constraints, constraint)
	return "$" + strconv.Itoa(len(p.constraints)-1)
}

func (p *ptx) out(t types.Type) string {
	p.results = append(p.results, t)
	return p.operand("=" + registerClasses[t.String()])
}

// outs returns a list of outputs, in braces.
func (p *ptx) outs(count int, t types.Type) string {
	names := make([]string, count)
	for i := range names {
		names[i] = p.out(t)
	}
	return "{" + strings.Join(names, ", ") + "}"
}

// tie gives the outputs their values from before the instruction.
func (p *ptx) tie(values []emit.Value) {
	for i, x := range values {
		p.operand(strconv.Itoa(i))
		p.args = append(p.args, x)
	}
}

func (p *ptx) in(x emit.Value) string {
	p.args = append(p.args, x)
	return p.operand(registerClasses[x.Type().String()])
}

// ins returns a list of inputs, in braces.
func (p *ptx) ins(values []emit.Value) string {
	names := make([]string, len(values))
	for i, x := range values {
		names[i] = p.in(x)
	}
	return "{" + strings.Join(names, ", ") + "}"
}

// when returns the guard of an instruction.
func (p *ptx) when(condition *simt.Value) string {
	if condition.Is(1) {
		return ""
	}
	return "@" + p.in(p.Get(condition)) + " "
}

// at returns the address of an offset in shared memory.
func (p *ptx) at(offset *simt.Value) string {
	base, constant := offset.Offset()
	return fmt.Sprintf("[%s+%d]", p.in(p.sharedAddress(base)), constant)
}

// do emits an instruction that keeps its place among all others with effects.
func (p *ptx) do(format string, operands ...any) []emit.Value {
	constraints := append(slices.Clip(p.constraints), "~{memory}")
	return p.Asm(fmt.Sprintf(format, operands...), strings.Join(constraints, ","), true, p.results, p.args...)
}

// compute emits an instruction without effects.
func (p *ptx) compute(format string, operands ...any) []emit.Value {
	return p.Asm(fmt.Sprintf(format, operands...), strings.Join(p.constraints, ","), false, p.results, p.args...)
}

// apply emits an instruction with one result and no effects.
func (b *backend) apply(instruction string, result types.Type, args ...emit.Value) emit.Value {
	p := b.ptx()
	operands := []string{p.out(result)}
	for _, arg := range args {
		operands = append(operands, p.in(arg))
	}
	return p.compute("%s %s;", instruction, strings.Join(operands, ", "))[0]
}
