package rows

import (
	"cmp"
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// emit replaces each block's operations by its items.
func (s *scheduler) emit() {
	results := map[*ir.Op][]*ir.Var{}
	var emitBlock func(block *ir.Block)
	emitBlock = func(block *ir.Block) {
		b := &edit.Builder{}
		for _, item := range s.items[block] {
			if item.pass != nil {
				s.emitPass(b, item.pass, results)
				continue
			}
			if source, member := item.op.Source(); results[source] != nil {
				becomeGet(item.op, results[source][member])
			}
			if b.Add(item.op); item.op.Body != nil {
				emitBlock(item.op.Body)
			}
		}
		block.Ops = b.Ops
	}
	emitBlock(s.root)
}

// becomeGet changes an operation in place, so that all its users see the variable.
func becomeGet(op *ir.Op, v *ir.Var) {
	*op = ir.Op{Code: ir.Get, Span: op.Span, Type: v.Type, Axes: v.Axes, Var: v}
}

// emitPass appends a loop, and notes the variables that hold its reductions' results.
func (s *scheduler) emitPass(b *edit.Builder, pass []*ir.Op, results map[*ir.Op][]*ir.Var) {
	b.Span = s.decl.Span
	tile, carried := &ir.Axis{Name: s.axis.Name, Span: s.axis.Span}, map[*ir.Op][]*ir.Var{}
	for _, op := range pass {
		switch {
		case op.Code == ir.Scan && op.Axis == s.axis:
			carried[op] = b.DeclareEach(op.Combiner.Name, op.Axes.Without(s.axis), op.Args[:op.Combiner.Size()])
		case op.Code.IsReduction() && op.Axis == s.axis:
			results[op] = b.DeclareEach(op.CombinedBy().Name, op.Axes, b.Identities(op.CombinedBy()))
		}
	}
	c := newCloner()
	c.axes[s.axis] = tile
	b.For(tile, s.decl.Args[0], s.decl.Args[1], func() {
		for _, op := range pass {
			b.Span = op.Span
			switch copied := c.op(op); {
			case carried[op] != nil:
				s.carry(b, copied, carried[op])
			case results[op] != nil:
				b.JoinInto(op.CombinedBy(), results[op], b.Results(copied))
			default:
				b.Add(copied)
			}
		}
	})
	for _, op := range pass {
		if results[op] != nil {
			becomeGet(op, results[op][0])
			b.Add(op)
		}
	}
}

// carry appends the scan of one tile, from the total of those before it.
func (s *scheduler) carry(b *edit.Builder, scan *ir.Op, totals []*ir.Var) {
	c := scan.Combiner
	tuple := scan.Args[c.Size():]
	total := b.Results(c.Reduction(scan.Axis, edit.AxesOf(tuple...).Union(edit.AxesOf(s.decl.Args...)).Without(scan.Axis), tuple))
	scan.Args = slices.Concat(b.GetEach(totals), tuple)
	b.Add(scan)
	b.JoinInto(c, totals, total)
}

// cloner copies operations, with new axes and variables for those that they declare.
type cloner struct {
	values edit.Copies
	axes   map[*ir.Axis]*ir.Axis
	vars   map[*ir.Var]*ir.Var
}

func newCloner() *cloner {
	return &cloner{values: edit.Copies{}, axes: map[*ir.Axis]*ir.Axis{}, vars: map[*ir.Var]*ir.Var{}}
}

func (c *cloner) op(op *ir.Op) *ir.Op {
	copied := c.values.Op(op)
	for _, inner := range within(copied) {
		switch inner.Code {
		case ir.For, ir.Whole:
			edit.CopyOf(c.axes, inner.Axis)
		case ir.Declare:
			edit.CopyOf(c.vars, inner.Var).Axes = c.axesOf(inner.Var.Axes)
		}
		inner.Axes, inner.Axis, inner.Var = c.axesOf(inner.Axes), cmp.Or(c.axes[inner.Axis], inner.Axis), cmp.Or(c.vars[inner.Var], inner.Var)
	}
	return copied
}

func (c *cloner) axesOf(axes ir.Axes) (copies ir.Axes) {
	for _, axis := range axes {
		copies = append(copies, cmp.Or(c.axes[axis], axis))
	}
	return copies
}
