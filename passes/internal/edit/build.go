// Package edit builds, copies and tidies tile IR for the passes.
package edit

import (
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// Builder appends operations to a list.
type Builder struct {
	Ops  []*ir.Op
	Span diag.Span
}

// Add appends an operation as it is.
func (b *Builder) Add(op *ir.Op) *ir.Op {
	if op.Span.Line == 0 {
		op.Span = b.Span
	}
	b.Ops = append(b.Ops, op)
	return op
}

// Inside returns the block of the operations that build adds.
func (b *Builder) Inside(build func()) *ir.Block {
	outer := b.Ops
	b.Ops = nil
	build()
	block := &ir.Block{Ops: b.Ops}
	b.Ops = outer
	return block
}

// AxesOf returns the axes that some operands broadcast to.
func AxesOf(args ...*ir.Op) ir.Axes {
	var axes ir.Axes
	for _, arg := range args {
		axes = axes.Union(arg.Axes)
	}
	return axes
}

// Op appends an operation that has its operands' axes.
func (b *Builder) Op(code ir.Code, t elem.Type, args ...*ir.Op) *ir.Op {
	return b.Add(&ir.Op{Code: code, Type: t, Args: args, Axes: AxesOf(args...)})
}

// Number appends a constant.
func (b *Builder) Number(t elem.Type, value float64) *ir.Op {
	return b.Add(&ir.Op{Code: ir.Const, Type: t, Bits: t.Encode(value)})
}

// Int appends an i32 constant.
func (b *Builder) Int(value int) *ir.Op { return b.Number(elem.I32, float64(value)) }

// True appends the constant true.
func (b *Builder) True() *ir.Op { return b.Number(elem.Bool, 1) }

// Is reports whether op is the given integer or bool constant.
func Is(op *ir.Op, value int64) bool {
	constant, ok := op.Int()
	return ok && constant == value
}

var formulaOps = map[ir.Code]formula.Op{
	ir.Add: formula.Add, ir.Sub: formula.Sub, ir.Mul: formula.Mul, ir.Div: formula.Div, ir.Rem: formula.Rem,
	ir.CeilDiv: formula.CeilDiv, ir.Min: formula.Min, ir.Max: formula.Max,
}

// Math appends i32 arithmetic, with constants and identities folded.
func (b *Builder) Math(code ir.Code, x, y *ir.Op) *ir.Op {
	left, constantX := x.Int()
	right, constantY := y.Int()
	switch {
	case constantX && constantY:
		return b.Int(int(formula.Apply(formulaOps[code], left, right)))
	case Is(y, 0) && (code == ir.Add || code == ir.Sub), Is(y, 1) && (code == ir.Mul || code == ir.Div || code == ir.CeilDiv):
		return x
	case Is(x, 0) && code == ir.Add, Is(x, 1) && code == ir.Mul:
		return y
	}
	return b.Op(code, elem.I32, x, y)
}

// With appends i32 arithmetic with a constant.
func (b *Builder) With(code ir.Code, x *ir.Op, constant int) *ir.Op {
	return b.Math(code, x, b.Int(constant))
}

// Distance appends to − from, held within 0 .. most. It is computed in 64 bits, where it cannot wrap.
func (b *Builder) Distance(from, to *ir.Op, most int) *ir.Op {
	difference := b.Op(ir.Sub, elem.I64, b.Convert(to, elem.I64), b.Convert(from, elem.I64))
	return b.Clamp(difference, 0, most)
}

// Clamp appends an i64 as an i32, held within some limits.
func (b *Builder) Clamp(x *ir.Op, least, most int) *ir.Op {
	raised := b.Op(ir.Max, elem.I64, x, b.Number(elem.I64, float64(least)))
	return b.Convert(b.Op(ir.Min, elem.I64, raised, b.Number(elem.I64, float64(most))), elem.I32)
}

// Indices appends those of an axis.
func (b *Builder) Indices(axis *ir.Axis) *ir.Op {
	return b.Add(&ir.Op{Code: ir.Index, Type: elem.I32, Axis: axis, Axes: ir.Axes{axis}})
}

// Identity appends what a built-in reduction gives over no indices.
func (b *Builder) Identity(reduction ir.Code, t elem.Type) *ir.Op {
	return b.Identities(ir.Builtin(reduction, t))[0]
}

// Less appends x < y.
func (b *Builder) Less(x, y *ir.Op) *ir.Op { return b.Op(ir.Lt, elem.Bool, x, y) }

// And appends x && y.
func (b *Builder) And(x, y *ir.Op) *ir.Op {
	switch {
	case Is(x, 1):
		return y
	case Is(y, 1) || x == y:
		return x
	}
	return b.Op(ir.And, elem.Bool, x, y)
}

// Select appends a choice between x and y.
func (b *Builder) Select(condition, x, y *ir.Op) *ir.Op {
	if Is(condition, 1) {
		return x
	}
	return b.Op(ir.Select, x.Type, condition, x, y)
}

// Convert appends t(x).
func (b *Builder) Convert(x *ir.Op, t elem.Type) *ir.Op {
	if x.Type == t {
		return x
	}
	return b.Op(ir.Convert, t, x)
}

// Assume appends x with the knowledge that it lies in 0 .. most, or with none if most is 0.
func (b *Builder) Assume(x *ir.Op, most int) *ir.Op {
	op := b.Op(ir.Assume, x.Type, x)
	op.Bits = uint64(most)
	return op
}

// Declare appends the start of a variable that is shaped like its first value.
func (b *Builder) Declare(name string, value *ir.Op) *ir.Var {
	v := &ir.Var{Name: name, Type: value.Type, Axes: value.Axes, Layout: value.Layout}
	b.Add(&ir.Op{Code: ir.Declare, Var: v, Args: []*ir.Op{value}})
	return v
}

// Get appends a read of a variable.
func (b *Builder) Get(v *ir.Var) *ir.Op {
	return b.Add(&ir.Op{Code: ir.Get, Type: v.Type, Axes: v.Axes, Layout: v.Layout, Var: v})
}

// Set appends a change of a variable.
func (b *Builder) Set(v *ir.Var, value *ir.Op) {
	b.Add(&ir.Op{Code: ir.Set, Var: v, Args: []*ir.Op{value}})
}

// Loop appends a counted loop.
func (b *Builder) Loop(from, to, step *ir.Op, flags ir.Flags, body func(counter *ir.Op)) {
	loop := b.Op(ir.Loop, elem.I32, from, to, step)
	loop.Flags = flags
	loop.Body = b.Inside(func() { body(loop) })
}

// For appends a loop over the tiles of an axis.
func (b *Builder) For(axis *ir.Axis, start, end *ir.Op, body func()) {
	loop := b.Add(&ir.Op{Code: ir.For, Axis: axis, Args: []*ir.Op{start, end}})
	loop.Body = b.Inside(body)
}

// If appends a conditional.
func (b *Builder) If(condition *ir.Op, body func()) {
	if Is(condition, 1) {
		body()
		return
	}
	branch := b.Op(ir.If, elem.None, condition)
	branch.Body = b.Inside(body)
}

// HalfBytes is the size of a tensor, in the unit that makes it whole for every type.
func HalfBytes(arg *ir.Arg) *formula.Expr {
	size := formula.Int(arg.Type.Bits() / 4)
	for _, extent := range arg.Shape {
		size = formula.Binary(formula.Mul, size, extent)
	}
	return size
}

// Formula returns what the host would evaluate for a scalar, or nil if it cannot.
func Formula(op *ir.Op) *formula.Expr {
	if value, ok := op.Int(); ok {
		return formula.Int(value)
	}
	switch code, arithmetic := formulaOps[op.Code]; {
	case !op.Type.IsInt():
	case op.Code == ir.Size:
		return formula.Name(op.Name)
	case op.Code == ir.Scalar:
		return formula.Name(op.Arg.Name)
	case op.Code == ir.Launch:
		return op.Formula
	case op.Code == ir.Widen || op.Code == ir.Assume:
		return Formula(op.Args[0])
	case arithmetic:
		if x, y := Formula(op.Args[0]), Formula(op.Args[1]); x != nil && y != nil {
			return formula.Binary(code, x, y)
		}
	}
	return nil
}
