package dsl

import (
	"math"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// argmax, argmin and top order pairs of a value and its index. A NaN becomes the identity, whose
// index is one that no range reaches, and which so loses even to −∞.
const noIndex = int64(math.MaxInt32)

// pairs returns the combiner that keeps the more extreme of two pairs, and the pairs of x along an axis.
// Under the names argmax and argmin only the index is used, so a pass need not keep the sign of a zero.
func (t *translator) pairs(at syntax.Tokens, name string, extreme ir.Code, a *axis, x *ir.Op) (*ir.Combiner, []*ir.Op) {
	worst := t.emit(at, &ir.Op{Code: ir.Const, Type: x.Type, Bits: ir.Builtin(extreme, x.Type).Identities[0].Bits})
	index, none := t.read(operand{a, at}).value.(*ir.Op), t.constant(at, noIndex, elem.I32)
	key := combinerKey{name, x.Type}
	if t.combiners[key] == nil {
		t.combiners[key] = t.newCombiner(at, key.name, []*ir.Op{worst, none}, func(left, right []operand) []*ir.Op {
			compare := func(symbol string, member int) operand {
				return operand{t.binary(at, symbol, right[member], left[member]), at}
			}
			beats := map[ir.Code]string{ir.Max: ">", ir.Min: "<"}[extreme]
			takes := operand{t.where(at, compare("==", 0), compare("<", 1), compare(beats, 0)), at}
			return []*ir.Op{t.where(at, takes, right[0], left[0]).(*ir.Op), t.where(at, takes, right[1], left[1]).(*ir.Op)}
		})
		t.combiners[key].Commutative = true
	}
	if x.Type == elem.F32 {
		index = t.apply(at, ir.Select, elem.I32, t.apply(at, ir.Eq, elem.Bool, x, x), index, none)
		x = t.apply(at, extreme, elem.F32, x, worst)
	}
	return t.combiners[key], []*ir.Op{x, index}
}

// indexOrNone gives −1 for the identity's index.
func (t *translator) indexOrNone(index operand) operand {
	isNone := operand{t.binary(index.at, "==", index, operand{noIndex, index.at}), index.at}
	return operand{t.where(index.at, isNone, operand{int64(-1), index.at}, index), index.at}
}

// argExtreme translates argmax[n](x) and argmin[n](x).
func (t *translator) argExtreme(n *syntax.Node, name string) value {
	a, x := t.oneOrderedAxis(n, name), t.soleNumber(n)
	if a == nil || x == nil {
		return nil
	}
	c, pair := t.pairs(n.Tokens, name, map[string]ir.Code{"argmax": ir.Max, "argmin": ir.Min}[name], a, x)
	return t.indexOrNone(t.reduceWith(n.Tokens, c, a, pair)[1]).value
}

// top translates top[e, r](x).
func (t *translator) top(n *syntax.Node) value {
	if len(n.X.Args) != 2 {
		t.failf(n.X.Tokens, "top takes two axes: the one to search, and that of its results").
			Helpf("for the largest 8, declare axis r in 8 and write top[%s, r](...)", syntax.Text(n.X.Args[0].Tokens))
		return nil
	}
	at, searched, ranks, x := n.Tokens, t.orderedAxis(n.X.Args[0], "top"), t.axisNamed(n.X.Args[1]), t.soleNumber(n)
	switch {
	case searched == nil || ranks == nil || x == nil || !t.hasRows(at, searched, x.Axes.Union(ir.Axes{ranks.Axis})):
		return nil
	case ranks.kind != wholeAxis || len(ranks.start.Axes) > 0:
		t.failf(n.X.Args[1].Tokens, "the results of top lie along an axis with one start, and %s is none", ranks.Name).
			Helpf("declare it as axis %s in COUNT", ranks.Name)
		return nil
	case ranks != searched && x.Axes.Union(t.boundingAxes(searched.Axis)).Has(ranks.Axis):
		t.failf(n.Args[0].Tokens, "this varies along %s, which is to hold the results", ranks.Name).Helpf("declare another axis for them")
		return nil
	}
	c, pair := t.pairs(at, "top", ir.Max, searched, x)
	place := t.read(operand{ranks, at}).value.(*ir.Op)
	if start, isConstant := ranks.start.Int(); !isConstant || start != 0 {
		place = t.apply(at, ir.Sub, elem.I32, place, ranks.start)
	}
	axes := x.Axes.Without(searched.Axis).Union(searched.bounds).Union(ranks.bounds).Union(place.Axes)
	results := t.results(at, &ir.Op{Code: ir.Top, Combiner: c, Axis: searched.Axis, Axes: axes, Args: append(pair, place)})
	return valueOf([]operand{results[0], t.indexOrNone(results[1])})
}
