package rows

import (
	"cmp"
	"math"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// ExpandTops replaces each top by a loop that picks one pair after another, or by a sort if prefersSorting says so.
func ExpandTops(k *ir.Kernel, prefersSorting func(elements, picks *formula.Expr) bool) {
	for _, top := range edit.Find(k.Body, ir.Top) {
		outline := edit.NewOutline(k)
		ranks := outline.Decl(rankAxis(top))
		elements, picks := outline.Extent(top.Axis), outline.Extent(ranks.Axis)
		if picks == nil && ranks.Axis.Fixed > 0 {
			picks = formula.Int(ranks.Axis.Fixed)
		}
		var sorter *sorter
		if outline.Decl(top.Axis).Code == ir.Whole && elements != nil && prefersSorting(elements, cmp.Or(picks, elements)) {
			sorter = newSorter(k, top)
		}
		var results []*ir.Op
		edit.Rewrite(k.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
			switch {
			case op == top && sorter != nil:
				results = sorter.sort(b)
			case op == top:
				results = pickInTurn(b, top, ranks)
			case op.Code == ir.Result && results != nil && op.Args[0] == results[0]:
				return results[1]
			default:
				return b.Add(op)
			}
			return results[0]
		})
	}
}

// rankAxis returns that of a top's results.
func rankAxis(top *ir.Op) *ir.Axis { return top.Args[2].Axes[0] }

// precedes says where one pair comes before another.
func precedes(b *edit.Builder, x, y []*ir.Op) *ir.Op {
	return b.Select(b.Op(ir.Eq, elem.Bool, x[0], y[0]), b.Less(x[1], y[1]), b.Less(y[0], x[0]))
}

// pickInTurn takes, in each step, the first of the pairs that come after the last one taken.
func pickInTurn(b *edit.Builder, top, ranks *ir.Op) []*ir.Op {
	c, pairs, place := top.Combiner, top.Args[:2], top.Args[2]
	rows := top.Axes.Without(ranks.Axis)
	results, last := b.DeclareEach("top", top.Axes, b.Identities(c)), b.DeclareEach("last", rows, b.Identities(c))
	taken := b.DeclareEach("taken", edit.AxesOf(ranks.Args...), []*ir.Op{b.Int(0)})[0]
	count := ranks.Args[1] // as it stands, the host can compute it
	if start, known := ranks.Args[0].Int(); !known || start != 0 {
		count = b.Distance(ranks.Args[0], count, cmp.Or(ranks.Axis.Fixed, math.MaxInt32))
	}
	b.For(&ir.Axis{Name: ranks.Axis.Name + ".each", Span: top.Span, Fixed: 1}, b.Int(0), count, func() {
		step := b.Get(taken)
		remains := b.Op(ir.Or, elem.Bool, b.Op(ir.Eq, elem.Bool, step, b.Int(0)), precedes(b, b.GetEach(last), pairs))
		next := b.Results(c.Reduction(top.Axis, rows, b.SelectEach(remains, pairs, b.Identities(c))))
		b.SetEach(last, next)
		b.SetEach(results, b.SelectEach(b.Op(ir.Eq, elem.Bool, place, step), next, b.GetEach(results)))
		b.Set(taken, b.With(ir.Add, step, 1))
	})
	return b.GetEach(results)
}
