package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/target"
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
		if !slices.ContainsFunc(products, func(p *product) bool { return p.MMA.Name != target.FMAName }) {
			d.byLines(products, far)
			continue
		}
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

// byLines adds one wide read of k into the results of products on the vector units, one line of all results after
// another. Each line is walked back and forth, so that every multiply-add shares an operand with the one before.
// NVIDIA's register banks deliver only two operands a cycle, and its assembler keeps much of this order.
func (d *distributor) byLines(products []*product, far int) {
	for outer, more := 0, true; more; outer++ {
		more = false
		for _, p := range products {
			if outer >= max(p.M.Repeats(), p.N.Repeats()) {
				continue
			}
			d.Span, more = p.op.Span, true
			for k := far * p.K.Near; k < (far+1)*p.K.Near; k++ {
				pairs := p.line(p.M.Repeats() >= p.N.Repeats(), outer)
				if (outer*p.K.Near+k)%2 == 0 {
					slices.Reverse(pairs)
				}
				p.sumInto(pairs, k)
			}
		}
	}
}
