package dsl

import (
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/ir"
)

// accumulators pairs each way to update a var in a plain for with its reduction.
var accumulators = map[ir.Code]ir.Code{ir.Add: ir.ReduceSum, ir.Max: ir.ReduceMax, ir.Min: ir.ReduceMin}

// accumulation rewrites a var's new value into the IR's form Add(Get, ReduceSum) where it
// can: the operands may be swapped, the sum subtracted, or its integers widened.
func (t *translator) accumulation(at syntax.Tokens, v *ir.Var, op *ir.Op) *ir.Op {
	code := op.Code
	if code == ir.Sub {
		code = ir.Add
	}
	if accumulators[code] == "" {
		return op
	}
	old, part := op.Args[0], op.Args[1]
	if op.Code != ir.Sub && part.Code == ir.Get && part.Var == v {
		old, part = part, old
	}
	if part.Code == ir.Widen {
		part = part.Args[0]
	}
	if old.Code != ir.Get || old.Var != v || part.Code != accumulators[code] {
		return op
	}
	var rebuild func(x *ir.Op) *ir.Op
	rebuild = func(x *ir.Op) *ir.Op {
		if x.Code == part.Code {
			return t.reduce(at, x.Code, x.Axis, rebuild(x.Args[0]))
		}
		if x = t.widen(operand{x, at}, v.Type); op.Code == ir.Sub {
			return t.apply(at, ir.Neg, v.Type, x)
		}
		return x
	}
	if part.Type != v.Type || op.Code == ir.Sub {
		part = rebuild(part)
	}
	return t.apply(at, code, v.Type, old, part)
}

// plainChecker finds whatever would let the tile size of a plain for show in a result.
type plainChecker struct {
	*translator
	open     []*ir.Axis                       // the plain loops around the operation
	outside  map[*ir.Var]int                  // how many of them were open at a var's declaration
	changes  map[*ir.Axis]map[*ir.Var]ir.Code // the vars that each loop sets, and how it first does
	current  map[*ir.Var][]*ir.Op             // the Gets that still give a var's value
	partial  map[*ir.Op]*ir.Axis              // values that depend on the tile size of a loop
	updates  map[*ir.Op]bool                  // those that a Set takes
	reported map[*ir.Axis]bool
}

func (t *translator) checkPlainLoops() {
	c := &plainChecker{
		translator: t, outside: map[*ir.Var]int{}, changes: map[*ir.Axis]map[*ir.Var]ir.Code{}, current: map[*ir.Var][]*ir.Op{},
		partial: map[*ir.Op]*ir.Axis{}, updates: map[*ir.Op]bool{}, reported: map[*ir.Axis]bool{},
	}
	t.kernel.Body.Walk(func(op *ir.Op) {
		if op.Code == ir.Set {
			c.updates[op.Args[0]] = true
		}
	})
	c.check(t.kernel.Body)
}

func (c *plainChecker) check(b *ir.Block) {
	for _, op := range b.Ops {
		c.trace(op)
		switch {
		case op.Code == ir.Declare:
			c.outside[op.Var] = len(c.open)
		case op.Code == ir.Set:
			c.checkSet(op)
			delete(c.current, op.Var)
		case op.Body != nil:
			c.checkLoop(op)
		}
	}
}

func (c *plainChecker) checkLoop(loop *ir.Op) {
	open := c.open
	if c.axes[loop.Axis].kind == plainFor {
		c.open = append(c.open, loop.Axis)
	}
	changes := map[*ir.Var]ir.Code{}
	loop.Body.Walk(func(op *ir.Op) {
		if op.Code == ir.Set && changes[op.Var] == "" {
			changes[op.Var] = op.Args[0].Code
			delete(c.current, op.Var)
		}
	})
	c.changes[loop.Axis] = changes
	c.check(loop.Body)
	c.open = open
}

// crossed lists the open plain loops that v was declared outside of.
func (c *plainChecker) crossed(v *ir.Var) []*ir.Axis {
	outside, declared := c.outside[v]
	if !declared { // its declaration was a mistake
		return nil
	}
	return c.open[outside:]
}

// trace notes whether op is partial, and reports a partial operand that goes anywhere
// but into a further reduction, an update or a Set.
func (c *plainChecker) trace(op *ir.Op) {
	if op.Code == ir.Get {
		c.current[op.Var] = append(c.current[op.Var], op)
		for _, loop := range c.crossed(op.Var) {
			if c.changes[loop][op.Var] != "" {
				c.partial[op] = loop
			}
		}
	}
	for _, arg := range op.Args {
		switch loop := c.partial[arg]; {
		case loop == nil, op.Code == ir.Set:
		case c.goesIntoAtomic(op, arg):
			c.partial[op] = loop
		case c.updates[op], op.Code == arg.Code && op.Code.IsReduction():
			c.partial[op] = loop
		case arg.Code == ir.Get:
			c.refuse(loop, arg.Span, "%s is read while the loop over %s still changes it", arg.Var.Name, loop.Name)
		default:
			c.refuse(loop, arg.Span, "this covers only one tile of %s, and is used before the loop ends", loop.Name)
		}
	}
	if op.Code.IsReduction() && c.axes[op.Axis].kind == plainFor {
		c.partial[op] = op.Axis
	}
}

func (c *plainChecker) checkSet(set *ir.Op) {
	update, loops := set.Args[0], c.crossed(set.Var)
	if len(loops) == 0 {
		if loop := c.partial[update]; loop != nil {
			c.refuse(loop, set.Span, "%s would hold a result for only one tile of %s", set.Var.Name, loop.Name)
		}
		return
	}
	innermost := loops[len(loops)-1]
	reduction := accumulators[update.Code]
	if reduction == "" || !slices.Contains(c.current[set.Var], update.Args[0]) {
		c.refuse(innermost, set.Span, "%s changes once for each tile of %s", set.Var.Name, innermost.Name)
		return
	}
	var reduced ir.Axes
	for part := update.Args[1]; part.Code == reduction; part = part.Args[0] {
		if c.axes[part.Axis].kind != plainFor {
			continue
		}
		if reduced.Has(part.Axis) || !slices.Contains(loops, part.Axis) {
			c.refuse(part.Axis, set.Span, "%s would hold a result for only one tile of %s", set.Var.Name, part.Axis.Name)
		}
		reduced = append(reduced, part.Axis)
	}
	for _, loop := range loops {
		switch {
		case !reduced.Has(loop):
			c.refuse(loop, set.Span, "%s changes once for each tile of %s", set.Var.Name, loop.Name)
		case c.changes[loop][set.Var] != update.Code:
			c.refuse(loop, set.Span, "the loop over %s reduces into %s in two different ways", loop.Name, set.Var.Name)
		}
	}
}

// refuse reports a loop's first offence, since one missing step causes them all.
func (c *plainChecker) refuse(loop *ir.Axis, at diag.Span, format string, args ...any) {
	if c.reported[loop] {
		return
	}
	c.reported[loop] = true
	c.errorf(at, format+", so the result would depend on the tile size", args...).
		Notef("a plain for changes a var only by v += sum[%[1]s](e), v = max(v, max[%[1]s](e)) or the same with min", loop.Name).
		Helpf("use one of those, with any factor inside e, or fix the tile: for %s in ... step 64", loop.Name)
}
