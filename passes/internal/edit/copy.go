package edit

import (
	"slices"

	"tilec/ir"
)

// Copies maps operations to those that stand for them.
type Copies map[*ir.Op]*ir.Op

// Of returns what stands for op, which is op itself unless it was copied.
func (c Copies) Of(op *ir.Op) *ir.Op {
	if copied, ok := c[op]; ok {
		return copied
	}
	return op
}

// Redirect makes op use what stands for its operands.
func (c Copies) Redirect(op *ir.Op) {
	for i, arg := range op.Args {
		op.Args[i] = c.Of(arg)
	}
}

// Op copies one operation with its body.
func (c Copies) Op(op *ir.Op) *ir.Op {
	copied := *op
	copied.Args = slices.Clone(op.Args)
	c.Redirect(&copied)
	c[op] = &copied
	if op.Body != nil {
		copied.Body = c.Block(op.Body)
	}
	return &copied
}

// Block copies a block.
func (c Copies) Block(block *ir.Block) *ir.Block {
	out := &ir.Block{Ops: make([]*ir.Op, len(block.Ops))}
	for i, op := range block.Ops {
		out.Ops[i] = c.Op(op)
	}
	return out
}

// Slice appends a copy of op, after copies of those of its inputs that pass the test.
func (c Copies) Slice(b *Builder, op *ir.Op, inside func(*ir.Op) bool) *ir.Op {
	if _, done := c[op]; done || !inside(op) {
		return c.Of(op)
	}
	for _, arg := range op.Args {
		c.Slice(b, arg, inside)
	}
	return b.Add(c.Op(op))
}

// CopyOf returns one shallow copy for each original.
func CopyOf[T any](copies map[*T]*T, original *T) *T {
	if original != nil && copies[original] == nil {
		copied := *original
		copies[original] = &copied
	}
	return copies[original]
}

// Kernel copies a kernel that no pass has seen, with its axes, variables and arguments.
func Kernel(k *ir.Kernel) *ir.Kernel {
	axes, vars, args := map[*ir.Axis]*ir.Axis{}, map[*ir.Var]*ir.Var{}, map[*ir.Arg]*ir.Arg{}
	copyAxes := func(set ir.Axes) (out ir.Axes) {
		for _, axis := range set {
			out = append(out, CopyOf(axes, axis))
		}
		return out
	}
	out := *k
	out.Args, out.Temporaries, out.Body = nil, nil, Copies{}.Block(k.Body)
	for _, arg := range k.Args {
		out.Args = append(out.Args, CopyOf(args, arg))
	}
	for _, arg := range k.Temporaries {
		out.Temporaries = append(out.Temporaries, CopyOf(args, arg))
	}
	out.Body.Walk(func(op *ir.Op) {
		op.Axes, op.Axis, op.Arg, op.Var = copyAxes(op.Axes), CopyOf(axes, op.Axis), CopyOf(args, op.Arg), CopyOf(vars, op.Var)
	})
	for _, v := range vars {
		v.Axes = copyAxes(v.Axes)
	}
	return &out
}

// Rewrite rebuilds a block and those inside it. For each operation, with its operands
// already redirected, replace appends what should stand in its place and returns its value.
func Rewrite(block *ir.Block, replace func(b *Builder, op *ir.Op) *ir.Op) {
	Copies{}.rewrite(block, replace)
}

func (c Copies) rewrite(block *ir.Block, replace func(*Builder, *ir.Op) *ir.Op) {
	b := &Builder{}
	for _, op := range block.Ops {
		c.Redirect(op)
		if op.Body != nil {
			c.rewrite(op.Body, replace)
		}
		b.Span = op.Span
		c[op] = replace(b, op)
	}
	block.Ops = b.Ops
}
