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
// tryToHold may give an axis a limit, and reports whether it has one.
func ExpandTops(k *ir.Kernel, prefersSorting func(elements, picks *formula.Expr) bool, tryToHold func(*ir.Axis) bool) {
	for _, top := range edit.Find(k.Body, ir.Top) {
		outline := edit.NewOutline(k)
		ranks := outline.Decl(rankAxis(top))
		elements, picks := outline.Extent(top.Axis), outline.Extent(ranks.Axis)
		if picks == nil && ranks.Axis.Fixed > 0 {
			picks = formula.Int(ranks.Axis.Fixed)
		}
		var sorter *sorter
		searched := outline.Decl(top.Axis)
		if searched.Code == ir.Whole && elements != nil && prefersSorting(elements, cmp.Or(picks, elements)) {
			sorter = newSorter(k, top)
		}
		newPicker := afterTheLast
		if sorter == nil && searched.Code == ir.Whole && edit.Is(searched.Args[0], 0) && tryToHold(top.Axis) {
			newPicker = strikingOut
		}
		var results []*ir.Op
		edit.Rewrite(k.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
			switch {
			case op == top && sorter != nil:
				results = sorter.sort(b)
			case op == top:
				results = pickInTurn(b, top, ranks, newPicker(b, top, top.Axes.Without(ranks.Axis)))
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

// A picker appends the code that takes the next pair, in a step that counts from 0.
type picker func(step *ir.Op) []*ir.Op

func pickInTurn(b *edit.Builder, top, ranks *ir.Op, pick picker) []*ir.Op {
	results := b.DeclareEach("top", top.Axes, b.Identities(top.Combiner))
	taken := b.DeclareEach("taken", edit.AxesOf(ranks.Args...), []*ir.Op{b.Int(0)})[0]
	count := ranks.Args[1] // as it stands, the host can compute it
	if !edit.Is(ranks.Args[0], 0) {
		count = b.Distance(ranks.Args[0], count, cmp.Or(ranks.Axis.Fixed, math.MaxInt32))
	}
	b.For(&ir.Axis{Name: ranks.Axis.Name + ".each", Span: top.Span, Fixed: 1}, b.Int(0), count, func() {
		step := b.Get(taken)
		b.SetEach(results, b.SelectEach(b.Op(ir.Eq, elem.Bool, top.Args[2], step), pick(step), b.GetEach(results)))
		b.Set(taken, b.With(ir.Add, step, 1))
	})
	return b.GetEach(results)
}

// afterTheLast takes the first of the pairs that come after the last one taken. It keeps nothing for each pair, so a row may be walked.
func afterTheLast(b *edit.Builder, top *ir.Op, rows ir.Axes) picker {
	c, pairs := top.Combiner, top.Args[:2]
	last := b.DeclareEach("last", rows, b.Identities(c))
	return func(step *ir.Op) []*ir.Op {
		remains := b.Op(ir.Or, elem.Bool, b.Op(ir.Eq, elem.Bool, step, b.Int(0)), precedes(b, b.GetEach(last), pairs))
		next := b.Results(c.Reduction(top.Axis, rows, b.SelectEach(remains, pairs, b.Identities(c))))
		b.SetEach(last, next)
		return next
	}
}

// strikingOut finds the largest value, then its first index, and strikes that pair out of a row that registers
// hold. This takes less than half the instructions of comparing pairs.
func strikingOut(b *edit.Builder, top *ir.Op, rows ir.Axes) picker {
	values, keys, identities := top.Args[0], top.Args[1], b.Identities(top.Combiner)
	t, struck, none := values.Type, identities[0], identities[1]
	equal := func(x, y *ir.Op) *ir.Op { return b.Op(ir.Eq, elem.Bool, x, y) }
	if t == elem.F32 {
		// A NaN equals nothing, so its key can stay. The key's last bit is the sign, which a maximum of zeros may lose.
		isNone, sign := equal(keys, none), b.Convert(b.Less(b.Op(ir.Bitcast, elem.I32, values), b.Int(0)), elem.I32)
		struck = b.Number(t, math.NaN())
		values, keys = b.Select(isNone, struck, values), b.Math(ir.Add, b.With(ir.Mul, b.Indices(top.Axis), 2), sign)
	}
	left := b.DeclareEach("left", rows.Union(ir.Axes{top.Axis}), []*ir.Op{values, keys})
	return func(*ir.Op) []*ir.Op {
		if values = b.Get(left[0]); t != elem.F32 {
			keys = b.Get(left[1])
		}
		best := b.Add(ir.Builtin(ir.Max, t).Reduction(top.Axis, rows, []*ir.Op{values}))
		first := b.Add(ir.Builtin(ir.Min, elem.I32).Reduction(top.Axis, rows, []*ir.Op{b.Select(equal(values, best), keys, none)}))
		isTaken := equal(keys, first)
		if b.Set(left[0], b.Select(isTaken, struck, values)); t != elem.F32 {
			b.Set(left[1], b.Select(isTaken, none, keys))
			return []*ir.Op{best, first}
		}
		size := b.Op(ir.Abs, t, best)
		signed := b.Select(equal(b.Op(ir.And, elem.I32, first, b.Int(1)), b.Int(0)), size, b.Op(ir.Neg, t, size))
		return []*ir.Op{signed, b.Select(equal(first, none), none, b.Op(ir.Shr, elem.I32, first, b.Int(1)))}
	}
}
