package choose

import (
	"cmp"
	"slices"

	"tilec/ir"
	"tilec/passes/internal/contract"
	"tilec/passes/internal/edit"
)

// A plain loop means the same however its indices are cut into tiles. So does a nest of them whose
// sums each cover all its axes at once, and a whole axis that only those sums reduce. These two are
// the same group, and its joint axis may take its indices in any order:
//
//	for r in 3 { for c in C { acc += sum[r, c](...) } }
//	axis r in 3;  for c in C { acc += sum[r, c](...) }

// findNests lists such groups, and those of whole axes alone.
func (p *planner) findNests(k *ir.Kernel, outline *edit.Outline) (nests []group) {
	for _, decl := range slices.Concat(edit.Find(k.Body, ir.For), edit.Find(k.Body, ir.Whole)) {
		if !p.isJoinable(outline, decl) || slices.ContainsFunc(nests, func(g group) bool { return slices.Contains(g, decl) }) {
			continue
		}
		var wholes group
		for _, whole := range edit.Find(k.Body, ir.Whole) {
			if p.isJoinable(outline, whole) && isSummedWith(k, whole.Axis, decl) {
				wholes = append(wholes, whole)
			}
		}
		length := 1
		for _, axis := range wholes.axes() {
			length = min(length*axis.Fixed, contract.LongestWhole+1)
		}
		var nest group
		if decl.Code == ir.For {
			nest = p.nestAround(outline, decl, wholes)
		} else if length <= contract.LongestWhole && wholes.isReducedAsOne(k.Body) {
			nest = wholes
		}
		isTaken := func(g group) bool { return slices.ContainsFunc(g.axes(), nest.axes().Has) }
		if len(nest) > 1 && !slices.ContainsFunc(nests, isTaken) {
			nests = append(nests, nest)
		}
	}
	return nests
}

// nestAround returns the largest such group whose innermost loop is a given one, or nil.
func (p *planner) nestAround(outline *edit.Outline, inner *ir.Op, wholes group) group {
	if len(edit.Find(inner.Body, ir.For, ir.Declare, ir.Store, ir.Atomic)) > 0 {
		return nil
	}
	nest := group{inner}
	for loop := outline.LoopOf(inner); loop != nil && p.isJoinable(outline, loop); loop = outline.LoopOf(loop) {
		isInTheWay := func(op *ir.Op) bool { return op != nest[0] && !edit.IsPure(op) && !slices.Contains(wholes, op) }
		if slices.ContainsFunc(loop.Body.Ops, isInTheWay) {
			break
		}
		nest = append(group{loop}, nest...)
	}
	for ; len(nest) > 0; nest = nest[1:] {
		for _, g := range []group{slices.Concat(wholes, nest), nest} {
			isLeftOut := func(decl *ir.Op) bool { return !slices.Contains(g, decl) }
			if g.isReducedAsOne(nest[0].Body) && !slices.ContainsFunc(edit.Find(nest[0].Body, ir.Whole), isLeftOut) {
				return g
			}
		}
	}
	return nil
}

// isSummedWith reports whether a whole axis is always reduced in one chain with another
// axis, and whether all else that has it is a value on the way there.
func isSummedWith(k *ir.Kernel, whole *ir.Axis, other *ir.Op) bool {
	inside, chained := map[*ir.Op]bool{}, map[*ir.Op]bool{}
	cmp.Or(other.Body, k.Body).Walk(func(op *ir.Op) {
		inside[op] = true
		var chain []*ir.Op
		for link := op; link.Code.IsReduction() && link.Code == op.Code && link.Combiner == nil; link = link.Args[0] {
			chain = append(chain, link)
		}
		if slices.ContainsFunc(chain, func(link *ir.Op) bool { return link.Axis == other.Axis }) {
			for _, link := range chain {
				chained[link] = true
			}
		}
	})
	reduced, confined := false, true
	k.Body.Walk(func(op *ir.Op) {
		reduces := op.Code.IsReduction() && op.Axis == whole
		reduced = reduced || reduces
		switch {
		case reduces || op.Axes.Has(whole):
			confined = confined && (chained[op] || edit.IsPure(op) || inside[op] && !reduces && op.Code.IsReduction())
		case op.Code == ir.Declare:
			confined = confined && !op.Var.Axes.Has(whole)
		}
	})
	return reduced && confined
}

// isReducedAsOne reports whether the reductions over a nest's axes come in chains of one kind, with nothing between them.
func (g group) isReducedAsOne(scope *ir.Block) bool {
	axes, ok := g.axes(), true
	isLink := func(op *ir.Op) bool { return op.Code.IsReduction() && axes.Has(op.Axis) }
	scope.Walk(func(op *ir.Op) {
		for _, arg := range op.Args {
			links := 0
			for link := arg; isLink(link) && link.Code == arg.Code; link = link.Args[0] {
				links++
			}
			ok = ok && (links == 0 || links == len(axes) || isLink(op) && op.Code == arg.Code)
		}
	})
	return ok
}

// inMemoryOrder sorts a nest as the dimensions of the first tensor that has each of its axes as a subscript.
func (g group) inMemoryOrder(k *ir.Kernel) group {
	for _, load := range edit.Find(k.Body, ir.Load) {
		subscripts := edit.Subscripts(load)
		place := func(decl *ir.Op) int {
			dim := slices.IndexFunc(subscripts, func(index *ir.Op) bool { return index.Code == ir.Index && index.Axis == decl.Axis })
			if dim >= 0 && dim == load.Arg.Storage.Inner {
				return len(subscripts)
			}
			return dim
		}
		if !slices.ContainsFunc(g, func(decl *ir.Op) bool { return place(decl) < 0 }) {
			return slices.SortedFunc(slices.Values(g), func(a, b *ir.Op) int { return cmp.Compare(place(a), place(b)) })
		}
	}
	return g
}
