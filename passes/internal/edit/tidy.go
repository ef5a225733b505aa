package edit

import (
	"maps"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

// IsPure reports whether op has no effect and gives the same value wherever it stands.
func IsPure(op *ir.Op) bool {
	switch op.Code {
	case ir.Const, ir.Size, ir.Scalar, ir.Index, ir.Launch, ir.Workgroup, ir.Workgroups, ir.Iota, ir.Assume, ir.Join, ir.Result:
		return true
	case ir.Load, ir.Read:
		return op.Arg.Access == ir.In
	}
	return op.Code.IsElementwise()
}

// Inputs lists op and all that it is computed from, each once, operands first.
func Inputs(op *ir.Op) []*ir.Op {
	var list []*ir.Op
	seen := map[*ir.Op]bool{}
	var visit func(*ir.Op)
	visit = func(op *ir.Op) {
		if !seen[op] {
			seen[op] = true
			for _, arg := range op.Args {
				visit(arg)
			}
			list = append(list, op)
		}
	}
	visit(op)
	return list
}

// Find lists the operations of a block, and those inside it, that have one of the codes.
func Find(block *ir.Block, codes ...ir.Code) []*ir.Op {
	var found []*ir.Op
	block.Walk(func(op *ir.Op) {
		if slices.Contains(codes, op.Code) {
			found = append(found, op)
		}
	})
	return found
}

// Filter removes the operations that fail a test, from inner blocks first.
func Filter(block *ir.Block, keep func(*ir.Op) bool) {
	block.Ops = slices.DeleteFunc(block.Ops, func(op *ir.Op) bool {
		if op.Body != nil {
			Filter(op.Body, keep)
		}
		return !keep(op)
	})
}

// DCE removes all that no effect depends on.
func DCE(block *ir.Block) {
	changes := map[*ir.Var][]*ir.Op{}
	parents := map[*ir.Op]*ir.Op{}
	var pending []*ir.Op
	block.Walk(func(op *ir.Op) {
		switch {
		case op.Code == ir.Set || op.Code == ir.Declare:
			changes[op.Var] = append(changes[op.Var], op)
		case op.Code == ir.Grid, op.Code == ir.Atomic, op.Code == ir.WriteAdd, op.Type == elem.None && op.Body == nil:
			pending = append(pending, op)
		}
		if op.Body != nil {
			for _, inner := range op.Body.Ops {
				parents[inner] = op
			}
		}
	})
	live := map[*ir.Op]bool{nil: true}
	for len(pending) > 0 {
		op := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !live[op] {
			live[op] = true
			pending = append(append(append(pending, parents[op]), op.Args...), changes[op.Var]...)
			delete(changes, op.Var)
		}
	}
	Filter(block, func(op *ir.Op) bool { return live[op] })
}

type identity struct {
	code   ir.Code
	typ    elem.Type
	bits   uint64
	name   string
	arg    *ir.Arg
	axis   *ir.Axis
	buffer *ir.Buffer
	joins  *ir.Combiner
	args   [10]*ir.Op
}

// CSE makes one operation serve wherever equal pure ones, or equal Reduces, stand. It ignores layouts.
func CSE(block *ir.Block) { share(block, map[identity]*ir.Op{}, Copies{}) }

func share(block *ir.Block, visible map[identity]*ir.Op, replaced Copies) {
	block.Ops = slices.DeleteFunc(block.Ops, func(op *ir.Op) bool {
		replaced.Redirect(op)
		if op.Body != nil {
			share(op.Body, maps.Clone(visible), replaced)
		}
		id := identity{code: op.Code, typ: op.Type, bits: op.Bits, name: op.Name, arg: op.Arg, axis: op.Axis, buffer: op.Buffer,
			joins: op.Combiner}
		if !IsPure(op) && op.Code != ir.Reduce || copy(id.args[:], op.Args) < len(op.Args) {
			return false
		}
		if op.Formula != nil {
			id.name = op.Formula.String()
		}
		if first, ok := visible[id]; ok {
			replaced[op] = first
			return true
		}
		visible[id] = op
		return false
	})
}

// LICM moves pure operations that do not change in a hot loop out of it.
func LICM(block *ir.Block) {
	Rewrite(block, func(b *Builder, loop *ir.Op) *ir.Op {
		if loop.Flags&ir.Hot != 0 {
			varies := map[*ir.Op]bool{loop: true}
			loop.Body.Ops = slices.DeleteFunc(loop.Body.Ops, func(op *ir.Op) bool {
				varies[op] = !IsPure(op) || slices.ContainsFunc(op.Args, func(arg *ir.Op) bool { return varies[arg] })
				if !varies[op] {
					b.Add(op)
				}
				return !varies[op]
			})
		}
		return b.Add(loop)
	})
}
