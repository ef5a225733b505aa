package rows

import (
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// problem is one thing that stands in the way of the passes.
type problem struct {
	variable *ir.Var // it changes in a loop that no pass can hold
	load     *ir.Op  // it, or a load in it, would see a later store
	// hoist reads a variable in a loop that a pass will hold, by when that may have changed.
	hoist, loop *ir.Op
}

func (p *problem) solve(k *ir.Kernel, axis *ir.Axis) error {
	switch {
	case p.hoist != nil:
		edit.Filter(p.loop.Body, func(op *ir.Op) bool { return op != p.hoist })
		block := blockOf(k, p.loop)
		block.Ops = slices.Insert(block.Ops, slices.Index(block.Ops, p.loop), p.hoist)
		return nil
	case p.variable != nil:
		return spillVariable(k, axis, p.variable)
	case p.load.Body == nil:
		return spillValue(k, axis, p.load)
	}
	if changed := changedVars(p.load); len(changed) > 0 {
		return spillVariable(k, axis, changed[0])
	}
	return diag.Errorf(p.load.Span, "this reads what it writes for other indices of %s, which is too long for one tile", axis.Name).
		Helpf("load it beforehand with let, or give %s a max", axis.Name)
}

// spillValue stores a value where it is computed, and gives its users a load.
func spillValue(k *ir.Kernel, axis *ir.Axis, value *ir.Op) error {
	memory, err := newScratch(k, value.Span, value.Type, value.Axes, axis)
	if err != nil {
		return err
	}
	edit.Rewrite(k.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		if b.Add(op); op != value {
			return op
		}
		memory.store(b, memory.position(b, axis), op)
		return memory.load(b, memory.position(b, axis))
	})
	return nil
}

func spillVariable(k *ir.Kernel, axis *ir.Axis, v *ir.Var) error {
	declarations := edit.Find(k.Body, ir.Declare)
	declare := declarations[slices.IndexFunc(declarations, func(op *ir.Op) bool { return op.Var == v })]
	memory, err := newScratch(k, declare.Span, v.Type, v.Axes, axis)
	if err != nil {
		return err
	}
	edit.Rewrite(k.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		switch {
		case op.Var != v:
			return b.Add(op)
		case op.Code == ir.For: // its body is masked anyway
			op.Var = nil
			return b.Add(op)
		case op.Code == ir.Get:
			return memory.load(b, memory.position(b, axis))
		}
		memory.store(b, memory.position(b, axis), op.Args[0])
		return nil
	})
	return nil
}
