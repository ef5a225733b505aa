package dsl

import (
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// block is an ir.Block under construction.
type block struct {
	*ir.Block
	computed map[computation][]*ir.Op
}

// computation tells apart operations whose result depends on their operands alone.
type computation struct {
	code  ir.Code
	typ   elem.Type
	bits  uint64
	name  string
	arg   *ir.Arg
	axis  *ir.Axis
	joins *ir.Combiner
	args  [2]*ir.Op // the first two
}

func newBlock() *block { return &block{Block: &ir.Block{}, computed: map[computation][]*ir.Op{}} }

// emit appends op to the current block, or returns an equal operation that it already has.
func (t *translator) emit(at syntax.Tokens, op *ir.Op) *ir.Op {
	changes := op.Code == ir.Get || op.Code == ir.Atomic || op.Code == ir.Load && op.Arg.Access != ir.In
	if op.Type != elem.None && !changes {
		key := computation{code: op.Code, typ: op.Type, bits: op.Bits, name: op.Name, arg: op.Arg, axis: op.Axis, joins: op.Combiner}
		copy(key.args[:], op.Args)
		for _, earlier := range t.block.computed[key] {
			if slices.Equal(earlier.Args, op.Args) {
				return earlier
			}
		}
		t.block.computed[key] = append(t.block.computed[key], op)
	}
	op.Span = t.span(at)
	t.block.Ops = append(t.block.Ops, op)
	return op
}

// results emits an operation with a combiner, and returns all its results.
func (t *translator) results(at syntax.Tokens, op *ir.Op) []operand {
	op.Type = op.Combiner.Identities[0].Type
	op = t.emit(at, op)
	members := []operand{{op, at}}
	for i, identity := range op.Combiner.Identities[1:] {
		result := &ir.Op{Code: ir.Result, Type: identity.Type, Axes: op.Axes, Bits: uint64(i + 1), Args: []*ir.Op{op}}
		members = append(members, operand{t.emit(at, result), at})
	}
	return members
}

// apply emits an elementwise operation. It gives nil if an operand is nil.
func (t *translator) apply(at syntax.Tokens, code ir.Code, typ elem.Type, args ...*ir.Op) *ir.Op {
	if slices.Contains(args, nil) {
		return nil
	}
	return t.emit(at, &ir.Op{Code: code, Type: typ, Axes: axesOf(args), Args: args})
}

func axesOf(ops []*ir.Op) ir.Axes {
	var axes ir.Axes
	for _, op := range ops {
		axes = axes.Union(op.Axes)
	}
	return axes
}

// tile keeps a nil operation from becoming a value that is not nil.
func tile(op *ir.Op) value {
	if op == nil {
		return nil
	}
	return op
}

// prune removes the operations whose results are never used.
func prune(b *ir.Block, used map[*ir.Op]bool) {
	for _, op := range slices.Backward(b.Ops) {
		if op.Type != elem.None && op.Code != ir.Atomic && !used[op] {
			continue
		}
		used[op] = true
		if op.Body != nil {
			prune(op.Body, used)
		}
		for _, arg := range op.Args {
			used[arg] = true
		}
	}
	b.Ops = slices.DeleteFunc(b.Ops, func(op *ir.Op) bool { return !used[op] })
}
