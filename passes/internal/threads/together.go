package threads

import (
	"slices"

	"tilec/ir"
)

// sumsInStep reports whether a product sums straight into its result, and walks k as another does.
func sumsInStep(dot, other *ir.Op) bool {
	p := dot.Product
	return !p.Promote && !p.MMA.ReadsShared && dot.Axis == other.Axis && p.K == other.Product.K
}

// together emits the products at the head of some operations side by side, one wide read of
// k after another, so that operands which they share need not stay in registers. It returns
// how many operations that took.
func (d *distributor) together(ops []*ir.Op) (emitted int) {
	first := ops[0]
	if first.Code != ir.Dot {
		return 0
	}
	var products []*product
	var sets []*ir.Op
	pending := map[*ir.Op]*product{}
	needsPending := func(args []*ir.Op) bool {
		return slices.ContainsFunc(args, func(arg *ir.Op) bool { return pending[arg] != nil })
	}
collect:
	for _, op := range ops {
		d.Span = op.Span
		switch {
		case op.Code == ir.Dot && sumsInStep(op, first) && !needsPending(op.Args[:2]):
			earlier := pending[op.Args[2]]
			if earlier != nil && (len(d.uses[earlier.op]) > 1 || !earlier.op.Layout.Equal(op.Layout)) {
				break collect
			}
			pending[op] = d.newProduct(op)
			if earlier != nil {
				pending[op].result = earlier.result
			}
			products, d.values[op] = append(products, pending[op]), pending[op].result
		case op.Code == ir.Set && needsPending(op.Args):
			sets = append(sets, op)
		case op.Code == ir.Get && !slices.ContainsFunc(sets, func(set *ir.Op) bool { return set.Var == op.Var }),
			(op.Code == ir.Const || op.Code == ir.SharedLoad || op.Code.IsElementwise()) && !needsPending(op.Args):
			d.values[op] = d.op(op)
		default:
			break collect
		}
		emitted++
	}
	for far := 0; len(products) > 0 && far < products[0].K.Far; far++ {
		for _, p := range products {
			d.Span = p.op.Span
			p.sumAt(far)
		}
	}
	for _, set := range sets {
		d.assign(set)
	}
	return emitted
}
