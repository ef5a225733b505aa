package ir

import (
	"slices"

	"tilec/ir/elem"
)

// combiner checks that a combiner's body is a function of two tuples and of nothing else.
func (v *verifier) combiner(c *Combiner) {
	if v.visible[c] {
		return
	}
	v.reveal(c)
	size := c.Size()
	v.holds(size > 0 && c.Body != nil && len(c.Body.Ops) > 2*size, "%s needs identities, two parameters for each, and a yield", c.Name)
	for i, identity := range c.Identities {
		v.holds(identity.Code == Const, "an identity of %s is no constant", c.Name)
		v.alike(c.Identities[i:i+1], numbers...)
		v.constant(identity)
	}
	inner := &verifier{Kernel: v.Kernel, form: source, seen: map[*Op]bool{}, visible: map[any]bool{}}
	last := len(c.Body.Ops) - 1
	for i, op := range c.Body.Ops {
		inner.at, inner.subject = op.Span, "combiner "+c.Name
		switch {
		case i < 2*size:
			inner.holds(op.Code == Parameter, "it begins with %d parameters", 2*size)
			inner.parts(op, rules[Parameter])
			inner.yields(op, c.Identities[i%size].Type, nil)
		case i < last:
			inner.holds(op.Code == Const || op.Code.IsElementwise(), "%s is neither a constant nor elementwise", op.Code)
			inner.op(op)
		default:
			inner.holds(op.Code == Yield, "it ends with a yield")
			inner.parts(op, rule{operands: size})
			inner.holds(!slices.ContainsFunc(op.Args, func(arg *Op) bool { return !inner.visible[arg] }),
				"it yields a value that is not its own")
			inner.tuples(c, op.Args)
		}
		inner.reveal(op)
	}
}

// tuples checks that some operands are tuples of a combiner, one after another.
func (v *verifier) tuples(c *Combiner, operands []*Op) {
	for i, operand := range operands {
		v.alike([]*Op{operand, c.Identities[i%c.Size()]}, numbers...)
	}
}

func (v *verifier) reduce(op *Op) {
	v.axes(Axes{op.Axis})
	if op.Combiner != nil {
		v.tuples(op.Combiner, op.Args)
	}
	axes := axesOf(op.Args).Without(op.Axis)
	if v.form != tiled {
		decl := v.decls[op.Axis]
		v.holds(decl.Code != Grid || op.Code != Reduce, "%s is a grid axis, which only a sum, a maximum or a minimum reduces", op.Axis.Name)
		axes = axes.Union(axesOf(decl.Args))
		for i := 0; i < len(axes); i++ { // it may have those that bound the axes that it keeps
			bounds := axesOf(v.decls[axes[i]].Args)
			axes = axes.Union(bounds.Without(bounds.Without(op.Axes...)...))
		}
	} else if v.laidOut && len(op.Axes) == len(axes)+1 {
		axes = axes.Union(op.Axes[:1]) // the waves that share the axis have a result each
	}
	v.yields(op, v.alike(op.Args[:1], numbers...), axes)
}

func (v *verifier) scan(op *Op) {
	size := op.Combiner.Size()
	v.tuples(op.Combiner, op.Args)
	v.holds(!axesOf(op.Args[:size]).Has(op.Axis), "what it starts from varies along %s", op.Axis.Name)
	axes := axesOf(op.Args[:2*size]).Union(Axes{op.Axis})
	if v.form != tiled {
		decl := v.decls[op.Axis]
		v.holds(decl != nil && decl.Code != Grid && (decl.Code == Whole || op.Axis.Fixed > 0 || v.form == planned),
			"%s is neither whole nor has a step", op.Axis.Name)
		axes = axes.Union(axesOf(decl.Args))
	}
	v.yields(op, op.Args[0].Type, axes)
}

func (v *verifier) top(op *Op) {
	v.axes(Axes{op.Axis})
	v.holds(op.Combiner.Size() == 2, "%s does not join pairs", op.Combiner.Name)
	v.tuples(op.Combiner, op.Args[:2])
	v.alike(op.Args[1:], elem.I32)
	axes := axesOf(op.Args[:2]).Without(op.Axis).Union(op.Args[2].Axes)
	for _, axis := range op.Args[2].Axes.Union(Axes{op.Axis}) {
		if decl := v.decls[axis]; decl.Code != Grid {
			axes = axes.Union(axesOf(decl.Args))
		}
	}
	v.yields(op, op.Args[0].Type, axes)
}

func (v *verifier) join(op *Op) {
	v.tuples(op.Combiner, op.Args)
	v.yields(op, op.Args[0].Type, axesOf(op.Args))
}

func (v *verifier) accumulate(op *Op) {
	v.tuples(op.Combiner, op.Args)
	v.holds(op.Combiner.Commutative, "%s is not commutative", op.Combiner.Name)
	size := op.Combiner.Size()
	v.holds(op.Axes.Has(op.Axis) && !axesOf(op.Args[size:]).Has(op.Axis), "only its partial results lie along %s", op.Axis.Name)
	for _, partial := range op.Args[:size] {
		v.yields(op, op.Args[0].Type, partial.Axes)
	}
}

func (v *verifier) result(op *Op) {
	of := op.Args[0]
	v.holds(of.Combiner != nil && op.Bits > 0 && op.Bits < uint64(of.Combiner.Size()), "%s has no further result %d", of.Code, op.Bits)
	v.yields(op, of.Combiner.Identities[op.Bits].Type, of.Axes)
}

// plainUpdate checks that the tile size of a plain loop cannot show in a var that is set within it.
func (v *verifier) plainUpdate(set, loop *Op) {
	update, member := set.Args[0].Source()
	c := update.CombinedBy()
	reduces := c != nil && !update.Code.IsReduction() && update.Args[member].Code == Get && update.Args[member].Var == set.Var &&
		slices.ContainsFunc(c.Reductions(update.Args[c.Size():]), func(reduction *Op) bool { return reduction.Axis == loop.Axis })
	v.holds(reduces, "%s changes in the plain loop over %s other than by a reduction over it", set.Var.Name, loop.Axis.Name)
	if update.Code != Join {
		return
	}
	for i, old := range update.Args[:c.Size()] {
		v.holds(slices.ContainsFunc(v.around[len(v.around)-1].Body.Ops, func(other *Op) bool {
			if other.Code != Set || len(other.Args) != 1 || len(other.Args[0].Args) == 0 {
				return false
			}
			source, index := other.Args[0].Source()
			return source == update && index == i && old.Code == Get && other.Var == old.Var && other.Var.Axes.sameAs(set.Var.Axes)
		}), "member %d of the join is not set to a var like %s, from which it comes", i, set.Var.Name)
	}
	sets := 0
	loop.Body.Walk(func(op *Op) {
		if op.Code == Set && op.Var == set.Var {
			sets++
		}
	})
	inOrder := sets == 1 && slices.Contains(loop.Body.Ops, set) && update.Args[c.Size()].Axis == loop.Axis
	v.holds(c.Commutative || inOrder, "%s is not commutative, so %s must change just once for each tile of %s", c.Name, set.Var.Name,
		loop.Axis.Name)
}
