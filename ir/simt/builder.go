package simt

import (
	"math"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
)

// Builder makes values, sharing and simplifying the pure ones.
type Builder struct {
	Span   diag.Span // given to each new value
	blocks []*Block
	shared map[key]*Value
	count  int
}

type key struct {
	code ir.Code
	typ  Type
	imm  int64
	args [3]*Value
}

// NewBuilder returns a builder that appends to body.
func NewBuilder(body *Block) *Builder {
	return &Builder{blocks: []*Block{body}, shared: make(map[key]*Value, 1024)}
}

func (b *Builder) fresh(code ir.Code, t Type, imm int64, args []*Value) *Value {
	b.count++
	v := &Value{Code: code, Type: t, Imm: imm, Args: args, ID: b.count, Span: b.Span, facts: unknown(t.Elem)}
	for _, arg := range args {
		v.Depth, v.Divergent = max(v.Depth, arg.Depth), v.Divergent || arg.Divergent
	}
	return v
}

// Pure returns a floating operation as it is given.
func (b *Builder) Pure(code ir.Code, t Type, imm int64, args ...*Value) *Value {
	k := key{code: code, typ: t, imm: imm}
	if copy(k.args[:], args) < len(args) {
		return b.fresh(code, t, imm, slices.Clone(args))
	}
	v := b.shared[k]
	if v == nil {
		v = b.fresh(code, t, imm, slices.Clone(args))
		v.derive()
		b.shared[k] = v
	}
	return v
}

// Emit appends an operation with an effect to the current block.
func (b *Builder) Emit(code ir.Code, t Type, imm int64, args ...*Value) *Value {
	v := b.placed(code, t, imm, args...)
	b.Pin(v)
	return v
}

// Do appends an operation without a result.
func (b *Builder) Do(code ir.Code, imm int64, args ...*Value) *Value {
	return b.Emit(code, Type{}, imm, args...)
}

func (b *Builder) placed(code ir.Code, t Type, imm int64, args ...*Value) *Value {
	v := b.fresh(code, t, imm, args)
	v.Depth, v.Divergent, v.Placed = len(b.blocks)-1, true, true
	return v
}

// Pin has a value computed at this point at the latest.
func (b *Builder) Pin(v *Value) {
	block := b.blocks[len(b.blocks)-1]
	block.Ops = append(block.Ops, v)
}

// Last returns the operation that was listed last in the current block, or nil.
func (b *Builder) Last() *Value {
	if ops := b.blocks[len(b.blocks)-1].Ops; len(ops) > 0 {
		return ops[len(ops)-1]
	}
	return nil
}

// Const returns the constant with the given bits.
func (b *Builder) Const(t elem.Type, bits int64) *Value {
	if t == elem.I32 {
		bits = int64(int32(bits))
	}
	return b.Pure(ir.Const, Of(t), bits)
}

// Int returns an i32 constant.
func (b *Builder) Int(value int) *Value { return b.Const(elem.I32, int64(value)) }

// Float returns an f32 constant.
func (b *Builder) Float(value float32) *Value {
	return b.Const(elem.F32, int64(math.Float32bits(value)))
}

// Bool returns a bool constant.
func (b *Builder) Bool(value bool) *Value {
	if value {
		return b.Const(elem.Bool, 1)
	}
	return b.Const(elem.Bool, 0)
}

// Thread reads the thread's index anew.
func (b *Builder) Thread(threads int) *Value {
	v := b.Emit(Thread, Of(elem.I32), 0)
	v.lo, v.hi = 0, int64(threads-1)
	return v
}

// Uniform tells the target that all lanes of a wave agree on v.
func (b *Builder) Uniform(v *Value) *Value {
	if !v.Divergent {
		return v
	}
	return b.Pure(Uniform, v.Type, 0, v)
}

// Extract returns one element of a vector.
func (b *Builder) Extract(v *Value, index int) *Value {
	switch {
	case v.Type.Lanes == 1:
		return v
	case v.Code == Pack:
		return v.Args[index]
	case v.Code == Extract:
		return b.Extract(v.Args[0], int(v.Imm)+index)
	}
	return b.Pure(Extract, Of(v.Type.Elem), int64(index), v)
}

// Pack returns a vector of scalars.
func (b *Builder) Pack(elements []*Value) *Value {
	t := Type{elements[0].Type.Elem, len(elements)}
	switch whole, first, ok := Slice(elements); {
	case len(elements) == 1:
		return elements[0]
	case ok && whole.Type == t:
		return whole
	case ok && first%len(elements) == 0:
		return b.Pure(Extract, t, int64(first), whole)
	}
	return b.Pure(Pack, t, 0, elements...)
}

// Slice reports whether scalars are consecutive elements of one vector, and from where.
func Slice(elements []*Value) (whole *Value, first int, ok bool) {
	for i, e := range elements {
		if e.Code != Extract || e.Args[0] != elements[0].Args[0] || e.Imm != elements[0].Imm+int64(i) {
			return nil, 0, false
		}
	}
	return elements[0].Args[0], int(elements[0].Imm), true
}

// Region builds the body of a Loop or If from the values carried into it, and returns those carried out.
type Region func(carried []*Value) []*Value

// Loop appends a counted loop, and returns the last of the carried values.
func (b *Builder) Loop(from, to, step *Value, flags ir.Flags, initial []*Value, body func(counter *Value) Region) []*Value {
	loop := b.Do(Loop, 0, from, to, step)
	loop.Flags = flags
	return b.region(loop, initial, func(carried []*Value) []*Value {
		counter := b.placed(Counter, from.Type, 0)
		counter.Divergent = false
		counter.facts = facts{lo: from.lo, hi: max(from.lo, to.hi-1), align: min(from.align, step.align)}
		loop.Counter = counter
		return body(counter)(carried)
	})
}

// If appends a conditional, and returns the carried values as they are after it.
func (b *Builder) If(condition *Value, initial []*Value, body Region) []*Value {
	return b.region(b.Do(If, 0, condition), initial, body)
}

// When appends a conditional that yields nothing; otherwise may be nil.
func (b *Builder) When(condition *Value, then, otherwise func()) {
	if condition.Is(1) {
		then()
		return
	}
	branch := b.Do(If, 0, condition)
	branch.Body = b.inside(then)
	if otherwise != nil {
		branch.Else = b.inside(otherwise)
	}
}

func (b *Builder) inside(build func()) *Block {
	block := &Block{}
	b.blocks = append(b.blocks, block)
	build()
	b.blocks = b.blocks[:len(b.blocks)-1]
	return block
}

func (b *Builder) region(op *Value, initial []*Value, body Region) []*Value {
	op.Body = b.inside(func() {
		for _, v := range initial {
			op.Carried = append(op.Carried, b.placed(Carried, v.Type, 0, v))
		}
		for i, next := range body(slices.Clone(op.Carried)) {
			op.Carried[i].Args = append(op.Carried[i].Args, next)
		}
	})
	for _, carried := range op.Carried {
		op.Results = append(op.Results, b.placed(Result, carried.Type, 0, carried))
	}
	return slices.Clone(op.Results)
}
