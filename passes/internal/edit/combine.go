package edit

import (
	"math"
	"slices"

	"tilec/ir"
)

// Identities appends the tuple that a reduction gives over no indices.
func (b *Builder) Identities(c *ir.Combiner) (tuple []*ir.Op) {
	for _, identity := range c.Identities {
		tuple = append(tuple, b.Add(&ir.Op{Code: ir.Const, Type: identity.Type, Bits: identity.Bits}))
	}
	return tuple
}

// Neutrals appends the tuple that changes nothing when it is joined, not even a NaN.
func (b *Builder) Neutrals(c *ir.Combiner) []*ir.Op {
	if c.IgnoresNaN() {
		return []*ir.Op{b.Number(c.Identities[0].Type, math.NaN())}
	}
	return b.Identities(c)
}

// Results appends an operation, and returns all its results.
func (b *Builder) Results(op *ir.Op) []*ir.Op { return b.ResultsOf(b.Add(op)) }

// ResultsOf returns all the results of an operation that has its place already.
func (b *Builder) ResultsOf(op *ir.Op) []*ir.Op {
	tuple := []*ir.Op{op}
	for i := 1; op.Combiner != nil && i < op.Combiner.Size(); i++ {
		tuple = append(tuple, b.Add(&ir.Op{
			Code: ir.Result, Type: op.Combiner.Identities[i].Type, Axes: op.Axes, Layout: op.Layout, Bits: uint64(i), Args: []*ir.Op{op},
		}))
	}
	return tuple
}

// Join appends a combiner's body, applied to two tuples of tiles.
func (b *Builder) Join(c *ir.Combiner, left, right []*ir.Op) []*ir.Op {
	return ir.Evaluate(c, left, right, func(op *ir.Op, args []*ir.Op) *ir.Op {
		switch op.Code {
		case ir.Const:
			return b.Add(&ir.Op{Code: ir.Const, Type: op.Type, Bits: op.Bits})
		case ir.Widen:
			return b.Convert(args[0], op.Type)
		}
		return b.Op(op.Code, op.Type, args...)
	})
}

// JoinInto appends the update that joins a tuple into some variables, in the form that Updates finds.
func (b *Builder) JoinInto(c *ir.Combiner, vars []*ir.Var, tuple []*ir.Op) {
	old := b.GetEach(vars)
	if c.Operation() != "" {
		b.SetEach(vars, b.Join(c, old, tuple))
		return
	}
	args := append(old, tuple...)
	b.SetEach(vars, b.Results(&ir.Op{Code: ir.Join, Type: old[0].Type, Axes: AxesOf(args...), Combiner: c, Args: args}))
}

// DeclareEach appends a variable with some axes for each member of a tuple.
func (b *Builder) DeclareEach(name string, axes ir.Axes, tuple []*ir.Op) (vars []*ir.Var) {
	for _, member := range tuple {
		v := &ir.Var{Name: name, Type: member.Type, Axes: axes}
		b.Add(&ir.Op{Code: ir.Declare, Var: v, Args: []*ir.Op{member}})
		vars = append(vars, v)
	}
	return vars
}

// SelectEach appends a choice between two tuples.
func (b *Builder) SelectEach(condition *ir.Op, x, y []*ir.Op) (tuple []*ir.Op) {
	for i := range x {
		tuple = append(tuple, b.Select(condition, x[i], y[i]))
	}
	return tuple
}

// GetEach appends a read of each variable.
func (b *Builder) GetEach(vars []*ir.Var) (tuple []*ir.Op) {
	for _, v := range vars {
		tuple = append(tuple, b.Get(v))
	}
	return tuple
}

// SetEach appends a change of each variable.
func (b *Builder) SetEach(vars []*ir.Var, tuple []*ir.Op) {
	for i, v := range vars {
		b.Set(v, tuple[i])
	}
}

// Update is one place where a plain loop joins something into a tuple of variables from outside it.
type Update struct {
	Combiner *ir.Combiner
	Vars     []*ir.Var
	Sets     []*ir.Op // of each variable
	// Reductions give what is joined, the outermost first. There are none where products have taken their place.
	Reductions []*ir.Op
}

// Updates lists those of a plain loop, and of the loops inside it.
func Updates(loop *ir.Op) (updates []Update) {
	inner, sets := map[*ir.Var]bool{}, Find(loop.Body, ir.Set)
	for _, declare := range Find(loop.Body, ir.Declare) {
		inner[declare.Var] = true
	}
	for _, set := range sets {
		value := set.Args[0]
		if inner[set.Var] || value.Code == ir.Result {
			continue
		}
		u := Update{Combiner: value.CombinedBy(), Vars: []*ir.Var{set.Var}, Sets: []*ir.Op{set}}
		if u.Combiner == nil { // a product, or a difference of products
			if u.Combiner = ir.Builtin(ir.Add, set.Var.Type); u.Combiner == nil {
				continue // in a loop with a step, which may assign a type that has no sums
			}
		} else if value.Args[0].Code == ir.Get && value.Args[0].Var == set.Var {
			u.Reductions = u.Combiner.Reductions(value.Args[u.Combiner.Size():])
		}
		for member := 1; member < u.Combiner.Size(); member++ {
			other := sets[slices.IndexFunc(sets, func(other *ir.Op) bool {
				source, index := other.Args[0].Source()
				return source == value && index == member
			})]
			u.Vars, u.Sets = append(u.Vars, other.Var), append(u.Sets, other)
		}
		updates = append(updates, u)
	}
	return updates
}

// CarriesScan reports whether a plain loop hands a running result from each tile to the next. Its
// variables must then be whole after every tile, so the loop's tiles can only run in order.
func CarriesScan(loop *ir.Op) bool {
	return slices.ContainsFunc(Find(loop.Body, ir.Scan), func(scan *ir.Op) bool { return scan.Axis == loop.Axis })
}

// Accumulations returns one update for each tuple of variables that a plain loop carries out.
func Accumulations(loop *ir.Op) []Update {
	seen := map[*ir.Var]bool{}
	return slices.DeleteFunc(Updates(loop), func(update Update) bool {
		skip := seen[update.Vars[0]]
		seen[update.Vars[0]] = true
		return skip
	})
}
